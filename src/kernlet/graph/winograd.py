"""Winograd's way to a conv: into a basis where each of a tile's points needs one matmul, and back.

Along one axis, a window of r and a tile of m outputs have m + r - 1 points. They are a polynomial's values at
0, at pairs of opposite numbers, and at infinity.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernlet.graph.core import Array, DType, Node, Primitive, Shape
from kernlet.graph.products import Conv, WeightGradient
from kernlet.graph.reduction import widened

# By the number of points. Numbers on both sides of 1 lose the fewest digits.
PAIRS = {4: (1.0,), 6: (0.625, 1.5), 8: (0.5, 1.0, 2.0)}


class Transforms(NamedTuple):
    """Along one axis, conv(weights, inputs) is outputs @ ((weights @ w) * (inputs @ x))."""

    inputs: Array
    weights: Array
    outputs: Array


class Side(NamedTuple):
    """A tile along one axis. In a dilated conv, its pixels lie that far apart, and tiles interleave."""

    size: int  # of the window
    outputs: int
    dilation: int = 1

    @property
    def points(self) -> int:
        return self.size + self.outputs - 1

    def tiles(self, extent: int) -> int:
        """How many cover that many outputs. The last may overhang."""
        span = self.outputs * self.dilation
        return (extent + span - 1) // span * self.dilation

    def pixel(self, tile: Any, step: Any) -> Any:
        return (tile // self.dilation * (self.outputs - 1) + step) * self.dilation + tile


Tiling: TypeAlias = tuple[Side, Side]


@functools.cache
def transforms(side: Side) -> Transforms:
    if side.points == 1:
        return Transforms(*np.ones((3, 1, 1)))
    points = np.array([0, *(sign * point for point in PAIRS[side.points] for sign in (1, -1))])
    others = [np.delete(points, place) for place in range(len(points))]
    inputs = np.array([*(np.append(np.poly(roots)[::-1], 0) for roots in others), np.poly(points)[::-1]])
    divisors = np.array([*(np.prod(point - roots) for point, roots in zip(points, others, strict=True)), 1])

    def powers(count: int) -> Array:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    return Transforms(inputs, powers(side.size) / divisors[:, None], powers(side.outputs).T)


def count_points(tiling: Tiling) -> int:
    return tiling[0].points * tiling[1].points


def count_tiles(tiling: Tiling, result: Shape) -> int:
    return result[0] * tiling[0].tiles(result[1]) * tiling[1].tiles(result[2])


def _pixels(side: Side, extent: int, steps: int) -> Array:
    """By step and tile."""
    return np.asarray(side.pixel(np.arange(side.tiles(extent)), np.arange(steps)[:, None]))


@dataclass(frozen=True)
class WinogradConv(Conv):
    """One whose kernel takes a few tiles at a time through all three steps."""

    tiling: Tiling

    @property
    def name(self) -> str:
        return "winograd"


@dataclass(frozen=True, kw_only=True)
class WinogradWeightGradient(WeightGradient):
    """Its parts are of whole tiles, so only their total is as it says."""

    tiling: Tiling

    @property
    def name(self) -> str:
        return "winograd_gradient"


@dataclass(frozen=True)
class WeightPoints(Primitive):
    """From a conv's weights to (points, input channels, output channels)."""

    tiling: Tiling

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (count_points(self.tiling), *inputs[0].shape[2:]), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        (weights,), matrix = inputs, np.kron(*(transforms(side).weights for side in self.tiling))
        points = matrix.astype(weights.dtype) @ weights.reshape(matrix.shape[1], -1)
        return points.reshape(-1, *weights.shape[2:])


@dataclass(frozen=True)
class ToPoints(Primitive):
    """From images to (points, tiles, channels), for a result of that shape. Past an edge, it repeats that."""

    tiling: Tiling
    result: Shape

    @property
    def name(self) -> str:
        return "winograd_in"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        return (count_points(self.tiling), count_tiles(self.tiling, self.result), x.shape[-1]), x.dtype

    def evaluate(self, *inputs: Array) -> Any:
        x, (down, across) = widened(inputs[0]), self.tiling
        x = x.take(_pixels(across, self.result[2], across.points), 2, mode="clip")
        x = x.take(_pixels(down, self.result[1], down.points), 1, mode="clip")
        points = np.einsum("py,qx,nyixjc->pqnijc", transforms(down).inputs, transforms(across).inputs, x)
        return points.reshape(count_points(self.tiling), -1, x.shape[-1])


@dataclass(frozen=True)
class FromPoints(Primitive):
    """From (points, tiles, channels) to images of that shape."""

    tiling: Tiling
    result: Shape

    @property
    def name(self) -> str:
        return "winograd_out"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.result, inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        (down, across), (images, height, width, channels) = self.tiling, self.result
        rows, columns = _pixels(down, height, down.outputs), _pixels(across, width, across.outputs)
        x = widened(inputs[0]).reshape(down.points, across.points, images, rows.shape[1], -1, channels)
        tiles = np.einsum("yp,xq,pqnijc->nyixjc", transforms(down).outputs, transforms(across).outputs, x)
        tiles = tiles.reshape(images, rows.size, columns.size, channels)
        return tiles[:, np.argsort(rows, None)[:height]][:, :, np.argsort(columns, None)[:width]]
