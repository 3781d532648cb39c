"""Runs Artifacts through wgpu."""
