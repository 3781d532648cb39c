"""Ops that sort, search or select. The size of some results depends on the data."""

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known, normalize_axis
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32
from kernlet.ops import math, reductions, sorting
from kernlet.ops.image.nms import non_max_suppression
from kernlet.ops.shapes import lookup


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
    return asarray(np.argwhere(known(condition)), INT32)


@op("ListDiff", outputs=["out", "idx"], ignores=["out_idx"])
def list_diff(x: Tensor, y: Tensor) -> list[Tensor]:
    indices = asarray(np.flatnonzero(~np.isin(known(x), known(y))), INT32)
    return [lookup(x, indices), indices]


@op("Unique", "UniqueV2", outputs=["y", "idx"], ignores=["out_idx"])
def unique(x: Tensor, axis: Tensor | None = None) -> list[Tensor]:
    along = normalize_axis(integer(axis) if axis is not None and axis.size else 0, x.ndim)
    _, firsts, inverse = np.unique(
        known(x), return_index=True, return_inverse=True, axis=along if x.ndim > 1 else None, equal_nan=False
    )
    # NumPy lists them by value, and TensorFlow as they first appear.
    places = np.argsort(np.argsort(firsts))
    return [lookup(x, asarray(np.sort(firsts), INT32), along), asarray(places[inverse.ravel()], INT32)]


@op("InvertPermutation")
def invert_permutation(x: Tensor) -> Tensor:
    return sorting.argsort(x)


@op("NonMaxSuppressionV5", outputs=["selected_indices", "selected_scores", "valid_outputs"])
def suppress(
    boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor, pad_to_max_output_size: bool = False
) -> list[Tensor]:
    """Soft suppression also drops what overlaps by more than the IoU threshold, as in TF.js."""
    indices, kept = non_max_suppression(boxes, scores, integer(most), *limits, pad=pad_to_max_output_size)
    return [math.maximum(indices, 0), kept, reductions.sum(indices >= 0)]


@op("NonMaxSuppressionV4", outputs=["selected_indices", "valid_outputs"])
def suppress_and_count(*inputs: Tensor, pad_to_max_output_size: bool = False) -> list[Tensor]:
    indices, _, count = suppress(*inputs, pad_to_max_output_size=pad_to_max_output_size)
    return [indices, count]


@op("NonMaxSuppressionV2", "NonMaxSuppressionV3")
def suppress_to_indices(*inputs: Tensor) -> Tensor:
    return suppress(*inputs)[0]
