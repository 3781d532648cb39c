"""Ops that sort, search or select. The size of some results depends on the data."""

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, is_known, known, normalize_axis
from kernlet.engine.tracing import at_most, on_host
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.bounded import padded_shape
from kernlet.graph.core import INT32, INT64, Array, DType
from kernlet.ops import math, reductions, sorting
from kernlet.ops.creation import positions
from kernlet.ops.indexing import bincount, compress, gather
from kernlet.ops.shapes import broadcast_to, lookup, reshape, stack


@op("TopKV2", outputs=["values", "indices"], ignores=["sorted"])
def top_k(x: Tensor, k: Tensor, *, index_type: DType = INT32) -> list[Tensor]:
    values, indices = sorting.top_k(x, integer(k))
    return [values, math.cast(indices, index_type)]


@op("NthElement")
def nth_element(x: Tensor, n: Tensor, *, reverse: bool = False) -> Tensor:
    return gather(sorting.sort(x, descending=reverse), n, axis=-1)


@op("InTopKV2")
def in_top_k(scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    """All that tie are in. A target out of range is not, nor any in a row that is not all finite."""
    is_target = positions(scores.shape, 1) == targets[:, None]
    own = reductions.sum(math.where(is_target, scores, 0), 1, keepdims=True)
    is_valid = reductions.any(is_target, 1) & reductions.all(math.isfinite(scores), 1)
    return is_valid & (reductions.sum(scores > own, 1) < k)


@op("InTopK")
def in_top_k_v1(scores: Tensor, targets: Tensor, *, k: int) -> Tensor:
    return in_top_k(scores, targets, asarray(k))


@op("LowerBound")
def lower_bound(sequences: Tensor, values: Tensor, *, out_type: DType = INT32) -> Tensor:
    return math.cast(sorting.searchsorted(sequences, values, side="left"), out_type)


@op("UpperBound")
def upper_bound(sequences: Tensor, values: Tensor, *, out_type: DType = INT32) -> Tensor:
    return math.cast(sorting.searchsorted(sequences, values, side="right"), out_type)


@op("Where")
def where(condition: Tensor) -> Tensor:
    return math.cast(true_places(condition), INT64)


def true_places(condition: Tensor) -> Tensor:
    """A row of int32 coordinates for each."""
    if is_known(condition) or not condition.ndim:
        return asarray(np.argwhere(known(condition)), INT32)
    coordinates = [
        broadcast_to(positions(condition.shape, axis), condition.shape) for axis in range(condition.ndim)
    ]
    rows = reshape(stack(coordinates, -1), (condition.size, condition.ndim))
    return compress(reshape(condition, (condition.size,)), rows)


@op("ListDiff", outputs=["out", "idx"])
def list_diff(x: Tensor, y: Tensor, *, out_idx: DType = INT32) -> list[Tensor]:
    indices = true_places(sorting.isin(x, y, invert=True))[:, 0]
    return [lookup(x, indices), math.cast(indices, out_idx)]


@op("Unique", "UniqueV2", outputs=["y", "idx"])
def unique(x: Tensor, axis: Tensor | None = None, *, out_idx: DType = INT32) -> list[Tensor]:
    along = normalize_axis(integer(axis) if axis is not None and axis.size else 0, x.ndim)
    room = padded_shape(x.shape)[along]

    def search(values: Array) -> list[Array]:
        _, firsts, inverse = np.unique(
            values,
            return_index=True,
            return_inverse=True,
            axis=along if x.ndim > 1 else None,
            equal_nan=False,
        )
        # NumPy lists them by value, and TensorFlow as they first appear.
        places = np.argsort(np.argsort(firsts))[inverse.ravel()]
        return [
            *(np.pad(found, (0, room - len(found))) for found in (np.sort(firsts), places)),
            np.array(len(firsts)),
        ]

    firsts, places, count = on_host("unique", search, [x], [((room,), INT32), ((room,), INT32), ((), INT32)])
    return [
        lookup(x, at_most(firsts, count, x.shape[along]), along),
        math.cast(lookup(places, positions([x.shape[along]], 0)), out_idx),
    ]


@op("UniqueWithCounts", "UniqueWithCountsV2", outputs=["y", "idx", "count"])
def unique_with_counts(x: Tensor, axis: Tensor | None = None, *, out_idx: DType = INT32) -> list[Tensor]:
    values, places = unique(x, axis)
    count = values.shape[integer(axis) if axis is not None and axis.size else 0]
    counts = lookup(bincount(places, places.size), positions([count], 0))
    return [values, math.cast(places, out_idx), math.cast(counts, out_idx)]


@op("InvertPermutation")
def invert_permutation(x: Tensor) -> Tensor:
    return math.cast(sorting.argsort(x), x.dtype)
