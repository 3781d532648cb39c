"""Scales and shifts for each channel, such as a batch norm's, become part of the product before them."""

import math
from dataclasses import dataclass, replace

from kernlet.compiler.passes.simplification import simplify
from kernlet.graph.building import Operand, call
from kernlet.graph.core import Graph, Node, Shape
from kernlet.graph.elementwise import Apply
from kernlet.graph.extents import is_same
from kernlet.graph.movement import Broadcast, Reshape
from kernlet.graph.parameters import Moderate, is_fixed
from kernlet.graph.products import Conv, Depthwise, MatMul


@dataclass(frozen=True)
class _Affine:
    """A product with fixed weights, plus a bias for each output channel."""

    product: Node
    weights: Node
    bias: Node | None = None

    def then(self, function: str, operand: Node) -> "_Affine | None":
        if function in ("add", "subtract"):
            term = operand if function == "add" else _call("negative", operand)
            return replace(self, bias=_call("add", self.bias, term) if self.bias else term)
        if function not in ("multiply", "divide"):
            return None
        scale = operand if function == "multiply" else _call("divide", 1, operand)
        if not Moderate().holds(scale.op.evaluate()):
            return None  # infinite terms would cancel to NaN
        scale = simplify(Moderate()(scale))
        return _Affine(self.product, *(_call("multiply", x, scale) for x in (self.weights, self.bias) if x))

    def node(self) -> Node:
        product = self.product.op(self.product.inputs[0], self.weights)
        return call("add", product, self.bias) if self.bias else product


def _call(function: str, *operands: Operand) -> Node:
    return simplify(call(function, *operands))


def _for_each_channel(operand: Node, shape: Shape, channels: int) -> Node | None:
    """As a vector, if it depends on the channel alone. A reshape may have split those, as into heads."""
    if is_same(operand.size, 1):
        return simplify(Reshape((1,))(operand))
    for count in range(1, len(shape) + 1):
        if is_same(math.prod(shape[-count:]), channels) and is_same(math.prod(operand.shape[:-count]), 1):
            inner = simplify(Reshape(operand.shape[-count:])(operand))
            return simplify(Reshape((channels,))(simplify(Broadcast(shape[-count:])(inner))))
    return None


def fold_affine(graph: Graph) -> Graph:
    forms: dict[Node, _Affine] = {}

    def extend(node: Node, original: Node) -> _Affine | None:
        sources = list(original.inputs)
        if node.op in (Apply("add"), Apply("multiply")) and sources[1] in forms:
            sources.reverse()
        source = sources[0]
        if source not in forms or graph.sole_user(source) is not original or node.size != source.size:
            return None
        if isinstance(node.op, Reshape):
            return forms.pop(source)
        if isinstance(node.op, Apply) and is_fixed(operand := sources[-1]):
            vector = _for_each_channel(operand, node.shape, forms[source].product.shape[-1])
            return forms.pop(source).then(node.op.function, vector) if vector else None
        return None

    def rule(node: Node, original: Node) -> Node:
        if isinstance(node.op, MatMul | Conv | Depthwise) and node.dtype.kind == "f":
            if is_fixed(node.inputs[1]):
                forms[original] = _Affine(node, node.inputs[1])
        elif node.inputs and (form := extend(node, original)):
            forms[original] = form
            return Reshape(node.shape)(form.node())
        return node

    return graph.rewrite(rule)
