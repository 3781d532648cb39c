"""A graph that is ready to run, and the kind that NumPy runs."""

import itertools
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet.compiler.program import Span, Summary
from kernlet.graph.core import Array, Graph, Node
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.nested import Result
from kernlet.support.resources import refused


@dataclass(frozen=True)
class Step:
    """One line of a profile: a kernel, or an op that NumPy ran on the host."""

    name: str
    layers: tuple[str, ...]
    seconds: float
    on_host: bool
    calls: int = 1  # a kernel in a scan runs once for each step; `seconds` is their total
    flops: int = 0  # of a kernel, over all its calls
    bytes: int = 0  # the least that those read and write


class Executable(ABC):
    """Any number of threads may run it. Inputs have the graph's shapes and dtypes."""

    @abstractmethod
    def run(self, inputs: Sequence[Array]) -> list[Array]:
        """The outputs, in new arrays that belong to the caller."""

    @abstractmethod
    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        """Run once, timing each step."""

    def host_steps(self) -> list[str]:
        """The names of the steps that are not compiled."""
        return []

    def direct_call(self) -> Callable[[Array], Array] | None:
        """`run` for one input and one output, where that can be done with much less Python."""
        return None


def timed_steps(
    spans: Sequence[Span],
    summaries: Sequence[Summary],
    seconds: Callable[[int, int], float],
) -> list[Step]:
    """A Program's profile. `seconds(launch, step)` runs one launch."""
    steps = []
    for first, last, _, count in spans:
        totals = dict.fromkeys(range(first, last), 0.0)
        for step, launch in itertools.product(range(count), totals):
            totals[launch] += seconds(launch, step)
        for launch, total in totals.items():
            name, layers, flops, size = summaries[launch]
            steps.append(Step(name, layers, total, False, count, flops * count, size * count))
    return steps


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
