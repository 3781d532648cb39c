"""Long work, here or on a cluster, and how it is resumed."""
