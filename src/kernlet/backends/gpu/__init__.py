"""What the `webgpu` and `cuda` backends have in common: all but the calls to their drivers."""
