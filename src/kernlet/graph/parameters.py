"""A model's weights: named arrays that may be given other values, and what is computed from them alone."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, ClassVar, TypeAlias

import numpy as np

from kernlet.graph.core import Array, Constant, DType, Graph, Node, Primitive, Shape, distinct
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.movement import Broadcast, brings_free_extents
from kernlet.runtime.artifact import Source, content_key
from kernlet.support.locks import Lock

LARGEST_MODERATE = 2.0**40


@dataclass(eq=False)
class Content:
    """An array that never changes."""

    array: Array
    origin: str = ""  # for one from a file, a name that no other content has

    @cached_property
    def key(self) -> str:
        return self.origin or content_key(self.array)


class Variable:
    epoch: ClassVar[int] = 0  # counts assignments to any of them, so that one comparison shows there was none

    def __init__(self, name: str, saved: Array) -> None:
        self.name, self.saved, self.assignments = name, saved, 0
        self.content = Content(np.asarray(saved, np.promote_types(saved.dtype, np.float32)))


Snapshot: TypeAlias = Mapping[Variable, Content]

_assigning = Lock()


def assign(values: Mapping[Variable, Array]) -> None:
    """They have the variables' shapes and dtypes, and nothing else may write to them."""
    with _assigning:
        Variable.epoch += 1
        for variable, array in values.items():
            variable.content = Content(array)
            variable.assignments += 1


def snapshot(variables: Iterable[Variable]) -> tuple[int, Snapshot]:
    with _assigning:
        return Variable.epoch, {variable: variable.content for variable in variables}


@dataclass(frozen=True)
class Parameter(Primitive):
    """A Variable's value, whatever that is when the graph runs."""

    variable: Variable

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.evaluate().shape, self.evaluate().dtype

    def evaluate(self, *inputs: Array) -> Array:
        return self.variable.content.array


@dataclass(frozen=True)
class Weight(Primitive):
    """What the passes fold parameters into. Its recipe is followed when the code is loaded, and only then."""

    recipe: Node = field(compare=False)
    variables: tuple[Variable, ...]
    formula: str  # a hash of the recipe, with each variable's place standing for it

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.recipe.shape, self.recipe.dtype

    def evaluate(self, *inputs: Array) -> Array:
        return self.array(snapshot(self.variables)[1])

    def array(self, values: Snapshot) -> Array:
        def compute(node: Node, inputs: Sequence[Any]) -> Any:
            return (
                values[node.op.variable].array
                if isinstance(node.op, Parameter)
                else evaluate_node(node, inputs)
            )

        (result,) = evaluate(Graph((), (self.recipe,)), [], compute)
        return np.require(result, requirements=["C", "ALIGNED"])

    def source(self, values: Snapshot) -> Source:
        return Source(
            lambda: " ".join([self.formula, *(values[x].key for x in self.variables)]),
            partial(self.array, values),
            is_transient=not all(origins := [values[x].origin for x in self.variables]),
            is_saved=any(origins),
        )


def is_fixed(node: Node) -> bool:
    """Whether it is a constant or a weight, perhaps broadcast."""
    if isinstance(node.op, Broadcast):
        return is_fixed(node.inputs[0]) and not brings_free_extents(node.op)
    return isinstance(node.op, Constant | Weight)


def weight_of(node: Node) -> Weight:
    """For a parameter, or a node whose inputs are all fixed."""
    match node.op:
        case Weight() as weight:
            return weight
        case Parameter(variable):
            return Weight(node, (variable,), "parameter")
        case Constant(value):
            return Weight(node, (), f"{content_key(distinct(value))} {node.shape}")
    parts = list(map(weight_of, node.inputs))
    variables = tuple(dict.fromkeys(variable for part in parts for variable in part.variables))
    text = repr([node.op, *((part.formula, list(map(variables.index, part.variables))) for part in parts)])
    return Weight(
        node.op(*(part.recipe for part in parts)), variables, hashlib.sha256(text.encode()).hexdigest()
    )


def weights_in(graph: Graph) -> dict[Weight, int]:
    """Each with its number in the graph's Artifact."""
    found = dict.fromkeys(node.op for node in graph.all_nodes() if isinstance(node.op, Weight))
    return {weight: number for number, weight in enumerate(found)}


class AssumptionError(Exception):
    """A pass counted on something that a parameter's new value does not give. The graph is compiled again."""


@dataclass(frozen=True)
class Moderate(Primitive):
    """Its input, on the assumption that this is finite and far from overflowing."""

    limit: float = LARGEST_MODERATE

    def holds(self, x: Array) -> bool:
        return bool((np.abs(x) < self.limit).all())

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Array:
        if not self.holds(inputs[0]):
            raise AssumptionError
        return inputs[0]
