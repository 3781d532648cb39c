"""Ops on sparse tensors: the indices of some elements, their values, and the whole shape.

They need their inputs' values, so they run on the host with all that follows them.
"""

import math

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.ops.ragged import check_places
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32
from kernlet.ops.indexing import segment_sum
from kernlet.ops.shapes import lookup
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory


@op(
    "SparseFillEmptyRows",
    outputs=["output_indices", "output_values", "empty_row_indicator", "reverse_index_map"],
)
def fill_empty_rows(indices: Tensor, values: Tensor, shape: Tensor, default: Tensor) -> list[Tensor]:
    """The result is in the order of its rows. The last output says where each given element went."""
    places, given, count = known(indices), known(values), int(known(shape)[0])
    check_places(places[:, 0], count, "its rows")
    check_memory(8 * count * places.shape[1], "a sparse tensor's rows")
    is_empty = np.bincount(places[:, 0], minlength=count) == 0
    added = np.zeros((is_empty.sum(), places.shape[1]), places.dtype)
    added[:, 0] = np.flatnonzero(is_empty)
    joined = np.concatenate([places, added])
    order = np.argsort(joined[:, 0], kind="stable")
    filled = np.concatenate([given, np.full(len(added), known(default), given.dtype)])
    moves = np.argsort(order)[: len(places)].astype(INT32)
    return [asarray(x) for x in (joined[order], filled[order], is_empty, moves)]


@op("SparseReshape", outputs=["output_indices", "output_shape"])
def sparse_reshape(indices: Tensor, shape: Tensor, new_shape: Tensor) -> list[Tensor]:
    places, old, asked = known(indices), known(shape).tolist(), known(new_shape).tolist()
    rest = math.prod(extent for extent in asked if extent != -1)
    new = [math.prod(old) // rest if extent == -1 and rest else extent for extent in asked]
    if asked.count(-1) > 1 or min(new, default=0) < 0 or math.prod(new) != math.prod(old):
        raise InputError(f"it cannot reshape {old} to {asked}.")
    moved = (
        np.unravel_index(np.ravel_multi_index(tuple(places.T), old), new) if len(places) else [[]] * len(new)
    )
    return [asarray(np.array(moved, INT32).T.copy()), asarray(np.array(new, INT32))]


@op("SparseSegmentSum", ignores=["sparse_gradient"])
def sparse_segment_sum(data: Tensor, indices: Tensor, segments: Tensor) -> Tensor:
    """Of the chosen rows. There are as many segments as the last id says."""
    ids = known(segments)
    if (np.diff(ids, prepend=0) < 0).any():
        raise InputError(f"its segment ids must be in order, from 0 up, got {ids}.")
    check_places(known(indices), data.shape[0], "its indices")
    return segment_sum(lookup(data, indices), segments, int(ids.max(initial=-1)) + 1)


@op("SparseSegmentMean", ignores=["sparse_gradient"])
def sparse_segment_mean(data: Tensor, indices: Tensor, segments: Tensor) -> Tensor:
    """An empty segment gives 0."""
    sums = sparse_segment_sum(data, indices, segments)
    counts = np.maximum(np.bincount(known(segments)), 1).astype(data.dtype)
    return sums / asarray(counts.reshape(-1, *[1] * (data.ndim - 1)))
