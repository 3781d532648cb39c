"""Loads and runs what the compiler made. It imports nothing of the compiler or the graph."""
