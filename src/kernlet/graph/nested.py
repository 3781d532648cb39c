"""Primitives that hold a graph or a function of their own."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from kernlet.graph.core import BOOL, Array, DType, Graph, Node, Primitive, Shape
from kernlet.graph.evaluator import evaluate
from kernlet.support.errors import InputError

Runner: TypeAlias = Callable[[Sequence[Array]], list[Array]]


@dataclass(frozen=True, eq=False)
class Composite(Primitive):
    """An op such as softmax, kept whole so that a pass can claim it. Its body is its meaning."""

    op: str
    operands: tuple[str, ...]  # the parameter that each input was given for
    attributes: Mapping[str, Any]  # the op's other parameters
    body: Graph

    @property
    def name(self) -> str:
        return self.op

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return (self.body,)

    def with_bodies(self, *bodies: Graph) -> Primitive:
        return replace(self, body=bodies[0])

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (result,) = self.body.outputs
        return result.shape, result.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return evaluate(self.body, inputs)[0]


def expand_composites(graph: Graph, where: Callable[[Composite], bool] = lambda op: True) -> Graph:
    """Each gives way to its body."""

    def rule(node: Node, original: Node) -> Node:
        if isinstance(node.op, Composite) and where(node.op):
            return node.op.body.apply(node.inputs, rule)[0]
        if node.op.bodies:
            return node.op.with_bodies(*(expand_composites(body, where) for body in node.op.bodies))(
                *node.inputs
            )
        return node

    return graph.rewrite(rule) if any(isinstance(x.op, Composite) for x in graph.all_nodes()) else graph


class Several(Primitive):
    """It has several results. Only Result nodes read it, and its own type is a placeholder."""

    @property
    @abstractmethod
    def results(self) -> Sequence[tuple[Shape, DType]]: ...

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (), BOOL

    def results_of(self, *inputs: Node) -> list[Node]:
        node = self(*inputs)
        return [Result(index)(node) for index in range(len(self.results))]


@dataclass(frozen=True)
class Result(Primitive):
    index: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        assert isinstance(inputs[0].op, Several)
        return inputs[0].op.results[self.index]

    def evaluate(self, *inputs: list[Array]) -> Array:
        return inputs[0][self.index]


@dataclass(frozen=True, eq=False)
class HostCall(Several):
    """NumPy code for what no kernel does: decompositions, and searches such as NMS."""

    label: str
    function: Callable[..., Sequence[Array]]
    types: tuple[tuple[Shape, DType], ...]
    random: bool = False
    last_axes: int | None = None  # if it works on that many alone, once for each index along the others

    @property
    def name(self) -> str:
        return self.label

    @property
    def repeatable(self) -> bool:
        return not self.random

    @property
    def results(self) -> Sequence[tuple[Shape, DType]]:
        return self.types

    def evaluate(self, *inputs: Array) -> list[Array]:
        return list(self.function(*inputs))


class Control(Several):
    """A loop or a branch."""

    @abstractmethod
    def run(self, runners: Sequence[Runner], inputs: Sequence[Array]) -> list[Array]:
        """With something that runs each of its bodies."""

    @abstractmethod
    def given_to_bodies(self, inputs: Sequence[Node]) -> list[tuple[Shape, DType]]: ...

    @cached_property
    def repeatable(self) -> bool:
        return all(node.op.repeatable for body in self.bodies for node in body.nodes)

    def evaluate(self, *inputs: Array) -> list[Array]:
        return self.run([partial(evaluate, body) for body in self.bodies], inputs)

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        given = self.given_to_bodies(inputs)
        if any(types_of(body.inputs) != given for body in self.bodies):
            raise InputError(f"a {self.name} takes {types_of(self.bodies[0].inputs)}, and is given {given}.")
        return super().infer(*inputs)


def types_of(nodes: Sequence[Node]) -> list[tuple[Shape, DType]]:
    return [(node.shape, node.dtype) for node in nodes]


@dataclass(frozen=True, eq=False)
class Loop(Control):
    """Its first inputs are the first carries, its body gives the next ones, and its results are the last."""

    body: Graph
    carries: int

    def __post_init__(self) -> None:
        for before, after in zip(self.body.inputs[: self.carries], self.body.outputs, strict=False):
            if (before.shape, before.dtype) != (after.shape, after.dtype):
                change = f"{before.dtype} {before.shape} to {after.dtype} {after.shape}"
                raise InputError(f"a {self.name}'s carry changes from {change}.")

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return (self.body,)

    def with_bodies(self, *bodies: Graph) -> Primitive:
        return replace(self, body=bodies[0])


@dataclass(frozen=True, eq=False)
class Scan(Loop):
    """A loop of so many steps, over the first axis of its sequences.

    After the carries it takes the sequences, then values that every step shares. The body takes the same,
    with one step of each sequence. What it gives after the carries is stacked over the steps.
    """

    sequences: int
    steps: int
    reverse: bool = False  # visit the steps from last to first; outputs stay at their step's position

    @cached_property
    def results(self) -> Sequence[tuple[Shape, DType]]:
        carries, outputs = self.body.outputs[: self.carries], self.body.outputs[self.carries :]
        return [*types_of(carries), *(((self.steps, *x.shape), x.dtype) for x in outputs)]

    def given_to_bodies(self, inputs: Sequence[Node]) -> list[tuple[Shape, DType]]:
        given, places = types_of(inputs), slice(self.carries, self.carries + self.sequences)
        lengths = [shape[0] for shape, _ in given[places]]
        if any(extent != self.steps for extent in lengths):
            raise InputError(f"a scan's sequences must be equally long, got {lengths}.")
        given[places] = [(shape[1:], dtype) for shape, dtype in given[places]]
        return given

    def run(self, runners: Sequence[Runner], inputs: Sequence[Array]) -> list[Array]:
        carries, rest = list(inputs[: self.carries]), inputs[self.carries :]
        sequences, shared = rest[: self.sequences], rest[self.sequences :]
        stacks = [np.empty(*result) for result in self.results[self.carries :]]
        for step in range(self.steps)[:: -1 if self.reverse else 1]:
            results = runners[0]([*carries, *(sequence[step, ...] for sequence in sequences), *shared])
            carries = results[: self.carries]
            for stack, result in zip(stacks, results[self.carries :], strict=True):
                stack[step] = result
        return carries + stacks


class While(Loop):
    """Its first carry is one bool: whether to go on. After the carries it takes what every turn shares."""

    @cached_property
    def results(self) -> Sequence[tuple[Shape, DType]]:
        return types_of(self.body.outputs)

    def given_to_bodies(self, inputs: Sequence[Node]) -> list[tuple[Shape, DType]]:
        return types_of(inputs)

    def run(self, runners: Sequence[Runner], inputs: Sequence[Array]) -> list[Array]:
        carries, shared = list(inputs[: self.carries]), inputs[self.carries :]
        while carries[0]:
            carries = runners[0]([*carries, *shared])
        return carries


@dataclass(frozen=True, eq=False)
class Cond(Control):
    """Its first input is one bool. Only the branch that it chooses runs, on the other inputs."""

    on_true: Graph
    on_false: Graph

    def __post_init__(self) -> None:
        if self.results != (others := types_of(self.on_false.outputs)):
            raise InputError(f"one branch gives {self.results}, and the other {others}.")

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return self.on_true, self.on_false

    def with_bodies(self, *bodies: Graph) -> Primitive:
        return Cond(*bodies)

    @cached_property
    def results(self) -> Sequence[tuple[Shape, DType]]:
        return types_of(self.on_true.outputs)

    def given_to_bodies(self, inputs: Sequence[Node]) -> list[tuple[Shape, DType]]:
        return types_of(inputs[1:])

    def run(self, runners: Sequence[Runner], inputs: Sequence[Array]) -> list[Array]:
        return runners[0 if inputs[0] else 1](inputs[1:])
