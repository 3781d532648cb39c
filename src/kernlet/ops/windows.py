"""Convolution and pooling on (batch, ..., channels), along one, two or three axes.

The primitives slide over images. A sequence is an image of one row, and a volume is a batch of images.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor, apply, asarray
from kernlet.graph.core import DType, Primitive
from kernlet.graph.extents import is_same
from kernlet.graph.products import Conv, Depthwise, Pool, Window
from kernlet.ops.creation import zeros
from kernlet.ops.math import inexact, maximum, promote
from kernlet.ops.ranks import by_rank
from kernlet.ops.shapes import (
    broadcast_to,
    concat,
    expand_dims,
    moveaxis,
    pad,
    repeat,
    reshape,
    split,
    squeeze,
    stack,
)
from kernlet.support.errors import InputError

# "valid", "same" (as TensorFlow has it), "causal", or the widths before and after each axis.
Padding: TypeAlias = str | Sequence[Sequence[int]]
Steps: TypeAlias = int | Sequence[int]  # one for all axes, or one for each

MOST_PIECES = 2**12  # of an operation that is traced a tap or a phase at a time


class Slide(NamedTuple):
    """How a window moves along one axis."""

    size: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def widths(self, extent: int, padding: str) -> tuple[int, int]:
        if padding not in ("valid", "same", "causal"):
            raise InputError(
                f"padding must be 'valid', 'same', 'causal' or pairs of widths, got {padding!r}."
            )
        if padding == "same":
            missing = max(self.reach - 1 - (extent - 1) % self.stride, 0) if self.reach > 1 else 0
            return missing // 2, missing - missing // 2
        return self.reach - 1 if padding == "causal" else 0, 0

    def outputs(self, extent: int) -> int:
        if extent < self.reach:
            raise InputError(f"a window of {self.reach} does not fit in an axis of {extent}.")
        return (extent - self.reach) // self.stride + 1

    def meets(self, tap: int, extent: int) -> slice:
        """The positions that one tap of the window passes over."""
        start = tap * self.dilation
        return slice(start, start + (self.outputs(extent) - 1) * self.stride + 1, self.stride)


def slides_over(x: Tensor, size: Sequence[int], strides: Steps = 1, dilations: Steps = 1) -> list[Slide]:
    if not 1 <= len(size) <= 3 or x.ndim != len(size) + 2:
        raise InputError(
            f"a window of size {tuple(size)} cannot slide over shape {x.shape}. "
            "It needs (batch, ..., channels), with its own one to three axes in between."
        )
    columns = [[item] * len(size) if isinstance(item, int) else item for item in (size, strides, dilations)]
    if any(len(column) != len(size) or min(column) < 1 for column in columns):
        raise InputError(
            f"a window needs a positive size, stride and dilation on each axis, got {size}, {strides} "
            f"and {dilations}."
        )
    return list(map(Slide, *columns))


def padded(x: Tensor, slides: Sequence[Slide], padding: Padding, value: float = 0) -> Tensor:
    if isinstance(padding, int):
        padding = [(padding, padding)] * len(slides)
    if isinstance(padding, str):
        padding = [slide.widths(extent, padding) for slide, extent in zip(slides, x.shape[1:], strict=False)]
    return (
        pad(x, [(0, 0), *padding, (0, 0)], value)
        if not all(is_same(width, 0) for pair in padding for width in pair)
        else x
    )


def lowest(dtype: DType) -> float:
    return np.iinfo(dtype).min if dtype.kind in "iu" else False if dtype.kind == "b" else -np.inf


def _window(slides: Sequence[Slide]) -> Window:
    return Window(*zip(*[Slide(1, 1, 1), *slides][-2:], strict=True))


def _on_images(op: Primitive, x: Tensor, *weights: Tensor) -> Tensor:
    if x.ndim == 3:
        return squeeze(apply(op, expand_dims(x, 1), *(expand_dims(item, 0) for item in weights)), 1)
    if x.ndim == 4:
        return apply(op, x, *weights)
    result = apply(op, reshape(x, (x.shape[0] * x.shape[1], *x.shape[2:])), *weights)
    return reshape(result, (*x.shape[:2], *result.shape[1:]))


def _count_pieces(counts: Sequence[int]) -> None:
    if math.prod(counts) > MOST_PIECES:
        raise InputError(
            f"this window or stride covers {tuple(counts)} positions. The limit, which is fixed, is "
            f"{MOST_PIECES:,} in all. Use a smaller one."
        )


def taps(x: Tensor, slides: Sequence[Slide]) -> Iterator[Tensor]:
    """For each position in the window, row by row, the pixels that it meets. Later axes are kept whole."""
    _count_pieces([slide.size for slide in slides])
    for position in itertools.product(*(range(slide.size) for slide in slides)):
        yield x[(slice(None), *map(Slide.meets, slides, position, x.shape[1:]))]


@by_rank("conv{}d")
def conv(
    x: Tensor,
    weights: Tensor,
    *,
    strides: Steps = 1,
    padding: Padding = "valid",
    dilations: Steps = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlation. `weights` is (*window, input channels / groups, output channels)."""
    x, weights = promote(inexact(x), weights)
    slides = slides_over(x, weights.shape[:-2], strides, dilations)
    if groups < 1 or weights.shape[-2] * groups != x.shape[-1] or weights.shape[-1] % groups:
        raise InputError(
            f"conv weights of shape {weights.shape} in {groups} group(s) do not fit shape {x.shape}."
        )
    x = padded(x, slides, padding)
    if groups == 1:
        return _conv(x, weights, slides)
    if groups == x.shape[-1]:
        weights = reshape(weights, (*weights.shape[:-2], groups, -1))
        return depthwise_conv(x, weights, strides=strides, dilations=dilations)
    pairs = zip(split(x, groups), split(weights, groups), strict=True)
    return concat([_conv(*pair, slides) for pair in pairs], axis=-1)


