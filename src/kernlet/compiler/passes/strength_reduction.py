"""Strength reduction: rewrites that do the same arithmetic on fewer values."""

import math
from dataclasses import replace
from typing import TypeAlias

from kernlet.graph.core import Graph, Node, origin
from kernlet.graph.elementwise import Apply, Elementwise
from kernlet.graph.extents import stepping, typical
from kernlet.graph.movement import Reshape, Slice
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool, Window

Steps: TypeAlias = tuple[int, ...]  # every so many rows, and every so many columns, from the first
EVERY_PIXEL: Steps = (1, 1)
POINTWISE = Conv(Window((1, 1)))
PIXELS_PER_FILTER = 4  # with fewer, scaling and packing the weights costs more than scaling the image


def skip_unread_pixels(graph: Graph) -> Graph:
    """A strided 1x1 window reads few of its image's pixels. If nothing reads the rest, they are not made.

    So the last block of a ResNet stage does a quarter of its work.
    """
    made = dict.fromkeys((*graph.inputs, *graph.outputs), EVERY_PIXEL)
    for node in reversed(graph.nodes):
        if node not in made:
            wanted = [_pixels_read(user, node, made[user]) for user in graph.users[node]]
            made[node] = tuple(map(math.gcd, *wanted)) if _can_skip(node) else EVERY_PIXEL
    if set(made.values()) <= {EVERY_PIXEL}:
        return graph

    rebuilt = {node: node for node in graph.inputs}
    for node in graph.nodes:
        op, inputs = node.op, [rebuilt[source] for source in node.inputs]
        with origin(node.origin):
            if isinstance(op, Conv | Depthwise | Pool):
                triples = zip(op.window.strides, made[node], made[node.inputs[0]], strict=True)
                strides = tuple(stride * own // given for stride, own, given in triples)
                op = replace(op, window=replace(op.window, strides=strides))
            elif made[node] != EVERY_PIXEL:
                inputs = [
                    _sampled(x, made[source], made[node]) if source.shape == node.shape else x
                    for x, source in zip(inputs, node.inputs, strict=True)
                ]
            rebuilt[node] = op(*inputs)
    return Graph(graph.inputs, tuple(rebuilt[node] for node in graph.outputs))


def _can_skip(node: Node) -> bool:
    if isinstance(node.op, Elementwise) and len(node.shape) == 4:
        return all(x.shape == node.shape or math.prod(x.shape[-3:-1]) == 1 for x in node.inputs)
    return isinstance(node.op, Conv | Depthwise | Pool)


def _pixels_read(user: Node, source: Node, made: Steps) -> Steps:
    if isinstance(user.op, Conv | Depthwise | Pool):
        if user.op.window.size == (1, 1) and source not in user.inputs[1:]:
            return tuple(stride * step for stride, step in zip(user.op.window.strides, made, strict=True))
        return EVERY_PIXEL
    return made if source.shape == user.shape else EVERY_PIXEL


def _sampled(image: Node, given: Steps, wanted: Steps) -> Node:
    if given == wanted:
        return image
    steps = 1, wanted[0] // given[0], wanted[1] // given[1], 1
    kept = tuple(
        stepping(0, -(-extent // step), step) for extent, step in zip(image.shape, steps, strict=True)
    )
    return Slice(kept)(image)


def reorder_linear_steps(graph: Graph) -> Graph:
    """A 1x1 conv commutes with what treats all channels, or all pixels, alike."""

    def rule(node: Node, original: Node) -> Node:
        if not node.inputs or graph.sole_user(original.inputs[0]) is not original:
            return node
        before = node.inputs[0]
        match node.op:
            case Pool("add") if before.op == POINTWISE and typical(node.size * 2) <= typical(before.size):
                image, weights = before.inputs
                return POINTWISE(node.op(image), weights)
            case Conv() if node.op == POINTWISE and before.op == Apply("multiply") and node.size:
                return _scale_weights(node, *sorted(before.inputs, key=lambda x: typical(x.size))) or node
        return node

    return graph.rewrite(rule)


def _scale_weights(conv: Node, scale: Node, image: Node) -> Node | None:
    """After a squeeze-and-excite, whose scales are for a whole image."""
    images, height, width, channels = conv.inputs[0].shape
    filters = conv.shape[-1]
    fits = image.shape == conv.inputs[0].shape and scale.shape == (images, 1, 1, channels)
    if not fits or scale.static or typical(height * width) < PIXELS_PER_FILTER * filters:
        return None
    weights = Reshape((1, channels, filters))(conv.inputs[1])
    scaled = Apply("multiply")(Reshape((images, channels, 1))(scale), weights)
    return Reshape(conv.shape)(MatMul()(Reshape((images, height * width, channels))(image), scaled))
