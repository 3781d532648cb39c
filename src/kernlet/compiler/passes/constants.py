"""Large constants stay out of the Artifact, as parameters do."""

from kernlet.graph.core import Graph, Node, constant_value, distinct
from kernlet.graph.parameters import weight_of

LARGEST_EMBEDDED = 1024  # elements


def separate_constants(graph: Graph) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        if (value := constant_value(node)) is None or node.dtype.kind not in "biuf":
            return node
        return weight_of(node)() if distinct(value).size == node.size > LARGEST_EMBEDDED else node

    return graph.rewrite(rule)
