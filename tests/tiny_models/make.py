"""Save, with real Keras, models so simple that a test can work out their outputs by arithmetic.

python tests/tiny_models/make.py NAME...
"""

import sys
from pathlib import Path

import keras
import numpy as np
from keras import layers


def pair():
    left, right = keras.Input((3,), name="left"), keras.Input((3,), name="right")
    outputs = [layers.Add(name="total")([left, right]), layers.Multiply(name="product")([left, right])]
    return keras.Model([left, right], outputs)


def double_in_fours():
    return keras.Sequential([keras.Input((3,), batch_size=4, name="numbers"), layers.Rescaling(2)])


def halve_any_size():
    return keras.Sequential([keras.Input((None, None, 3), name="image"), layers.AveragePooling2D(2)])


def triples():
    return keras.Sequential([keras.Input((None,), name="numbers"), layers.Reshape((-1, 3))])


def mean_colour():
    return keras.Sequential([keras.Input((4, 4, 3), name="image"), layers.GlobalAveragePooling2D()])


def squares():
    model = keras.Sequential([keras.Input((2,), dtype="int32", name="ids"), layers.Embedding(5, 1)])
    model.set_weights([np.arange(5)[:, None] ** 2])
    return model


def teachable():
    """Nested as Teachable Machine nests its models. It gives the mean of each channel."""
    features = keras.Sequential([layers.DepthwiseConv2D(1, use_bias=False), layers.GlobalAveragePooling2D()])
    head = keras.Sequential([layers.Dense(3, use_bias=False)])
    model = keras.Sequential([keras.Input((4, 4, 3), name="image"), features, head])
    model.set_weights([np.ones((1, 1, 3, 1)), np.eye(3)])
    return model


def running_total():
    """Stateful: the sum of all the steps that each of its two rows has seen."""
    total = layers.SimpleRNN(1, activation=None, use_bias=False, stateful=True, name="total")
    model = keras.Sequential([keras.Input((None, 1), batch_size=2, name="steps"), total])
    model.set_weights([np.ones((1, 1)), np.ones((1, 1))])
    return model


def stateful_lstm():
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((None, 2), batch_size=1), layers.LSTM(3, stateful=True)])


def lambda_then_double():
    """Whoever loads it says what the Lambda does."""
    parts = [layers.Lambda(lambda x: x, name="mine"), layers.Rescaling(2, name="double")]
    return keras.Sequential([keras.Input((3,), name="numbers"), *parts])


def long_numbers():
    ids, amount = (
        keras.Input((1,), dtype="int64", name="ids"),
        keras.Input((1,), dtype="float64", name="amount"),
    )
    same, double = layers.Identity(name="same"), layers.Add(dtype="float64", name="double")
    return keras.Model([ids, amount], [same(ids), double([amount, amount])])


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]().save(Path(__file__).with_name(f"{name}.keras"))
