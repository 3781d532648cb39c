"""Convolution, pooling and patches, with kernels that are constants or come from other layers."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.ops.arguments import Integers, operation
from kernlet.formats.keras.precision import as_float
from kernlet.formats.keras.structure import flatten
from kernlet.ops import rearranging, reductions, windows
from kernlet.ops.shapes import concat
from kernlet.support.errors import UnsupportedError

Padding = str | Sequence[Sequence[int]]


def _format_of(layout: str | None) -> DataFormat:
    return "channels_first" if (layout or "").startswith("NC") else "channels_last"


def _steps(values: Integers | None, x: Tensor, layout: str | None = None) -> list[int]:
    """One number for all spatial axes, one for each, or one for the batch and the channels too."""
    steps = flatten(values or 1)
    if len(steps) == x.ndim:
        channels = steps.pop(1 if _format_of(layout) == "channels_first" else -1)
        if (steps.pop(0), channels) != (1, 1):
            raise UnsupportedError(f"a window of {values} moves over the batch or the channels.")
    return steps * (x.ndim - 2) if len(steps) == 1 else steps


def _padding(padding: Padding, layout: str | None) -> Padding:
    if isinstance(padding, str):
        return padding.lower()
    return padding[2:] if _format_of(layout) == "channels_first" else padding[1:-1]


def _grouped_conv(x: Tensor, weights: Tensor, **settings: Any) -> Tensor:
    return windows.conv(x, weights, groups=x.shape[-1] // weights.shape[-2], **settings)


def _convolution(function: Callable[..., Tensor], saved_as: str, *called_as: str) -> None:
    @operation(saved_as)
    def saved(
        inputs: Tensor,
        kernel: Tensor,
        *,
        strides: Integers = 1,
        padding: Padding = "valid",
        data_format: DataFormat = None,
        dilation_rate: Integers = 1,
    ) -> Tensor:
        x = channels_last(inputs, data_format)
        steps, dilations = _steps(strides, x), _steps(dilation_rate, x)
        x = function(x, as_float(kernel), strides=steps, padding=padding, dilations=dilations)
        return restore_format(x, data_format)

    # TensorFlow's functions spell the kernel and the strides in several ways.
    @operation(
        *called_as, *(name.replace("tf.", "tf.compat.v1.") for name in called_as), unused=["use_cudnn_on_gpu"]
    )
    def called(
        x: Tensor,
        filters: Tensor | None = None,
        filter: Tensor | None = None,
        strides: Integers | None = None,
        stride: Integers | None = None,
        padding: Padding = "VALID",
        data_format: str | None = None,
        dilations: Integers | None = None,
        rate: Integers | None = None,
    ) -> Tensor:
        (kernel,) = (item for item in (filters, filter) if item is not None)
        return saved(
            x,
            kernel,
            strides=_steps(strides or stride, x, data_format),
            padding=_padding(padding, data_format),
            data_format=_format_of(data_format),
            dilation_rate=_steps(dilations or rate, x, data_format),
        )


_convolution(_grouped_conv, "ops.Conv", "tf.nn.conv1d", "tf.nn.conv2d", "tf.nn.convolution")
_convolution(windows.depthwise_conv, "ops.DepthwiseConv", "tf.nn.depthwise_conv2d")


@operation("ops.SeparableConv")
def separable_conv(
    inputs: Tensor,
    depthwise_kernel: Tensor,
    pointwise_kernel: Tensor,
    *,
    strides: Integers = 1,
    padding: Literal["valid", "same"] = "valid",
    data_format: DataFormat = None,
    dilation_rate: Integers = 1,
) -> Tensor:
    x = channels_last(inputs, data_format)
    x = windows.depthwise_conv(x, depthwise_kernel, strides=strides, padding=padding, dilations=dilation_rate)
    return restore_format(windows.conv(x, pointwise_kernel), data_format)


def _pooling(function: Callable[..., Tensor], saved_as: str, *called_as: str) -> None:
    @operation(saved_as)
    def saved(
        inputs: Tensor,
        *,
        pool_size: Integers,
        strides: Integers | None = None,
        padding: Padding = "valid",
        data_format: DataFormat = None,
    ) -> Tensor:
        x = channels_last(inputs, data_format)
        x = function(x, _steps(pool_size, x), strides=_steps(strides or pool_size, x), padding=padding)
        return restore_format(x, data_format)

    @operation(*called_as)
    def called(
        x: Tensor, ksize: Integers, strides: Integers | None, padding: Padding, data_format: str | None = None
    ) -> Tensor:
        return saved(
            x,
            pool_size=_steps(ksize, x, data_format),
            strides=_steps(strides, x, data_format),
            padding=_padding(padding, data_format),
            data_format=_format_of(data_format),
        )


_pooling(windows.max_pool, "ops.MaxPool", "tf.nn.max_pool", "tf.nn.max_pool2d", "tf.compat.v1.nn.max_pool")
_pooling(
    windows.average_pool, "ops.AveragePool", "tf.nn.avg_pool", "tf.nn.avg_pool2d", "tf.compat.v1.nn.avg_pool"
)


@operation("ops.ExtractPatches")
def extract_patches(
    images: Tensor,
    *,
    size: Integers,
    strides: Integers | None = None,
    dilation_rate: Integers = 1,
    padding: Literal["valid", "same"] = "valid",
    data_format: DataFormat = None,
) -> Tensor:
    """Keras convolves with an identity, so a NaN or an infinity reaches its whole patch."""
    patches = _patches(channels_last(images, data_format), size, strides or size, dilation_rate, padding)
    return restore_format(
        patches + reductions.sum(patches * 0, -1, dtype=patches.dtype, keepdims=True), data_format
    )


def _patches(
    x: Tensor, size: Integers, strides: Integers, rates: Integers, padding: windows.Padding
) -> Tensor:
    slides = windows.slides_over(x, _steps(size, x), _steps(strides, x), _steps(rates, x))
    return concat(list(windows.taps(windows.padded(x, slides, padding), slides)), -1)


@operation("tf.image.extract_patches")
def extract_patches_call(
    images: Tensor, sizes: Integers, strides: Integers, rates: Integers, padding: Literal["VALID", "SAME"]
) -> Tensor:
    return _patches(images, sizes, strides, rates, "same" if padding == "SAME" else "valid")


def _blocks(function: Callable[[Tensor, int], Tensor], saved_as: str, called_as: str) -> None:
    @operation(saved_as)
    def saved(x: Tensor, *, block_size: int, data_format: Literal["channels_last", None] = None) -> Tensor:
        return function(x, block_size)

    @operation(called_as)
    def called(x: Tensor, block_size: int, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Tensor:
        layout = _format_of(data_format)
        return restore_format(function(channels_last(x, layout), block_size), layout)


_blocks(rearranging.depth_to_space, "ops.DepthToSpace", "tf.nn.depth_to_space")
_blocks(rearranging.space_to_depth, "ops.SpaceToDepth", "tf.nn.space_to_depth")


@operation("tf.space_to_batch", "tf.space_to_batch_nd")
def space_to_batch(x: Tensor, block_shape: Sequence[int], paddings: Sequence[Sequence[int]]) -> Tensor:
    return rearranging.space_to_batch(x, block_shape, paddings)


@operation("tf.batch_to_space", "tf.compat.v1.batch_to_space_nd")
def batch_to_space(x: Tensor, block_shape: Integers, crops: Sequence[Sequence[int]]) -> Tensor:
    return rearranging.batch_to_space(
        x, [block_shape] * 2 if isinstance(block_shape, int) else block_shape, crops
    )
