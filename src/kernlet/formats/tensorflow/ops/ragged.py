"""Ops on ragged tensors: flat values, and for each ragged axis the splits that mark the edges of its rows."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from kernlet.formats.tensorflow.host import check_places, of_arrays, repeated
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.rows import checked_splits, coordinates, nested_indices, splits_of
from kernlet.graph.core import INT64, Array, DType
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory


def _lengths(nested: Sequence[Array], values: Array) -> list[Array]:
    """Of the rows at each depth."""
    counts = [*(len(splits) - 1 for splits in nested[1:]), len(values)]
    return [np.diff(checked_splits(splits, count)) for splits, count in zip(nested, counts, strict=True)]


@op(
    "RaggedGather",
    outputs=lambda given: repeated(output_nested_splits=given["OUTPUT_RAGGED_RANK"], output_dense_values=1),
    ignores=["PARAMS_RAGGED_RANK", "OUTPUT_RAGGED_RANK"],
)
@of_arrays
def ragged_gather(*inputs: Array) -> list[Array]:
    *nested, values, indices = inputs
    check_places(chosen := indices.ravel(), len(nested[0]) - 1, "its indices")
    found = [np.full(math.prod(indices.shape[:axis]), indices.shape[axis]) for axis in range(1, indices.ndim)]
    for splits, lengths in zip(nested, _lengths(nested, values), strict=True):
        found.append(lengths[chosen])
        rows, places = coordinates(found[-1])
        chosen = splits[chosen][rows] + places
    check_memory(len(chosen) * values[:1].nbytes, "a ragged tensor")
    kept = found if indices.ndim else found[1:]  # a scalar chooses one row, without an axis for it
    return [*(splits_of(lengths, nested[0].dtype) for lengths in kept), values[chosen]]


@op("RaggedRange", outputs=["rt_nested_splits", "rt_dense_values"])
@of_arrays
def ragged_range(starts: Array, limits: Array, deltas: Array, *, Tsplits: DType = INT64) -> list[Array]:
    first, last, step = np.broadcast_arrays(*map(np.atleast_1d, (starts, limits, deltas)))
    if not step.all() or not np.isfinite([first, last, step]).all():
        raise InputError("its ranges must be finite, and their steps not 0.")
    spans = last - first if first.dtype.kind == "f" else last.astype(np.int64) - first
    lengths = np.ceil(spans / step).clip(0, 2**53).astype(np.int64)
    (rows, places), splits = coordinates(lengths), splits_of(lengths, Tsplits)
    if first.dtype.kind != "f":
        return [splits, (first[rows] + step[rows] * places).astype(first.dtype)]
    # TensorFlow adds the step again and again, which rounds in its own way.
    terms = np.where(places == 0, first[rows], step[rows])
    return [splits, np.concatenate([part.cumsum() for part in np.split(terms, splits[1:-1])])]


@op(
    "RaggedTensorToSparse",
    outputs=["sparse_indices", "sparse_values", "sparse_dense_shape"],
    ignores=["RAGGED_RANK"],
)
@of_arrays
def ragged_to_sparse(*inputs: Array) -> list[Array]:
    *nested, values = inputs
    inner = [np.full(math.prod(values.shape[:axis]), values.shape[axis]) for axis in range(1, values.ndim)]
    indices, shape = nested_indices([*_lengths(nested, values), *inner])
    shape[len(nested) + 1 :] = values.shape[1:]  # even if there are no values
    return [indices, values.ravel(), shape]


@op("RaggedTensorToTensor", ignores=["num_row_partition_tensors"])
@of_arrays
def ragged_to_dense(
    shape: Array,
    values: Array,
    default: Array,
    *partitions: Array,
    row_partition_types: Sequence[Literal["FIRST_DIM_SIZE", "ROW_SPLITS", "VALUE_ROWIDS"]],
) -> Array:
    """Rows are cut or filled to `shape`, in which -1 stands for the longest."""
    parts = list(zip(row_partition_types, partitions, strict=True))
    count = int(parts.pop(0)[1]) if row_partition_types[0] == "FIRST_DIM_SIZE" else len(partitions[0]) - 1
    levels = []
    for kind, given in parts:
        if kind == "ROW_SPLITS":
            lengths = np.diff(checked_splits(given, given[-1]))
        else:
            check_places(given, count, "its row ids")
            check_memory(8 * count, "a ragged tensor")
            lengths = np.bincount(given, minlength=count)
        if len(lengths) != count or (np.diff(given) < 0).any():
            raise InputError(f"its partition {given} does not make {count} rows in order.")
        levels.append(lengths)
        count = int(lengths.sum())
    if count != len(values):
        raise InputError(f"its rows hold {count} values, but there are {len(values)}.")

    indices, extents = nested_indices(levels)
    natural = [*extents.tolist(), *values.shape[1:]]
    wanted = shape.tolist() if shape.ndim else [-1] * len(natural)
    whole = [own if extent < 0 else extent for extent, own in zip(wanted, natural, strict=True)]
    check_memory(math.prod(whole) * values.itemsize, "a ragged tensor made dense")
    result = np.full(whole, default, values.dtype)
    is_kept = (indices < whole[: len(extents)]).all(1)
    result[tuple(indices[is_kept].T)] = values[is_kept]
    return result
