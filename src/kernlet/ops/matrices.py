"""Norms, ranks, powers and pseudo-inverses, under their Array API names."""

import functools
import operator
from math import inf
from typing import Literal

import numpy as np

from kernlet.engine.differentiation import with_gradient
from kernlet.engine.dispatch import internal_operation
from kernlet.engine.tensor import Tensor, asarray
from kernlet.graph.core import FLOAT32
from kernlet.graph.extents import Extent
from kernlet.ops import lapack, math, reductions
from kernlet.ops.creation import eye
from kernlet.ops.linalg import adjoint, matrix_shape, square_shape
from kernlet.ops.shapes import Axes, broadcast_to
from kernlet.support.errors import InputError


@internal_operation
def vector_norm(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """sum(abs(x) ** ord) ** (1 / ord), over all axes by default. `ord=0` counts what is not zero."""
    if not isinstance(ord, int | float):
        raise InputError(f"vector_norm's ord must be a number, got {ord!r}. See `matrix_norm`.")
    if x.dtype == np.float16:  # whose squares overflow from 256 on
        return math.cast(vector_norm(math.cast(x, FLOAT32), axis=axis, keepdims=keepdims, ord=ord), x.dtype)
    sizes = abs(x) if x.dtype.kind == "c" else math.inexact(x)
    norm = reductions.vector_norm(sizes, axis, keepdims=keepdims, ord=ord)
    return math.where(
        norm <= 0, 0, norm
    )  # for the largest of no values, and for a gradient of 0 at the origin


@internal_operation
def matrix_norm(
    x: Tensor, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro"
) -> Tensor:
    """The largest sum of a column (1) or a row (inf), or singular value (2); or the smallest, if negative.

    "fro" is the norm of all the elements, and "nuc" the sum of the singular values.
    """
    matrix_shape("matrix_norm", x)
    if ord == "fro":
        norm = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        norm = reductions.sum(lapack.svdvals(x), -1)
    elif ord in (1, -1, 2, -2, inf, -inf):
        axis = -2 if abs(ord) == 1 else -1
        sizes = lapack.svdvals(x) if abs(ord) == 2 else vector_norm(x, axis=axis, ord=1)
        norm = vector_norm(sizes, axis=-1, ord=inf * ord)
    else:
        raise InputError(
            f"matrix_norm's ord must be 'fro', 'nuc', or 1, 2 or inf of either sign, got {ord!r}."
        )
    return norm[..., None, None] if keepdims else norm


@internal_operation
def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """By repeated squaring. A negative power is one of the inverse."""
    _, size = square_shape("matrix_power", x)
    if not isinstance(n, int | Extent):
        raise InputError(f"matrix_power needs a Python integer as the power, got {n!r}.")
    if not (count := int(n)):
        return broadcast_to(eye(size, dtype=x.dtype), x.shape)
    squares = [lapack.inv(x) if count < 0 else x]
    while len(squares) < count.bit_length():
        squares.append(squares[-1] @ squares[-1])
    return functools.reduce(operator.matmul, [y for bit, y in enumerate(squares) if abs(count) >> bit & 1])


def _are_significant(values: Tensor, x: Tensor, rtol: float | Tensor | None) -> Tensor:
    """Which singular values count. By default, those above the rounding error of the largest."""
    if rtol is None:
        rtol = int(max(x.shape[-2:])) * float(np.finfo(values.dtype).eps)
    return values > asarray(rtol, values.dtype)[..., None] * values[..., :1]


@internal_operation
def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """How many singular values exceed `rtol` times the largest. By default that is max(M, N) epsilons."""
    matrix_shape("matrix_rank", x)
    return reductions.count_nonzero(_are_significant(lapack.svdvals(x), x, rtol), -1)


@internal_operation
def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """The Moore-Penrose inverse, from the singular values that `matrix_rank` counts."""
    matrix_shape("pinv", x := lapack.as_lapack_type(x))
    u, s, vh = lapack.svd(x, full_matrices=False)
    p = adjoint(u * math.where(_are_significant(s, x, rtol), 1 / s, 0)[..., None, :] @ vh)

    def pullback(g: Tensor) -> list[Tensor]:
        """For a rank that stays as it is. That of `svd` would fail on equal singular values."""
        left, right = g.mT @ p @ p.mT, p.mT @ p @ g.mT
        return [left - x @ (p @ left) + right - right @ p @ x - p.mT @ g @ p.mT]

    return with_gradient("pinv", p, [x], pullback)
