"""A graph that NumPy runs, node by node."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.graph.core import Array, Graph, Node
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.nested import Result
from kernlet.runtime.executable import Executable, Step
from kernlet.support.resources import refused


def _is_step(node: Node) -> bool:
    return bool(node.inputs) and not isinstance(node.op, Result)


def _owned(result: Any) -> Any:
    """A list is the results of one host call, on their way to another."""
    return result if type(result) is list else np.array(result, order="C")


class HostExecutable(Executable):
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            return [_owned(result) for result in evaluate(self.graph, inputs)]
        except MemoryError as problem:
            raise refused(problem) from problem

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        steps = []

        def timed(node: Node, arguments: Sequence[Any]) -> Any:
            start = time.perf_counter()
            result = evaluate_node(node, arguments)
            if _is_step(node):
                layers = (node.origin,) if node.origin else ()
                steps.append(Step(node.op.name, layers, time.perf_counter() - start, on_host=True))
            return result

        evaluate(self.graph, inputs, timed)
        return steps

    def host_steps(self) -> list[str]:
        return [node.op.name for node in self.graph.nodes if _is_step(node)]
