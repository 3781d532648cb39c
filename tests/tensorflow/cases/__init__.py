"""Models for real TensorFlow to save and run, a family to each module."""
