"""Reading and writing at positions that are data. An index out of range is an InputError when run."""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, apply, asarray, extents, normalize_axis
from kernlet.engine.tracing import at_most
from kernlet.graph.bounded import padded_shape
from kernlet.graph.core import BOOL, INT32, MOST_ELEMENTS
from kernlet.graph.extents import is_run_time, surely
from kernlet.graph.movement import BatchGather, Scatter
from kernlet.graph.reduction import Cumulative, Reduce
from kernlet.ops.creation import positions, zeros
from kernlet.ops.math import astype, clip, where
from kernlet.ops.shapes import (
    broadcast_shapes,
    broadcast_to,
    lookup,
    moveaxis,
    permute_dims,
    reshape,
    slice_along,
    unstack,
)
from kernlet.support.errors import InputError


def _as_indices(x: Tensor) -> Tensor:
    """One that is out of int32's range must stay bad, and not wrap round into a good one."""
    if x.dtype.kind in "iu" and not np.can_cast(x.dtype, INT32):
        x = clip(x, 0 if x.dtype.kind == "u" else -MOST_ELEMENTS, MOST_ELEMENTS)
    return astype(x, INT32)


def from_either_end(indices: Tensor, extent: int) -> Tensor:
    """Negative indices count back from the end, as in NumPy."""
    indices = _as_indices(indices)
    return where(indices < 0, indices + extent, indices)


@operation
def take(x: Tensor, indices: Tensor, /, axis: int | None = None) -> Tensor:
    if indices.dtype.kind not in "iu" and indices.size:
        raise InputError(f"take needs indices that are integers, got {indices.dtype}.")
    if axis is None:
        x, axis = reshape(x, (x.size,)), 0
    return lookup(x, from_either_end(indices, x.shape[normalize_axis(axis, x.ndim)]), axis)


def _flat_indices(coordinates: Sequence[Tensor], shape: Sequence[int]) -> Tensor:
    """Row-major positions. One bad coordinate gives -1, since it could otherwise land in another row."""
    flat, valid = asarray(0), asarray(True)
    for coordinate, extent in zip(coordinates, shape, strict=True):
        index = _as_indices(coordinate)
        flat, valid = flat * extent + index, valid & (index >= 0) & (index < extent)
    return where(valid, flat, -1)


def _as_rows(x: Tensor, depth: int) -> Tensor:
    if depth > x.ndim:
        raise InputError(f"indices with {depth} coordinates do not fit shape {x.shape}.")
    return reshape(x, (math.prod(x.shape[:depth]), *x.shape[depth:]))


