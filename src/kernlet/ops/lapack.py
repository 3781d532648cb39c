"""Linear systems and decompositions of the last two axes. They are host steps, which NumPy gives to LAPACK.

Real matrices have gradients. No rule calls its own function, as tracing it would never end.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from kernlet.engine.differentiation import is_differentiated, stopped, with_gradient
from kernlet.engine.dispatch import internal_operation
from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.graph.core import FLOAT32, Array, DType, Shape
from kernlet.ops.creation import tril, triu
from kernlet.ops.dft import complex_dtype
from kernlet.ops.linalg import adjoint, diagonal_matrix, matrix_shape, square_shape
from kernlet.ops.math import cast, promote, where
from kernlet.ops.reductions import sum as total
from kernlet.ops.shapes import broadcast_shapes, broadcast_to, concat, reshape
from kernlet.support.errors import InputError

LARGEST_CONDITION = 1 / np.finfo(float).eps / 16  # NumPy computes in doubles, whatever it is given
SUSPECT_GROWTH = 1e10  # of a solution, beyond the sizes of its matrix and its right side


class Eigen(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor  # in columns


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class SignedLog(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def as_lapack_type(x: Tensor) -> Tensor:
    """It has no integers or halves."""
    return x if x.dtype.kind in "fc" and x.dtype.itemsize > 2 else cast(x, FLOAT32)


def _real_dtype(x: Tensor) -> DType:
    return np.finfo(x.dtype).dtype


def _call(
    label: str, function: Callable[..., Any], inputs: Sequence[Tensor], *results: tuple[Shape, DType]
) -> list[Tensor]:
    def run(*arrays: Array) -> list[Array]:
        try:
            found = function(*arrays)
        except np.linalg.LinAlgError as problem:
            raise InputError(f"{label} fails on this matrix: {problem}.") from problem
        parts = found if len(results) > 1 else [found]
        return [np.asarray(x, dtype) for x, (_, dtype) in zip(parts, results, strict=True)]

    return on_host(label, run, inputs, results)


def _finite(x: Array) -> Array:
    """For the methods that iterate, which might otherwise never end, or give plausible numbers."""
    if not np.isfinite(x).all():
        raise np.linalg.LinAlgError("it holds NaN or infinity")
    return x


def _inverse(x: Array) -> Array:
    """LAPACK stops only at a pivot of exactly 0, which rounding makes rare even in a singular matrix."""
    inverse = np.linalg.inv(x.astype(np.promote_types(x.dtype, float)))
    # The condition number of the determinant, which no scaling of a row or a column changes.
    if (abs(x * inverse.mT).sum((-2, -1)) > LARGEST_CONDITION).any():
        raise np.linalg.LinAlgError("Singular matrix, to within rounding")
    return inverse


def _solution(a: Array, b: Array) -> Array:
    y = np.linalg.solve(a, b)
    size_a, size_y, size_b = (abs(x).max((-2, -1), initial=0).astype(float) for x in (a, y, b))
    _inverse(a[size_a * size_y > SUSPECT_GROWTH * size_b])
    return y


def _with_joint_gradient(
    label: str, factors: Sequence[Tensor], x: Tensor, pullback: Callable[..., Tensor]
) -> Sequence[Tensor]:
    """A gradient belongs to one tensor, so they are joined. `pullback` takes them, then their gradients."""
    if not is_differentiated() or x.dtype.kind != "f":
        return factors
    batch = x.shape[:-2]
    sizes = [math.prod(factor.shape[len(batch) :]) for factor in factors]

    def apart(whole: Tensor) -> list[Tensor]:
        spans = pairwise([0, *accumulate(sizes)])
        return [reshape(whole[..., a:b], like.shape) for (a, b), like in zip(spans, factors, strict=True)]

    joined = concat([reshape(y, (*batch, size)) for y, size in zip(factors, sizes, strict=True)], -1)
    return apart(with_gradient(label, joined, [x], lambda g: [pullback(*apart(joined), *apart(g))]))


def _over(x: Tensor, divisor: Tensor) -> Tensor:
    """0 / 0 is 0: equal eigenvalues or singular values do no harm while their vectors have no effect."""
    return x / where((x == 0) & (divisor == 0), 1, divisor)


@internal_operation
def inv(x: Tensor, /) -> Tensor:
    """The inverse. A singular matrix is an InputError."""
    square_shape("inv", x := as_lapack_type(x))
    (inverse,) = _call("inv", _inverse, [x], (x.shape, x.dtype))
    return with_gradient("inv", inverse, [x], lambda g: [-(inverse.mT @ g @ inverse.mT)])


@internal_operation
def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The `y` with `x1 @ y == x2`. `x2` is one vector, or matrices whose batch broadcasts with `x1`'s."""
    batch, n = square_shape("solve", x1)
    if not x2.ndim or x2.shape[-2:][0] != n:
        raise InputError(f"solve needs {n} values or rows beside shape {x1.shape}, got shape {x2.shape}.")
    columns = x2 if x2.ndim > 1 else x2[:, None]
    batch = broadcast_shapes(batch, columns.shape[:-2])
    a, b = (broadcast_to(as_lapack_type(x), (*batch, *x.shape[-2:])) for x in promote(x1, columns))
    (y,) = _call("solve", _solution, [a, b], (b.shape, b.dtype))

    def pullback(gradient: Tensor) -> list[Tensor]:
        by_right = inv(a).mT @ gradient
        return [-(by_right @ y.mT), by_right]

    result = with_gradient("solve", y, [a, b], pullback)
    return result if x2.ndim > 1 else result[..., 0]


