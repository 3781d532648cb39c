"""Ops on rows of different lengths: flat values, and *splits* that mark the edges of the rows.

Their shapes follow from their inputs' values, so they run on the host with all that follows them.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, Array
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory


def checked_splits(splits: Tensor, count: int) -> Array:
    edges = known(splits)
    if edges.ndim != 1 or edges[:1].tolist() != [0] or edges[-1] != count or (np.diff(edges) < 0).any():
        raise InputError(f"its splits must rise from 0 to {count}, got {edges}.")
    return edges


def check_places(places: Array, count: int, what: str) -> None:
    if (outside := places[(places < 0) | (places >= count)]).size:
        raise InputError(f"{what} must be from 0 to {count - 1}, got {outside[0]}.")


def _layout(lengths: Array) -> tuple[Array, Array, Array]:
    """The splits, and each value's row and its place in that."""
    check_memory(16 * int(lengths.sum(dtype=np.float64)), "a ragged tensor")
    splits = np.concatenate([[0], lengths.cumsum()]).astype(INT32)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return splits, rows, np.arange(len(rows)) - splits[rows]


@op("RaggedGather", outputs=["output_nested_splits", "output_dense_values"])
def ragged_gather(
    splits: Tensor,
    values: Tensor,
    indices: Tensor,
    *,
    PARAMS_RAGGED_RANK: Literal[1],
    OUTPUT_RAGGED_RANK: Literal[1],
) -> list[Tensor]:
    flat, chosen = known(values), known(indices)
    edges = checked_splits(splits, len(flat))
    check_places(chosen, len(edges) - 1, "its indices")
    new_splits, rows, places = _layout(np.diff(edges)[chosen])
    return [asarray(new_splits), asarray(flat[edges[chosen][rows] + places])]


@op("RaggedRange", outputs=["rt_nested_splits", "rt_dense_values"])
def ragged_range(starts: Tensor, limits: Tensor, deltas: Tensor) -> list[Tensor]:
    first, last, step = np.broadcast_arrays(*(np.atleast_1d(known(x)) for x in (starts, limits, deltas)))
    if not step.all() or not np.isfinite([first, last, step]).all():
        raise InputError("its ranges must be finite, and their steps not 0.")
    spans = last - first if first.dtype.kind == "f" else last.astype(np.int64) - first
    splits, rows, places = _layout(np.ceil(spans / step).clip(0, 2**53).astype(np.int64))
    values = step[rows]
    values[places == 0] = first[rows[places == 0]]
    # TensorFlow adds the step again and again, which rounds in its own way.
    parts = [part.cumsum(dtype=first.dtype) for part in np.split(values, splits[1:-1])]
    return [asarray(splits), asarray(np.concatenate(parts))]


@op("RaggedTensorToTensor", ignores=["num_row_partition_tensors"])
def ragged_to_dense(
    shape: Tensor,
    values: Tensor,
    default: Tensor,
    *partitions: Tensor,
    row_partition_types: Sequence[Literal["FIRST_DIM_SIZE", "ROW_SPLITS", "VALUE_ROWIDS"]],
) -> Tensor:
    """Rows are cut or filled to `shape`, in which -1 stands for the longest."""
    flat, parts = known(values), list(zip(row_partition_types, partitions, strict=True))
    kind, first = parts[0]
    count = int(known(parts.pop(0)[1])) if kind == "FIRST_DIM_SIZE" else len(known(first)) - 1
    check_memory(8 * count, "a ragged tensor")
    extents, coordinates = [count], [np.arange(count)]
    for kind, partition in parts:
        given, count = known(partition), len(coordinates[0])
        if kind == "ROW_SPLITS":
            lengths = np.diff(checked_splits(partition, given[-1]))
        else:
            check_places(given, count, "its row ids")
            lengths = np.bincount(given, minlength=count)
        if len(lengths) != count or (np.diff(given) < 0).any():
            raise InputError(f"its partition {given} does not make {count} rows in order.")
        _, rows, places = _layout(lengths)
        coordinates = [*(along[rows] for along in coordinates), places]
        extents.append(int(lengths.max(initial=0)))
    if len(coordinates[0]) != len(flat):
        raise InputError(f"its rows hold {len(coordinates[0])} values, but there are {len(flat)}.")

    natural, asked = [*extents, *flat.shape[1:]], known(shape)
    wanted = asked.tolist() if asked.ndim else [-1] * len(natural)
    result_shape = [own if extent < 0 else extent for extent, own in zip(wanted, natural, strict=True)]
    check_memory(math.prod(result_shape) * flat.itemsize, "a ragged tensor made dense")
    result = np.full(result_shape, known(default), flat.dtype)
    kept = np.all([along < extent for along, extent in zip(coordinates, result_shape, strict=False)], axis=0)
    result[tuple(along[kept] for along in coordinates)] = flat[kept]
    return asarray(result)