def take_at(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """`x[coordinates]`: a tensor of indices for each leading axis, broadcast together."""
    depth = len(coordinates)
    return lookup(_as_rows(x, depth), _flat_indices(coordinates, x.shape[:depth]))


def _take_in_samples(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """`take_at`, where the first coordinate is each sample's own position."""
    depth, shape = len(coordinates), broadcast_shapes(*(item.shape for item in coordinates))
    if x.node.static or depth > x.ndim or shape[0] != x.shape[0]:
        return take_at(x, coordinates)
    sides, rest = x.shape[1:depth], x.shape[depth:]
    tables = reshape(x, (shape[0], math.prod(sides), math.prod(rest)))
    flat = broadcast_to(_flat_indices(coordinates[1:], sides), shape)
    rows = apply(BatchGather(), tables, reshape(flat, (shape[0], math.prod(shape[1:]))))
    return reshape(rows, (*shape, *rest))


@operation
def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    if indices.ndim != x.ndim:
        raise InputError(f"indices of shape {indices.shape} need as many axes as shape {x.shape}.")
    axis = normalize_axis(axis, x.ndim)
    chosen = from_either_end(indices, x.shape[axis])
    coordinates = [chosen if item == axis else positions(x.shape, item) for item in range(x.ndim)]
    return (_take_in_samples if axis else take_at)(x, coordinates)


def _batch_coordinates(x: Tensor, shape: Sequence[int], batch_axes: int) -> list[Tensor]:
    if x.shape[:batch_axes] != tuple(shape[:batch_axes]):
        raise InputError(f"shapes {x.shape} and {shape} must agree in their first {batch_axes} axes.")
    return [positions(shape, item) for item in range(batch_axes)]


@operation
def gather(x: Tensor, indices: Tensor, *, axis: int = 0, batch_axes: int = 0) -> Tensor:
    """Like `take`, but a negative index is an error, and both tensors share their first `batch_axes`."""
    axis = normalize_axis(axis, x.ndim)
    if not batch_axes:
        return lookup(x, _as_indices(indices), axis)
    if not 0 < batch_axes <= axis:
        raise InputError(f"cannot gather along axis {axis} with {batch_axes} batch axes.")
    coordinates = [*_batch_coordinates(x, indices.shape, batch_axes), indices]
    taken = _take_in_samples(moveaxis(x, axis, batch_axes), coordinates)
    # The axes between the batch and `axis` have come out after those of the indices.
    end = indices.ndim + axis - batch_axes
    order = (range(batch_axes), range(indices.ndim, end), range(batch_axes, indices.ndim))
    return permute_dims(taken, [item for run in (*order, range(end, taken.ndim)) for item in run])


@operation
def gather_nd(x: Tensor, indices: Tensor, *, batch_axes: int = 0) -> Tensor:
    """The last axis of `indices` holds coordinates."""
    leading = indices.shape[:-1]
    coordinates = [*_batch_coordinates(x, leading, batch_axes), *unstack(indices, -1)]
    taken = (_take_in_samples if batch_axes else take_at)(x, coordinates)
    return broadcast_to(taken, (*leading, *x.shape[batch_axes + indices.shape[-1] :]))


@operation
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, add: bool = False) -> Tensor:
    """`x`, with what `gather_nd` would read replaced or added to. Updates to one place apply in order."""
    leading, depth = indices.shape[:-1], indices.shape[-1]
    rows, count, width = _as_rows(x, depth).shape[0], math.prod(leading), math.prod(x.shape[depth:])
    flat = broadcast_to(_flat_indices(unstack(indices, -1), x.shape[:depth]), leading)
    values = reshape(broadcast_to(updates, (*leading, *x.shape[depth:])), (count, width))
    return reshape(apply(Scatter(add), reshape(x, (rows, width)), reshape(flat, (count,)), values), x.shape)


@operation
def segment_sum(x: Tensor, segments: Tensor, count: int) -> Tensor:
    """The sums of what has the same number in `segments`. Numbers outside `range(count)` are left out."""
    x, segments = astype(x, INT32) if x.dtype == BOOL else x, _as_indices(segments)
    rows = where((segments >= 0) & (segments < count), segments, count)
    sums = zeros((count + 1, *x.shape[segments.ndim :]), x.dtype)
    return scatter_nd(sums, rows[..., None], x, add=True)[:count]


def compress(condition: Tensor, x: Tensor) -> Tensor:
    """The rows of a matrix at which a vector holds. How many there are is known only when the graph runs."""
    is_kept, room = astype(astype(condition, BOOL), INT32), padded_shape(x.shape)[0]
    places = where(
        is_kept > 0, apply(Cumulative("add", 0), is_kept) - 1, room
    )  # the others share a spare row
    rows = apply(Scatter(), zeros((room + 1, x.shape[1]), x.dtype), places, x)
    return at_most(rows, reshape(apply(Reduce("add", 0), is_kept), ()), x.shape[0])


def slice_at(x: Tensor, starts: Sequence[Tensor], sizes: Sequence[int]) -> Tensor:
    """A block of a known size, which may start where the data says."""
    if not len(starts) == len(sizes) == x.ndim:
        raise InputError(f"a slice of shape {x.shape} needs a start and a size for each axis.")
    for axis, (start, size) in enumerate(zip(starts, sizes, strict=True)):
        first, extent = extents(start).item(), x.shape[axis]
        stop = extent if size == -1 else first + size
        if all(surely(operator.le, *pair) for pair in pairwise((0, first, stop, extent))):
            x = slice_along(x, axis, first, stop)
        elif any(map(is_run_time, (first, stop, extent))):
            x = lookup(x, positions([stop - first], 0) + first, axis)
        else:
            raise InputError(f"the slice {first}:{stop} leaves axis {axis} of shape {x.shape}.")
    return x


@operation
def bincount(x: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    """How often each number in `range(size)` comes along the last axis, or the sum of its weights."""
    rows = math.prod(x.shape[:-1])
    indices = reshape(_as_indices(x), (rows, x.shape[-1]))
    bins = where((indices >= 0) & (indices < size), indices + positions(indices.shape, 0) * size, -1)
    amounts = reshape(broadcast_to(asarray(1) if weights is None else weights, x.shape), indices.shape)
    return reshape(segment_sum(amounts, bins, rows * size), (*x.shape[:-1], size))
