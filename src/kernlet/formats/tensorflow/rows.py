"""Rows of different lengths. A ragged tensor marks their edges with *splits*, a sparse one has *indices*."""

from collections.abc import Sequence
from itertools import chain, pairwise
from typing import Any

import numpy as np

from kernlet.graph.core import INT64, Array, DType
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory


def checked_splits(splits: Array, count: int) -> Array:
    if splits.ndim != 1 or splits[:1].tolist() != [0] or splits[-1] != count or (np.diff(splits) < 0).any():
        raise InputError(f"its splits must rise from 0 to {count}, got {splits}.")
    return splits


def splits_of(lengths: Array, dtype: DType = INT64) -> Array:
    return np.concatenate([[0], lengths.cumsum()]).astype(dtype)


def coordinates(lengths: Array) -> tuple[Array, Array]:
    """Each value's row, and its place in that."""
    check_memory(16 * int(lengths.sum(dtype=np.float64)), "a ragged tensor")
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - splits_of(lengths)[rows]


def nested_indices(levels: Sequence[Array]) -> tuple[Array, Array]:
    """The indices and the shape of a sparse tensor, from the lengths of the rows at each depth."""
    columns = [np.arange(len(levels[0]))]
    for lengths in levels:
        rows, places = coordinates(lengths)
        columns = [*(column[rows] for column in columns), places]
    shape = [len(levels[0]), *(lengths.max(initial=0) for lengths in levels)]
    return np.stack(columns, 1), np.array(shape, INT64)


def lengths_of(rows: Sequence[Sequence[Any]]) -> Array:
    return np.fromiter(map(len, rows), INT64, len(rows))


def values_of(rows: Sequence[Sequence[Any]], dtype: DType) -> Array:
    return np.fromiter(chain.from_iterable(rows), dtype)


def as_sparse(rows: Sequence[Sequence[Any]], dtype: DType) -> list[Array]:
    """The indices, the values and the shape."""
    indices, shape = nested_indices([lengths_of(rows)])
    return [indices, values_of(rows, dtype), shape]


def as_lists(values: Array, splits: Array) -> list[list[Any]]:
    items = values.tolist()
    return [items[start:stop] for start, stop in pairwise(checked_splits(splits, len(items)).tolist())]
