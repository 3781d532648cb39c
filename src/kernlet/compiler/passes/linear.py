"""Linear steps in a row become one product."""

import math

from kernlet.compiler.passes.simplification import simplified
from kernlet.compiler.passes.strength_reduction import POINTWISE
from kernlet.graph.building import call, reshaped
from kernlet.graph.core import FLOAT32, Graph, Node
from kernlet.graph.elementwise import Apply, Finite
from kernlet.graph.extents import is_same_shape
from kernlet.graph.movement import Reshape
from kernlet.graph.parameters import Moderate, Weight, is_fixed
from kernlet.graph.products import Conv, MatMul

MOST_FOLDING = 2**32  # multiply-adds to join two layers' weights, which each load repeats
SMALL_BIAS = Moderate(64)  # a larger one may cancel a mean, which must be gone before the next product


def is_layer(node: Node) -> bool:
    """Whether it is a product that has one set of fixed weights for all its rows."""
    is_shared = isinstance(node.op, Conv) or (node.op == MatMul() and len(node.inputs[1].shape) == 2)
    return is_shared and node.dtype == FLOAT32 and is_fixed(node.inputs[1]) and node.inputs[1].size > 0


def _is_dense(node: Node) -> bool:
    return is_layer(node) and node.op in (POINTWISE, MatMul())


def _is_by_channel(node: Node, function: str) -> bool:
    """Whether it applies that with a fixed number for each channel."""
    if node.op != Apply(function) or not is_same_shape(node.inputs[0].shape, node.shape):
        return False
    return is_fixed(node.inputs[1]) and is_same_shape(node.inputs[1].shape, node.shape[-1:])


def _times(x: Node, weights: Node) -> Node:
    """Along its last axis."""
    (depth, columns), leading = weights.shape[-2:], x.shape[:-1]
    rows, matrix = (
        simplified(x, Reshape((math.prod(leading), depth))),
        simplified(weights, Reshape((depth, columns))),
    )
    return simplified(MatMul()(rows, matrix), Reshape((*leading, columns)))


def fold_norms(graph: Graph) -> Graph:
    """A batch norm after a ReLU joins the next layer. Other shifts may cancel a large mean, so they stay."""

    def rule(node: Node, original: Node) -> Node:
        if not (_is_dense(node) and _is_by_channel(shifted := node.inputs[0], "add")):
            return node
        if not _is_by_channel(scaled := shifted.inputs[0], "multiply") or scaled.inputs[0].op != Apply(
            "maximum"
        ):
            return node
        terms, weights = (scaled.inputs[1], shifted.inputs[1]), node.inputs[1]
        if not all(isinstance(x.op, Weight) and Moderate().holds(x.op.evaluate()) for x in terms):
            return node
        scale, shift = (simplified(x, Moderate()) for x in terms)
        folded = simplified(call("multiply", weights, simplified(scale, Reshape((scale.size, 1)))))
        return call("add", node.op(scaled.inputs[0], folded), _times(shift, weights))

    return graph.rewrite(rule)


def fold_dense_layers(graph: Graph) -> Graph:
    """Where no activation comes between two layers, and one product is less work than both."""
    shared: set[Node] = set()

    def rule(node: Node, original: Node) -> Node:
        if _is_dense(node) and (folded := _folded(node, shared)):
            node = folded
        if not graph.sole_user(original):
            shared.add(node)
        return node

    return graph.rewrite(rule)


def _folded(dense: Node, shared: set[Node]) -> Node | None:
    x, weights = dense.inputs
    biases: list[Node] = []
    hidden, columns = weights.shape[-2:]
    while x not in shared and (isinstance(x.op, Reshape) or _is_by_channel(x, "add")):
        biases += x.inputs[1:]
        x = x.inputs[0]
    if x in shared or not is_layer(x) or any(y.shape[-1] != hidden for y in (x, *biases)):
        return None
    depth = math.prod(x.inputs[1].shape[:-1])
    if depth * columns >= hidden * (depth + columns) or depth * hidden * columns > MOST_FOLDING:
        return None
    if not all(not bias.inputs and SMALL_BIAS.holds(bias.op.evaluate()) for bias in biases):
        return None
    total = x.op(Finite()(x.inputs[0]), _times(x.inputs[1], weights))
    for bias in biases:
        total = call("add", total, _times(simplified(bias, SMALL_BIAS), weights))
    return reshaped(total, dense.shape)
