"""Sorting and searching. Only finding an order is a host step."""

from typing import Literal

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Operand, Tensor, apply, asarray, normalize_axis
from kernlet.graph.core import BOOL, INT32
from kernlet.graph.reduction import Sort
from kernlet.ops import math, reductions
from kernlet.ops.creation import zeros
from kernlet.ops.indexing import take_along_axis
from kernlet.ops.shapes import reshape
from kernlet.support.errors import InputError

FEW = 64  # values, with which comparing them all is quicker than searching


@operation
def argsort(x: Tensor, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """Always stable, with NaN last in either direction."""
    x = math.astype(x, INT32) if x.dtype == BOOL else x
    if descending:
        x = -x if x.dtype.kind == "f" else ~x  # the lowest integer has no negative
    return apply(Sort(normalize_axis(axis, x.ndim)), x)


@operation
def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    return take_along_axis(x, argsort(x, axis, descending=descending), axis=axis)


@operation
def top_k(x: Tensor, k: int, /) -> tuple[Tensor, Tensor]:
    """The largest values along the last axis, and their indices. Of equal values, the first comes first."""
    if not x.ndim or not 0 <= k <= x.shape[-1]:
        raise InputError(f"cannot take the top {k} along the last axis of shape {x.shape}.")
    indices = argsort(x, descending=True)[..., :k]
    return take_along_axis(x, indices), indices


@operation
def searchsorted(
    x1: Tensor, x2: Operand, /, *, side: Literal["left", "right"] = "left", sorter: Tensor | None = None
) -> Tensor:
    """Where each of `x2` would go in the sorted last axis of `x1`, with whose other axes `x2` starts."""
    if side not in ("left", "right") or not x1.ndim:
        raise InputError(
            f"searchsorted needs an axis, and side 'left' or 'right', got {x1.shape} and {side!r}."
        )
    x1, x2 = x1 if sorter is None else take_along_axis(x1, sorter), asarray(x2)
    *batch, length = x1.shape
    if not x2.size:
        return zeros(x2.shape, INT32)
    table, values = math.promote(x1, reshape(x2, (*batch, -1)))
    # A binary search, which settles one bit of the answer at each step.
    count = zeros(values.shape, INT32)
    for bit in reversed(range(int(length).bit_length())):
        trial = count + 2**bit
        entry = take_along_axis(table, math.minimum(trial, length) - 1)
        before = (entry < values) | (math.isnan(values) & ~math.isnan(entry))
        if side == "right":
            before = (entry <= values) | math.isnan(values)
        count = math.where(before & (trial <= length), trial, count)
    return reshape(count, x2.shape)


@operation
def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Tensor:
    values, table = math.promote(x1, x2)
    table = reshape(table, (table.size,))
    if table.size <= FEW or table.dtype.kind in "bc":
        found = reductions.any(values[..., None] == table, -1)
    else:
        table = sort(table)
        found = table[math.minimum(searchsorted(table, values), table.size - 1)] == values
    return ~found if invert else found
