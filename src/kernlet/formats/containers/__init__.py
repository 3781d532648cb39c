"""The general file formats in which models are stored."""
