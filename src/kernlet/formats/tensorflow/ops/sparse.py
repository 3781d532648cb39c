"""Ops on sparse tensors: the indices of some elements, their values, and the whole shape."""

import math
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, normalize_axis
from kernlet.formats.tensorflow.arguments import integers
from kernlet.formats.tensorflow.host import check_places, groups, of_arrays, repeated
from kernlet.formats.tensorflow.registry import OPS, op
from kernlet.graph.core import INT64, Array
from kernlet.ops.creation import zeros
from kernlet.ops.indexing import gather, gather_nd, scatter_nd
from kernlet.ops.math import conj
from kernlet.ops.shapes import permute_dims
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

PARTS = ["output_indices", "output_values", "output_shape"]
FILLED = ["output_values", "empty_row_indicator", "reverse_index_map"]


def _check_inside(indices: Array, shape: Array) -> None:
    for axis, (column, extent) in enumerate(zip(indices.T, shape.tolist(), strict=True)):
        check_places(column, extent, f"its indices along axis {axis}")


def _in_order(indices: Array, values: Array) -> list[Array]:
    order = np.lexsort(indices.T[::-1]) if indices.size else np.arange(len(indices))
    return [indices[order], values[order]]


def _filled(indices: Array, values: Array, count: int, default: Array) -> list[Array]:
    """The result is in the order of its rows. The last output says where each given element went."""
    check_places(indices[:, 0], count, "its rows")
    check_memory(8 * count * indices.shape[1], "a sparse tensor's rows")
    is_empty = np.bincount(indices[:, 0], minlength=count) == 0
    added = np.zeros((is_empty.sum(), indices.shape[1]), indices.dtype)
    added[:, 0] = np.flatnonzero(is_empty)
    joined = np.concatenate([indices, added])
    order = np.argsort(joined[:, 0], kind="stable")
    filled = np.concatenate([values, np.full(len(added), default, values.dtype)])
    return [joined[order].astype(INT64), filled[order], is_empty, np.argsort(order)[: len(indices)]]


