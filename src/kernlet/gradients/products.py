"""The gradients of products and pools."""

import math
from collections.abc import Sequence
from functools import partial, reduce

from kernlet.engine.differentiation import watched
from kernlet.engine.tensor import Tensor, apply
from kernlet.gradients.movement import spread
from kernlet.gradients.pullback import Gradients, Step, pull_back, rule
from kernlet.graph.elementwise import Apply
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, Window
from kernlet.ops import reductions
from kernlet.ops.creation import ones
from kernlet.ops.shapes import concat, flip, moveaxis, pad, reshape, stack
from kernlet.ops.windows import Slide, conv_transpose, taps


def _rows(x: Tensor) -> Tensor:
    return reshape(x, (math.prod(x.shape[:-1]), x.shape[-1]))


def _slides(window: Window) -> list[Slide]:
    return list(map(Slide, window.size, window.strides, window.dilations))


def _filled_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """With zeros for the last rows and columns of an image, which no window reached."""
    return pad(x, [(0, extent - own) for own, extent in zip(x.shape, shape, strict=True)])


@rule(MatMul)
def matmul(op: MatMul, gradient: Tensor, step: Step) -> Gradients:
    left, right = step.inputs
    return [gradient @ right.mT, _rows(left).mT @ _rows(gradient) if right.ndim == 2 else left.mT @ gradient]


@rule(Conv)
def conv(op: Conv, gradient: Tensor, step: Step) -> Gradients:
    (image, weights), window = step.inputs, op.window
    by_image = conv_transpose(
        gradient, weights, shape=image.shape[1:3], strides=window.strides, dilations=window.dilations
    )
    patches = _rows(concat(list(taps(image, _slides(window))), axis=-1))
    return [by_image, reshape(patches.mT @ _rows(gradient), weights.shape)]


def _back_through(window: Window, gradient: Tensor, weights: Tensor, shape: Sequence[int]) -> Tensor:
    """The transpose of a depthwise conv."""
    for axis, stride in enumerate(window.strides, start=1):
        gradient = spread(gradient, axis, stride)
    margins = [(window.reach(axis) - 1,) * 2 for axis in range(2)]
    op = Depthwise(Window(window.size, dilations=window.dilations))
    return _filled_to(apply(op, pad(gradient, [(0, 0), *margins, (0, 0)]), flip(weights, (0, 1))), shape)


@rule(Depthwise)
def depthwise(op: Depthwise, gradient: Tensor, step: Step) -> Gradients:
    image, weights = step.inputs
    by_tap = [reductions.sum(_rows(pixels * gradient), 0) for pixels in taps(image, _slides(op.window))]
    return [_back_through(op.window, gradient, weights, image.shape), reshape(stack(by_tap), weights.shape)]


@rule(Pool)
def pool(op: Pool, gradient: Tensor, step: Step) -> Gradients:
    """As in TensorFlow, the first of equal values gets all of a maximum's."""
    (image,), window = step.inputs, op.window
    if op.function == "add":
        return [
            _back_through(window, gradient, ones((*window.size, image.shape[-1]), image.dtype), image.shape)
        ]
    pixels = [watched(x) for x in taps(image, _slides(window))]
    best = reduce(partial(apply, Apply(op.function)), pixels)
    if window != Window(window.size, window.size):
        return pull_back([best], [gradient], [image])
    # Windows that lie side by side are put back together, with no zeros to add.
    images, height, width, channels = gradient.shape
    parts = reshape(
        stack(pull_back([best], [gradient], pixels), 3), (images, height, width, *window.size, channels)
    )
    shape = images, height * window.size[0], width * window.size[1], channels
    return [_filled_to(reshape(moveaxis(parts, 3, 2), shape), image.shape)]
