"""The JSON in which each Keras describes a model."""