def _conv(x: Tensor, weights: Tensor, slides: Sequence[Slide]) -> Tensor:
    if len(slides) == 3:  # the planes under the window become channels, so that one product does it all
        x = concat(list(taps(x, slides[:1])), axis=-1)
        weights = reshape(moveaxis(weights, 0, 2), (*weights.shape[1:3], x.shape[-1], weights.shape[-1]))
    return _on_images(Conv(_window(slides)), x, weights)


@by_rank("depthwise_conv{}d")
def depthwise_conv(
    x: Tensor, weights: Tensor, *, strides: Steps = 1, padding: Padding = "valid", dilations: Steps = 1
) -> Tensor:
    """`weights` is (*window, channels, outputs for each channel)."""
    x, weights = promote(inexact(x), weights)
    slides = slides_over(x, weights.shape[:-2], strides, dilations)
    if weights.shape[-1] != 1:
        x = repeat(x, repeats=weights.shape[-1], axis=-1)
    x, weights = padded(x, slides, padding), reshape(weights, (*weights.shape[:-2], -1))
    op = Depthwise(_window(slides))
    if len(slides) < 3:
        return _on_images(op, x, weights)
    first, *others = (_on_images(op, plane, weights[tap]) for tap, plane in enumerate(taps(x, slides[:1])))
    return sum(others, first)


def pool_slides(x: Tensor, size: Steps, strides: Steps | None) -> list[Slide]:
    """Without strides, the windows lie side by side."""
    sizes = [size] * (x.ndim - 2) if isinstance(size, int) else size
    return slides_over(x, sizes, size if strides is None else strides)


def _pool(function: str, x: Tensor, slides: Sequence[Slide]) -> Tensor:
    x = _on_images(Pool(function, _window(slides)), x)
    if len(slides) < 3:
        return x
    batch, depth, height, width, channels = x.shape
    planes = reshape(x, (batch, depth, height * width, channels))
    pooled = apply(Pool(function, _window([slides[0], Slide(1, 1, 1)])), planes)
    return reshape(pooled, (*pooled.shape[:2], height, width, channels))


@by_rank("max_pool{}d")
def max_pool(x: Tensor, size: Steps, *, strides: Steps | None = None, padding: Padding = "valid") -> Tensor:
    """As in TensorFlow, a NaN is skipped, and no result is below the lowest finite number."""
    slides = pool_slides(x, size, strides)
    x = padded(x, slides, padding, lowest(x.dtype))
    return _pool("larger", x, slides) if x.dtype.kind == "f" else functools.reduce(maximum, taps(x, slides))


@by_rank("average_pool{}d")
def average_pool(
    x: Tensor,
    size: Steps,
    *,
    strides: Steps | None = None,
    padding: Padding = "valid",
    count_padding: bool = False,
) -> Tensor:
    x, slides = inexact(x), pool_slides(x, size, strides)
    sums = _pool("add", padded(x, slides, padding), slides)
    ones = broadcast_to(asarray(1, x.dtype), (1, *x.shape[1:-1], 1))
    return sums / _pool("add", padded(ones, slides, padding, int(count_padding)), slides)