def _cofactors(x: Tensor) -> Tensor:
    """det(x) inv(x).mT, in a way that holds for a singular matrix too."""

    def compute(array: Array) -> Array:
        u, s, vh = np.linalg.svd(_finite(array).astype(float))
        others = np.where(np.eye(s.shape[-1], dtype=bool), 1, s[..., None]).prod(-2, keepdims=True)
        return np.asarray(np.linalg.det(u @ vh)[..., None, None] * (u * others) @ vh)

    def pullback(g: Tensor) -> list[Tensor]:
        inverse = inv(x).mT
        return [total(g * result, (-2, -1), keepdims=True) * inverse - result @ g.mT @ inverse]

    (result,) = _call("the gradient of det", compute, [x], (x.shape, x.dtype))
    return with_gradient("cofactors", result, [x], pullback)


@internal_operation
def det(x: Tensor, /) -> Tensor:
    """The determinant."""
    batch, _ = square_shape("det", x := as_lapack_type(x))
    (result,) = _call("det", np.linalg.det, [x], (batch, x.dtype))
    return with_gradient("det", result, [x], lambda g: [g[..., None, None] * _cofactors(x)])


@internal_operation
def slogdet(x: Tensor, /) -> SignedLog:
    """The determinant's sign and the logarithm of its size, which does not overflow."""
    batch, _ = square_shape("slogdet", x := as_lapack_type(x))
    sign, size = _call("slogdet", np.linalg.slogdet, [x], (batch, x.dtype), (batch, _real_dtype(x)))
    size = with_gradient("slogdet", size, [x], lambda g: [g[..., None, None] * inv(x).mT])
    return SignedLog(stopped(sign) if x.dtype.kind == "f" else sign, size)


