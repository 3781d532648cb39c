"""Fourier transforms, under their Array API names. In single precision they are compiled."""

import functools
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from kernlet.engine.differentiation import is_differentiated
from kernlet.engine.dispatch import internal_operation
from kernlet.engine.dtypes import as_dtype
from kernlet.engine.tensor import Tensor, asarray, normalize_axis
from kernlet.engine.tracing import on_host
from kernlet.graph.core import FLOAT32, Array, DType
from kernlet.graph.extents import is_symbolic
from kernlet.ops import math
from kernlet.ops.dft import complex_dtype, dft
from kernlet.ops.rearranging import roll
from kernlet.ops.shapes import Axes, axes_of, integers, moveaxis, pad_last
from kernlet.support.errors import InputError

Norm: TypeAlias = Literal["backward", "ortho", "forward"]  # the direction that is divided by the length
Integers: TypeAlias = Sequence[int] | None

COMPLEX64: DType = np.dtype(np.complex64)
FORWARD, INVERSE = -1, 1  # the exponent's sign


def _lengths(x: Tensor, s: Integers, axes: Integers, *, is_half: bool = False) -> dict[int, int]:
    """Of the transform along each axis. Without `axes`, `s` is for the last ones."""
    if axes is None:
        axes = range(-(x.ndim if s is None else len(integers(s))), 0)
    chosen = [normalize_axis(axis, x.ndim) for axis in integers(axes)]
    given = [-1] * len(chosen) if s is None else integers(s)
    if not 0 < len(given) == len(chosen) == len(set(chosen)):
        raise InputError(
            f"a Fourier transform needs one or more different axes, and a length for each. "
            f"Got axes {chosen} of shape {x.shape}, and lengths {s}."
        )
    lengths = {axis: int(x.shape[axis] if n == -1 else n) for axis, n in zip(chosen, given, strict=True)}
    if is_half and s is None:
        lengths[chosen[-1]] = 2 * (lengths[chosen[-1]] - 1)
    if min(lengths.values()) < 1:
        raise InputError(
            f"cannot take a Fourier transform of lengths {[*lengths.values()]} of shape {x.shape}."
        )
    return lengths


def _scale(norm: Norm, sign: int, lengths: dict[int, int]) -> float:
    shares = {"backward": sign == INVERSE, "ortho": 0.5, "forward": sign == FORWARD}
    if norm not in shares:
        raise InputError(f"norm must be 'backward', 'ortho' or 'forward', got {norm!r}.")
    return float(np.prod([*lengths.values()], dtype=float) ** -shares[norm])


def _fitted(x: Tensor, n: int) -> Tensor:
    """The last axis is cut, or padded with zeros."""
    if is_symbolic(x.shape[-1]):  # this way asks nothing about it
        return pad_last(x, 0, n)[..., :n]
    return x[..., :n] if n <= x.shape[-1] else pad_last(x, 0, n - x.shape[-1])


def _along(x: Tensor, axis: int, n: int, sign: int, count: int) -> Tensor:
    """The first `count` frequencies."""
    x, dtype = _fitted(moveaxis(x, axis, -1), n), complex_dtype(x.dtype)
    if dtype != COMPLEX64 and not is_differentiated():  # no kernel has doubles, and NumPy's own way is faster

        def run(array: Array) -> list[Array]:
            return [
                (np.fft.fft(array) if sign == FORWARD else np.fft.ifft(array, norm="forward"))[..., :count]
            ]

        return moveaxis(on_host("fft", run, [x], [((*x.shape[:-1], count), dtype)], last_axes=1)[0], -1, axis)
    if x.dtype.kind == "c":  # which tells the compiler to work on the parts
        return moveaxis(dft(_scaled(x, 1), sign, count), -1, axis)
    return moveaxis(dft(math.cast(x, np.finfo(dtype).dtype), sign, count), -1, axis)


def _along_each(x: Tensor, lengths: dict[int, int], sign: int) -> Tensor:
    return functools.reduce(lambda y, axis: _along(y, axis, lengths[axis], sign, lengths[axis]), lengths, x)


def _scaled(z: Tensor, scale: float) -> Tensor:
    return math.complex_from(*(x if scale == 1 else x * scale for x in (math.real(z), math.imag(z))))


