"""The `webgpu` backend, and the shaders that exported bundles hold."""
