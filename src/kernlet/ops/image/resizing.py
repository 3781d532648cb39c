"""Resizing (batch, ..., channels) an axis at a time, by TensorFlow's methods.

Each output is a weighted sum of a few inputs, its taps. Which ones, and their weights, depend only on the
two extents, so they are tables of (outputs, taps) that NumPy makes while tracing. For a free extent,
those of "nearest" and "bilinear" are computed by the graph instead, and the other methods need its number.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import composite
from kernlet.graph.core import FLOAT32, INT32, MOST_ELEMENTS, Array
from kernlet.graph.extents import is_run_time, is_same, is_symbolic, typical
from kernlet.ops.creation import arange
from kernlet.ops.math import astype, ceil, clip, floor, inexact, isnan, maximum, where
from kernlet.ops.shapes import lookup, repeat, reshape
from kernlet.support.errors import DataDependentError, InputError
from kernlet.support.resources import check_memory

Method: TypeAlias = Literal[
    "nearest", "bilinear", "bicubic", "area", "lanczos3", "lanczos5", "gaussian", "mitchellcubic"
]
# What lines up between input and output: the outer edges, the centres of the corner pixels, or (TensorFlow
# 1's default) the centres of the first pixels.
Coordinates: TypeAlias = Literal["half_pixel", "align_corners", "legacy"]
Taps: TypeAlias = tuple[Array, Array]  # positions and weights

LONGEST_AXIS = 2**20
BICUBIC_STEPS = 1024  # TensorFlow looks its cubic up in a table with this many steps to a pixel


def _cubic(distance: Array, a: float = -0.5) -> Array:
    """Keys's cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.asarray(np.where(distance < 1, near, far))


def _mitchell(distance: Array) -> Array:
    near = (7 / 6 * distance - 2) * distance**2 + 8 / 9
    return np.where(distance < 1, near, ((-7 / 18 * distance + 2) * distance - 10 / 3) * distance + 16 / 9)


# Each kernel's radius, and its weight at a smaller distance.
KERNELS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "bilinear": (1, lambda distance: 1 - distance),
    "bicubic": (2, _cubic),
    "box": (1, lambda distance: (np.sign(0.5 - distance) + 1) / 2),
    "lanczos1": (1, lambda distance: np.sinc(distance) ** 2),
    "lanczos3": (3, lambda distance: np.sinc(distance) * np.sinc(distance / 3)),
    "lanczos5": (5, lambda distance: np.sinc(distance) * np.sinc(distance / 5)),
    "gaussian": (1.5, lambda distance: np.exp(-2 * distance**2)),
    "mitchellcubic": (2, _mitchell),
}


def _normalized(positions: Array, weights: Array, extent: int) -> Taps:
    """Taps outside the image are dropped, and the others make up for them."""
    weights = weights * ((positions >= 0) & (positions < extent))
    totals = weights.sum(1, keepdims=True)
    return positions, weights / np.where(totals, totals, 1)


def _filtered(method: str, old: int, new: int, antialias: bool, zoom: float, shift: float = 0) -> Taps:
    radius, kernel = KERNELS[method]
    scale = np.float32(1 / np.float64(np.float32(zoom)))  # rounded as TensorFlow rounds it
    stretch = scale if antialias and scale > 1 else np.float32(1)
    centres = (np.arange(new, dtype=FLOAT32)[:, None] + 0.5) * scale - scale * shift
    first = np.ceil(centres - radius * stretch - 0.5).clip(0, old - 1)
    count = min(2 * math.ceil(radius * stretch) + 1, old)
    check_memory(new * count * 8, "a resize's table of weights")
    positions = first + np.arange(count)
    distances = abs(positions + 0.5 - centres) / stretch
    is_inside = (distances < radius) & (centres >= 0) & (centres <= old)
    return _normalized(positions, np.where(is_inside, kernel(distances), 0), old)


def _aligned_area(old: int, new: int) -> Taps:
    """TensorFlow's boxes start at aligned corners, so the last one lies past the edge."""
    scale = np.float32((old - 1) / (new - 1) if new > 1 else old)
    starts, stops = ((np.arange(new, dtype=FLOAT32)[:, None] + end) * scale for end in (0, 1))
    positions = np.floor(starts) + np.arange(math.ceil(scale) + 1)
    return positions, (np.minimum(stops, positions + 1) - np.maximum(starts, positions)).clip(0) / scale


