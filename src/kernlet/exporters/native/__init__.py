"""A model as a Python package that needs only NumPy, and as an object file for C."""
