"""TensorFlow spells GELU as x/2 erfc(-x/√2). With 1 - erf it takes half the work, as in Keras's layers."""

from kernlet.graph.building import call
from kernlet.graph.core import FLOAT32, Graph, Node
from kernlet.graph.elementwise import Apply
from kernlet.graph.nested import Composite


def cheapen_gelu(graph: Graph) -> Graph:
    """Any other erfc stays, as its tail may matter."""

    def rule(node: Node, original: Node) -> Node:
        if node.op == Apply("multiply") and node.dtype == FLOAT32:
            for half, tail in node.inputs, node.inputs[::-1]:
                is_erfc = isinstance(tail.op, Composite) and tail.op.op == "erfc"
                if is_erfc and _unscaled(tail.inputs[0]) is _unscaled(half):
                    return call("multiply", half, call("subtract", 1, call("erf", tail.inputs[0])))
        return node

    return graph.rewrite(rule) if any(node.op.name == "erfc" for node in graph.nodes) else graph


def _unscaled(node: Node) -> Node:
    while node.op in (Apply("multiply"), Apply("divide"), Apply("negative")):
        varying = [x for x in node.inputs if x.shape or not x.static]
        if len(varying) != 1:
            break
        (node,) = varying
    return node
