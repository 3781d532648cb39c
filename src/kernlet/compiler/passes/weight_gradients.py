"""Gives the gradients of weights a kernel of their own. They are few sums, each of very many terms."""

from kernlet.graph.building import reshaped
from kernlet.graph.core import FLOAT32, Graph, Node
from kernlet.graph.extents import is_same, is_symbolic
from kernlet.graph.nested import Composite
from kernlet.graph.products import WeightGradient


def claim_weight_gradients(graph: Graph) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        if not (isinstance(node.op, Composite) and node.op.op == "weight_gradient" and node.dtype == FLOAT32):
            return node
        if is_symbolic(*node.shape) or all(x.static for x in node.inputs):
            return node
        is_empty = any(is_same(x.size, 0) for x in node.inputs)
        return node if is_empty else reshaped(WeightGradient(**node.op.attributes)(*node.inputs), node.shape)

    has_any = any(node.op.name == "weight_gradient" for node in graph.all_nodes())
    return graph.with_bodies(claim_weight_gradients).rewrite(rule) if has_any else graph
