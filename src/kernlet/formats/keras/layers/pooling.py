"""Pooling over a window, over a whole image, or into a given number of bins."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.integers import refuse_integers
from kernlet.formats.keras.layers.convolution import check_backend, same_after
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, reductions, windows
from kernlet.ops.image import resizing
from kernlet.ops.windows import Steps

Padding: TypeAlias = Literal["valid", "same"]


def _each_axis(x: Tensor, size: Steps) -> Sequence[int]:
    return [size] * (x.ndim - 2) if isinstance(size, int) else size


def _padding(
    x: Tensor, size: Sequence[int], strides: Steps, padding: Padding, version: KerasVersion
) -> windows.Padding:
    """On Theano, "same" put nearly a whole window of padding before the image."""
    slides = windows.slides_over(x, size, strides)
    check_backend(slides, padding, version)
    if padding == "same" and version.backend == "theano":
        return same_after(x, slides, [max(extent - 1 - extent % 2, 0) for extent in size])
    return padding


@layer("MaxPooling1D", "MaxPooling2D", "MaxPooling3D")
def max_pooling(
    x: Tensor,
    *,
    version: KerasVersion,
    pool_size: Steps,
    padding: Padding,
    strides: Steps | None = None,
    data_format: DataFormat = None,
) -> Tensor:
    x, size, strides = channels_last(x, data_format), _each_axis(x, pool_size), strides or pool_size
    x = windows.max_pool(x, size, strides=strides, padding=_padding(x, size, strides, padding, version))
    return restore_format(x, data_format)


@layer("AveragePooling1D", "AveragePooling2D", "AveragePooling3D")
def average_pooling(
    x: Tensor,
    *,
    version: KerasVersion,
    pool_size: Steps,
    padding: Padding,
    strides: Steps | None = None,
    data_format: DataFormat = None,
) -> Tensor:
    x, size, strides = channels_last(x, data_format), _each_axis(x, pool_size), strides or pool_size
    widths = _padding(x, size, strides, padding, version)
    count_padding = version.average_pooling_counts_padding and x.ndim < 5
    x = windows.average_pool(x, size, strides=strides, padding=widths, count_padding=count_padding)
    return restore_format(x, data_format)


def _spatial_axes(x: Tensor, data_format: DataFormat) -> range:
    return range(2, x.ndim) if data_format == "channels_first" else range(1, x.ndim - 1)


@layer("GlobalMaxPooling1D", "GlobalMaxPooling2D", "GlobalMaxPooling3D")
def global_max_pooling(x: Tensor, *, keepdims: bool = False, data_format: DataFormat = None) -> Tensor:
    return reductions.max(x, _spatial_axes(x, data_format), keepdims=keepdims)


@layer("GlobalAveragePooling2D", "GlobalAveragePooling3D")
def global_average_pooling(
    x: Tensor, *, version: KerasVersion, keepdims: bool = False, data_format: DataFormat = None
) -> Tensor:
    if version.global_pooling_truncates_integers and version.backend not in ("tfjs", "theano"):
        refuse_integers(x)
    return reductions.mean(x, _spatial_axes(x, data_format), keepdims=keepdims)


@layer("GlobalAveragePooling1D")
def global_average_pooling_1d(
    x: Tensor,
    mask: Tensor | None = None,
    *,
    version: KerasVersion,
    keepdims: bool = False,
    data_format: DataFormat = None,
) -> Tensor:
    """Masked steps do not count. With none left the result is NaN, as it is in Keras."""
    if mask is None or version.backend == "tfjs":
        return global_average_pooling(x, version=version, keepdims=keepdims, data_format=data_format)
    axes = _spatial_axes(x, data_format)
    counted = restore_format(math.astype(mask, x.dtype)[..., None], data_format)
    total = reductions.sum(x * counted, axes, keepdims=keepdims)
    return total / reductions.sum(counted, axes, keepdims=keepdims)


@layer("AdaptiveMaxPooling1D", "AdaptiveMaxPooling2D", "AdaptiveMaxPooling3D")
def adaptive_max_pooling(x: Tensor, *, output_size: Steps, data_format: DataFormat = None) -> Tensor:
    x = resizing.adaptive_max_pool(channels_last(x, data_format), _each_axis(x, output_size))
    return restore_format(x, data_format)


@layer("AdaptiveAveragePooling1D", "AdaptiveAveragePooling2D", "AdaptiveAveragePooling3D")
def adaptive_average_pooling(x: Tensor, *, output_size: Steps, data_format: DataFormat = None) -> Tensor:
    x = resizing.adaptive_average_pool(channels_last(x, data_format), _each_axis(x, output_size))
    return restore_format(x, data_format)
