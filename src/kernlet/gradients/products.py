"""The gradients of products and pools."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add, mul

import numpy as np

from kernlet.engine.tensor import Tensor, apply, asarray
from kernlet.engine.tracing import composite
from kernlet.gradients.movement import with_margins
from kernlet.gradients.pullback import Gradients, Step, rule
from kernlet.graph.core import Array
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, Window
from kernlet.ops import reductions
from kernlet.ops.creation import ones
from kernlet.ops.indexing import take
from kernlet.ops.math import where
from kernlet.ops.shapes import concat, flip, pad, reshape, stack
from kernlet.ops.windows import Slide, conv_transpose, taps


def _rows(x: Tensor) -> Tensor:
    return reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _slides(window: Window) -> list[Slide]:
    return list(map(Slide, window.size, window.strides, window.dilations))


@partial(composite, in_gradients=True)
def weight_gradient(image: Tensor, gradient: Tensor, window: Window, is_depthwise: bool) -> Tensor:
    """As a matrix. The SIMD schedules claim it, and unfold no patches."""
    patches = taps(image, _slides(window))
    if is_depthwise:
        return stack([reductions.sum(_rows(pixels * gradient), 0) for pixels in patches])
    return _rows(concat(list(patches), axis=-1)).mT @ _rows(gradient)


def _as_image(x: Tensor) -> Tensor:
    """It merges no axes that it need not, as that may take a copy."""
    return reshape(x, (math.prod(x.shape[:-3]), *(1, *x.shape)[-3:]))


@rule(MatMul)
def matmul(op: MatMul, gradient: Tensor, step: Step) -> Gradients:
    left, right = step.inputs
    if right.ndim > 2:
        return [gradient @ right.mT, left.mT @ gradient]
    if any(extent < 1 for extent in left.shape[:-1]):  # which no window fits in
        return [gradient @ right.mT, None]
    return [gradient @ right.mT, weight_gradient(_as_image(left), _as_image(gradient), Window((1, 1)), False)]


@rule(Conv)
def conv(op: Conv, gradient: Tensor, step: Step) -> Gradients:
    (image, weights), window = step.inputs, op.window
    by_image = conv_transpose(
        gradient, weights, shape=image.shape[1:3], strides=window.strides, dilations=window.dilations
    )
    return [by_image, reshape(weight_gradient(image, gradient, window, False), weights.shape)]


def _back_through(
    window: Window, shape: Sequence[int], term: Callable[..., Tensor], *by_window: Tensor
) -> Tensor:
    """For each pixel of an image of that shape, the sum of a term for each window that it lies in.

    The image is seen as (batch, row, phase, column, phase, channels), where a row is one stride. So the terms
    broadcast, and are one kernel. `term` gets the numbers of the taps, with -1 for none, and `by_window`.
    """
    counts = [-(-extent // stride) for extent, stride in zip(shape[1:3], window.strides, strict=True)]
    shifts = [-(-window.reach(axis) // window.strides[axis]) for axis in range(2)]
    numbers: Array = np.full(np.multiply(shifts, window.strides), -1, np.int32)
    places = tuple(slice(0, window.reach(axis), window.dilations[axis]) for axis in range(2))
    numbers[places] = np.arange(math.prod(window.size)).reshape(window.size)
    numbers = numbers.reshape(shifts[0], window.strides[0], shifts[1], window.strides[1])

    widths = [(shifts[axis] - 1, counts[axis] - by_window[0].shape[1 + axis]) for axis in range(2)]
    padded = [with_margins(x, [(0, 0), *widths, (0, 0)]) for x in by_window]
    terms = []
    for down, across in np.ndindex(*shifts):
        rows, columns = (
            slice(n - 1 - i, n - 1 - i + count)
            for n, i, count in zip(shifts, (down, across), counts, strict=True)
        )
        terms.append(
            term(numbers[down, :, across][:, None, :], *(x[:, rows, None, columns, None] for x in padded))
        )
    whole = reshape(reduce(add, terms), (shape[0], *map(mul, counts, window.strides), shape[3]))
    return whole[:, : shape[1], : shape[2]]


def _through_depthwise(window: Window, gradient: Tensor, weights: Tensor, shape: Sequence[int]) -> Tensor:
    if window.strides == (1, 1):
        margins = [(window.reach(axis) - 1,) * 2 for axis in range(2)]
        return apply(Depthwise(window), pad(gradient, [(0, 0), *margins, (0, 0)]), flip(weights, (0, 1)))

    def term(numbers: Array, gradients: Tensor) -> Tensor:
        chosen = reshape(
            take(_rows(weights), asarray(numbers.clip(0).ravel()), axis=0), (*numbers.shape, shape[3])
        )
        return where(asarray(numbers[..., None] >= 0), gradients * chosen, 0)

    return _back_through(window, shape, term, gradient)


@rule(Depthwise)
def depthwise(op: Depthwise, gradient: Tensor, step: Step) -> Gradients:
    image, weights = step.inputs
    by_tap = weight_gradient(image, gradient, op.window, True)
    return [_through_depthwise(op.window, gradient, weights, image.shape), reshape(by_tap, weights.shape)]


@rule(Pool)
def pool(op: Pool, gradient: Tensor, step: Step) -> Gradients:
    """As in TensorFlow, the first of equal values gets all of a maximum's."""
    (image,), window = step.inputs, op.window
    if op.function == "add":
        weights = ones((*window.size, image.shape[-1]), image.dtype)
        return [_through_depthwise(window, gradient, weights, image.shape)]
    first = asarray(0)
    for number, pixels in reversed(list(enumerate(taps(image, _slides(window))))):
        first = where(pixels == step.result, number, first)

    def term(numbers: Array, firsts: Tensor, gradients: Tensor) -> Tensor:
        return where(firsts == numbers[..., None], gradients, 0)

    return [_back_through(window, image.shape, term, first, gradient)]
