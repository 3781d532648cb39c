"""`x[key]` and `x[key] = value`, with NumPy's rules."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.engine.dispatch import internal_operation
from kernlet.engine.tensor import Operand, Tensor, apply, asarray, known
from kernlet.graph.core import BOOL, INT32
from kernlet.graph.extents import is_run_time, length, stepping
from kernlet.graph.movement import Reshape, Slice
from kernlet.ops.creation import arange
from kernlet.ops.indexing import from_either_end, scatter_nd, take_at
from kernlet.ops.math import astype, where
from kernlet.ops.shapes import broadcast_to, integers, known_extents, moveaxis, reshape, selected
from kernlet.support.errors import IndexingError, InputError

WHOLE = slice(None)


def _parse(key: Any) -> list[Any]:
    """Each item is None, an ellipsis, a slice, an int, or a tensor of integers or bools."""
    items = []
    for item in key if isinstance(key, tuple) else [key]:
        if isinstance(item, list | tuple | bool | np.ndarray):
            item = asarray(item, None if np.size(item) or isinstance(item, np.ndarray) else INT32)
        if isinstance(item, Tensor) and item.ndim == 0 and item.dtype.kind in "iu" and item.node.static:
            item = known_extents(item).item()
        if is_run_time(item):
            item = asarray(item)
        if isinstance(item, Tensor):
            is_index = item.dtype.kind in "biu"
        else:
            is_index = item is None or item is ... or isinstance(item, slice) or hasattr(item, "__index__")
        if not is_index:
            raise IndexingError(f"an index must be made of integers, slices or bools, got {item!r}.")
        items.append(item)
    return items


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tensor) and item.dtype == BOOL


def _spelled_out(items: list[Any], shape: Sequence[int]) -> list[Any]:
    """With a slice for each axis that the ellipsis stands for, or that is left at the end."""
    ellipses = [place for place, item in enumerate(items) if item is ...] or [len(items)]
    named = sum(item.ndim if _is_mask(item) else item is not None and item is not ... for item in items)
    if named > len(shape) or len(ellipses) > 1:
        raise IndexingError(f"there are too many indices or ellipses for shape {shape}.")
    return [*items[: ellipses[0]], *[WHOLE] * (len(shape) - named), *items[ellipses[0] + 1 :]]


def _sliced(x: Tensor, items: list[Any]) -> Tensor:
    """By None, slices and ints."""
    ranges: list[range] = []
    shape: list[int] = []
    for item in items:
        if item is None:
            shape.append(1)
            continue
        extent = x.shape[len(ranges)]
        if isinstance(item, slice):
            try:
                ranges.append(selected(extent, item))
            except (TypeError, ValueError) as problem:
                raise IndexingError(f"cannot index by {item}: {problem}.") from None
            shape.append(length(ranges[-1]))
        elif -extent <= (position := integers(item)[0]) < extent:
            ranges.append(stepping(position + extent if position < 0 else position, 1))
        else:
            raise IndexingError(f"{item} is not an index into axis {len(ranges)} of shape {x.shape}.")
    return apply(Reshape(tuple(shape)), apply(Slice(tuple(ranges)), x))


@internal_operation
def get_item(x: Tensor, key: Any) -> Tensor:
    items = _parse(key)
    if not any(isinstance(item, Tensor) for item in items):
        return _sliced(x, _spelled_out(items, x.shape))

    # The axes that integers index are kept whole at first, and then indexed together.
    basic: list[Any] = []
    indices: dict[int, Tensor] = {}  # by the axis after slicing
    masks: dict[int, Tensor] = {}
    for item in _spelled_out(items, x.shape):
        if _is_mask(item):
            masks[len(basic)] = item
            chosen = [asarray(axis, INT32) for axis in np.atleast_1d(known(item)).nonzero()]
            indices.update(enumerate(chosen, len(basic)))
            basic += [WHOLE] * item.ndim or [None]
        elif item is None or isinstance(item, slice):
            basic.append(item)
        else:
            indices[len(basic)] = asarray(item)
            basic.append(WHOLE)
    x = _sliced(x, basic)
    for axis, mask in masks.items():
        if any(given not in (0, extent) for given, extent in zip(mask.shape, x.shape[axis:], strict=False)):
            raise IndexingError(f"a mask of shape {mask.shape} does not fit shape {x.shape} at axis {axis}.")

    coordinates = [from_either_end(index, x.shape[axis]) for axis, index in indices.items()]
    taken = take_at(moveaxis(x, list(indices), range(len(indices))), coordinates)
    # Where the integers stand side by side, their axes come out in their place, and otherwise first.
    places = [
        place
        for place, item in enumerate(items)
        if not (item is None or item is ... or isinstance(item, slice))
    ]
    first = min(indices) if places[-1] - places[0] < len(places) else 0
    rank = taken.ndim - x.ndim + len(indices)
    return moveaxis(taken, range(rank), range(first, first + rank))


@internal_operation
def set_item(x: Tensor, key: Any, value: Operand) -> Tensor:
    """What `x` becomes."""
    values, items = astype(asarray(value), x.dtype), _parse(key)
    mask = items[0] if len(items) == 1 and _is_mask(items[0]) else None
    if mask is not None and values.size == 1 and mask.shape == x.shape[: mask.ndim]:
        return where(reshape(mask, (*mask.shape, *[1] * (x.ndim - mask.ndim))), reshape(values, ()), x)
    places = reshape(arange(x.size), x.shape)[key]
    while values.ndim > places.ndim and values.shape[0] == 1:
        values = values[0]
    try:
        values = broadcast_to(values, places.shape)
    except InputError:
        raise InputError(f"cannot assign shape {values.shape} to a part of shape {places.shape}.") from None
    return reshape(scatter_nd(reshape(x, (x.size,)), places[..., None], values), x.shape)
