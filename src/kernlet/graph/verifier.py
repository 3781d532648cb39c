"""What must hold of every graph, and so of the result of every pass. A breach is a fault in Kernlet."""

from kernlet.graph.bounded import Trim
from kernlet.graph.core import Graph, Input, Node
from kernlet.graph.nested import HostCall, Result, Several, types_of


class InvalidGraphError(Exception):
    pass


def verify(graph: Graph, like: Graph | None = None) -> None:
    """A rewritten graph takes the same inputs as the one that it is `like`, and gives the same types."""
    if like and (graph.inputs != like.inputs or types_of(graph.outputs) != types_of(like.outputs)):
        raise InvalidGraphError(
            f"the outputs were {types_of(like.outputs)}, and are {types_of(graph.outputs)}"
        )
    for node in graph.nodes:
        if problem := _problem(node):
            raise InvalidGraphError(f"{node.op.name} of {types_of(node.inputs)} {problem}")
        for body in node.op.bodies:
            verify(body)


def _problem(node: Node) -> str | None:
    op = node.op
    if isinstance(op, Input):
        return "is an input that the graph does not declare"
    if isinstance(op, Result) != any(isinstance(source.op, Several) for source in node.inputs):
        return "breaks the rule that Results, and only they, read an op with several results"
    if (inferred := op.infer(*node.inputs)) != (node.shape, node.dtype):
        return f"has type {node.shape, node.dtype}, and its shape rule gives {inferred}"
    if any(isinstance(source.op, Trim) for source in node.inputs) and not isinstance(op, HostCall):
        return "reads a Trim, which only the host can"
    return None
