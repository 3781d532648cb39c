"""Runs the user's own Keras source, with stand-ins for the libraries that it imports."""
