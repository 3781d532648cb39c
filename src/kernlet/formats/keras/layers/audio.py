"""Spectrograms. Their Fourier transforms are convolutions, so they compile like any other layer."""

from collections.abc import Sequence
from math import pi
from typing import Any, Literal

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.precision import as_floatx, floatx
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import EPSILON
from kernlet.formats.limits import past_limit
from kernlet.graph.core import Array
from kernlet.ops import math, reductions
from kernlet.ops.creation import arange, ones
from kernlet.ops.rearranging import mirror_pad
from kernlet.ops.shapes import concat, moveaxis, permute_dims, reshape
from kernlet.ops.windows import conv
from kernlet.support.errors import UnsupportedError

LONGEST_FRAME = 2**13  # its transform is a matrix with as many rows and columns
WINDOWS = {"hann": 0.5, "hamming": 0.54, None: 1.0}  # the constant term of each raised cosine


@layer(
    "STFTSpectrogram",
    weights=lambda settings: [
        f"{part}_kernel"
        for part, other in (("real", "imag"), ("imag", "real"))
        if settings.get("mode") != other
    ],
    ignores=["window", "periodic", "scaling"],  # they are in the kernels
)
def stft_spectrogram(
    x: Tensor,
    *,
    weights: Weights,
    mode: Literal["log", "magnitude", "psd", "real", "imag", "angle", "stft"],
    frame_length: int,
    frame_step: int | None,
    fft_length: int | None,
    padding: Literal["valid", "same"],
    expand_dims: bool = False,
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(x, data_format)
    batch, samples, channels = x.shape
    signals = reshape(moveaxis(x, -1, 1), (batch * channels, samples, 1))
    bins = (fft_length or 2 ** (frame_length - 1).bit_length()) // 2 + 1

    def part(name: str) -> Tensor:
        kernel = weights(f"{name}_kernel", frame_length, 1, bins)
        return conv(signals, kernel, strides=frame_step or frame_length // 2, padding=padding)

    result = part(mode) if mode in ("real", "imag") else _combined(part("real"), part("imag"), mode)
    result = reshape(result, (batch, channels, *result.shape[1:]))
    if expand_dims:
        return restore_format(moveaxis(result, 1, -1), data_format)
    return restore_format(
        reshape(permute_dims(result, (0, 2, 1, 3)), (batch, result.shape[2], -1)), data_format
    )


def _combined(real: Tensor, imaginary: Tensor, mode: str) -> Tensor:
    if mode == "angle":
        return math.atan2(imaginary, real)
    if mode == "stft":
        return concat([real, imaginary], -1)
    power = real * real + imaginary * imaginary
    if mode == "psd":  # all but the first and last bins stand for a negative frequency too
        return power * np.pad(np.full(power.shape[-1] - 2, 2, floatx()), 1, constant_values=1)
    magnitude = math.sqrt(math.maximum(power, EPSILON))
    return magnitude if mode == "magnitude" else math.log(magnitude)


def cosine_window(name: str | None, length: int) -> Tensor:
    """TensorFlow's periodic windows, which are symmetric if their length is odd."""
    if name not in WINDOWS:
        raise UnsupportedError(f"the window {name!r} is not implemented.")
    if length == 1:
        return ones((1,))
    angles = arange(length, dtype=floatx()) * (2 * pi / (length - length % 2))
    return WINDOWS[name] - (1 - WINDOWS[name]) * math.cos(angles)


def _fourier_kernels(window: str | None, length: int, fft_length: int) -> Sequence[Array]:
    """The real and imaginary parts of the transform, times the window, which is centred in the frame."""
    before = (fft_length - length) // 2
    shape = np.pad(known(cosine_window(window, length)).astype(float), (before, fft_length - length - before))
    waves = np.fft.rfft(np.diag(shape))[:, None, :]
    return waves.real.astype(floatx()), waves.imag.astype(floatx())


def _mel_filters(bins: int, count: int, rate: float, low: float, high: float) -> Array:
    """Triangles that are evenly spaced in mels, as (bins, count)."""

    def mels(hertz: Any) -> Any:
        return np.log1p(hertz / 700)  # the usual factor cancels

    edges, step = np.linspace(mels(low), mels(high), count + 2, retstep=True)
    filters = 1 - abs(mels(np.linspace(0, rate / 2, bins))[:, None] - edges[1:-1]) / step
    return np.asarray(filters.clip(0), floatx())


@layer("MelSpectrogram")
def mel_spectrogram(
    x: Tensor,
    *,
    fft_length: int,
    sequence_stride: int,
    sequence_length: int,
    window: Literal["hann", "hamming", None],
    sampling_rate: float,
    num_mel_bins: int,
    min_freq: float,
    max_freq: float,
    power_to_db: bool,
    top_db: float,
    mag_exp: float,
    min_power: float,
    ref_power: float,
) -> Tensor:
    """As in Keras, `top_db` counts down from the loudest value of the whole batch."""
    if max(fft_length, num_mel_bins) > LONGEST_FRAME:
        raise past_limit("fft_length or num_mel_bins is", LONGEST_FRAME, "values")
    signals = reshape(as_floatx(x), (-1, x.shape[-1], 1))
    signals = mirror_pad(signals, [(0, 0), (fft_length // 2,) * 2, (0, 0)], repeat_edge=False)
    real, imaginary = (
        conv(signals, asarray(kernel), strides=sequence_stride)
        for kernel in _fourier_kernels(window, sequence_length, fft_length)
    )
    power = (real * real + imaginary * imaginary) ** (mag_exp / 2)
    result = power @ _mel_filters(power.shape[-1], num_mel_bins, sampling_rate, min_freq, max_freq)
    if power_to_db:
        result = 10 * math.log10(math.maximum(result, min_power) / max(abs(ref_power), min_power))
        result = math.maximum(result, reductions.max(result) - top_db)
    return moveaxis(reshape(result, (*x.shape[:-1], *result.shape[1:])), -1, -2)