@op("SparseFillEmptyRows", outputs=["output_indices", *FILLED])
@of_arrays
def fill_empty_rows(indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
    return _filled(indices, values, int(shape[0]), default)


@op("RaggedFillEmptyRows", outputs=["output_value_rowids", *FILLED])
@of_arrays
def fill_empty_ragged_rows(rows: Array, values: Array, count: Array, default: Array) -> list[Array]:
    indices, *others = _filled(rows[:, None], values, int(count), default)
    return [indices[:, 0], *others]


@op("SparseReshape", outputs=["output_indices", "output_shape"])
@of_arrays
def sparse_reshape(indices: Array, shape: Array, new_shape: Array) -> list[Array]:
    old, asked = shape.tolist(), new_shape.tolist()
    rest = math.prod(extent for extent in asked if extent != -1)
    new = [math.prod(old) // rest if extent == -1 and rest else extent for extent in asked]
    if asked.count(-1) > 1 or min(new, default=0) < 0 or math.prod(new) != math.prod(old):
        raise InputError(f"it cannot reshape {old} to {asked}.")
    if new == old:
        return [indices.astype(INT64), np.array(new, INT64)]
    _check_inside(indices, shape)
    moved = (
        np.unravel_index(np.ravel_multi_index(tuple(indices.T), old), new)
        if len(indices)
        else [[]] * len(new)
    )
    return [np.array(moved, INT64).T.copy(), np.array(new, INT64)]


@op("SparseReorder", outputs=PARTS[:2])
@of_arrays
def reorder(indices: Array, values: Array, shape: Array) -> list[Array]:
    return _in_order(indices, values)


@op("SparseConcat", outputs=PARTS)
@of_arrays
def sparse_concat(*inputs: Array, concat_dim: int) -> list[Array]:
    indices, values, shapes = groups(inputs, *[len(inputs) // 3] * 2)
    is_joined = np.arange(len(shapes[0])) == normalize_axis(concat_dim, len(shapes[0]))
    if any((shape != shapes[0])[~is_joined].any() for shape in shapes):
        raise InputError(f"it cannot join shapes {[x.tolist() for x in shapes]} along axis {concat_dim}.")
    ends = np.cumsum(shapes, 0)
    moved = [x + (end - shape) * is_joined for x, end, shape in zip(indices, ends, shapes, strict=True)]
    return [
        *_in_order(np.concatenate(moved), np.concatenate(values)),
        np.where(is_joined, ends[-1], shapes[0]),
    ]


def _sliced(indices: Array, values: Array, shape: Array, start: Array, size: Array) -> list[Array]:
    moved = indices.astype(INT64) - start
    is_kept = ((moved >= 0) & (moved < size)).all(1)
    return [moved[is_kept], values[is_kept], np.minimum(size, shape - start).clip(0).astype(INT64)]


op("SparseSlice", outputs=PARTS)(of_arrays(_sliced))


@op("SparseSplit", outputs=lambda given: repeated(**dict.fromkeys(PARTS, int(given["num_split"]))))
@of_arrays
def sparse_split(axis: Array, indices: Array, values: Array, shape: Array, *, num_split: int) -> list[Array]:
    """The first parts are one longer, if they cannot be equal."""
    is_cut = np.arange(len(shape)) == normalize_axis(int(axis), len(shape))
    if not 0 < num_split <= (extent := shape[is_cut].item()):
        raise InputError(f"it cannot split an extent of {extent} into {num_split}.")
    check_memory(1000 * num_split, "SparseSplit")
    sizes = extent // num_split + (np.arange(num_split) < extent % num_split)
    parts = [
        _sliced(indices, values, shape, start * is_cut, np.where(is_cut, size, shape))
        for start, size in zip(sizes.cumsum() - sizes, sizes, strict=True)
    ]
    return [x for alike in zip(*parts, strict=True) for x in alike]


def merged(combine: np.ufunc, indices: Array, values: Array) -> list[Array]:
    """In order, with one value for each place."""
    indices, values = _in_order(indices, values)
    firsts = np.flatnonzero(np.append(True, (indices[1:] != indices[:-1]).any(1))[: len(indices)])
    return [indices[firsts], combine.reduceat(values, firsts, dtype=values.dtype)]


@op("SparseAdd", outputs=["sum_indices", "sum_values", "sum_shape"])
@of_arrays
def sparse_add(*inputs: Array) -> list[Array]:
    """Where both have a value, a sum that is smaller than the threshold is dropped."""
    first, second, (threshold,) = groups(inputs, 3, 3)
    if first[2].tolist() != second[2].tolist():
        raise InputError(f"it cannot add shapes {first[2]} and {second[2]}.")
    joined, values = (np.concatenate(pair) for pair in zip(first[:2], second[:2], strict=True))
    indices, sums = merged(np.add, joined, values)
    is_kept = (merged(np.add, joined, np.ones(len(joined)))[1] == 1) | (abs(sums) >= threshold)
    return [indices[is_kept], sums[is_kept], first[2]]


def _reduced(combine: np.ufunc, inputs: tuple[Array, ...], keep_dims: bool) -> list[Array]:
    indices, values, shape, axes = inputs
    _check_inside(indices, shape)
    is_kept = np.ones(len(shape), bool)
    is_kept[[normalize_axis(axis, len(shape)) for axis in axes.flat]] = False
    if keep_dims:
        return [*merged(combine, indices * is_kept, values), np.where(is_kept, shape, 1)]
    return [*merged(combine, indices[:, is_kept], values), shape[is_kept]]


def _dense(indices: Array, values: Array, shape: Array) -> Array:
    check_memory((size := math.prod(shape.tolist())) * values.itemsize, "a sparse tensor made dense")
    result = np.zeros(size, values.dtype)
    result[np.ravel_multi_index(tuple(indices.T), shape.tolist()) if indices.size else [0] * len(values)] = (
        values
    )
    return result.reshape(shape)


def _reduction(combine: np.ufunc, name: str) -> None:
    @op(f"{name}Sparse", outputs=PARTS)
    @of_arrays
    def to_sparse(*inputs: Array, keep_dims: bool = False) -> list[Array]:
        return _reduced(combine, inputs, keep_dims)

    @op(name)
    @of_arrays
    def to_dense(*inputs: Array, keep_dims: bool = False) -> Array:
        return _dense(*_reduced(combine, inputs, keep_dims))


_reduction(np.add, "SparseReduceSum")
_reduction(np.maximum, "SparseReduceMax")


# The shapes of these do not depend on the indices, so they can be compiled.


@op("SparseTensorDenseMatMul")
def sparse_matmul(
    indices: Tensor,
    values: Tensor,
    shape: Tensor,
    x: Tensor,
    *,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
) -> Tensor:
    row, inner = (1, 0) if adjoint_a else (0, 1)
    values, x = conj(values) if adjoint_a else values, conj(permute_dims(x, (1, 0))) if adjoint_b else x
    extents = integers(shape)
    if int(extents[inner]) != x.shape[0]:
        raise InputError(f"it cannot multiply a sparse matrix of shape {extents} by shape {x.shape}.")
    terms = gather(x, indices[:, inner]) * values[:, None]
    return scatter_nd(zeros((extents[row], x.shape[1]), x.dtype), indices[:, row, None], terms, add=True)


@op("SparseTensorDenseAdd")
def add_to_dense(indices: Tensor, values: Tensor, shape: Tensor, x: Tensor) -> Tensor:
    return scatter_nd(x, indices, values, add=True)


def _with_dense(name: str) -> None:
    @op(f"SparseDenseCwise{name}")
    def combine(indices: Tensor, values: Tensor, shape: Tensor, x: Tensor) -> Any:
        """Only the axes that `x` has are looked up, as the whole shape may be vast."""
        own = indices[:, indices.shape[1] - x.ndim :] * asarray([int(n != 1) for n in x.shape], indices.dtype)
        return OPS[name].function(values, gather_nd(x, own))


for _name in ("Add", "Mul", "Div"):
    _with_dense(_name)
