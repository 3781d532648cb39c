"""Primitives that hold a graph or a function of their own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kernlet.graph.core import BOOL, Array, DType, Graph, Node, Primitive, Shape
from kernlet.graph.evaluator import evaluate
from kernlet.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Scan(Primitive):
    """The loop of a recurrent layer, over the first axis of its sequences.

    Its inputs are the first carries, the sequences, then values that every step shares. The body takes the
    same, with one step of each sequence, and gives the next carries, then that step's outputs. The results,
    which Result nodes read, are the last carries, then each output stacked over the steps.
    """

    body: Graph
    carries: int
    sequences: int
    steps: int
    reverse: bool  # visit the steps from last to first; outputs stay at their step's position

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        for before, after in zip(inputs[: self.carries], self.body.outputs, strict=False):
            if (before.shape, before.dtype) != (after.shape, after.dtype):
                change = f"{before.dtype} {before.shape} to {after.dtype} {after.shape}"
                raise InputError(f"a scan's carry changes from {change}.")
        lengths = [node.shape[0] for node in inputs[self.carries : self.carries + self.sequences]]
        if set(lengths) != {self.steps}:
            raise InputError(f"a scan's sequences must be equally long, got {lengths}.")
        return (), BOOL  # a placeholder: only Result nodes read a scan

    def evaluate(self, *inputs: Array) -> list[Array]:
        carries, rest = list(inputs[: self.carries]), inputs[self.carries :]
        sequences, shared = rest[: self.sequences], rest[self.sequences :]
        stacks = [
            np.empty((self.steps, *node.shape), node.dtype) for node in self.body.outputs[self.carries :]
        ]
        for step in range(self.steps)[:: -1 if self.reverse else 1]:
            results = evaluate(self.body, [*carries, *(sequence[step] for sequence in sequences), *shared])
            carries = results[: self.carries]
            for stack, result in zip(stacks, results[self.carries :], strict=True):
                stack[step] = result
        return carries + stacks


@dataclass(frozen=True, eq=False)
class HostCall(Primitive):
    """NumPy code for what no kernel does: random numbers, FFTs, and control or shapes that follow data."""

    label: str
    function: Callable[..., Sequence[Array]]
    results: tuple[tuple[Shape, DType], ...]
    random: bool = False
    last_axes: int | None = None  # if it works on that many alone, once for each index along the others

    @property
    def name(self) -> str:
        return self.label

    @property
    def repeatable(self) -> bool:
        return not self.random

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (), BOOL  # a placeholder, as for Scan

    def evaluate(self, *inputs: Array) -> list[Array]:
        return list(self.function(*inputs))


@dataclass(frozen=True)
class Result(Primitive):
    """One of the results of a Scan or a HostCall."""

    index: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        op = inputs[0].op
        if isinstance(op, HostCall):
            return op.results[self.index]
        assert isinstance(op, Scan)
        node = op.body.outputs[self.index]
        return node.shape if self.index < op.carries else (op.steps, *node.shape), node.dtype

    def evaluate(self, *inputs: list[Array]) -> Array:
        return inputs[0][self.index]
