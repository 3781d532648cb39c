"""Winograd's way to a 3x3 conv: into a basis where each of a tile's points needs one matmul, and back.

A tile of `side` x `side` outputs has (side + 2)^2 points. They are a polynomial's values at 0, at pairs of
opposite numbers, and at infinity.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernlet.graph.core import Array, DType, Node, Primitive, Shape
from kernlet.graph.products import Window
from kernlet.graph.reduction import widened

# By side. Numbers on both sides of 1 lose fewer digits than the usual 1 and 2.
PAIRS = {2: (1.0,), 4: (0.625, 1.5)}


class Transforms(NamedTuple):
    """Along one axis, conv(weights, inputs) is outputs @ ((weights @ w) * (inputs @ x))."""

    inputs: Array
    weights: Array
    outputs: Array


@functools.cache
def transforms(side: int) -> Transforms:
    points = np.array([0, *(sign * point for point in PAIRS[side] for sign in (1, -1))])
    others = [np.delete(points, place) for place in range(len(points))]
    inputs = np.array([*(np.append(np.poly(roots)[::-1], 0) for roots in others), np.poly(points)[::-1]])
    divisors = np.array([*(np.prod(point - roots) for point, roots in zip(points, others, strict=True)), 1])

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    return Transforms(inputs, powers(3) / divisors[:, None], powers(side).T)


@dataclass(frozen=True)
class WeightPoints(Primitive):
    """From a conv's weights to (points, input channels, output channels)."""

    side: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return ((self.side + 2) ** 2, *inputs[0].shape[2:]), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        (weights,), matrix = inputs, transforms(self.side).weights
        points = np.kron(matrix, matrix).astype(weights.dtype) @ weights.reshape(9, -1)
        return points.reshape(-1, *weights.shape[2:])


@dataclass(frozen=True)
class ToPoints(Primitive):
    """From an image that whole tiles cover to (points, tiles, channels)."""

    side: int

    @property
    def name(self) -> str:
        return "winograd_in"

    @property
    def window(self) -> Window:
        return Window((self.side + 2,) * 2, (self.side,) * 2)

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        images, down, across, channels = self.window.output_shape(inputs[0].shape, inputs[0].shape[-1])
        return ((self.side + 2) ** 2, images * down * across, channels), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        taps = np.array([pixels for _, pixels in self.window.taps(widened(inputs[0]))])
        matrix = transforms(self.side).inputs
        return np.tensordot(np.kron(matrix, matrix), taps, 1).reshape(len(taps), -1, taps.shape[-1])


@dataclass(frozen=True)
class FromPoints(Primitive):
    """From (points, tiles, channels) to images of that size, which the last tiles may overhang."""

    side: int
    height: int
    width: int

    @property
    def name(self) -> str:
        return "winograd_out"

    @property
    def tiles(self) -> tuple[int, int]:
        return -(-self.height // self.side), -(-self.width // self.side)

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        _, tiles, channels = inputs[0].shape
        return (tiles // (self.tiles[0] * self.tiles[1]), self.height, self.width, channels), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        (down, across), side, matrix = self.tiles, self.side, transforms(self.side).outputs
        channels = inputs[0].shape[-1]
        tiles = np.tensordot(np.kron(matrix, matrix), widened(inputs[0]), 1)
        images = tiles.reshape(side, side, -1, down, across, channels).transpose(2, 3, 0, 4, 1, 5)
        return images.reshape(-1, down * side, across * side, channels)[:, : self.height, : self.width]
