"""A conv after nearest upsampling meets each pixel several times, so taps that share one are summed first.

Outputs at the same place in a repeated pixel, a *phase*, then need a smaller window on the image as it was.
The phases are the channels of one conv.
"""

import math

import numpy as np

from kernlet.compiler.passes.linear import is_layer
from kernlet.compiler.passes.padding import without_zeros
from kernlet.compiler.passes.simplification import simplified, simplify
from kernlet.graph.core import Graph, Node, constant
from kernlet.graph.elementwise import Finite
from kernlet.graph.extents import is_same, is_same_shape, is_symbolic, stepping, whole
from kernlet.graph.movement import Broadcast, Pad, Reshape, Slice, Transpose
from kernlet.graph.products import Conv, MatMul, Window


def skip_repeats(graph: Graph) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        if not (isinstance(node.op, Conv) and is_layer(node) and node.size):
            return node
        inside, widths = without_zeros(node.inputs[0])
        (image, factors), window = _before_repeats(inside), node.op.window
        # With other sizes, some phases would multiply by zeros, which saves nothing and spreads a NaN.
        fits = window == Window(window.size) and not any(
            (n - 1) % x for n, x in zip(window.size, factors, strict=True)
        )
        return _by_phases(node, image, factors, widths) if fits and max(factors) > 1 else node

    return graph.rewrite(rule)


def _before_repeats(image: Node) -> tuple[Node, list[int]]:
    """And how often each row and each column is repeated."""
    source, shape, factors = image, list(image.shape), [1, 1]
    while True:
        while isinstance(source.op, Reshape):
            (source,) = source.inputs
        found = _repeated_axis(source, shape)
        if not found:
            return simplify(Reshape(tuple(shape))(source)), factors
        axis, count = found
        (source,) = source.inputs
        shape[axis] //= count
        factors[axis - 1] *= count


def _repeated_axis(node: Node, shape: list[int]) -> tuple[int, int] | None:
    """Of images with that shape, if the node has their elements, and with the count."""
    for place, count in enumerate(node.shape) if isinstance(node.op, Broadcast) else ():
        before, after = node.shape[:place], node.shape[place + 1 :]
        if not is_symbolic(count) and count > 1 and is_same_shape(node.inputs[0].shape, (*before, 1, *after)):
            for axis in 2, 1:
                if is_same(math.prod(after), math.prod(shape[axis + 1 :])) and is_same(
                    shape[axis] % count, 0
                ):
                    return axis, count
    return None


def _by_phases(conv: Node, image: Node, factors: list[int], widths: list[tuple[int, int]]) -> Node:
    (*window, inputs, outputs), axes = conv.inputs[1].shape, list(zip(factors, widths, strict=True))
    sizes = [(size - 1) // factor + 1 for size, factor in zip(window, factors, strict=True)]
    # By smaller tap, phase and tap: whether that one is part of it.
    parts = [
        np.arange(size)[:, None, None] == np.add.outer(np.arange(factor), np.arange(taps)) // factor
        for size, factor, taps in zip(sizes, factors, window, strict=True)
    ]
    sums = constant(np.einsum("ipy,jqx->ijpqyx", *parts).reshape(-1, math.prod(window)), conv.dtype)
    weights = simplified(
        MatMul()(sums, simplified(conv.inputs[1], Reshape((math.prod(window), inputs * outputs)))),
        Reshape((*sizes, math.prod(factors), inputs, outputs)),
        Transpose((0, 1, 3, 2, 4)),
        Reshape((*sizes, inputs, math.prod(factors) * outputs)),
    )
    zeros = [(-(-before // factor), -(-after // factor)) for factor, (before, after) in axes]
    phases = Conv(Window(tuple(sizes)))(simplified(image, Pad(((0, 0), *zeros, (0, 0))), Finite()), weights)
    images, height, width, _ = phases.shape
    kept = [
        stepping(-before % factor, n) for (factor, (before, _)), n in zip(axes, conv.shape[1:3], strict=True)
    ]
    return simplified(
        phases,
        Reshape((images, height, width, *factors, outputs)),
        Transpose((0, 1, 3, 2, 4, 5)),
        Reshape((images, height * factors[0], width * factors[1], outputs)),
        Slice((whole(images), *kept, whole(outputs))),
    )
