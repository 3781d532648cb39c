"""Convolution and pooling. Attributes list a value for every axis, the batch and the channels too."""

from collections.abc import Sequence
from functools import partial
from typing import Literal, TypeAlias, TypeVar

from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.arguments import integers, pairs
from kernlet.formats.tensorflow.layout import Layout, channels_last, restore_layout
from kernlet.formats.tensorflow.ops.fused import FusedOps, finish_fused
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT64, DType
from kernlet.ops import math, morphology, rearranging, windows
from kernlet.ops.creation import positions
from kernlet.ops.image.resizing import resize
from kernlet.ops.shapes import concat, reshape
from kernlet.support.errors import InputError, UnsupportedError

# TF.js reads it in any case, and models that were written for it use lower case.
Padding: TypeAlias = Literal["VALID", "SAME", "EXPLICIT", "valid", "same", "explicit"]
Mirror: TypeAlias = Literal["REFLECT", "SYMMETRIC"]
Item = TypeVar("Item")

conv_op = partial(op, ignores=["use_cudnn_on_gpu", "num_args", "num_host_args"])


def _spatial(values: Sequence[Item], layout: Layout) -> Sequence[Item]:
    """TF.js reads nothing else. BodyPix relies on that: its dilations [2, 2, 1, 1] mean height 2, width 1."""
    return values[2:] if layout.startswith("NC") else values[1:-1]


def _steps(values: Sequence[int], layout: Layout) -> windows.Steps:
    return _spatial(values, layout) if values else 1


def _padding(padding: Padding, explicit: Sequence[int], layout: Layout) -> windows.Padding:
    if padding.lower() != "explicit":
        return padding.lower()
    return _spatial(list(zip(explicit[::2], explicit[1::2], strict=True)), layout)


def _groups(x: Tensor, weights: Tensor) -> int:
    return x.shape[-1] // max(weights.shape[-2], 1)


def _fused_inputs(inputs: Sequence[Tensor], layout: Layout) -> list[Tensor]:
    """Vectors are for each channel. Anything larger has the image's layout."""
    return [
        channels_last(reshape(x, (1, 1, *x.shape)[-4:]), layout) if x.ndim > 1 and layout == "NCHW" else x
        for x in inputs
    ]


def _convolution(names: Sequence[str], *, depthwise: bool) -> None:
    @conv_op(*names)
    def convolve(
        x: Tensor,
        weights: Tensor,
        *inputs: Tensor,
        strides: Sequence[int],
        padding: Padding,
        explicit_paddings: Sequence[int] = (),
        dilations: Sequence[int] = (),
        data_format: Layout = "NHWC",
        fused_ops: FusedOps = (),
        leakyrelu_alpha: float = 0.2,
        epsilon: float = 1e-4,
        filter_format: Literal["HWIO"] = "HWIO",
    ) -> Tensor:
        x = channels_last(x, data_format)
        slide = windows.depthwise_conv if depthwise else partial(windows.conv, groups=_groups(x, weights))
        x = slide(
            x,
            weights,
            strides=_steps(strides, data_format),
            padding=_padding(padding, explicit_paddings, data_format),
            dilations=_steps(dilations, data_format),
        )
        x = finish_fused(
            x, fused_ops, _fused_inputs(inputs, data_format), slope=leakyrelu_alpha, epsilon=epsilon
        )
        return restore_layout(x, data_format)


_convolution(["Conv2D", "Conv3D", "_FusedConv2D"], depthwise=False)
_convolution(["DepthwiseConv2d", "DepthwiseConv2dNative", "FusedDepthwiseConv2dNative"], depthwise=True)


@op("Conv")
def conv(
    x: Tensor,
    weights: Tensor,
    *,
    strides: Sequence[int],
    padding: Padding,
    explicit_paddings: Sequence[int] = (),
    dilations: Sequence[int] = (),
    data_format: Literal["CHANNELS_LAST", "CHANNELS_FIRST"] = "CHANNELS_LAST",
    batch_dims: Literal[1] = 1,
    groups: int = 1,
) -> Tensor:
    layout: Layout = "NHWC" if data_format == "CHANNELS_LAST" else "NCHW"
    x = windows.conv(
        channels_last(x, layout),
        weights,
        strides=_steps(strides, layout),
        padding=_padding(padding, explicit_paddings, layout),
        dilations=_steps(dilations, layout),
        groups=groups,
    )
    return restore_layout(x, layout)


@op("FusedPadConv2D")
def mirrored_conv(
    x: Tensor, widths: Tensor, weights: Tensor, *, mode: Mirror, strides: Sequence[int], padding: Padding
) -> Tensor:
    x = rearranging.mirror_pad(x, pairs(widths), repeat_edge=mode == "SYMMETRIC")
    return windows.conv(x, weights, strides=strides[1:-1], padding=padding.lower())


