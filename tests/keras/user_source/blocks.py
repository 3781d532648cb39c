"""Imported by layers.py, as a file beside it."""

from tensorflow import keras


class Scale(keras.layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape):
        self.shift = self.add_weight(name="shift", shape=input_shape[-1:], trainable=False)
        self.gain = self.add_weight(name="gain", shape=input_shape[-1:])

    def call(self, x):
        return x * self.gain + self.shift
