"""Fourier transforms. Keras 3 passes a complex tensor as a pair: its real and imaginary parts."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.layers.audio import cosine_window, windowed_frames
from kernlet.formats.keras.ops.arguments import as_tensor, operation
from kernlet.formats.keras.precision import as_float
from kernlet.ops import fft, math, rearranging
from kernlet.ops.shapes import pad_last


def _parts(x: Tensor) -> list[Tensor]:
    return [math.real(x), math.imag(x)]


def _complex_transform(function: Callable[..., Tensor], rank: int, *kinds: str) -> None:
    def called(x: Tensor) -> Tensor:
        return function(x, s=x.shape[-rank:])

    def saved(x: Sequence[Tensor]) -> list[Tensor]:
        return _parts(called(math.complex_from(*x)))

    for kind in kinds:
        operation(kind)(called if kind.startswith("tf.") else saved)


_complex_transform(fft.fftn, 1, "ops.FFT", "tf.signal.fft")
_complex_transform(fft.ifftn, 1, "tf.signal.ifft")
_complex_transform(fft.fftn, 2, "ops.FFT2", "tf.signal.fft2d")
_complex_transform(fft.ifftn, 2, "ops.IFFT2", "tf.signal.ifft2d")
operation("tf.dtypes.complex")(lambda real, imag: math.complex_from(as_float(real), as_float(imag)))


@operation("ops.RFFT")
def rfft(x: Tensor, *, fft_length: int | None = None) -> list[Tensor]:
    return _parts(fft.rfftn(x, s=[fft_length or x.shape[-1]]))


@operation("ops.IRFFT")
def irfft(x: Sequence[Tensor], *, fft_length: int | None = None) -> Tensor:
    return fft.irfftn(math.complex_from(*x), s=[fft_length or 2 * (x[0].shape[-1] - 1)])


@operation("ops.ExtractSequences")
def extract_sequences(x: Tensor, *, sequence_length: int, sequence_stride: int) -> Tensor:
    return rearranging.frames(x, sequence_length, sequence_stride)


@operation("tf.signal.frame")
def frame(
    x: Tensor,
    frame_length: int,
    frame_step: int,
    pad_end: bool = False,
    pad_value: float = 0,
    axis: Literal[-1] = -1,
) -> Tensor:
    if pad_end:
        last_start = (x.shape[-1] - 1) // frame_step * frame_step
        x = pad_last(x, 0, max(last_start + frame_length - x.shape[-1], 0), pad_value)
    return extract_sequences(x, sequence_length=frame_length, sequence_stride=frame_step)


@operation("tf.signal.stft")
def stft_call(
    x: Tensor, frame_length: int, frame_step: int, fft_length: int | None = None, pad_end: bool = False
) -> Tensor:
    frames = frame(x, frame_length, frame_step, pad_end) * cosine_window("hann", frame_length)
    return fft.rfftn(frames, s=[fft_length or 1 << (frame_length - 1).bit_length()])


@operation("ops.STFT")
def stft(
    x: Tensor,
    *,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> list[Tensor]:
    if window is not None:
        window = cosine_window(window, sequence_length) if isinstance(window, str) else as_tensor(window)
    return rfft(windowed_frames(x, window, fft_length, sequence_stride, center=center))
