"""Products and diagonals of matrices."""

import math
from collections.abc import Sequence
from typing import Any

from kernlet.engine.dispatch import internal_operation, operation
from kernlet.engine.tensor import Tensor, apply, asarray, normalize_axis
from kernlet.graph.core import Shape
from kernlet.graph.elementwise import broadcast_shapes
from kernlet.graph.products import MatMul
from kernlet.ops import math as tensor_math
from kernlet.ops import reductions
from kernlet.ops.creation import diagonal_offsets
from kernlet.ops.shapes import broadcast_to, moveaxis, pad_last, permute_dims, reshape, squeeze, stack
from kernlet.support.errors import InputError


def matrix_shape(name: str, x: Tensor) -> tuple[Shape, int, int]:
    """The batch, the rows and the columns."""
    if x.ndim < 2:
        raise InputError(f"{name} needs a matrix, or a batch of them, got shape {x.shape}.")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def square_shape(name: str, x: Tensor) -> tuple[Shape, int]:
    batch, rows, columns = matrix_shape(name, x)
    if rows != columns:
        raise InputError(f"{name} needs a square matrix in the last two axes, got shape {x.shape}.")
    return batch, rows


@operation
def matrix_transpose(x: Tensor, /) -> Tensor:
    return moveaxis(x, -1, -2)


def adjoint(x: Tensor) -> Tensor:
    return matrix_transpose(tensor_math.conj(x))


@operation
def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """Leading axes broadcast, and a vector is a row on the left or a column on the right."""
    if not (x1.ndim and x2.ndim):
        raise InputError(
            f"cannot multiply matrices of shapes {x1.shape} and {x2.shape}. For a scalar, use `*`."
        )
    left, right = tensor_math.promote(x1 if x1.ndim > 1 else x1[None], x2 if x2.ndim > 1 else x2[:, None])
    if right.ndim > 2:
        batch = broadcast_shapes("matmul", left.shape[:-2], right.shape[:-2])
        left, right = (broadcast_to(x, (*batch, *x.shape[-2:])) for x in (left, right))
    product = apply(MatMul(), left, right)
    added = [axis for axis, x in ((-2, x1), (-1, x2)) if x.ndim == 1]
    return squeeze(product, added) if added else product


@operation
def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    left, right = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if left.shape[-1] != right.shape[-1]:
        raise InputError(f"shapes {x1.shape} and {x2.shape} differ in axis {axis}.")
    products = tensor_math.conj(left) * right
    return reductions.sum(products, -1, dtype=products.dtype)


@operation
def tensordot(x1: Tensor, x2: Tensor, /, *, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    matrices, kept, summed = [], [], []
    for x, listed in zip((x1, x2), pair, strict=True):
        inner = [normalize_axis(axis, x.ndim) for axis in ([listed] if isinstance(listed, int) else listed)]
        outer = [axis for axis in range(x.ndim) if axis not in inner]
        kept.append([x.shape[axis] for axis in outer])
        summed.append([x.shape[axis] for axis in inner])
        matrices.append(reshape(permute_dims(x, outer + inner), (math.prod(kept[-1]), math.prod(summed[-1]))))
    if summed[0] != summed[1]:
        raise InputError(f"shapes {x1.shape} and {x2.shape} differ in the axes to sum over, {axes}.")
    return reshape(matmul(matrices[0], matrix_transpose(matrices[1])), kept[0] + kept[1])


@internal_operation
def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The product of each element of one vector with each of another."""
    if x1.ndim != 1 or x2.ndim != 1:
        raise InputError(f"outer needs two vectors, got shapes {x1.shape} and {x2.shape}. See `tensordot`.")
    return x1[:, None] * x2


@internal_operation
def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """Of vectors with 3 elements. The other axes broadcast."""
    rank = max(x1.ndim, x2.ndim)
    back = normalize_axis(axis, rank) - rank
    a, b = moveaxis(x1, back, -1), moveaxis(x2, back, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise InputError(f"cross needs 3 elements along axis {axis}, got shapes {x1.shape} and {x2.shape}.")
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], back)


@internal_operation
def trace(x: Tensor, /, *, offset: int = 0, dtype: Any = None) -> Tensor:
    """The sum of a diagonal."""
    matrix_shape("trace", x)
    return reductions.sum(diagonal(x, offset=offset), -1, dtype=dtype)


@internal_operation
def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """Of the last two axes. A positive offset is above the main one."""
    matrix_shape("diagonal", x)
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    *batch, rows, columns = x.shape
    return reshape(x, (*batch, rows * columns))[..., :: columns + 1][..., : min(rows, columns)]


@operation
def diagonal_matrix(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """Square matrices of zeros, with the last axis on a diagonal."""
    row = pad_last(x, max(offset, 0), max(-offset, 0))
    chosen = diagonal_offsets([row.shape[-1]] * 2) == offset
    return tensor_math.where(chosen, row[..., None, :], asarray(0, x.dtype))


def band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""
    offsets = diagonal_offsets(x.shape)
    inside = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return tensor_math.where(inside, x, asarray(0, x.dtype))
