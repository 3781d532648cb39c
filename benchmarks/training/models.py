"""The models that are trained, in Keras, with their data."""

from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cases import ROOT, Array

CLASSES = 10
BATCHES = {  # their shapes
    "mlp": (128, 784),
    "cnn": (64, 28, 28, 1),
    "lstm": (32, 64, 32),
    "transformer": (16, 64, 128),
    "cnn_with_norms": (32, 32, 32, 3),
    "separable_cnn": (32, 32, 32, 3),
    "small_mlp": (32, 20),
}
MAIN = ("mlp", "cnn", "lstm", "transformer")


def file_of(name: str) -> Path:
    return ROOT / "build" / "benchmarks" / "training" / f"{name}.keras"


def data_of(name: str, steps: int) -> tuple[Array, Array]:
    """Each class shifts the features, so the loss falls only if the steps are right."""
    random, (batch, *shape) = np.random.default_rng(0), BATCHES[name]
    x = random.standard_normal((steps * batch, *shape), np.float32)
    y = random.integers(CLASSES, size=len(x), dtype=np.int32)
    patterns = random.standard_normal((CLASSES, shape[-1]), np.float32) / shape[-1] ** 0.5
    return x + patterns[y].reshape(len(x), *[1] * (len(shape) - 1), -1), y


def _features(name: str, layers: Any, x: Any) -> Any:
    match name:
        case "mlp" | "small_mlp":
            for _ in range(2):
                x = layers.Dense(512 if name == "mlp" else 64, activation="relu")(x)
            return x
        case "cnn":
            for filters in 32, 64:
                x = layers.MaxPooling2D()(layers.Conv2D(filters, 3, activation="relu")(x))
            return layers.Dense(128, activation="relu")(layers.Flatten()(x))
        case "lstm":
            return layers.LSTM(128)(x)
        case "transformer":
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 32)(x, x))
            x = layers.LayerNormalization()(x + layers.Dense(128)(layers.Dense(512, activation="gelu")(x)))
            return layers.GlobalAveragePooling1D()(x)
    for filters, strides in (32, 1), (32, 1), (64, 2), (64, 1):
        if name == "separable_cnn" and x.shape[-1] > 3:
            x = layers.DepthwiseConv2D(3, strides, "same", use_bias=False)(x)
            x = layers.Conv2D(filters, 1, use_bias=False)(x)
        else:
            x = layers.Conv2D(filters, 3, strides, "same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return layers.GlobalAveragePooling2D()(x)


def build(name: str) -> None:
    import keras

    keras.utils.set_random_seed(0)
    x = keras.Input(BATCHES[name][1:])
    model = keras.Model(
        x, keras.layers.Dense(CLASSES, activation="softmax")(_features(name, keras.layers, x))
    )
    file_of(name).parent.mkdir(parents=True, exist_ok=True)
    model.save(file_of(name))
    np.savez(file_of(name).with_suffix(".npz"), *(weight.numpy() for weight in model.trainable_weights))
