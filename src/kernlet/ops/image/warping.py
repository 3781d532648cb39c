"""Sampling images (batch, height, width, channels) at places that depend on other tensors."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Operand, Tensor
from kernlet.graph.core import FLOAT32, INT32
from kernlet.ops import math
from kernlet.ops.creation import arange
from kernlet.ops.image.resizing import LONGEST_AXIS
from kernlet.ops.shapes import lookup, reshape, stack
from kernlet.support.errors import InputError

Interpolation: TypeAlias = Literal["nearest", "bilinear"]
FillMode: TypeAlias = Literal["constant", "nearest", "reflect", "wrap"]


def _check_choice(name: str, value: str, choices: Any) -> None:
    if value not in get_args(choices):
        raise InputError(f"{name} must be one of {get_args(choices)}, got {value!r}.")


def _inside(place: Tensor, extent: int) -> Tensor:
    return (place >= 0) & (place <= extent - 1)


def _nearest(place: Tensor) -> Tensor:
    """Halves go away from zero."""
    return math.where(place < 0, -math.floor(0.5 - place), math.floor(place + 0.5))


def _sample(
    images: Tensor, which: Tensor, y: Tensor, x: Tensor, method: Interpolation, fill: Operand
) -> Tensor:
    """`which` image, `y` and `x` broadcast together. Pixels outside the image are `fill`."""
    _check_choice("method", method, Interpolation)
    batch, height, width, channels = images.shape
    pixels = reshape(math.astype(images, FLOAT32), (batch * height * width, channels))

    def read(y: Tensor, x: Tensor) -> Tensor:
        row = math.clip(math.astype(y, INT32), 0, height - 1)
        column = math.clip(math.astype(x, INT32), 0, width - 1)
        found = lookup(pixels, (which * height + row) * width + column)
        return math.where((_inside(y, height) & _inside(x, width))[..., None], found, fill)

    if method == "nearest":
        return read(_nearest(y), _nearest(x))
    top, left = math.floor(y), math.floor(x)
    down, across = (y - top)[..., None], (x - left)[..., None]
    upper, lower = (read(row, left) * (1 - across) + read(row, left + 1) * across for row in (top, top + 1))
    return upper * (1 - down) + lower * down


def _check_shapes(images: Tensor, rows: Tensor, columns: int, size: Sequence[int]) -> None:
    if images.ndim != 4 or rows.shape[1:] != (columns,):
        raise InputError(
            f"sampling needs shapes (batch, height, width, channels) and (count, {columns}), "
            f"got {images.shape} and {rows.shape}."
        )
    if len(size) != 2 or not all(0 < extent <= LONGEST_AXIS for extent in size):
        raise InputError(f"a size is a height and a width from 1 to {LONGEST_AXIS}, got {tuple(size)}.")


def _spaced(first: Tensor, last: Tensor, extent: int, count: int) -> Tensor:
    """`count` places from one fraction of an axis to another. Rounding must not carry one past its end."""
    if count == 1:
        return 0.5 * (first + last) * (extent - 1)
    start, stop = first * (extent - 1), last * (extent - 1)
    places = start + np.arange(count, dtype=FLOAT32) * ((last - first) * (extent - 1) / (count - 1))
    return math.clip(places, math.minimum(start, stop), math.maximum(start, stop))


@operation
def crop_and_resize(
    images: Tensor,
    boxes: Tensor,
    which: Tensor,
    size: Sequence[int],
    *,
    method: Interpolation = "bilinear",
    fill: float = 0,
) -> Tensor:
    """A picture for each box (top, left, bottom, right), given as fractions of the image `which` names."""
    _check_shapes(images, boxes, 4, size)
    batch, height, width, _ = images.shape
    y = _spaced(boxes[:, 0:1], boxes[:, 2:3], height, size[0])[:, :, None]
    x = _spaced(boxes[:, 1:2], boxes[:, 3:4], width, size[1])[:, None, :]
    which = math.clip(which, -1, batch)  # a bad index must stay bad, and not overflow into a good one
    crops = _sample(images, which[:, None, None], y, x, method, 0)
    return math.where((_inside(y, height) & _inside(x, width))[..., None], crops, fill)


def _brought_inside(place: Tensor, extent: int, mode: FillMode) -> Tensor:
    if mode == "constant":
        return place
    moved = place
    if mode == "reflect":
        turn = place % (2 * extent)
        moved = math.where(turn >= extent, 2 * extent - turn - 1, turn)
    elif mode == "wrap" and extent > 1:  # TensorFlow counts turns of extent - 1, and takes off whole extents
        turns = abs(place) // (extent - 1)
        moved = math.where(place < 0, place + extent * (turns + 1), place - extent * turns)
    return math.clip(math.where(_inside(place, extent), place, moved), 0, extent - 1)


@operation
def projective_transform(
    images: Tensor,
    transforms: Tensor,
    size: Sequence[int],
    *,
    method: Interpolation = "bilinear",
    fill_mode: FillMode = "constant",
    fill: Tensor | float = 0,
) -> Tensor:
    """A row (a, b, c, d, e, f, g, h), for each image or for all, says where output pixel (x, y) is read:

    at (a x + b y + c, d x + e y + f) / (g x + h y + 1).
    """
    _check_shapes(images, transforms, 8, size)
    _check_choice("fill_mode", fill_mode, FillMode)
    batch, height, width, _ = images.shape
    a, b, c, d, e, f, g, h = (transforms[:, index, None, None] for index in range(8))
    y, x = arange(size[0], dtype=FLOAT32)[:, None], arange(size[1], dtype=FLOAT32)
    depth = g * x + h * y + 1
    column = _brought_inside((a * x + b * y + c) / depth, width, fill_mode)
    row = _brought_inside((d * x + e * y + f) / depth, height, fill_mode)
    which = arange(batch)[:, None, None]
    return math.where((depth == 0)[..., None], fill, _sample(images, which, row, column, method, fill))


@operation
def rotate(
    images: Tensor,
    radians: Tensor,
    *,
    centre: Sequence[float] = (0.5, 0.5),
    method: Interpolation = "nearest",
    fill: float = 0,
) -> Tensor:
    """Anticlockwise, by one angle or one for each image. `centre` is in fractions of the width and height."""
    if images.ndim != 4:
        raise InputError(f"rotate needs shape (batch, height, width, channels), got {images.shape}.")
    angles = reshape(radians, (radians.size,))
    cos, sin, zero = math.cos(angles), math.sin(angles), 0 * angles
    x, y = centre[0] * images.shape[2], centre[1] * images.shape[1]
    rows = stack([cos, -sin, x - x * cos + y * sin, sin, cos, y - x * sin - y * cos, zero, zero], 1)
    return projective_transform(images, rows, images.shape[1:3], method=method, fill=fill)