def _area(old: int, new: int) -> Taps:
    starts = np.arange(new)[:, None] * old  # in units of 1 / new of a pixel
    positions = starts // new + np.arange(old // new + 2)
    overlaps = np.minimum(starts + old, (positions + 1) * new) - np.maximum(starts, positions * new)
    return np.minimum(positions, (starts + old - 1) // new), overlaps.clip(0) / old


def _interpolated(method: str, old: int, new: int, coordinates: Coordinates, precision: Any) -> Taps:
    aligned, shift = coordinates == "align_corners", 0.5 if coordinates == "half_pixel" else 0
    scale = precision((old - 1) / (new - 1) if aligned and new > 1 else old / new)
    places = (np.arange(new, dtype=precision)[:, None] + shift) * scale
    if method == "nearest":
        return np.floor(places + 0.5 if aligned else places), np.ones((new, 1))
    below, fraction = np.divmod(places - shift, 1)
    if method == "bilinear":
        return np.hstack([below, np.ceil(places - shift)]), np.hstack([1 - fraction, fraction])
    offsets = np.arange(-1, 3)
    distances = abs(offsets - np.rint(fraction * BICUBIC_STEPS) / BICUBIC_STEPS)
    if coordinates == "half_pixel":
        return _normalized(below + offsets, _cubic(distances), old)
    return below + offsets, _cubic(distances, -0.75)


def _interpolates(method: str, antialias: bool) -> bool:
    return method == "nearest" or (method in ("bilinear", "bicubic") and not antialias)


def resize_taps(
    method: str,
    old: int,
    new: int,
    coordinates: Coordinates = "half_pixel",
    antialias: bool = False,
    precision: Any = np.float32,
) -> Taps:
    """A position outside the axis stands for the nearest one inside."""
    if _interpolates(method, antialias):
        return _interpolated(method, old, new, coordinates, precision)
    return _area(old, new) if method == "area" else _filtered(method, old, new, antialias, new / old)


def _picked(x: Tensor, axis: int, positions: Array | Tensor) -> Tensor:
    """Like `lookup`, with positions held inside the axis. It gathers rows without a transpose."""
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    count = math.prod(before)
    starts = arange(count)[:, None] * extent
    rows = starts + clip(asarray(positions, INT32), 0, extent - 1)
    table = reshape(x, (count * extent, math.prod(after)))
    return reshape(lookup(table, rows), (*before, positions.shape[0], *after))


def _weighted(x: Tensor, axis: int, taps: Taps) -> Tensor:
    """A tap of weight 0 still passes a NaN on, so the taps are just those that TensorFlow reads."""
    shape = (-1, *[1] * (x.ndim - 1 - axis))
    terms: Iterator[Tensor] = (
        _picked(x, axis, positions) * weights.astype(FLOAT32).reshape(shape)
        for positions, weights in zip(taps[0].T, taps[1].T, strict=True)
    )
    return functools.reduce(operator.add, terms)


def aligned_area_resize(x: Tensor, size: Sequence[int]) -> Tensor:
    x = astype(x, FLOAT32)
    for axis, old, new in _axes_in_order(x, size):
        x = _weighted(x, axis, _aligned_area(int(old), int(new)))
    return x


def scale_and_translate(
    x: Tensor, size: Sequence[int], scales: Array, shifts: Array, kernel: str, antialias: bool
) -> Tensor:
    """An output whose centre falls outside the input is 0."""
    if scales.shape != (len(size),) or shifts.shape != scales.shape or not (scales > 0).all():
        raise InputError(f"each axis needs a positive scale and a translation, got {scales} and {shifts}.")
    x = astype(x, FLOAT32)
    for axis, old, new in _axes_in_order(x, size):
        taps = _filtered(kernel, int(old), int(new), antialias, scales[axis - 1], shifts[axis - 1])
        x = _weighted(x, axis, taps)
    return x


def _free_places(old: int, new: int, coordinates: Coordinates) -> Tensor:
    """Those of `_interpolated` in float32, rounded alike at each step."""
    aligned, shift = int(coordinates == "align_corners"), 0.5 if coordinates == "half_pixel" else 0
    scale = asarray(old - aligned, FLOAT32) / maximum(asarray(new - aligned, FLOAT32), 1)
    # The maximum changes nothing, but it keeps the product from being fused with a sum that follows.
    return maximum((arange(new, dtype=FLOAT32) + shift) * scale, 0)


def _free_neighbours(old: int, new: int, coordinates: Coordinates, precision: Any) -> list[Tensor]:
    """The pixel before each place, the one after it, and how far it is from the first."""
    aligned, halves = int(coordinates == "align_corners"), int(coordinates == "half_pixel")
    if np.dtype(precision) == FLOAT32:
        places = _free_places(old, new, coordinates) - halves / 2
        return [floor(places), ceil(places), places - floor(places)]
    # float64 is not compiled. Exact fractions give the same weights, once those are rounded to float32.
    pixel = 2 * maximum(asarray(new - aligned), 1)
    places = (2 * arange(new) + halves) * (old - aligned) - halves * new
    return [places // pixel, -(-places // pixel), astype(places % pixel, FLOAT32) / astype(pixel, FLOAT32)]


def _freely_resized(
    x: Tensor, axis: int, new: int, method: str, coordinates: Coordinates, precision: Any
) -> Tensor | None:
    """Along an axis with a free extent. None if only the tables are sure to pick the right pixels."""
    old, is_single = x.shape[axis], np.dtype(precision) == FLOAT32
    factor = typical(new) // typical(old)
    if is_same(old, new) and method != "bicubic":
        return x
    if method == "bilinear" and (is_single or 2 * old * new <= MOST_ELEMENTS):
        below, above, fraction = _free_neighbours(old, new, coordinates, precision)
        first, fraction = _picked(x, axis, below), reshape(fraction, (new, *[1] * (x.ndim - 1 - axis)))
        mixed = first * (1 - fraction) + _picked(x, axis, above) * fraction
        return where(asarray(old) == new, first, mixed)  # a weight of 0 would make NaN of an infinity
    if method != "nearest":
        return None
    # No place is near a tie, or none is rounded.
    is_safe = coordinates == "half_pixel" or (coordinates == "legacy" and factor.bit_count() == 1)
    if is_safe and is_same(new, old * factor):
        return repeat(x, repeats=factor, axis=axis)
    if not is_single:
        return None
    places = _free_places(old, new, coordinates)
    return _picked(x, axis, floor(places + 0.5 if coordinates == "align_corners" else places))


def _axes_in_order(x: Tensor, size: Sequence[int]) -> list[tuple[int, int, int]]:
    """Each axis with its two extents. The last, whose rows are shortest, goes when they are fewest."""
    if x.ndim != len(size) + 2 or not all(0 < extent <= LONGEST_AXIS for extent in (*size, *x.shape[1:-1])):
        raise InputError(
            f"cannot resize shape {x.shape} to {tuple(size)}. It needs (batch, ..., channels), "
            f"with a new extent from 1 to {LONGEST_AXIS} for each axis in between."
        )
    axes = [(axis, x.shape[axis], new) for axis, new in enumerate(size, start=1)]
    if any(map(is_run_time, (*size, *x.shape[1:-1]))):
        raise DataDependentError(f"cannot resize shape {x.shape} to {tuple(size)}: that depends on the data.")
    return axes if typical(size[0]) < typical(x.shape[1]) else axes[::-1]


@operation
@composite
def resize(
    x: Tensor,
    size: int | Sequence[int],
    *,
    method: Method = "bilinear",
    antialias: bool = False,
    coordinates: Coordinates = "half_pixel",
    precision: Any = np.float32,
) -> Tensor:
    """The result is float32, except that "nearest" keeps the dtype.

    `precision` is the float type in which places are found. It decides which pixel is nearest at a tie:
    TensorFlow uses float32, and TF.js float64.
    """
    size = [size] * (x.ndim - 2) if isinstance(size, int) else size
    interpolates = _interpolates(method, antialias)
    exists = method in get_args(Method) and coordinates in get_args(Coordinates)
    if not exists or not (interpolates or coordinates == "half_pixel"):
        raise InputError(f"there is no {method!r} resize with {coordinates!r} coordinates and {antialias=}.")
    if method != "nearest":
        x = astype(x, FLOAT32)
    for axis, old, new in _axes_in_order(x, size):
        is_free = interpolates and is_symbolic(old, new)
        if is_free and (free := _freely_resized(x, axis, new, method, coordinates, precision)) is not None:
            x = free
            continue
        old, new = int(old), int(new)
        taps = resize_taps(method, old, new, coordinates, antialias, precision)
        if method != "nearest":
            x = x if interpolates and method == "bilinear" and old == new else _weighted(x, axis, taps)
        elif new % old == 0 and np.array_equal(taps[0][:, 0], np.arange(new) // (new // old)):
            x = repeat(x, repeats=new // old, axis=axis)
        else:
            x = _picked(x, axis, taps[0][:, 0])
    return x


def _bins(old: int, new: int) -> tuple[Array, Array]:
    """The positions in each bin of an adaptive pool, which repeat its last one, and which are its own."""
    starts, stops = np.arange(new)[:, None] * old // new, -(-np.arange(1, new + 1)[:, None] * old // new)
    positions = starts + np.arange((stops - starts).max())
    return np.minimum(positions, stops - 1), positions < stops


@operation
def adaptive_average_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    x = inexact(x)
    for axis, old, new in _axes_in_order(x, size):
        (positions, is_own), shape = _bins(int(old), int(new)), (-1, *[1] * (x.ndim - 1 - axis))
        terms = [
            where(asarray(is_own[:, tap].reshape(shape)), _picked(x, axis, positions[:, tap]), 0)
            for tap in range(positions.shape[1])
        ]
        x = functools.reduce(operator.add, terms) / is_own.sum(1).astype(x.dtype).reshape(shape)
    return x


@operation
def adaptive_max_pool(x: Tensor, size: Sequence[int]) -> Tensor:
    """A NaN is skipped, as by the other pools."""
    x = where(isnan(x), float(np.finfo(x.dtype).min), x) if x.dtype.kind == "f" else x
    for axis, old, new in _axes_in_order(x, size):
        positions, _ = _bins(int(old), int(new))
        x = functools.reduce(maximum, [_picked(x, axis, tap) for tap in positions.T])
    return x
