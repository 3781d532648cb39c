"""Tensors, and what runs operations on them eagerly, traces them or compiles them."""
