"""What every compiling backend does with a graph: passes, then Artifacts with NumPy between them."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from kernlet.backends.artifact_cache import cached_artifact
from kernlet.backends.contract import Backend
from kernlet.backends.host import HostExecutable
from kernlet.backends.reloading import Binder, following_weights
from kernlet.backends.stages import Stages
from kernlet.compiler.pipeline import optimized
from kernlet.compiler.plan import plan
from kernlet.compiler.target import GpuTarget, Target
from kernlet.graph.assumptions import assuming
from kernlet.graph.core import Graph
from kernlet.graph.free_shapes import at_values
from kernlet.graph.parameters import Snapshot, Weight, weights_in
from kernlet.runtime.artifact import Artifact, Source
from kernlet.runtime.executable import Executable
from kernlet.runtime.formulas import Values
from kernlet.runtime.retrying import Retrying

Loader: TypeAlias = Callable[[Sequence[Source]], Executable]  # from an Artifact's weights


class CompilingBackend(Backend):
    has_free_extents = True
    target: Target | GpuTarget
    code_key: str  # all that `build` depends on, beside the graph and Kernlet's own source

    @abstractmethod
    def build(self, graph: Graph, threads: int) -> Artifact:
        """For an optimised graph without host steps."""

    @abstractmethod
    def link(self, artifact: Artifact, threads: int) -> Loader:
        """Does what need not be done again for other weights."""

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        """With free extents, it is called `assuming` their values."""

        def binder(values: Values, speculate: bool) -> Binder:
            """What is compiled later cannot add to the conditions, so it serves one shape alone."""
            with assuming({}):
                plain = at_values(graph, values) if values else graph
                return self._stages(optimized(plain, self.target, speculate=speculate).graph, threads or 1)

        def general(values: Values) -> Executable:
            return following_weights(graph, binder(values, False), lambda _: binder(values, False))

        quick, is_speculative = optimized(graph, self.target)
        executable = following_weights(
            graph, self._stages(quick, threads or 1), partial(binder, speculate=True)
        )
        return Retrying(executable, general) if is_speculative else executable

    def _stages(self, graph: Graph, threads: int) -> Binder:
        stages = plan(graph, self.target)
        parts = [stage.graph for stage in stages]
        binders = [(self._on_host if x.on_host else self._native)(x.graph, threads) for x in stages]
        if parts == [graph]:
            return binders[0]
        return lambda values: Stages(graph, list(zip(parts, [bind(values) for bind in binders], strict=True)))

    def _native(self, graph: Graph, threads: int) -> Binder:
        artifact = cached_artifact(graph, self.code_key, partial(self.build, graph, threads))
        load, weights = self.link(artifact, threads), weights_in(graph)
        return lambda values: load([weight.source(values) for weight in weights])

    def _on_host(self, graph: Graph, threads: int) -> Binder:
        loops = {x: [self._stages(body, threads) for body in x.op.bodies] for x in graph.nodes if x.op.bodies}

        def bind(values: Snapshot) -> Executable:
            bodies = {node: [body(values) for body in binders] for node, binders in loops.items()}
            weights = {x: x.op.array(values) for x in graph.nodes if isinstance(x.op, Weight)}
            return HostExecutable(graph, bodies, weights)

        return bind
