"""Boxes, points and turned regions. A point is (x, y), from the top left."""

import math
from typing import ClassVar, NamedTuple

import numpy as np

from kernlet.graph.core import Array


class Box(NamedTuple):
    """It may reach outside the picture."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def centre(self) -> tuple[float, float]:
        return (self.left + self.right) / 2, (self.top + self.bottom) / 2


class Named:
    """For a result whose `keypoints` or `points` are in the order of `NAMES`."""

    NAMES: ClassVar[tuple[str, ...]]

    def _by_name(self, points: Array) -> dict[str, tuple[float, float]]:
        return {name: (x, y) for name, (x, y) in zip(self.NAMES, points.tolist(), strict=True)}


def box_around(points: Array) -> Box:
    return Box(*points.min(0).tolist(), *points.max(0).tolist())


def square_around(box: Box, growth: float, rise: float = 0) -> Box:
    """`rise` moves it up by that share of the box's height."""
    (x, y), half = box.centre, max(abs(box.width), abs(box.height)) * growth / 2
    y -= rise * box.height
    return Box(x - half, y - half, x + half, y + half)


def overlap(first: Box, second: Box) -> float:
    """Their intersection, over the smaller one's area."""
    width = min(first.right, second.right) - max(first.left, second.left)
    height = min(first.bottom, second.bottom) - max(first.top, second.top)
    smaller = min(box.width * box.height for box in (first, second))
    return width * height / smaller if min(width, height) > 0 else 0


def tilt(base: Array, tip: Array) -> float:
    """How far clockwise from straight up the line between two points leans, in radians."""
    return math.atan2(tip[0] - base[0], base[1] - tip[1])


def rotation(angle: float, pivot: tuple[float, float]) -> Array:
    """The affine map, of shape (2, 3), that turns clockwise about `pivot`."""
    cosine, sine = math.cos(angle), math.sin(angle)
    turn = np.array([[cosine, -sine], [sine, cosine]])
    return np.column_stack([turn, pivot - turn @ pivot])


def mapped(affine: Array, points: Array) -> Array:
    result: Array = points @ affine[:, :2].T + affine[:, 2]
    return result


class Region(NamedTuple):
    """A box in a view of the picture that is turned, so that a face or a hand is upright."""

    box: Box
    to_picture: Array  # the affine map from that view

    @staticmethod
    def around(
        points: Array, angle: float, pivot: tuple[float, float], growth: float, rise: float = 0
    ) -> "Region":
        upright = box_around(mapped(rotation(-angle, pivot), points))
        return Region(square_around(upright, growth, rise), rotation(angle, pivot))

    def place(self, points: Array, side: int) -> Array:
        """From the pixels of a square crop of it to the picture's."""
        box = self.box
        return mapped(self.to_picture, points * (box.width / side) + (box.left, box.top))
