"""Inputs that several test files use."""

import numpy as np

from tests.tiny_models import DIGITS

with np.load(DIGITS / "held_out.npz") as recording:
    PIXELS, KERAS_OUTPUTS = recording["pixels"], recording["outputs"]


def floats(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype("float32")
