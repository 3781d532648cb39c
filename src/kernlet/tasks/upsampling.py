"""BodyPix's coarse maps, brought back to a picture's pixels by its package's two interpolations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import FLOAT32, Array
from kernlet.tasks.models import sigmoid

BAND_VALUES = 2**17  # at a time, so that they stay in cache, and a large picture needs little memory


class Side(NamedTuple):
    """One axis of a picture, which had a `margin` put at each end and was then resized to `inner`."""

    extent: int
    margin: int
    inner: int

    @property
    def scale(self) -> float:
        return self.inner / (self.extent + 2 * self.margin)

    def inner_positions(self) -> Array:
        return (np.arange(self.extent) + self.margin) * (
            (self.inner - 1) / max(self.extent + 2 * self.margin - 1, 1)
        )

    def cells(self, pixels: Array, stride: int) -> Array:
        """Those of the model's output that are nearest."""
        nearest = np.floor(((pixels + (self.margin + 1)) * self.scale - 1) / stride + 0.5)
        return np.asarray(nearest.clip(0, (self.inner - 1) // stride), np.intp)


def interpolated(values: Array, positions: Array, axis: int) -> Array:
    below = np.minimum(positions.astype(np.intp), values.shape[axis] - 1)
    fractions = (positions - below).astype(FLOAT32).reshape(-1, *[1] * (values.ndim - 1 - axis))
    first = values.take(below, axis)
    result: Array = values.take(below + 1, axis, mode="clip")
    result -= first
    result *= fractions
    result += first
    return result


def upsampled(
    logits: Array, sides: tuple[Side, Side], stride: int, decide: Callable[[Array], Array]
) -> Array:
    """`decide` takes a band of probabilities, (rows, width, channels), and gives a value for each pixel."""
    rows, columns = (side.inner_positions() for side in sides)
    wide = interpolated(logits, np.arange(sides[1].inner) / stride, 1)
    height, bands = max(1, BAND_VALUES // (len(columns) * logits.shape[-1])), []
    for start in range(0, len(rows), height):
        wanted = rows[start : start + height]
        first, last = int(wanted[0]), min(int(wanted[-1]) + 1, sides[0].inner - 1)
        inner = sigmoid(interpolated(wide, np.arange(first, last + 1) / stride, 0))
        bands.append(decide(interpolated(interpolated(inner, columns, 1), wanted - first, 0)))
    return np.concatenate(bands)
