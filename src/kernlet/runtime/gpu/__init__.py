"""What running on `webgpu` and on `cuda` share."""
