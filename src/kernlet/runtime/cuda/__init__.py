"""Runs Artifacts through NVIDIA's driver."""
