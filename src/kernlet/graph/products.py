"""The heavy primitives, kept whole so that schedules can tile them.

Images are (batch, height, width, channels). No window pads: padding is a Pad node before it.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from kernlet.graph.core import Array, DType, Node, Primitive, Shape
from kernlet.graph.elementwise import COMPLEX_TOO, FLOATS, FUNCTIONS, common_dtype
from kernlet.graph.reduction import identity, widened
from kernlet.support.errors import InputError


@dataclass(frozen=True)
class MatMul(Primitive):
    """(..., rows, depth) times one (depth, columns) matrix, or times one for each leading index."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        left, right = (node.shape for node in inputs)
        if min(len(left), len(right)) < 2 or left[-1] != right[-2] or right[:-2] not in ((), left[:-2]):
            raise InputError(f"cannot multiply matrices of shapes {left} and {right}.")
        return (*left[:-1], right[-1]), common_dtype(self.name, COMPLEX_TOO, *inputs)

    def evaluate(self, *inputs: Array) -> Any:
        return widened(inputs[0]) @ widened(inputs[1])


@dataclass(frozen=True)
class Window:
    """How a window slides over an image. Each pair is (height, width)."""

    size: tuple[int, ...]
    strides: tuple[int, ...] = (1, 1)
    dilations: tuple[int, ...] = (1, 1)

    def __post_init__(self) -> None:
        if any(len(pair) != 2 or min(pair) < 1 for pair in (self.size, self.strides, self.dilations)):
            raise InputError(f"a window's size, strides and dilations must be positive pairs, got {self}.")

    def reach(self, axis: int, outputs: int = 1) -> int:
        """How many input positions that many neighbouring outputs span."""
        return (outputs - 1) * self.strides[axis] + (self.size[axis] - 1) * self.dilations[axis] + 1

    def output_shape(self, image: Shape, channels: int) -> Shape:
        if len(image) != 4:
            raise InputError(f"an image needs shape (batch, height, width, channels), got {image}.")
        height, width = ((image[1 + axis] - self.reach(axis)) // self.strides[axis] + 1 for axis in (0, 1))
        if height < 1 or width < 1:
            raise InputError(
                f"a {self.reach(0)}x{self.reach(1)} window does not fit in {image[1]}x{image[2]}."
            )
        return image[0], height, width, channels

    def taps(self, image: Array) -> Iterator[tuple[tuple[int, int], Array]]:
        """Each position in the window, with the pixels that it meets."""
        _, height, width, _ = self.output_shape(image.shape, 0)
        for y, x in np.ndindex(*self.size):
            shifted = image[
                :, y * self.dilations[0] :: self.strides[0], x * self.dilations[1] :: self.strides[1]
            ]
            yield (y, x), shifted[:, :height, :width]


@dataclass(frozen=True)
class Conv(Primitive):
    """Cross-correlation with weights of shape (height, width, input channels, output channels)."""

    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        image, weights = (node.shape for node in inputs)
        if weights[:-1] != (*self.window.size, *image[-1:]):
            raise InputError(f"conv weights of shape {weights} do not fit an image of shape {image}.")
        return self.window.output_shape(image, weights[-1]), common_dtype(self.name, FLOATS, *inputs)

    def evaluate(self, *inputs: Array) -> Any:
        image, weights = map(widened, inputs)
        return sum(np.tensordot(pixels, weights[tap], 1) for tap, pixels in self.window.taps(image))


@dataclass(frozen=True)
class Depthwise(Primitive):
    """Cross-correlation of each channel with its own weights, of shape (height, width, channels)."""

    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        image, weights = (node.shape for node in inputs)
        if weights != (*self.window.size, *image[-1:]):
            raise InputError(f"depthwise weights of shape {weights} do not fit an image of shape {image}.")
        return self.window.output_shape(image, weights[-1]), common_dtype(self.name, FLOATS, *inputs)

    def evaluate(self, *inputs: Array) -> Any:
        image, weights = map(widened, inputs)
        return sum(pixels * weights[tap] for tap, pixels in self.window.taps(image))


@dataclass(frozen=True)
class Pool(Primitive):
    function: str  # "larger" or "add"
    window: Window

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        image = inputs[0].shape
        return self.window.output_shape(image, image[-1]), common_dtype(self.name, FLOATS, *inputs)

    def evaluate(self, *inputs: Array) -> Any:
        taps = (pixels for _, pixels in self.window.taps(widened(inputs[0])))
        return reduce(FUNCTIONS[self.function].meaning, taps, identity(self.function, inputs[0].dtype))


@dataclass(frozen=True)
class WeightGradient(Primitive):
    """From a conv's image and its result's gradient to that of its weights, with their last axis as columns.

    The pixels are cut into equal parts, whose sums lie one below the other.
    """

    window: Window
    is_depthwise: bool
    parts: int = 1

    @property
    def name(self) -> str:
        return "weight_gradient"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        image, gradient = inputs
        rows = math.prod(self.window.size) * (1 if self.is_depthwise else image.shape[-1])
        return (self.parts * rows, gradient.shape[-1]), common_dtype(self.name, FLOATS, *inputs)

    def evaluate(self, *inputs: Array) -> Any:
        image, gradient = map(widened, inputs)
        patches = np.stack([pixels for _, pixels in self.window.taps(image)], 3)
        patches, gradient = (x.reshape(-1, *x.shape[3:]) for x in (patches, gradient))
        cuts = np.arange(1, self.parts) * -(-len(gradient) // self.parts)
        pairs = zip(np.split(patches, cuts), np.split(gradient, cuts), strict=True)
        sums = [np.einsum("ptc,pc->tc" if self.is_depthwise else "ptc,pn->tcn", *pair) for pair in pairs]
        return np.reshape(sums, (-1, gradient.shape[-1]))
