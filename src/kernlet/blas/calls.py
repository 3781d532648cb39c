"""The calls on flat arrays. Each gives a new flat float32 array, or a tensor if it was given one."""

from typing import Any

from kernlet.blas import formulas
from kernlet.blas.checks import addend, bounds, check_sizes, factor, shaped
from kernlet.engine.dtypes import host_array
from kernlet.engine.tensor import Tensor, known
from kernlet.ops.math import clip
from kernlet.ops.shapes import reshape
from kernlet.ops.windows import max_pool2d


def _flat(result: Tensor, *given: Any) -> Any:
    return reshape(result, (result.size,)) if Tensor in map(type, given) else known(result).ravel()


def sgemm(M: int, N: int, K: int, alpha: float, A: Any, B: Any, beta: float = 0, C: Any = None) -> Any:
    """alpha * A[M, K] @ B[K, N] + beta * C. C is None, N values for every row, or an M x N matrix."""
    check_sizes(M=M, N=N, K=K)
    a, b = shaped("A", A, (M, K)), shaped("B", B, (K, N))
    result = formulas.sgemm(factor("alpha", alpha), a, b, *addend("C", beta, C, M, N), False)
    return _flat(result, alpha, A, B, beta, C)


def saxpy(N: int, a: float, X: Any, Y: Any) -> Any:
    """a * X + Y. Y may be one number."""
    check_sizes(N=N)
    x, y = (value if isinstance(value, Tensor) else host_array(value) for value in (X, Y))
    shape = next((value.shape for value in (x, y) if value.size == N and value.ndim > 1), (N,))
    added = shaped("Y", y, shape) if y.ndim else factor("Y", Y)
    return _flat(formulas.saxpy(factor("a", a), shaped("X", x, shape), added), a, X, Y)


def sscal(M: int, N: int, a: float, b: float, X: Any) -> Any:
    """a * X + b."""
    check_sizes(M=M, N=N)
    return _flat(formulas.saxpy(factor("a", a), shaped("X", X, (M, N)), factor("b", b)), a, b, X)


def sstd(M: int, N: int, mu: float, sigma: float, X: Any) -> Any:
    """(X - mu) / sigma."""
    check_sizes(M=M, N=N)
    result = formulas.sstd(factor("mu", mu), factor("sigma", sigma), shaped("X", X, (M, N)))
    return _flat(result, mu, sigma, X)


def sdwns(M: int, N: int, channels: int, factor: int, stride: int, X: Any) -> Any:
    """The largest value in each square of `factor` pixels, in M rows of N pixels. It does not pad."""
    check_sizes(1, M=M, N=N, channels=channels, factor=factor, stride=stride)
    image = reshape(shaped("X", X, (M, N, channels), (M, N * channels)), (1, M, N, channels))
    return _flat(max_pool2d(image, (factor, factor), strides=stride), X)


def sclmp(M: int, N: int, a: float | None, b: float | None, X: Any) -> Any:
    """X held between a and b. None is no bound."""
    check_sizes(M=M, N=N)
    return _flat(clip(shaped("X", X, (M, N)), *bounds(a, b)), a, b, X)
