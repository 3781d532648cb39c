"""What must hold of every graph, and so of the result of every pass. A breach is a fault in Kernlet."""

from collections.abc import Sequence

from kernlet.graph.core import DType, Graph, Input, Node, Shape
from kernlet.graph.nested import HostCall, Result, Scan


class InvalidGraphError(Exception):
    pass


def verify(graph: Graph, like: Graph | None = None) -> None:
    """A rewritten graph takes the same inputs as the one that it is `like`, and gives the same types."""
    if like and (graph.inputs != like.inputs or _types(graph.outputs) != _types(like.outputs)):
        raise InvalidGraphError(f"the outputs were {_types(like.outputs)}, and are {_types(graph.outputs)}")
    for node in graph.nodes:
        if problem := _problem(node):
            raise InvalidGraphError(f"{node.op.name} of {_types(node.inputs)} {problem}")
        if isinstance(node.op, Scan):
            verify(node.op.body)


def _problem(node: Node) -> str | None:
    op = node.op
    if isinstance(op, Input):
        return "is an input that the graph does not declare"
    if isinstance(op, Result) != any(isinstance(source.op, Scan | HostCall) for source in node.inputs):
        return "breaks the rule that Results, and only they, read a loop or a host call"
    if (inferred := op.infer(*node.inputs)) != (node.shape, node.dtype):
        return f"has type {node.shape, node.dtype}, and its shape rule gives {inferred}"
    if isinstance(op, Scan):
        given = _types(node.inputs)
        for place in range(op.carries, op.carries + op.sequences):
            given[place] = given[place][0][1:], given[place][1]
        if given != _types(op.body.inputs):
            return f"has a body that takes {_types(op.body.inputs)}"
    return None


def _types(nodes: Sequence[Node]) -> list[tuple[Shape, DType]]:
    return [(node.shape, node.dtype) for node in nodes]
