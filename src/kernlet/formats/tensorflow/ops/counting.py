"""Ops that count how often each number comes in each row, or add up its weights, if there are any."""

import math
from collections.abc import Callable

import numpy as np

from kernlet.formats.tensorflow.host import check_places, of_arrays
from kernlet.formats.tensorflow.ops.sparse import merged
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.rows import checked_splits, coordinates
from kernlet.graph.core import INT64, Array
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

Rows = tuple[Array, Array, list[int]]  # the values, the row of each, and the extent of an axis for the rows


def _check_countable(values: Array) -> None:
    if (values < 0).any():
        raise InputError(f"it cannot count the negative number {values.min()}.")


def _row_of_each(values: Array, splits: Array) -> Array:
    return coordinates(np.diff(checked_splits(splits, values.size)))[0]


def _counted(rows: Array, values: Array, shape: tuple[int, int], weights: Array, is_binary: bool) -> Array:
    """Values past the last bin are left out."""
    _check_countable(values)
    check_places(rows, shape[0], "its rows")
    check_memory(math.prod(shape) * weights.itemsize, "a count for each bin")
    is_kept, counts = values < shape[1], np.zeros(shape, weights.dtype)
    amounts = weights[is_kept] if weights.size and not is_binary else 1
    np.add.at(counts, (rows[is_kept], values[is_kept]), amounts)
    return counts.clip(max=1) if is_binary else counts


@op("SparseBincount")
@of_arrays
def sparse_bincount(
    indices: Array, values: Array, shape: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    if len(shape) == 1:
        return _counted(np.zeros_like(values), values, (1, size.item()), weights, binary_output).ravel()
    return _counted(indices[:, 0], values, (int(shape[0]), size.item()), weights, binary_output)


@op("RaggedBincount")
@of_arrays
def ragged_bincount(
    splits: Array, values: Array, size: Array, weights: Array, *, binary_output: bool = False
) -> Array:
    rows = _row_of_each(values, splits)
    return _counted(rows, values.ravel(), (len(splits) - 1, size.item()), weights.ravel(), binary_output)


def _sparse_counts(name: str) -> Callable[[Callable[..., Rows]], None]:
    def register(rows_of: Callable[..., Rows]) -> None:
        @op(name, outputs=["output_indices", "output_values", "output_dense_shape"], ignores=["output_type"])
        @of_arrays
        def count(
            *inputs: Array, binary_output: bool, minlength: int = -1, maxlength: int = -1
        ) -> list[Array]:
            (values, rows, batch), weights = rows_of(*inputs[:-1]), inputs[-1].ravel()
            _check_countable(values)
            width = maxlength if maxlength >= 0 else max(int(values.max(initial=0)) + 1, minlength)
            amounts = weights if weights.size else np.ones(values.size, weights.dtype)
            places = np.stack([rows, values] if batch else [values], 1).astype(INT64)
            indices, sums = merged(np.add, places[values < width], amounts[values < width])
            return [indices, np.ones_like(sums) if binary_output else sums, np.array([*batch, width], INT64)]

    return register


@_sparse_counts("DenseCountSparseOutput")
def _of_dense(x: Array) -> Rows:
    return x.ravel(), np.arange(len(x)).repeat(math.prod(x.shape[1:])), list(x.shape[:-1])


@_sparse_counts("SparseCountSparseOutput")
def _of_sparse(indices: Array, values: Array, shape: Array) -> Rows:
    return values, indices[:, 0], shape[:-1][:1].tolist()


@_sparse_counts("RaggedCountSparseOutput")
def _of_ragged(splits: Array, values: Array) -> Rows:
    return values, _row_of_each(values, splits), [len(splits) - 1]
