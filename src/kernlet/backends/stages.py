"""What every compiling backend does with a graph: passes, then compiled stages with NumPy between them."""

from collections.abc import Callable, Iterator, Sequence

from kernlet.backends.host import HostExecutable
from kernlet.compiler.pipeline import optimized
from kernlet.compiler.plan import plan
from kernlet.compiler.target import GpuTarget, Target
from kernlet.graph.core import Array, Graph, Node
from kernlet.runtime.executable import Executable, Step
from kernlet.runtime.retrying import Retrying


def compile_stages(
    graph: Graph, target: Target | GpuTarget, compile_static: Callable[[Graph], Executable]
) -> Executable:
    def on_host(part: Graph) -> Executable:
        return HostExecutable(part, {x: list(map(staged, x.op.bodies)) for x in part.nodes if x.op.bodies})

    def staged(whole: Graph) -> Executable:
        stages = [
            (stage.graph, on_host(stage.graph) if stage.on_host else compile_static(stage.graph))
            for stage in plan(whole, target)
        ]
        return stages[0][1] if stages and stages[0][0] is whole else _Stages(whole, stages)

    quick, is_speculative = optimized(graph, target)
    if not is_speculative:
        return staged(quick)
    return Retrying(staged(quick), lambda: staged(optimized(graph, target, speculate=False).graph))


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
