"""Reads the inputs of an op that must be known while tracing: shapes, axes and counts."""

import numpy as np

from kernlet.engine.tensor import Tensor, known


def integer(x: Tensor) -> int:
    """TF.js takes a vector of one for a scalar, and converted graphs rely on that."""
    return int(known(x).item())


def integers(x: Tensor) -> list[int]:
    return [int(item) for item in known(x).flat]


def pairs(x: Tensor) -> list[list[int]]:
    """Before and after, for each axis."""
    return [[int(before), int(after)] for before, after in np.reshape(known(x), (-1, 2))]
