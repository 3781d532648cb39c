"""The discrete Fourier transform of the last axis, as products with small matrices.

It is written on complex tensors, which the compiler splits into their parts. `sign` is that of the exponent:
-1 for the forward transform, and 1 for the inverse, which is not scaled.
"""

import math

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.graph.core import Array, DType
from kernlet.ops.math import complex_from
from kernlet.ops.shapes import pad_last, reshape
from kernlet.support.resources import check_memory

LONGEST_PRODUCT = 64  # past this, two passes take under a quarter of the multiplications
LARGEST_PRIME = 256  # up to here, one product takes fewer than Bluestein's two transforms of 512
TABLE_BYTES = 256  # for each point, while the tables of a Bluestein transform are made


def complex_dtype(dtype: DType) -> DType:
    return np.dtype(np.complex128 if dtype in (np.float64, np.complex128) else np.complex64)


def dft(x: Tensor, sign: int, count: int) -> Tensor:
    """The first `count` frequencies. `x` may be real, which halves the first pass."""
    n = int(x.shape[-1])
    check_memory(n * TABLE_BYTES, f"a Fourier transform of length {n}")
    factor = next(item for item in range(math.isqrt(n), 0, -1) if n % item == 0)
    if n <= (LONGEST_PRODUCT if factor > 1 else LARGEST_PRIME):
        matrix = _waves(n, count, sign, n).astype(complex_dtype(x.dtype))
        return x @ matrix if x.dtype.kind == "c" else complex_from(x @ matrix.real, x @ matrix.imag)
    if factor == 1:
        return _bluestein(x, sign, count)
    return _cooley_tukey(x, sign, count, n // factor, factor)


def _roots(powers: Array, n: int) -> Array:
    """exp(2πi powers / n). The rounding makes the zeros at quarter turns exact."""
    return np.asarray(np.exp(2j * np.pi / n * (powers % n)).round(15))


def _waves(rows: int, columns: int, sign: int, n: int) -> Array:
    return _roots(sign * np.outer(np.arange(rows), np.arange(columns)), n)


def _cooley_tukey(x: Tensor, sign: int, count: int, rows: int, columns: int) -> Tensor:
    """With the signal as a matrix: transform its columns, turn each element, and transform its rows."""
    batch, kept = x.shape[:-1], -(-count // rows)
    first = dft(reshape(x, (*batch, rows, columns)).mT, sign, rows)
    turned = first * asarray(_waves(columns, rows, sign, rows * columns), first.dtype)
    return reshape(dft(turned.mT, sign, kept).mT, (*batch, kept * rows))[..., :count]


def _bluestein(x: Tensor, sign: int, count: int) -> Tensor:
    """As 2jk = j² + k² - (k - j)², it is a convolution with a chirp, which any longer transform can do."""
    n, dtype = int(x.shape[-1]), complex_dtype(x.dtype)
    length = 1 << (n + count - 2).bit_length()
    chirp = _roots(sign * np.arange(n) ** 2, 2 * n)
    kernel = np.concatenate([chirp[:count], np.zeros(length - n - count + 1), chirp[:0:-1]]).conj()
    spectrum = dft(pad_last(x * asarray(chirp, dtype), 0, length - n), -1, length)
    convolved = dft(spectrum * asarray(np.fft.fft(kernel) / length, dtype), 1, count)
    return convolved * asarray(chirp[:count], dtype)