@op("FusedResizeAndPadConv2D")
def resized_conv(
    x: Tensor,
    size: Tensor,
    widths: Tensor,
    weights: Tensor,
    *,
    mode: Mirror,
    strides: Sequence[int],
    padding: Padding,
    resize_align_corners: bool = False,
) -> Tensor:
    x = resize(x, integers(size), coordinates="align_corners" if resize_align_corners else "legacy")
    return mirrored_conv(x, widths, weights, mode=mode, strides=strides, padding=padding)


@op("ExtractImagePatches", "ExtractVolumePatches")
def patches(
    x: Tensor, *, ksizes: Sequence[int], strides: Sequence[int], padding: Padding, rates: Sequence[int] = ()
) -> Tensor:
    slides = windows.slides_over(x, ksizes[1:-1], strides[1:-1], _steps(rates, "NHWC"))
    return concat(list(windows.taps(windows.padded(x, slides, padding.lower()), slides)), axis=-1)


@conv_op("Conv1D")
def conv_1d(
    x: Tensor,
    weights: Tensor,
    *,
    stride: int,
    padding: Padding,
    dilation: int = 1,
    data_format: Layout = "NWC",
) -> Tensor:
    x = windows.conv(
        channels_last(x, data_format), weights, strides=stride, padding=padding.lower(), dilations=dilation
    )
    return restore_layout(x, data_format)


@conv_op("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def conv_transpose(
    shape: Tensor,
    weights: Tensor,
    x: Tensor,
    *,
    strides: Sequence[int],
    padding: Padding,
    explicit_paddings: Sequence[int] = (),
    dilations: Sequence[int] = (),
    data_format: Layout = "NHWC",
) -> Tensor:
    extents = integers(shape)
    x = windows.conv_transpose(
        channels_last(x, data_format),
        weights,
        shape=_spatial(extents, data_format) if len(extents) == x.ndim else extents,
        strides=_steps(strides, data_format),
        padding=_padding(padding, explicit_paddings, data_format),
        dilations=_steps(dilations, data_format),
    )
    result = restore_layout(x, data_format)
    if len(extents) == x.ndim and list(result.shape[1:]) != extents[1:]:
        raise InputError(f"weights of shape {weights.shape} give {result.shape}, but {extents} is asked for.")
    return result


def _pool_size(ksize: Sequence[int], strides: Sequence[int], layout: Layout) -> Sequence[int]:
    channel = 1 if layout.startswith("NC") else -1
    if any(values[axis] != 1 for values in (ksize, strides) for axis in (0, channel)):
        raise UnsupportedError(f"ksize {ksize} and strides {strides} pool over the batch or the channels.")
    return _spatial(ksize, layout)


@op("MaxPool", "MaxPool3D")
def max_pool(
    x: Tensor,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    explicit_paddings: Sequence[int] = (),
    data_format: Layout = "NHWC",
) -> Tensor:
    x = windows.max_pool(
        channels_last(x, data_format),
        _pool_size(ksize, strides, data_format),
        strides=_spatial(strides, data_format),
        padding=_padding(padding, explicit_paddings, data_format),
    )
    return restore_layout(x, data_format)


@op("MaxPoolV2")
def max_pool_v2(
    x: Tensor, size: Tensor, strides: Tensor, *, padding: Padding, data_format: Layout = "NHWC"
) -> Tensor:
    return max_pool(
        x, ksize=integers(size), strides=integers(strides), padding=padding, data_format=data_format
    )


@op("AvgPool", "AvgPool3D")
def average_pool(
    x: Tensor, *, ksize: Sequence[int], strides: Sequence[int], padding: Padding, data_format: Layout = "NHWC"
) -> Tensor:
    x = windows.average_pool(
        channels_last(x, data_format),
        _pool_size(ksize, strides, data_format),
        strides=_spatial(strides, data_format),
        padding=padding.lower(),
    )
    return restore_layout(x, data_format)


@op("MaxPoolWithArgmax", outputs=["output", "argmax"])
def max_pool_with_argmax(
    x: Tensor,
    *,
    ksize: Sequence[int],
    strides: Sequence[int],
    padding: Padding,
    include_batch_in_index: bool = False,
    Targmax: DType = INT64,
) -> list[Tensor]:
    _, height, width, _ = x.shape
    pixels = morphology.max_pool_positions(x, ksize[1:-1], strides=strides[1:-1], padding=padding.lower())
    if include_batch_in_index:
        pixels = pixels + positions(x.shape, 0) * (height * width)
    largest = max_pool(x, ksize=ksize, strides=strides, padding=padding)
    return [largest, math.cast(pixels * x.shape[3] + positions(x.shape, 3), Targmax)]


@op("Dilation2D")
def dilation(
    x: Tensor, weights: Tensor, *, strides: Sequence[int], rates: Sequence[int], padding: Padding
) -> Tensor:
    return morphology.dilate(
        x, weights, strides=strides[1:-1], padding=padding.lower(), dilations=rates[1:-1]
    )
