"""Products and diagonals of matrices."""

import math
from collections.abc import Sequence

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, apply, asarray, normalize_axis
from kernlet.graph.elementwise import broadcast_shapes
from kernlet.graph.products import MatMul
from kernlet.ops import math as tensor_math
from kernlet.ops import reductions
from kernlet.ops.creation import diagonal_offsets
from kernlet.ops.shapes import broadcast_to, moveaxis, pad, permute_dims, reshape, squeeze
from kernlet.support.errors import InputError


@operation
def matrix_transpose(x: Tensor, /) -> Tensor:
    return moveaxis(x, -1, -2)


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


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """Of the last two axes."""
    x = x[..., max(-offset, 0) :, max(offset, 0) :]
    *batch, rows, columns = x.shape
    return reshape(x, (*batch, rows * columns))[..., :: columns + 1][..., : min(rows, columns)]


@operation
def diagonal_matrix(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """Square matrices of zeros, with the last axis on a diagonal."""
    row = pad(x, [*[(0, 0)] * (x.ndim - 1), (max(offset, 0), max(-offset, 0))])
    chosen = diagonal_offsets([row.shape[-1]] * 2) == offset
    return tensor_math.where(chosen, row[..., None, :], asarray(0, x.dtype))


def band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """Keeps so many diagonals below and above the main one. A negative number keeps them all."""
    offsets = diagonal_offsets(x.shape)
    inside = ((lower < 0) | (-offsets <= lower)) & ((upper < 0) | (offsets <= upper))
    return tensor_math.where(inside, x, asarray(0, x.dtype))
