"""Functions that combine values along axes, under their Array API names."""

import functools
import operator
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from kernlet.engine.differentiation import stopped
from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, apply, normalize_axis
from kernlet.graph.core import BOOL, FLOAT32, INT32
from kernlet.graph.movement import Iota
from kernlet.graph.reduction import Cumulative, Reduce
from kernlet.ops import math
from kernlet.ops.shapes import Axes, axes_of, concat, flip, pad, reshape, slice_along
from kernlet.support.errors import InputError


def _count(x: Tensor, axes: Sequence[int]) -> int:
    return functools.reduce(operator.mul, [x.shape[axis] for axis in axes], 1)


def _reduce(function: str, x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    """The primitive takes one axis, so each run of neighbouring axes is merged and reduced in turn."""
    axes = axes_of(axis, x.ndim)
    runs = [list(run) for reduced, run in groupby(range(x.ndim), axes.__contains__) if reduced]
    result = x
    for run in reversed(runs):
        merged = reshape(result, (*result.shape[: run[0]], _count(x, run), *result.shape[run[-1] + 1 :]))
        result = apply(Reduce(function, run[0]), merged)
    kept = (item for item in range(x.ndim) if keepdims or item not in axes)
    return reshape(result, [1 if item in axes else x.shape[item] for item in kept])


def _widened(x: Tensor, dtype: Any) -> Tensor:
    """Bools and small integers are added and multiplied in 32 bits."""
    if dtype is None and x.dtype.kind in "biu" and x.dtype.itemsize < 4:
        dtype = np.uint32 if x.dtype.kind == "u" else INT32
    return x if dtype is None else math.astype(x, dtype)


@operation
def sum(x: Tensor, /, axis: Axes = None, *, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _reduce("add", _widened(x, dtype), axis, keepdims)


@operation
def prod(x: Tensor, /, axis: Axes = None, *, dtype: Any = None, keepdims: bool = False) -> Tensor:
    return _reduce("multiply", _widened(x, dtype), axis, keepdims)


@operation
def max(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _reduce("logical_or" if x.dtype == BOOL else "maximum", x, axis, keepdims)


@operation
def min(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _reduce("logical_and" if x.dtype == BOOL else "minimum", x, axis, keepdims)


@operation
def any(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _reduce("logical_or", math.astype(x, BOOL), axis, keepdims)


@operation
def all(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return _reduce("logical_and", math.astype(x, BOOL), axis, keepdims)


@operation
def mean(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    if x.dtype == np.float16:  # which holds neither the sum nor the count
        return math.astype(mean(math.astype(x, FLOAT32), axis, keepdims=keepdims), x.dtype)
    return sum(math.inexact(x), axis, keepdims=keepdims) / _count(x, axes_of(axis, x.ndim))


def _squared_sizes(x: Tensor) -> Tensor:
    return math.square(abs(x) if x.dtype.kind == "c" else math.inexact(x))


@operation
def var(x: Tensor, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False) -> Tensor:
    if x.dtype == np.float16:
        wide = var(math.astype(x, FLOAT32), axis, correction=correction, keepdims=keepdims)
        return math.astype(wide, x.dtype)
    squares = sum(_squared_sizes(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims)
    freedom = _count(x, axes_of(axis, x.ndim)) - correction
    return squares / (freedom if freedom > 0 else np.nan)


@operation
def std(x: Tensor, /, axis: Axes = None, *, correction: float = 0, keepdims: bool = False) -> Tensor:
    return math.sqrt(var(x, axis, correction=correction, keepdims=keepdims))


@operation
def count_nonzero(x: Tensor, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    return sum(math.astype(x, BOOL), axis, keepdims=keepdims)


def _first_position(reduce: Callable[..., Tensor], x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    if axis is None:
        position = _first_position(reduce, reshape(x, (x.size,)), 0, False)
        return reshape(position, (1,) * x.ndim * keepdims)
    axis = normalize_axis(axis, x.ndim)
    if not (extent := x.shape[axis]):
        raise InputError(f"axis {axis} of shape {x.shape} is empty, so it has no largest or smallest value.")
    positions = reshape(apply(Iota(extent)), (extent, *[1] * (x.ndim - 1 - axis)))
    is_best = (x == reduce(x, axis, keepdims=True)) | (x != x)
    return min(math.where(is_best, positions, extent), axis, keepdims=keepdims)


@operation
def argmax(x: Tensor, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The first position of the largest value, or of a NaN."""
    return _first_position(max, x, axis, keepdims)


@operation
def argmin(x: Tensor, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    return _first_position(min, x, axis, keepdims)


def _cumulative(function: str, x: Tensor, axis: int | None, include_initial: bool) -> Tensor:
    if axis is None and x.ndim != 1:
        raise InputError(f"say along which axis of shape {x.shape} to accumulate.")
    axis = normalize_axis(axis or 0, x.ndim)
    result = apply(Cumulative(function, axis), x)
    widths = [(int(item == axis), 0) for item in range(x.ndim)]
    return pad(result, widths, int(function == "multiply")) if include_initial else result


@operation
def cumulative_sum(
    x: Tensor, /, axis: int | None = None, *, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    return _cumulative("add", _widened(x, dtype), axis, include_initial)


@operation
def cumulative_prod(
    x: Tensor, /, axis: int | None = None, *, dtype: Any = None, include_initial: bool = False
) -> Tensor:
    return _cumulative("multiply", _widened(x, dtype), axis, include_initial)


def accumulate(
    function: Callable[..., Tensor], x: Tensor, axis: int, *, exclusive: bool, reverse: bool
) -> Tensor:
    """`cumulative_sum` or `cumulative_prod`, perhaps from the end, or without each element's own part."""
    result = function(flip(x, axis) if reverse else x, axis, include_initial=exclusive)
    result = slice_along(result, axis, 0, x.shape[axis])
    return flip(result, axis) if reverse else result


@operation
def diff(
    x: Tensor, /, *, axis: int = -1, n: int = 1, prepend: Tensor | None = None, append: Tensor | None = None
) -> Tensor:
    x = concat([part for part in (prepend, x, append) if part is not None], axis)
    for _ in range(n):
        x = slice_along(x, axis, 1, None) - slice_along(x, axis, 0, -1)
    return x


def logsumexp(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    x = math.inexact(x)
    largest = max(x, axis, keepdims=True)
    shift = stopped(math.where(math.isfinite(largest), largest, 0))
    total = sum(math.exp(x - shift), axis, keepdims=keepdims)
    return math.log(total) + reshape(shift, total.shape)


def vector_norm(x: Tensor, axis: Axes = None, *, keepdims: bool = False, ord: float = 2) -> Tensor:
    if ord == 2:
        return math.sqrt(sum(_squared_sizes(x), axis, keepdims=keepdims))
    if ord == 0:
        return math.astype(count_nonzero(x, axis, keepdims=keepdims), x.dtype)
    exact = {1: sum, float("inf"): max, -float("inf"): min}
    if ord in exact:
        return exact[ord](abs(x), axis, keepdims=keepdims)
    return sum(abs(math.inexact(x)) ** ord, axis, keepdims=keepdims) ** (1 / ord)
