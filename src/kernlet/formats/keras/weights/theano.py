"""The kernels that Theano flipped."""

import numpy as np

from kernlet.formats.keras.catalogue import is_opaque
from kernlet.formats.keras.structure import Layer

# Theano flips these layers' kernels. Keras undid that for depthwise and separable ones only.
FLIPPED = (
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "Conv2DTranspose",
    "Conv3DTranspose",
    "Deconvolution2D",
    "ConvLSTM2D",
)


def flip_kernels(layer: Layer) -> None:
    """Theano convolves, where the others correlate."""
    if layer.kind in FLIPPED and not is_opaque(layer):
        layer.weights = {
            name: np.ascontiguousarray(np.flip(array, tuple(range(array.ndim - 2))))
            for name, array in layer.weights.items()
        }
