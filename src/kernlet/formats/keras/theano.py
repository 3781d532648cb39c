"""Whether Theano trained a model, which Keras 1 did not record, and the kernels that it flipped."""

import warnings
from dataclasses import replace

import numpy as np

from kernlet.errors import InputError
from kernlet.formats.keras import version1
from kernlet.formats.keras.catalogue import is_opaque
from kernlet.formats.keras.structure import Layer, Writer
from kernlet.formats.keras.weights.stored import StoredWeights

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


def with_backend(model: Layer, writer: Writer, weights: StoredWeights, told: str | None) -> Writer:
    """Also settles the layers whose meaning depended on Keras's configuration."""
    if told and writer.backend and (told == "theano") != (writer.backend == "theano"):
        raise InputError(
            f"trained_with={told!r}, but the file says that it was saved on {writer.backend!r}. Leave it out."
        )
    backend = writer.backend or told
    if not writer.is_keras_1:
        return replace(writer, backend=backend or "")

    # TensorFlow ended the names of its variables in ":0".
    named_by = "tensorflow" if any(name.endswith(":0") for name in weights.names()) else "theano"
    default_format = "channels_first" if (backend or named_by) == "theano" else "channels_last"
    data_format = version1.settle_data_format(model, default_format)
    if not backend:
        backend = "tensorflow" if data_format == "channels_last" else named_by
        is_plain = named_by == "tensorflow" and data_format != "channels_first"
        if not is_plain and any(map(_depends_on_backend, model.walk())):
            _warn_of_guess(backend, named_by, data_format)
    return replace(writer, backend=backend)


def _depends_on_backend(layer: Layer) -> bool:
    if layer.kind in FLIPPED:
        return any(size != 1 for size in layer.settings.get("kernel_size", ()))
    return "pool_size" in layer.settings and layer.settings.get("padding") == "same"


def _warn_of_guess(guess: str, named_by: str, data_format: str | None) -> None:
    ordering = {"channels_first": "dim_ordering is 'th', and ", "channels_last": "dim_ordering is 'tf', and "}
    warnings.warn(
        "this Keras 1 model does not say whether it was trained with Theano or TensorFlow, which convolve "
        f"differently. Kernlet assumes {guess}: {ordering.get(data_format or '', '')}its weights are named "
        f"as on {named_by}. Say which with trained_with='theano' or 'tensorflow'.",
        stacklevel=2,
    )


def flip_kernels(layer: Layer) -> None:
    """Theano convolves, where the others correlate."""
    if layer.kind in FLIPPED and not is_opaque(layer):
        layer.weights = {
            name: np.ascontiguousarray(np.flip(array, tuple(range(array.ndim - 2))))
            for name, array in layer.weights.items()
        }
