"""A graph as text, with a line for each node."""

from collections.abc import Iterator
from dataclasses import fields, is_dataclass

from kernlet.graph.core import Constant, Graph, Node
from kernlet.graph.elementwise import Apply
from kernlet.graph.nested import Composite, HostCall
from kernlet.graph.parameters import Parameter, Weight
from kernlet.support.text import printable

LARGEST_SHOWN = 4  # elements of a constant


def format_graph(graph: Graph) -> str:
    return "\n".join(_lines(graph))


def _lines(graph: Graph) -> Iterator[str]:
    names = {node: f"%{number}" for number, node in enumerate((*graph.inputs, *graph.nodes))}
    for node in graph.inputs:
        yield f"  {names[node]}: {_type(node)} = input"
    for node in graph.nodes:
        arguments = ", ".join([*(names[source] for source in node.inputs), *settings_of(node)])
        comment = f"  # {node.origin}" if node.origin else ""
        yield printable(f"  {names[node]}: {_type(node)} = {node.op.name}({arguments}){comment}")
        for body in node.op.bodies:
            yield from (f"  {line}" for line in _lines(body))
    yield f"  return {', '.join(names[node] for node in graph.outputs)}"


def _type(node: Node) -> str:
    return f"{node.dtype}{list(node.shape)}"


def settings_of(node: Node) -> list[str]:
    """Without those that its name or its type shows."""
    op = node.op
    if isinstance(op, Constant):
        return [str(op.value.tolist()) if node.size <= LARGEST_SHOWN else "..."]
    if isinstance(op, Parameter):
        return [op.variable.name]
    if isinstance(op, Weight):
        return [variable.name for variable in op.variables]
    if isinstance(op, Composite):
        return [f"{name}={value}" for name, value in op.attributes.items()]
    if isinstance(op, Apply | HostCall) or not is_dataclass(op):
        return []
    shown = (item.name for item in fields(op) if item.name not in ("shape", "dtype"))
    return [f"{name}={value}" for name in shown if not isinstance(value := getattr(op, name), Graph)]
