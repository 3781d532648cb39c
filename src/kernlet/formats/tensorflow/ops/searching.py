"""Ops that sort, search or select. The size of some results depends on the data."""

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, is_known, known, normalize_axis
from kernlet.engine.tracing import at_most, on_host
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.bounded import padded_shape
from kernlet.graph.core import INT32, Array
from kernlet.ops import math, reductions, sorting
from kernlet.ops.creation import positions
from kernlet.ops.image.nms import non_max_suppression
from kernlet.ops.indexing import compress
from kernlet.ops.shapes import broadcast_to, lookup, reshape, stack


@op("TopKV2", outputs=["values", "indices"], ignores=["sorted", "index_type"])
def top_k(x: Tensor, k: Tensor) -> list[Tensor]:
    return list(sorting.top_k(x, integer(k)))


@op("LowerBound", ignores=["out_type"])
def lower_bound(sequences: Tensor, values: Tensor) -> Tensor:
    return sorting.searchsorted(sequences, values, side="left")


@op("UpperBound", ignores=["out_type"])
def upper_bound(sequences: Tensor, values: Tensor) -> Tensor:
    return sorting.searchsorted(sequences, values, side="right")


@op("Where")
def where(condition: Tensor) -> Tensor:
    if is_known(condition) or not condition.ndim:
        return asarray(np.argwhere(known(condition)), INT32)
    coordinates = [
        broadcast_to(positions(condition.shape, axis), condition.shape) for axis in range(condition.ndim)
    ]
    rows = reshape(stack(coordinates, -1), (condition.size, condition.ndim))
    return compress(reshape(condition, (condition.size,)), rows)


@op("ListDiff", outputs=["out", "idx"], ignores=["out_idx"])
def list_diff(x: Tensor, y: Tensor) -> list[Tensor]:
    indices = where(sorting.isin(x, y, invert=True))[:, 0]
    return [lookup(x, indices), indices]


@op("Unique", "UniqueV2", outputs=["y", "idx"], ignores=["out_idx"])
def unique(x: Tensor, axis: Tensor | None = None) -> list[Tensor]:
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
        lookup(places, positions([x.shape[along]], 0)),
    ]


@op("InvertPermutation")
def invert_permutation(x: Tensor) -> Tensor:
    return sorting.argsort(x)


def suppress(
    boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor, pad_to_max_output_size: bool = False
) -> list[Tensor]:
    """The indices, the scores and their number."""
    room = int(integer(most))
    room = room if pad_to_max_output_size else min(room, padded_shape((scores.size,))[0])
    indices, kept = non_max_suppression(boxes, scores, room, *limits, pad=True)
    count, results = reductions.sum(indices >= 0), math.maximum(indices, 0)
    if pad_to_max_output_size:
        return [results, kept, count]
    return [at_most(results, count), at_most(kept, count), count]


@op("NonMaxSuppressionV4", outputs=["selected_indices", "valid_outputs"])
def suppress_and_count(*inputs: Tensor, pad_to_max_output_size: bool = False) -> list[Tensor]:
    indices, _, count = suppress(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return [indices, count]


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def suppress_to_indices(*inputs: Tensor) -> Tensor:
    return suppress(*inputs)[0]
