"""Training, with Keras 3's names, defaults and arithmetic."""