@by_rank("conv{}d_transpose")
def conv_transpose(
    x: Tensor,
    weights: Tensor,
    *,
    shape: Sequence[int] | None = None,
    strides: Steps = 1,
    padding: Padding = "valid",
    dilations: Steps = 1,
) -> Tensor:
    """The transpose of the `conv` that takes axes of extents `shape` to those of `x`. The default is Keras's.

    `weights` is (*window, output channels, input channels). Outputs that are a stride apart, a phase, all use
    the same few taps. So each phase is a small ordinary conv, and no zeros are multiplied.
    """
    x, weights = promote(inexact(x), weights)
    slides = slides_over(x, weights.shape[:-2], strides, dilations)
    if shape is None:
        shape = [
            _spread(slide, extent, padding, axis)
            for axis, (slide, extent) in enumerate(zip(slides, x.shape[1:], strict=False))
        ]
    if len(shape) != len(slides) or any(extent < 1 for extent in shape) or padding == "causal":
        raise InputError(f"a transposed conv of {x.shape} cannot give {shape} with padding {padding!r}.")
    phases = [min(slide.stride, extent) for slide, extent in zip(slides, shape, strict=True)]
    counts = [-(-extent // slide.stride) for slide, extent in zip(slides, shape, strict=True)]
    _count_pieces(phases)
    if padding == "same":
        pairs = zip(slides, x.shape[1:], strict=False)
        spans = ((extent - 1) * slide.stride + slide.reach for slide, extent in pairs)
        cuts = [max(span - extent, 0) // 2 for span, extent in zip(spans, shape, strict=True)]
    elif isinstance(padding, str):
        cuts = [slide.widths(extent, padding)[0] for slide, extent in zip(slides, shape, strict=True)]
    else:
        cuts = [before for before, _ in padding]

    def interleaved(*chosen: int) -> Tensor:
        """The outputs in these phases of the first axes. Each later axis is split into (count, phase)."""
        axis = len(chosen)
        if axis == len(slides):
            return _phase(x, moveaxis(weights, -1, -2), slides, chosen, counts)
        return stack([interleaved(*chosen, cuts[axis] + phase) for phase in range(phases[axis])], axis + 2)

    extents = (count * phase for count, phase in zip(counts, phases, strict=True))
    whole_strides = reshape(interleaved(), (x.shape[0], *extents, weights.shape[-2]))
    return whole_strides[(slice(None), *map(slice, shape))]


def _spread(slide: Slide, extent: int, padding: Padding, axis: int) -> int:
    if isinstance(padding, str):
        return extent * slide.stride + (max(slide.reach - slide.stride, 0) if padding == "valid" else 0)
    return (extent - 1) * slide.stride + slide.reach - sum(padding[axis])


def _phase(
    x: Tensor, weights: Tensor, slides: Sequence[Slide], firsts: Sequence[int], counts: Sequence[int]
) -> Tensor:
    """`counts` outputs of a transposed conv, a stride apart from `firsts`.

    Input i reaches output i * stride + tap * dilation.
    """
    kept, used, widths, inner = [], [], [], []
    for (size, stride, dilation), first, count, extent in zip(
        slides, firsts, counts, x.shape[1:], strict=False
    ):
        reaching = [tap for tap in range(size) if (first - tap * dilation) % stride == 0]
        common = math.gcd(stride, dilation)
        slide = Slide(len(reaching), 1, dilation // common)
        start = (first - max(reaching, default=0) * dilation) // stride
        stop = start + count - 1 + slide.reach
        if not reaching or start >= extent or stop <= 0:
            return zeros((x.shape[0], *counts, weights.shape[-1]), x.dtype)
        kept.append(slice(max(start, 0), stop))
        used.append(slice(reaching[-1], None, -stride // common))
        widths.append((max(-start, 0), max(stop - extent, 0)))
        inner.append(slide)
    return _conv(padded(x[(slice(None), *kept)], inner, widths), weights[tuple(used)], inner)


conv1d, conv2d, conv3d = conv.operations
conv1d_transpose, conv2d_transpose, conv3d_transpose = conv_transpose.operations
depthwise_conv1d, depthwise_conv2d, depthwise_conv3d = depthwise_conv.operations
max_pool1d, max_pool2d, max_pool3d = max_pool.operations
average_pool1d, average_pool2d, average_pool3d = average_pool.operations
