"""Convs with fewer multiplications. `graph/winograd.py` has the arithmetic."""
