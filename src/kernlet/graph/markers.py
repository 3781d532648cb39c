"""Nodes that change no value, and only say how one is differentiated. They are gone before any pass runs."""

from dataclasses import dataclass

from kernlet.graph.core import Array, DType, Graph, Node, Primitive, Shape


class Marker(Primitive):
    """It gives its first input."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0]


class Watched(Marker):
    """What a gradient is taken by. Even a constant must not be folded here, or be one with its other uses."""

    @property
    def repeatable(self) -> bool:
        return False


class Stopped(Marker):
    """No gradient goes back through it."""


@dataclass(frozen=True, eq=False)
class Custom(Marker):
    """A value with a gradient of its own. It then takes its arguments, and all else that the two read.

    `backward` takes the same and the value's gradient, and gives those of the arguments.
    """

    label: str
    backward: Graph

    @property
    def name(self) -> str:
        return self.label


def without_markers(graph: Graph) -> Graph:
    if not any(isinstance(node.op, Marker) for node in graph.all_nodes()):
        return graph
    return graph.with_bodies(without_markers).rewrite(
        lambda node, original: node.inputs[0] if isinstance(node.op, Marker) else node
    )
