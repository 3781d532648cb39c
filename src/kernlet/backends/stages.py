"""A graph that runs as several executables, one after the other."""

from collections.abc import Iterator, Sequence

from kernlet.graph.core import Array, Graph, Node
from kernlet.runtime.executable import Executable, Step
from kernlet.runtime.formulas import Values


class Stages(Executable):
    def __init__(self, graph: Graph, stages: list[tuple[Graph, Executable]]) -> None:
        self._graph, self._stages = graph, stages

    def at(self, values: Values) -> Executable:
        return Stages(self._graph, [(graph, executable.at(values)) for graph, executable in self._stages])

    def _advance(self, values: dict[Node, Array]) -> Iterator[tuple[Executable, list[Array]]]:
        for graph, executable in self._stages:
            arguments = [values[node] for node in graph.inputs]
            values.update(zip(graph.outputs, executable.run(arguments), strict=True))
            yield executable, arguments

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        values = dict(zip(self._graph.inputs, inputs, strict=True))
        for _ in self._advance(values):
            pass
        return [values[node].copy() for node in self._graph.outputs]

    def host_steps(self) -> list[str]:
        return [name for _, executable in self._stages for name in executable.host_steps()]

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        values = dict(zip(self._graph.inputs, inputs, strict=True))
        return [
            step for executable, arguments in self._advance(values) for step in executable.profile(arguments)
        ]
