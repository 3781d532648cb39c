"""A graph that NumPy runs, node by node."""

import time
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.graph.bounded import Trim
from kernlet.graph.core import Array, Graph, Node
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.free_shapes import at_values
from kernlet.graph.nested import Control, Result
from kernlet.graph.symbolic import Tagged
from kernlet.runtime.executable import Executable, Step
from kernlet.runtime.formulas import Values
from kernlet.support.resources import refused


def _is_step(node: Node) -> bool:
    return bool(node.inputs) and not isinstance(node.op, Result | Trim | Tagged)


def _owned(result: Any) -> Any:
    """A list is the results of one host call, on their way to another."""
    return result if type(result) is list else np.array(result, order="C")


def _added(total: Step, step: Step) -> Step:
    amounts = "seconds", "calls", "flops", "bytes"
    return total._replace(**{name: getattr(total, name) + getattr(step, name) for name in amounts})


class HostExecutable(Executable):
    def __init__(
        self,
        graph: Graph,
        bodies: Mapping[Node, Sequence[Executable]] | None = None,
        weights: Mapping[Node, Array] | None = None,
    ) -> None:
        """`bodies` are those of the loops and branches whose insides have been compiled."""
        self.graph, self._bodies, self._weights = graph, bodies or {}, weights or {}

    def at(self, values: Values) -> Executable:
        graph = at_values(self.graph, values)
        new = dict(zip(self.graph.nodes, graph.nodes, strict=True))
        bodies = {new[node]: [body.at(values) for body in bodies] for node, bodies in self._bodies.items()}
        return HostExecutable(graph, bodies, {new[node]: array for node, array in self._weights.items()})

    def _compute(self, node: Node, arguments: Sequence[Any]) -> Any:
        if node in self._weights:
            return self._weights[node]
        if isinstance(node.op, Control) and node in self._bodies:
            return node.op.run([body.run for body in self._bodies[node]], arguments)
        return evaluate_node(node, arguments)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            is_plain = not (self._bodies or self._weights)  # which is quicker, for a small eager op
            results = (
                evaluate(self.graph, inputs) if is_plain else evaluate(self.graph, inputs, self._compute)
            )
            return list(map(_owned, results))
        except MemoryError as problem:
            raise refused(problem) from problem

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        steps: list[Step] = []

        def timed(node: Node, arguments: Sequence[Any]) -> Any:
            start = time.perf_counter()
            result = self._compute(node, arguments)
            seconds, inside = time.perf_counter() - start, self._profile_inside(node, arguments)
            if _is_step(node):
                layers, own = (node.origin,) if node.origin else (), seconds - sum(x.seconds for x in inside)
                steps.extend([Step(node.op.name, layers, max(own, 0), on_host=True), *inside])
            return result

        evaluate(self.graph, inputs, timed)
        return steps

    def _profile_inside(self, node: Node, arguments: Sequence[Any]) -> list[Step]:
        totals: dict[Hashable, Step] = {}

        def run(body: Executable, inputs: Sequence[Array]) -> list[Array]:
            for place, step in enumerate(body.profile(inputs)):
                key = body, place, step.name
                totals[key] = _added(totals[key], step) if key in totals else step
            return body.run(inputs)

        if isinstance(node.op, Control) and node in self._bodies:
            node.op.run([partial(run, body) for body in self._bodies[node]], arguments)
        return list(totals.values())

    def host_steps(self) -> list[str]:
        inside = [name for bodies in self._bodies.values() for body in bodies for name in body.host_steps()]
        return [*(node.op.name for node in self.graph.nodes if _is_step(node)), *inside]
