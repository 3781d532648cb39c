"""Large constants stay out of the Artifact, as parameters do."""

from kernlet.graph.core import Graph, Node, constant_value, distinct
from kernlet.graph.parameters import weight_of

LARGEST_EMBEDDED = 1024  # elements


def separate_constants(graph: Graph) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        value = constant_value(node) if node.size > LARGEST_EMBEDDED and node.dtype.kind in "biuf" else None
        return weight_of(node)() if value is not None and distinct(value).size == node.size else node

    return graph.rewrite(rule)
