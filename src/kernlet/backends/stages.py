"""What every compiling backend does with a graph: passes, then compiled stages with NumPy between them."""

from collections.abc import Callable, Iterator, Sequence

from kernlet.backends.executable import Executable, HostExecutable, Step
from kernlet.backends.retrying import Retrying
from kernlet.compiler.passes import optimize
from kernlet.compiler.passes.narrowing import narrow_integers
from kernlet.compiler.plan import plan
from kernlet.graph.core import Array, Graph, Node
from kernlet.support.debug import timed


def compile_stages(graph: Graph, compile_static: Callable[[Graph], Executable]) -> Executable:
    narrowed, is_checked = narrow_integers(graph)
    executable = _compile(narrowed, compile_static)
    return Retrying(executable, lambda: _compile(graph, compile_static)) if is_checked else executable


def _compile(graph: Graph, compile_static: Callable[[Graph], Executable]) -> Executable:
    with timed("graph passes"):
        graph = optimize(graph)
    stages = [
        (stage.graph, HostExecutable(stage.graph) if stage.on_host else compile_static(stage.graph))
        for stage in plan(graph)
    ]
    return stages[0][1] if stages and stages[0][0] is graph else _Stages(graph, stages)


class _Stages(Executable):
    def __init__(self, graph: Graph, stages: list[tuple[Graph, Executable]]) -> None:
        self._graph, self._stages = graph, stages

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
