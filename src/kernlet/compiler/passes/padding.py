"""The zeros round a conv's image, and the taps that meet nothing else."""

from dataclasses import replace

from kernlet.compiler.passes.simplification import simplify
from kernlet.graph.building import part, reshaped
from kernlet.graph.core import Graph, Node
from kernlet.graph.extents import is_same_shape, is_symbolic
from kernlet.graph.movement import Pad, Reshape
from kernlet.graph.parameters import is_fixed
from kernlet.graph.products import Conv

NO_PADDING = (0, 0)


def without_zeros(image: Node) -> tuple[Node, list[tuple[int, int]]]:
    """What lies inside them, and their widths along its height and width. A sequence is padded as one."""
    x = image
    if isinstance(x.op, Reshape) and is_same_shape(
        x.shape, (*x.inputs[0].shape[:1], 1, *x.inputs[0].shape[1:])
    ):
        (x,) = x.inputs
    if (
        not isinstance(x.op, Pad)
        or x.op.value != 0
        or is_symbolic(*(n for pair in x.op.widths for n in pair))
    ):
        return image, [NO_PADDING] * 2
    if not x.op.widths[0] == x.op.widths[-1] == NO_PADDING:
        return image, [NO_PADDING] * 2
    (inside,) = x.inputs
    shape = inside.shape if x is image else (inside.shape[0], 1, *inside.shape[1:])
    return reshaped(inside, shape), [NO_PADDING, *x.op.widths[1:-1]][-2:]


def skip_padding(graph: Graph) -> Graph:
    """As in a deep network on small pictures, or with a dilation as long as the sequence."""

    def rule(node: Node, original: Node) -> Node:
        if not (isinstance(node.op, Conv) and is_fixed(node.inputs[1])):
            return node
        (image, weights), window = node.inputs, node.op.window
        inside, widths = without_zeros(image)
        for axis, ((before, _), size, stride, step) in enumerate(
            zip(widths, window.size, window.strides, window.dilations, strict=True)
        ):
            extent, span = inside.shape[axis + 1], (node.shape[axis + 1] - 1) * stride
            if is_symbolic(extent):
                continue
            useful = [tap for tap in range(size) if before - span <= tap * step < before + extent]
            if 0 < len(useful) < size:
                image = part(image, axis + 1, range(useful[0] * step, useful[-1] * step + span + 1))
                weights = simplify(part(weights, axis, range(useful[0], useful[-1] + 1)))
        return (
            node if image is node.inputs[0] else Conv(replace(window, size=weights.shape[:2]))(image, weights)
        )

    return graph.rewrite(rule)
