"""Scales and shifts for each channel, such as a batch norm's, become part of the product before them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from kernlet.graph.core import Array, Constant, Graph, Node, constant_value
from kernlet.graph.elementwise import Apply
from kernlet.graph.movement import Reshape
from kernlet.graph.products import Conv, Depthwise, MatMul


@dataclass(frozen=True)
class _Affine:
    """A product with constant weights, plus a bias for each output channel."""

    product: Node
    weights: Array
    bias: Array

    def then(self, function: str, operand: Array) -> "_Affine | None":
        with np.errstate(all="ignore"):
            match function:
                case "add" | "subtract":
                    result = replace(self, bias=self.bias + (operand if function == "add" else -operand))
                case "multiply" | "divide":
                    scale = operand if function == "multiply" else 1 / operand
                    result = replace(self, weights=self.weights * scale, bias=self.bias * scale)
                    if not np.isfinite(result.weights).all():
                        return None  # infinite terms would cancel to NaN
                case _:
                    return None
        return result if np.isfinite(result.bias).all() else None

    def node(self) -> Node:
        product = self.product.op(self.product.inputs[0], Constant(self.weights)())
        return Apply("add")(product, Constant(self.bias)()) if self.bias.any() else product


def fold_affine(graph: Graph) -> Graph:
    forms: dict[Node, _Affine] = {}

    def extend(node: Node, original: Node) -> _Affine | None:
        sources = list(original.inputs)
        if node.op in (Apply("add"), Apply("multiply")) and sources[1] in forms:
            sources.reverse()
        source = sources[0]
        if source not in forms or graph.sole_user(source) is not original or node.size != source.size:
            return None
        if node.shape[-1:] != source.shape[-1:]:
            return None
        if isinstance(node.op, Reshape):
            return forms.pop(source)
        operand = constant_value(sources[-1])
        if isinstance(node.op, Apply) and operand is not None and math.prod(operand.shape[:-1]) == 1:
            return forms.pop(source).then(node.op.function, operand.reshape(-1))
        return None

    def rule(node: Node, original: Node) -> Node:
        if isinstance(node.op, MatMul | Conv | Depthwise) and node.dtype.kind == "f":
            if (weights := constant_value(node.inputs[1])) is not None:
                forms[original] = _Affine(node, weights, np.zeros(node.shape[-1], node.dtype))
        elif node.inputs and (form := extend(node, original)):
            forms[original] = form
            return Reshape(node.shape)(form.node())
        return node

    return graph.rewrite(rule)
