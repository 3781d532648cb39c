"""Complex numbers and Fourier transforms."""

from collections.abc import Callable

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.arguments import integers
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import fft, math

op("Complex")(lambda real, imag: math.complex_from(real, imag))
op("Real")(math.real)
op("Imag")(math.imag)
op("Conj")(math.conj)
op("ComplexAbs")(lambda x: abs(x))


@op("Angle")
def angle(x: Tensor) -> Tensor:
    return math.atan2(math.imag(x), math.real(x))


def _over_last(function: Callable[..., Tensor], count: int) -> Callable[[Tensor], Tensor]:
    return lambda x: function(x, s=x.shape[-count:])


op("FFT")(_over_last(fft.fftn, 1))
op("FFT2D")(_over_last(fft.fftn, 2))
op("FFT3D")(_over_last(fft.fftn, 3))
op("IFFT3D")(_over_last(fft.ifftn, 3))
op("IFFT")(_over_last(fft.ifftn, 1))
op("IFFT2D")(_over_last(fft.ifftn, 2))


@op("RFFT", "RFFT2D", "RFFT3D")
def rfft(x: Tensor, lengths: Tensor) -> Tensor:
    """Honours `fft_length`, which TF.js ignores."""
    return fft.rfftn(x, s=integers(lengths))


@op("IRFFT", "IRFFT2D", "IRFFT3D")
def irfft(x: Tensor, lengths: Tensor) -> Tensor:
    """Honours `fft_length`, which TF.js ignores."""
    return fft.irfftn(x, s=integers(lengths))