@internal_operation
def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The lower triangular L with x = L Lᴴ, or else Lᴴ. It reads only that triangle of `x`."""
    square_shape("cholesky", x := as_lapack_type(x))
    if upper:
        return adjoint(cholesky(adjoint(x)))
    (lower,) = _call("cholesky", np.linalg.cholesky, [x], (x.shape, x.dtype))

    def pullback(gradient: Tensor) -> list[Tensor]:
        inverse = inv(lower)
        return [inverse.mT @ _mirrored(lower.mT @ gradient) @ inverse / 2]

    return with_gradient("cholesky", lower, [x], pullback)


def _mirrored(x: Tensor) -> Tensor:
    """The symmetric matrix with the same lower triangle."""
    return tril(x) + triu(x.mT, k=1)


@internal_operation
def qr(x: Tensor, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QR:
    """x = Q R, where Q has orthonormal columns and R is upper triangular. A complete Q is square."""
    batch, m, n = matrix_shape("qr", x := as_lapack_type(x))
    if mode not in ("reduced", "complete"):
        raise InputError(f"qr's mode must be 'reduced' or 'complete', got {mode!r}.")
    k = m if mode == "complete" else min(m, n)
    label = "qr" if k <= n else "qr of a tall matrix with mode='complete'"
    types = ((*batch, m, k), x.dtype), ((*batch, k, n), x.dtype)
    factors = _call(label, lambda array: np.linalg.qr(array, mode), [x], *types)

    def pullback(q: Tensor, r: Tensor, by_q: Tensor, by_r: Tensor) -> Tensor:
        """The first k columns settle Q. The others are Q times the rest of R."""
        by_q = by_q + q @ r[..., k:] @ by_r[..., k:].mT
        inner = _mirrored(r[..., :k] @ by_r[..., :k].mT - by_q.mT @ q)
        return concat([(by_q + q @ inner) @ inv(r[..., :k]).mT, q @ by_r[..., k:]], -1)

    return QR(*(_with_joint_gradient(label, factors, x, pullback) if k <= n else factors))


@internal_operation
def eigh(x: Tensor, /) -> Eigen:
    """Of a symmetric or Hermitian matrix, of which it reads the lower triangle. The eigenvalues rise."""
    square_shape("eigh", x := as_lapack_type(x))
    types = (x.shape[:-1], _real_dtype(x)), (x.shape, x.dtype)
    factors = _call("eigh", lambda array: np.linalg.eigh(_finite(np.tril(array))), [x], *types)

    def pullback(w: Tensor, v: Tensor, by_w: Tensor, by_v: Tensor) -> Tensor:
        turns = v.mT @ by_v
        inner = _over((turns - turns.mT) / 2, w[..., None, :] - w[..., None])
        return v @ (inner + diagonal_matrix(by_w)) @ v.mT

    return Eigen(*_with_joint_gradient("eigh", factors, x, pullback))


@internal_operation
def eigvalsh(x: Tensor, /) -> Tensor:
    """The eigenvalues of `eigh`."""
    square_shape("eigvalsh", x := as_lapack_type(x))
    if is_differentiated():
        return eigh(x).eigenvalues
    result = x.shape[:-1], _real_dtype(x)
    return _call("eigvalsh", lambda array: np.linalg.eigvalsh(_finite(np.tril(array))), [x], result)[0]


@internal_operation
def eig(x: Tensor, /) -> Eigen:
    """Of any square matrix. The results are complex, and in no particular order."""
    square_shape("eig", x := as_lapack_type(x))
    dtype = complex_dtype(x.dtype)
    return Eigen(*_call("eig", np.linalg.eig, [x], (x.shape[:-1], dtype), (x.shape, dtype)))


@internal_operation
def eigvals(x: Tensor, /) -> Tensor:
    """The eigenvalues of `eig`."""
    square_shape("eigvals", x := as_lapack_type(x))
    return _call("eigvals", np.linalg.eigvals, [x], (x.shape[:-1], complex_dtype(x.dtype)))[0]


@internal_operation
def svd(x: Tensor, /, *, full_matrices: bool = True) -> SVD:
    """x = U diag(S) Vh, with S falling. Full matrices are square; the others have only len(S) vectors."""
    batch, m, n = matrix_shape("svd", x := as_lapack_type(x))
    k = min(m, n)
    shapes = ((m, m), (k,), (n, n)) if full_matrices else ((m, k), (k,), (k, n))
    types = [((*batch, *shape), x.dtype if len(shape) > 1 else _real_dtype(x)) for shape in shapes]
    has_spare_vectors = full_matrices and m != n and is_differentiated()
    label = "svd with full_matrices=True" if has_spare_vectors else "svd"
    u, s, vh = _call(label, lambda array: np.linalg.svd(_finite(array), full_matrices), [x], *types)
    reduced = SVD(*_with_joint_gradient("svd", [u[..., :k], s, vh[..., :k, :]], x, _svd_pullback))
    if not full_matrices:
        return reduced
    return SVD(u if m > k else reduced.U, reduced.S, vh if n > k else reduced.Vh)


def _svd_pullback(u: Tensor, s: Tensor, vh: Tensor, by_u: Tensor, by_s: Tensor, by_vh: Tensor) -> Tensor:
    """The vectors turn among themselves, and on a matrix's longer side also out of their span."""
    row, column = s[..., None, :], s[..., None]
    left, right = u.mT @ by_u, vh @ by_vh.mT
    of_u, of_v = (left - left.mT) / 2, (right - right.mT) / 2
    inner = _over(of_u + of_v, row - column) + _over(of_u - of_v, row + column) + diagonal_matrix(by_s)
    result = u @ inner @ vh
    if u.shape[-2] > s.shape[-1]:
        return result + _over(by_u - u @ left, row) @ vh
    return result + u @ _over(by_vh - right.mT @ vh, column) if vh.shape[-1] > s.shape[-1] else result


@internal_operation
def svdvals(x: Tensor, /) -> Tensor:
    """The singular values, falling."""
    batch, m, n = matrix_shape("svdvals", x := as_lapack_type(x))
    if is_differentiated():
        return svd(x, full_matrices=False).S
    result = (*batch, min(m, n)), _real_dtype(x)
    return _call("svdvals", lambda array: np.linalg.svdvals(_finite(array)), [x], result)[0]
