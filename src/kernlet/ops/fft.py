"""Complex numbers and Fourier transforms. All are host steps."""

from collections.abc import Callable, Sequence

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.graph.core import Array, DType
from kernlet.graph.elementwise import broadcast_shapes
from kernlet.support.errors import InputError

COMPLEX64: DType = np.dtype(np.complex64)


def _complex_for(x: Tensor) -> DType:
    return np.dtype(np.complex128) if x.dtype in (np.float64, np.complex128) else COMPLEX64


def complex_from(real: Tensor, imaginary: Tensor) -> Tensor:
    shape = broadcast_shapes("complex", real.shape, imaginary.shape)
    dtype = _complex_for(real)

    def join(*parts: Array) -> list[Array]:
        result = np.empty(shape, dtype)
        result.real, result.imag = parts  # multiplying by 1j would turn an infinity into NaN
        return [result]

    return on_host("complex", join, [real, imaginary], [(shape, dtype)], last_axes=0)[0]


def _transform(
    function: Callable[..., Array], x: Tensor, lengths: Sequence[int], last: int, dtype: DType
) -> Tensor:
    """Over as many last axes as there are `lengths`, each cut or padded with zeros to its own."""
    if not 0 < len(lengths) <= x.ndim or min(lengths) < 1:
        raise InputError(f"cannot take a Fourier transform of lengths {lengths} of shape {x.shape}.")
    axes, shape = range(-len(lengths), 0), (*x.shape[: -len(lengths)], *lengths[:-1], last)

    def run(array: Array) -> list[Array]:
        return [function(array, list(map(int, lengths)), axes)]

    return on_host(function.__name__, run, [x], [(shape, dtype)], last_axes=len(lengths))[0]


def fftn(x: Tensor, /, *, s: Sequence[int]) -> Tensor:
    return _transform(np.fft.fftn, x, s, s[-1], _complex_for(x))


def ifftn(x: Tensor, /, *, s: Sequence[int]) -> Tensor:
    return _transform(np.fft.ifftn, x, s, s[-1], _complex_for(x))


def rfftn(x: Tensor, /, *, s: Sequence[int]) -> Tensor:
    return _transform(np.fft.rfftn, x, s, s[-1] // 2 + 1, _complex_for(x))


def irfftn(x: Tensor, /, *, s: Sequence[int]) -> Tensor:
    return _transform(np.fft.irfftn, x, s, s[-1], np.finfo(_complex_for(x)).dtype)
