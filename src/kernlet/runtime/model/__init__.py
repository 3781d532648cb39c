"""`predict` on NumPy arrays: the checks, batching and state that a Model and a native export share."""
