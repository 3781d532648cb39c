"""Functions that rearrange tensors, under their Array API names."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, apply, asarray, extents, is_known, known, normalize_axis
from kernlet.graph import elementwise
from kernlet.graph.core import INT32, Array, Shape
from kernlet.graph.extents import is_same, is_symbolic, stepping
from kernlet.graph.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from kernlet.graph.symbolic import larger, smaller
from kernlet.ops.math import promote
from kernlet.support.errors import InputError

Axes: TypeAlias = int | Sequence[int] | None  # None is all of them


def _integer(item: Any) -> Any:
    if type(item) is Tensor and item.dtype == INT32 and not item.ndim:
        item = known_extents(item).item()
    return item if is_symbolic(item) else operator.index(item)


def integers(values: int | Sequence[int]) -> tuple[int, ...]:
    """One, or a sequence of them."""
    try:
        items: Any = values if np.iterable(values) else [values]
        return tuple([item if type(item) is int else _integer(item) for item in items])
    except TypeError:
        raise InputError(f"a shape or axis must be made of whole numbers, got {values!r}.") from None


def known_extents(x: Tensor) -> Array:
    """Like `known`, but integers that are computed from free extents come as Extents."""
    return extents(x) if x.dtype == INT32 and is_known(x) else known(x)


def axes_of(axis: Axes, rank: int) -> list[int]:
    if axis is None:
        return list(range(rank))
    return list(dict.fromkeys(normalize_axis(item, rank) for item in integers(axis)))


def selected(extent: int, key: slice) -> range:
    """`range(extent)[key]`, where any of them may be an Extent."""
    if not (is_symbolic(extent, key.start, key.stop) or Tensor in (type(key.start), type(key.stop))):
        return range(extent)[key]
    step = range(1)[:: key.step].step
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def end(given: Any, default: int) -> int:
        if given is None:
            return default
        given = _integer(given)
        return larger(given + extent, low) if given < 0 else smaller(given, high)

    start, stop = (
        (end(key.start, low), end(key.stop, high)) if step > 0 else (end(key.start, high), end(key.stop, low))
    )
    return stepping(start, larger(-((start - stop) // step), 0), step)


@operation
def reshape(x: Tensor, /, shape: int | Sequence[int], *, copy: bool | None = None) -> Tensor:
    """One extent may be -1: whatever is left. Unless `copy` is true, it shares the elements."""
    shape = integers(shape)
    given = [extent for extent in shape if not is_same(extent, -1)]
    if len(given) == len(shape) - 1:
        shape = tuple(_left_over(x.size, given) if is_same(extent, -1) else extent for extent in shape)
    return apply(Reshape(shape), x)


def _left_over(size: int, given: Sequence[int]) -> int:
    """-1 unless they divide it. Extents cancel first, so that nothing is asked about them."""
    for extent in sorted(given, key=is_symbolic, reverse=True):
        if is_same(extent, 0) or size % extent:
            return -1
        size //= extent
    return size


@operation
def expand_dims(x: Tensor, /, axis: int | Sequence[int] = 0) -> Tensor:
    shape, count = list(x.shape), len(integers(axis))
    if len(axes := axes_of(axis, x.ndim + count)) != count:
        raise InputError(f"{axis} names an axis twice.")
    for item in sorted(axes):
        shape.insert(item, 1)
    return reshape(x, shape)


@operation
def squeeze(x: Tensor, /, axis: Axes = None) -> Tensor:
    """None stands for every axis of extent 1."""
    if axis is None:
        return reshape(x, [extent for extent in x.shape if extent != 1])
    axes = axes_of(axis, x.ndim)
    if any(x.shape[item] != 1 for item in axes):
        raise InputError(f"cannot squeeze axis {axis} of shape {x.shape}: its extent is not 1.")
    return reshape(x, [extent for item, extent in enumerate(x.shape) if item not in axes])


@operation
def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    return apply(Transpose(tuple(normalize_axis(axis, x.ndim) for axis in integers(axes))), x)


@operation
def moveaxis(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    sources, destinations = axes_of(source, x.ndim), axes_of(destination, x.ndim)
    if len(sources) != len(destinations):
        raise InputError(f"cannot move axes {source} to {destination}.")
    axes = [axis for axis in range(x.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        axes.insert(place, axis)
    return permute_dims(x, axes)


def broadcast_shapes(*shapes: Sequence[int]) -> Shape:
    return elementwise.broadcast_shapes("broadcast_shapes", *map(integers, shapes))


@operation
def broadcast_to(x: Tensor, /, shape: int | Sequence[int]) -> Tensor:
    return apply(Broadcast(integers(shape)), x)


@operation
def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    shape = broadcast_shapes(*(x.shape for x in arrays))
    return tuple(broadcast_to(x, shape) for x in arrays)


@operation
def flip(x: Tensor, /, axis: Axes = None) -> Tensor:
    axes = axes_of(axis, x.ndim)
    steps = [-1 if item in axes else 1 for item in range(x.ndim)]
    op = Slice(
        tuple(selected(extent, slice(None, None, step)) for extent, step in zip(x.shape, steps, strict=True))
    )
    # Two flips cancel, as they do in the backward half of a bidirectional layer.
    if x.node.op == op and x.node.inputs[0].shape == x.shape:
        return Tensor(x.node.inputs[0])
    return apply(op, x)


def slice_along(x: Tensor, axis: int, start: int | None, stop: int | None) -> Tensor:
    return x[(*[slice(None)] * normalize_axis(axis, x.ndim), slice(start, stop))]


@operation
def pad(x: Tensor, /, widths: int | Sequence[Sequence[int]], value: float = 0) -> Tensor:
    """`widths` has a pair for each axis: how many values go before it, and how many after."""
    widths = [(widths, widths)] * x.ndim if isinstance(widths, int) else widths
    return apply(Pad(tuple((before, after) for before, after in map(integers, widths)), value), x)


def pad_last(x: Tensor, before: int, after: int, value: float = 0) -> Tensor:
    return pad(x, [*[(0, 0)] * (x.ndim - 1), (before, after)], value)


@operation
def concat(arrays: Sequence[Tensor], /, axis: int | None = 0) -> Tensor:
    if not arrays:
        raise InputError("there must be at least one tensor to join.")
    if axis is None:
        arrays, axis = [reshape(x, (x.size,)) for x in arrays], 0
    return apply(Concat(normalize_axis(axis, arrays[0].ndim)), *promote(*arrays))


def split(x: Tensor, parts: int) -> list[Tensor]:
    """Equal parts of the last axis."""
    size = reshape(x, (*x.shape[:-1], parts, -1)).shape[-1]
    return [x[..., part * size : (part + 1) * size] for part in range(parts)]


@operation
def stack(arrays: Sequence[Tensor], /, axis: int = 0) -> Tensor:
    return concat([expand_dims(x, axis) for x in arrays], axis)


@operation
def unstack(x: Tensor, /, axis: int = 0) -> tuple[Tensor, ...]:
    return tuple(moveaxis(x, axis, 0))


def lookup(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """`x[indices]` along an axis. An index out of range, or negative, is an InputError when run."""
    axis = normalize_axis(axis, x.ndim)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    table = reshape(moveaxis(x, axis, 0), (extent, math.prod(before + after)))
    rows = reshape(apply(Gather(), table, reshape(indices, (indices.size,))), (indices.size, *before, *after))
    return reshape(moveaxis(rows, 0, axis), (*before, *indices.shape, *after))


@operation
def tile(x: Tensor, /, repetitions: Sequence[int]) -> Tensor:
    counts = integers(repetitions)
    rank = max(x.ndim, len(counts))
    pairs = list(zip((*[1] * rank, *counts)[len(counts) :], (*[1] * rank, *x.shape)[x.ndim :], strict=True))
    spaced = reshape(x, [item for _, extent in pairs for item in (1, extent)])
    copies = broadcast_to(spaced, [item for pair in pairs for item in pair])
    return reshape(copies, [count * extent for count, extent in pairs])


@operation
def repeat(x: Tensor, /, repeats: int | Tensor, *, axis: int | None = None) -> Tensor:
    """`repeats` is one count, or one for each position along the axis."""
    if axis is None:
        x, axis = reshape(x, (x.size,)), 0
    axis = normalize_axis(axis, x.ndim)
    before, extent, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    counts = known_extents(given := asarray(repeats))
    if given.dtype.kind not in "iu" or counts.shape not in ((), (1,), (extent,)) or (counts < 0).any():
        raise InputError(f"repeat needs one count from 0 up, or {extent} of them, got {counts}.")
    if counts.size != 1:
        return lookup(x, asarray(np.arange(extent, dtype=INT32).repeat(counts.astype(np.intp))), axis)
    copies = broadcast_to(reshape(x, (*before, extent, 1, *after)), (*before, extent, counts.item(), *after))
    return reshape(copies, (*before, extent * counts.item(), *after))
