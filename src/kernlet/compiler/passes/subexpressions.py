"""Common subexpression elimination."""

from collections.abc import Hashable

from kernlet.graph.core import Graph, Node, constant_value
from kernlet.graph.movement import Pad

LARGEST_COMPARED = 16  # elements of a constant. Larger ones are the same only if they are one array


def merge_common_subexpressions(graph: Graph, *, padding_too: bool = False) -> Graph:
    """Padding is left apart, as a window takes it in only if nothing else reads it."""
    seen: dict[Hashable, Node] = {}

    def rule(node: Node, original: Node) -> Node:
        if not node.op.repeatable or (isinstance(node.op, Pad) and not padding_too):
            return node
        return seen.setdefault(_key(node), node)

    return graph.rewrite(rule)


def _key(node: Node) -> Hashable:
    if (value := constant_value(node)) is None:
        return node.op, node.inputs
    return node.shape, node.dtype, value.tobytes() if value.size <= LARGEST_COMPARED else id(value)
