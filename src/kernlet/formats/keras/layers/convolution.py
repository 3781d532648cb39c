"""Convolutions, and what each of Keras's backends meant by their padding."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import Array
from kernlet.ops import windows
from kernlet.ops.windows import Slide, Steps, slides_over
from kernlet.support.errors import UnsupportedError

ConvPadding: TypeAlias = Literal["valid", "same", "causal", "full"]

conv_layer = partial(layer, ignores=["use_bias"])
UNGROUPED = {"groups": 1}


def same_after(x: Tensor, slides: Sequence[Slide], befores: Sequence[int]) -> list[tuple[int, int]]:
    """Widths that give as many outputs as "same" does, but with that much before each axis."""
    totals = (sum(slide.widths(extent, "same")) for slide, extent in zip(slides, x.shape[1:-1], strict=True))
    return [(before, max(total - before, 0)) for before, total in zip(befores, totals, strict=True)]


def check_backend(slides: Sequence[Slide], padding: str, version: KerasVersion) -> None:
    is_centred = all(slide.stride == 1 and slide.size % 2 for slide in slides)
    if version.backend == "cntk" and padding == "same" and not is_centred:
        raise UnsupportedError(
            "CNTK's 'same' padding is implemented only for odd windows with a stride of 1."
        )


def conv_padding(
    x: Tensor, size: Sequence[int], strides: Steps, dilations: Steps, padding: str, version: KerasVersion
) -> windows.Padding:
    """What that Keras meant by the name. Theano's "same" centres the first window on the first pixel."""
    slides = slides_over(x, size, strides, dilations)
    check_backend(slides, padding, version)
    if padding == "full":
        return [(slide.reach - 1, slide.reach - 1) for slide in slides]
    if padding == "same" and version.backend == "theano":
        return same_after(x, slides, [slide.reach // 2 for slide in slides])
    return padding


def from_keras1_kernels(layer: Layer, version: KerasVersion, *, is_transposed: bool = False) -> None:
    """Keras 1 had the filters first where the channels were, and stored a 1-D kernel as one column."""

    def upgraded(kernel: Array) -> Array:
        filters_first = layer.settings.get("data_format") == "channels_first"
        size = flatten(layer.settings["kernel_size"])
        if len(size) == 1:  # with its filters first until Keras 1.1
            filters_first = (kernel.shape[:2], kernel.shape[3]) != ((*size, 1), layer.settings["filters"])
        if filters_first:
            kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
        if len(size) == 1:
            kernel = kernel.squeeze(1)
        return np.ascontiguousarray(kernel.swapaxes(-1, -2) if is_transposed else kernel)

    layer.weights = {name: x if x.ndim < 4 else upgraded(x) for name, x in layer.weights.items()}


@conv_layer(
    "Conv1D",
    "Conv2D",
    "Conv3D",
    weights=["kernel", "bias"],
    from_keras1_weights=from_keras1_kernels,
    theano_flips_kernels=True,
)
def conv(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    filters: int,
    kernel_size: Sequence[int],
    strides: Steps,
    padding: ConvPadding,
    activation: Activation,
    dilation_rate: Steps = 1,
    groups: int = 1,
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(as_floatx(x), data_format)
    kernel = weights("kernel", *kernel_size, x.shape[-1] // groups, filters)
    widths = conv_padding(x, kernel_size, strides, dilation_rate, padding, version)
    x = windows.conv(x, kernel, strides=strides, padding=widths, dilations=dilation_rate, groups=groups)
    return activation(restore_format(weights.add_bias(x), data_format))


@conv_layer(
    "DepthwiseConv1D",
    "DepthwiseConv2D",
    weights=["kernel", "bias"],
    only=UNGROUPED,
    weight_aliases={"depthwise_kernel": "kernel"},
)
def depthwise_conv(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    kernel_size: Sequence[int],
    strides: Steps,
    padding: ConvPadding,
    activation: Activation,
    depth_multiplier: int = 1,
    dilation_rate: Steps = 1,
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(as_floatx(x), data_format)
    kernel = weights("kernel", *kernel_size, x.shape[-1], depth_multiplier)
    widths = conv_padding(x, kernel_size, strides, dilation_rate, padding, version)
    x = windows.depthwise_conv(x, kernel, strides=strides, padding=widths, dilations=dilation_rate)
    return activation(restore_format(weights.add_bias(x), data_format))


@conv_layer(
    "SeparableConv1D",
    "SeparableConv2D",
    weights=["depthwise", "pointwise", "bias"],
    only=UNGROUPED,
    weight_aliases={"depthwise_kernel": "depthwise", "pointwise_kernel": "pointwise"},
    from_tfjs_config=lambda settings: {"depth_multiplier": 1} | settings,
    from_keras1_weights=from_keras1_kernels,
)
def separable_conv(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    filters: int,
    kernel_size: Sequence[int],
    strides: Steps,
    padding: ConvPadding,
    activation: Activation,
    depth_multiplier: int = 1,
    dilation_rate: Steps = 1,
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(as_floatx(x), data_format)
    kernel = weights("depthwise", *kernel_size, x.shape[-1], depth_multiplier)
    widths = conv_padding(x, kernel_size, strides, dilation_rate, padding, version)
    x = windows.depthwise_conv(x, kernel, strides=strides, padding=widths, dilations=dilation_rate)
    x = windows.conv(x, weights("pointwise", *[1] * len(kernel_size), x.shape[-1], filters))
    return activation(restore_format(weights.add_bias(x), data_format))


transposed_layer = partial(
    conv_layer,
    weights=["kernel", "bias"],
    kernel_input_axis=-1,
    from_keras1_weights=partial(from_keras1_kernels, is_transposed=True),
    theano_flips_kernels=True,
)


def _transposed_extent(slide: Slide, extent: int, padding: str, extra: int | None) -> int:
    last = (extent - 1) * slide.stride
    if padding == "same":
        return last + (slide.stride if extra is None else slide.reach % 2 + extra)
    return last + (max(slide.reach, slide.stride) if extra is None else slide.reach + extra)


@transposed_layer("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose", only=UNGROUPED)
def conv_transpose(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    filters: int,
    kernel_size: Sequence[int],
    strides: Steps,
    padding: Literal["valid", "same"],
    activation: Activation,
    dilation_rate: Steps = 1,
    output_padding: Steps | None = None,
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(as_floatx(x), data_format)
    kernel = weights("kernel", *kernel_size, filters, x.shape[-1])
    slides = slides_over(x, kernel_size, strides, dilation_rate)
    extras = output_padding if isinstance(output_padding, Sequence) else [output_padding] * len(slides)
    axes = zip(slides, x.shape[1:-1], extras, strict=True)
    shape = [_transposed_extent(slide, extent, padding, extra) for slide, extent, extra in axes]
    widths = conv_padding(x, kernel_size, strides, dilation_rate, padding, version)
    x = windows.conv_transpose(
        x, kernel, shape=shape, strides=strides, padding=widths, dilations=dilation_rate
    )
    return activation(restore_format(weights.add_bias(x), data_format))