def _is_paired(n: int, axis: int, rank: int) -> Tensor:
    """Along the spectrum of a real signal: whether a frequency has a negative twin. The others are real."""
    return asarray((2 * np.arange(n // 2 + 1) % n != 0).reshape(-1, *[1] * (rank - 1 - axis)))


def _complex_to_complex(x: Tensor, s: Integers, axes: Integers, norm: Norm, sign: int) -> Tensor:
    lengths = _lengths(x, s, axes)
    return _scaled(_along_each(x, lengths, sign), _scale(norm, sign, lengths))


def _real_to_half(x: Tensor, s: Integers, axes: Integers, norm: Norm, sign: int) -> Tensor:
    if x.dtype.kind == "c":
        raise InputError(
            f"this transform is for real signals, got {x.dtype}. Use `fft`, or take `real` first."
        )
    lengths = _lengths(x, s, axes)
    scale, (axis, n) = _scale(norm, sign, lengths), lengths.popitem()
    half = _along(x, axis, n, sign, n // 2 + 1)
    # A rounding error below zero would turn such a frequency's angle from π to -π.
    half = math.complex_from(math.real(half), math.where(_is_paired(n, axis, x.ndim), math.imag(half), 0))
    return _scaled(_along_each(half, lengths, sign), scale)


def _half_to_real(x: Tensor, s: Integers, axes: Integers, norm: Norm, sign: int) -> Tensor:
    """A frequency and its twin add up to twice the real part of either."""
    lengths = _lengths(x, s, axes, is_half=True)
    scale, (axis, n) = _scale(norm, sign, lengths), lengths.popitem()
    x = _along_each(math.cast(x, complex_dtype(x.dtype)), lengths, sign)
    half, is_paired = _fitted(moveaxis(x, axis, -1), n // 2 + 1), _is_paired(n, 0, 1)
    real, imag = math.real(half), math.imag(half)
    half = math.complex_from(math.where(is_paired, 2 * real, real), math.where(is_paired, 2 * imag, 0))
    return moveaxis(math.real(_along(half, -1, n, sign, n)), -1, axis) * scale


def _one(n: int | None) -> Integers:
    if n is not None and integers(n)[0] < 1:
        raise InputError(f"a Fourier transform's length must be at least 1, got n={n}.")
    return None if n is None else [n]


@internal_operation
def fft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The axis is first cut, or padded with zeros, to length `n`."""
    return _complex_to_complex(x, _one(n), [axis], norm, FORWARD)


@internal_operation
def ifft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return _complex_to_complex(x, _one(n), [axis], norm, INVERSE)


@internal_operation
def fftn(x: Tensor, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Tensor:
    """`fft` along several axes, by default all. `s` has their lengths."""
    return _complex_to_complex(x, s, axes, norm, FORWARD)


@internal_operation
def ifftn(x: Tensor, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    return _complex_to_complex(x, s, axes, norm, INVERSE)


@internal_operation
def rfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The `n // 2 + 1` frequencies of a real signal that are not negative."""
    return _real_to_half(x, _one(n), [axis], norm, FORWARD)


@internal_operation
def irfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfft`. `n` is the signal's length, which is taken to be even if it is not given."""
    return _half_to_real(x, _one(n), [axis], norm, INVERSE)


@internal_operation
def rfftn(x: Tensor, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Tensor:
    """`rfft` along the last of the axes, and `fft` along the others."""
    return _real_to_half(x, s, axes, norm, FORWARD)


@internal_operation
def irfftn(x: Tensor, /, *, s: Integers = None, axes: Integers = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `rfftn`. `s` has the signal's lengths."""
    return _half_to_real(x, s, axes, norm, INVERSE)


@internal_operation
def hfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real spectrum, of length `n`, of a signal with Hermitian symmetry, from its first half."""
    return _half_to_real(x, _one(n), [axis], norm, FORWARD)


@internal_operation
def ihfft(x: Tensor, /, *, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `hfft`."""
    return _real_to_half(x, _one(n), [axis], norm, INVERSE)


def _frequencies(function: Any, n: int, d: float, dtype: Any, device: str | None) -> Tensor:
    (count,), dtype = integers(n), FLOAT32 if dtype is None else as_dtype(dtype)
    if count < 1 or d == 0 or dtype.kind != "f":
        raise InputError(
            f"{function.__name__} needs a length from 1 up, a spacing other than 0 and a real float dtype, "
            f"got {n}, {d} and {dtype}."
        )
    return asarray(function(int(count)), dtype, device=device) / d


def fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequency of each result of `fft`, for samples that are `d` apart."""
    return _frequencies(np.fft.fftfreq, n, d, dtype, device)


def rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: str | None = None) -> Tensor:
    """The frequency of each result of `rfft`, for samples that are `d` apart."""
    return _frequencies(np.fft.rfftfreq, n, d, dtype, device)


def _shifted(x: Tensor, axes: Axes, direction: int) -> Tensor:
    chosen = axes_of(axes, x.ndim)
    return roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], axis=chosen) if chosen else x


@internal_operation
def fftshift(x: Tensor, /, *, axes: Axes = None) -> Tensor:
    """Moves the frequency 0 to the middle of each axis."""
    return _shifted(x, axes, 1)


@internal_operation
def ifftshift(x: Tensor, /, *, axes: Axes = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)
