"""Spectrograms. STFTSpectrogram's transform is a convolution, as its kernels are weights."""

from math import pi
from typing import Any, Literal

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.precision import as_floatx, floatx
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import EPSILON
from kernlet.formats.limits import past_limit
from kernlet.graph.core import Array
from kernlet.ops import fft, math, reductions
from kernlet.ops.creation import arange, ones
from kernlet.ops.rearranging import frames, mirror_pad
from kernlet.ops.shapes import concat, moveaxis, pad_last, permute_dims, reshape
from kernlet.ops.windows import conv
from kernlet.support.errors import InputError, UnsupportedError

LONGEST_FRAME = 2**13  # and the most mel bins: the filters are a matrix of both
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


def windowed_frames(x: Tensor, window: Tensor | None, length: int, step: int, *, center: bool) -> Tensor:
    """A shorter window lies in the frame's middle. With `center`, the first frame's middle is the start."""
    if center:
        x = mirror_pad(x, [*[(0, 0)] * (x.ndim - 1), [length // 2] * 2], repeat_edge=False)
    if window is None:
        return frames(x, length, step)
    if (spare := length - window.shape[-1]) < 0:
        raise InputError(f"a window of {window.shape[-1]} values does not fit an fft_length of {length}.")
    return frames(x, length, step) * pad_last(window, spare // 2, spare - spare // 2)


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
    sequence_length: int | None,
    window: Literal["hann", "hamming", None],
    sampling_rate: float,
    num_mel_bins: int,
    min_freq: float,
    max_freq: float | None,
    power_to_db: bool,
    top_db: float,
    mag_exp: float,
    min_power: float,
    ref_power: float,
) -> Tensor:
    """As in Keras, `top_db` counts down from the loudest value of the whole batch."""
    if max(fft_length, num_mel_bins) > LONGEST_FRAME:
        raise past_limit("fft_length or num_mel_bins is", LONGEST_FRAME, "values")
    shape = cosine_window(window, sequence_length or fft_length)
    signals = windowed_frames(as_floatx(x), shape, fft_length, sequence_stride, center=True)
    power = as_floatx(abs(fft.rfft(signals))) ** mag_exp
    highest = max_freq or sampling_rate // 2
    result = power @ _mel_filters(power.shape[-1], num_mel_bins, sampling_rate, min_freq, highest)
    if power_to_db:
        result = 10 * math.log10(math.maximum(result, min_power) / max(abs(ref_power), min_power))
        result = math.maximum(result, reductions.max(result) - top_db)
    return result.mT
