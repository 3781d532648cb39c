"""Runs an Artifact's machine code in this process."""
