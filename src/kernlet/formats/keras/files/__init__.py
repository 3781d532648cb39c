"""Keras's kinds of files."""
