"""Locally connected layers: a conv with weights of its own at each position.

Keras stores the kernel in one of three ways. All become (positions, taps, channels, filters) here.
"""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.layers.convolution import same_after
from kernlet.formats.keras.precision import floatx
from kernlet.formats.keras.registry import Weights, layer
from kernlet.graph.core import INT32, Array, Shape
from kernlet.ops.shapes import moveaxis, pad, permute_dims, reshape, stack
from kernlet.ops.windows import Steps, slides_over, taps


def _patch_kernel(weights: Weights, shape: Shape, channels_first: bool) -> Tensor:
    """A matrix for each position."""
    positions, size, channels, filters = shape
    kernel = weights("kernel", positions, size * channels, filters)
    return moveaxis(reshape(kernel, (positions, channels, size, filters)), 1, 2) if channels_first else kernel


def _dense_kernel(
    weights: Weights, shape: Shape, channels_first: bool, pixels: Array, old: Shape, new: Shape
) -> Tensor:
    """Every input to every output, of which only those inside a window count."""
    positions, _, channels, filters = shape
    if channels_first:
        stored = known(weights("kernel", channels, *old, filters, *new))
        dense = stored.reshape(channels, -1, filters, positions).transpose(1, 3, 0, 2)
    else:
        stored = known(weights("kernel", *old, channels, *new, filters))
        dense = stored.reshape(-1, channels, positions, filters).transpose(0, 2, 1, 3)
    return asarray(dense[pixels, np.arange(int(positions))[:, None]])


def _sparse_kernel(weights: Weights, shape: Shape, channels_first: bool, pixels: Array) -> Tensor:
    """The weights that meet the image, sorted by output and then by input."""
    values = known(weights("kernel", int((pixels >= 0).sum()) * shape[2] * shape[3]))
    order = (3, 0, 2, 1) if channels_first else (0, 3, 1, 2)
    kernel = np.zeros(shape, floatx())
    kernel.transpose(order)[np.broadcast_to(pixels[..., None, None] >= 0, shape).transpose(order)] = values
    return asarray(kernel)


@layer(
    "LocallyConnected1D",
    "LocallyConnected2D",
    weights=["kernel", "bias"],
    ignores=["use_bias"],
    kernel_input_axis=None,
)
def locally_connected(
    x: Tensor,
    *,
    weights: Weights,
    filters: int,
    kernel_size: Sequence[int],
    strides: Steps,
    padding: Literal["valid", "same"],
    activation: Activation,
    implementation: Literal[1, 2, 3] = 1,
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(x, data_format)
    channels_first = data_format == "channels_first"
    batch, old, channels = x.shape[0], x.shape[1:-1], x.shape[-1]
    slides = slides_over(x, kernel_size, strides)
    centred = same_after(x, slides, [size // 2 for size in kernel_size])
    widths = [(0, 0), *(centred if padding == "same" else [(0, 0)] * len(slides)), (0, 0)]

    def patches(image: Tensor, outside: int) -> Tensor:
        return stack(list(taps(pad(image, widths, outside), slides)), -2)

    met = patches(x, 0)
    new = met.shape[1:-2]
    shape = positions, size, _, _ = math.prod(new), math.prod(kernel_size), channels, filters
    if implementation == 1:
        kernel = _patch_kernel(weights, shape, channels_first)
    else:
        numbered = asarray(np.arange(math.prod(old), dtype=INT32).reshape(1, *old, 1))
        pixels = known(patches(numbered, -1)).reshape(positions, size)
        if implementation == 2:
            kernel = _dense_kernel(weights, shape, channels_first, pixels, old, new)
        else:
            kernel = _sparse_kernel(weights, shape, channels_first, pixels)

    rows = permute_dims(reshape(met, (batch, positions, size * channels)), (1, 0, 2))
    products = permute_dims(rows @ reshape(kernel, (positions, size * channels, filters)), (1, 0, 2))
    x = restore_format(reshape(products, (batch, *new, filters)), data_format)
    if "bias" in weights:  # with channels first, Keras reshapes it and does not transpose it
        x = x + reshape(weights("bias", *new, filters), x.shape[1:])
    return activation(x)
