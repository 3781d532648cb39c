"""The convolutions, pools and paddings that Keras does not save as operations."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.namespace.layout import format_of
from kernlet.formats.keras.namespace.members import function, tensorflow
from kernlet.formats.keras.namespace.operations import operations, tf
from kernlet.formats.keras.ops.arguments import Integers, as_plain, as_tensor
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, shapes, windows
from kernlet.support.errors import UnsupportedError


def _keras(name: str) -> Callable[..., Tensor]:
    return operations()[f"keras.ops.{name}"].__call__


def _windows_format(data_format: DataFormat, version: KerasVersion) -> DataFormat:
    if version.backend == "theano":
        raise UnsupportedError("it is not implemented for Theano, which flips kernels and pads otherwise.")
    return format_of(data_format, version)


def _conv(
    name: str,
    /,
    x: Any,
    kernel: Any,
    strides: Integers = 1,
    padding: str = "valid",
    data_format: DataFormat = None,
    dilation_rate: Integers = 1,
    *,
    version: KerasVersion,
) -> Tensor:
    return _keras(name)(x, kernel, strides, padding, _windows_format(data_format, version), dilation_rate)


function(*(f"keras.backend.conv{rank}d" for rank in "123"))(partial(_conv, "conv"))


@function("keras.backend.depthwise_conv2d")
def depthwise_conv(
    x: Any, depthwise_kernel: Any, *arguments: Any, version: KerasVersion, **keywords: Any
) -> Tensor:
    return _conv("depthwise_conv", x, depthwise_kernel, *arguments, version=version, **keywords)


@function("keras.backend.pool2d", "keras.backend.pool3d")
def pool(
    x: Any,
    pool_size: Integers,
    strides: Integers = 1,
    padding: str = "valid",
    data_format: DataFormat = None,
    pool_mode: str = "max",
    *,
    version: KerasVersion,
) -> Tensor:
    name = {"max": "max_pool", "avg": "average_pool"}[pool_mode]
    return _keras(name)(x, pool_size, strides, padding, _windows_format(data_format, version))


@function("keras.backend.spatial_2d_padding")
def spatial_padding(
    x: Any, padding: Any = ((1, 1), (1, 1)), data_format: DataFormat = None, *, version: KerasVersion
) -> Tensor:
    layout = format_of(data_format, version)
    return restore_format(tf("pad", channels_last(as_tensor(x), layout), [(0, 0), *padding, (0, 0)]), layout)


@function("keras.backend.bias_add")
def bias_add(x: Any, bias: Any, data_format: DataFormat = None, *, version: KerasVersion) -> Tensor:
    x, bias = as_tensor(x), as_tensor(bias)
    if x.ndim > 2 and format_of(data_format, version) == "channels_first":
        spatial = bias.shape[:-1] or [1] * (x.ndim - 2)
        bias = shapes.reshape(bias, (bias.shape[-1], *spatial))  # Keras does not transpose it
    return math.add(x, bias)


def _pool_of_any_rank(
    name: str, /, input: Any, ksize: Any, strides: Any, padding: str, data_format: Any = None, **others: Any
) -> Any:
    return tf(f"nn.{name}", input, ksize, strides, padding, data_format, **others)


for _name in "max_pool", "avg_pool":
    tensorflow(f"nn.{_name}1d", f"nn.{_name}3d")(partial(_pool_of_any_rank, _name))
tensorflow("nn.conv3d")(
    lambda input, filters, strides, padding, data_format=None, dilations=None, name=None: tf(
        "nn.convolution", input, filters, strides, padding, data_format, dilations
    )
)
tensorflow("nn.atrous_conv2d")(
    lambda value, filters, rate, padding, name=None: tf(
        "nn.conv2d", value, filters, 1, padding, dilations=rate
    )
)


@tensorflow("nn.conv2d_transpose")
def conv_transpose(
    input: Any, filters: Any, output_shape: Any, strides: Integers, padding: str = "SAME", *, name: Any = None
) -> Tensor:
    steps: Sequence[int] = flatten(strides)
    return windows.conv_transpose(
        as_tensor(input),
        as_tensor(filters),
        shape=as_plain(output_shape)[1:3],
        strides=steps[0] if len(steps) == 1 else steps[1:3] if len(steps) == 4 else steps,
        padding=padding.lower(),
    )
