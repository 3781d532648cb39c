"""Lengths of vectors and matrices, and operations that divide by them."""

from math import inf

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.ops.arguments import as_real, operation
from kernlet.formats.keras.precision import as_float
from kernlet.formats.keras.structure import EPSILON
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, nn, reductions, shapes
from kernlet.ops.shapes import Axes, reshape
from kernlet.support.errors import UnsupportedError


@operation("ops.Norm")
def norm(x: Tensor, *, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Of vectors, and of matrices where that needs no singular values."""
    x, axes = as_real(x), shapes.axes_of(axis, x.ndim)
    if ord in (None, "fro", "euclidean"):
        return reductions.vector_norm(x, axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str | None):
        return reductions.vector_norm(x, axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or isinstance(ord, str | None) or abs(ord) not in (1, inf):
        raise UnsupportedError(f"a norm of order {ord!r} over axes {axes} is not implemented.")
    sums = reductions.sum(abs(x), axes[abs(ord) == inf], keepdims=True)
    return (reductions.max if ord > 0 else reductions.min)(sums, axes, keepdims=keepdims)


@operation("tf.norm", "tf.compat.v1.norm")
def norm_call(x: Tensor, ord: float | str = "euclidean", axis: Axes = None, keepdims: bool = False) -> Tensor:
    if axis is None:  # the whole tensor is one vector
        return reshape(norm(reshape(x, (x.size,)), ord=ord), [1] * x.ndim if keepdims else [])
    return norm(x, ord=ord, axis=axis, keepdims=keepdims)


@operation("tf.linalg.normalize")
def normalize_call(x: Tensor, ord: float | str = "euclidean", axis: Axes = None) -> list[Tensor]:
    length = norm_call(x, ord, axis, keepdims=True)
    return [x / length, length]


@operation("tf.math.l2_normalize")
def l2_normalize(x: Tensor, axis: Axes = None, epsilon: float = 1e-12, dim: Axes = None) -> Tensor:
    return nn.l2_normalize(as_real(x), axis=dim if axis is None else axis, epsilon=epsilon)


@operation("ops.Normalize")
def normalize(
    x: Tensor, *, version: KerasVersion, axis: Axes = -1, order: int = 2, epsilon: float | None = None
) -> Tensor:
    """Over two axes it takes a matrix norm."""
    is_euclidean = order == 2 and version.normalize_order_2_is_euclidean
    length = norm(x, ord=None if is_euclidean else order, axis=axis, keepdims=True)
    return as_float(x) / math.maximum(length, EPSILON if epsilon is None else epsilon)


@operation("tf.clip_by_norm")
def clip_by_norm(t: Tensor, clip_norm: Tensor, axes: Axes = None) -> Tensor:
    limit = as_float(clip_norm)
    return t * limit / math.maximum(reductions.vector_norm(as_real(t), axes, keepdims=True), limit)
