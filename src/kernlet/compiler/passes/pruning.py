"""Channels that pruning has cut off between two products are not computed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet.compiler.passes.linear import is_layer
from kernlet.compiler.passes.simplification import simplify
from kernlet.graph.core import Array, DType, Graph, Node, Primitive, Shape, constant
from kernlet.graph.elementwise import Apply, Finite
from kernlet.graph.extents import is_same
from kernlet.graph.movement import Pad
from kernlet.graph.parameters import AssumptionError, Weight
from kernlet.graph.products import Pool

LEAST_SHARE = 1 / 8  # of the channels. Fewer would seldom save a whole vector
# After any other function, an unread channel may hold NaN, which its zeros would not hide.
STAY_FINITE = "add", "subtract", "multiply", "maximum", "minimum", "tanh", "sigmoid", "gelu"


def _live(first: Array, idle: Array, second: Array) -> Array:
    """`idle` is what reaches the second product from a channel of zeros."""
    is_made = first.reshape(-1, len(idle)).any(0) | (idle != 0)
    is_read = second.reshape(-1, *second.shape[-2:]).any((0, 2))
    return np.flatnonzero(is_made & is_read)


@dataclass(frozen=True)
class _Live(Primitive):
    """Those channels' numbers, on the assumption that there are this many."""

    count: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (self.count,), np.dtype(np.intp)

    def evaluate(self, *inputs: Array) -> Any:
        if len(live := _live(*inputs)) != self.count:
            raise AssumptionError
        return live


@dataclass(frozen=True)
class _Take(Primitive):
    axis: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        shape = list(inputs[0].shape)
        shape[self.axis] = inputs[1].size
        return tuple(shape), inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Any:
        return inputs[0].take(inputs[1], self.axis)


def _is_product(node: Node) -> bool:
    return is_layer(node) and isinstance(node.inputs[1].op, Weight)


def _looks_pruned(product: Node) -> bool:
    """By one row and one column of each variable, so that other models start no later."""
    weight = product.inputs[1].op
    assert isinstance(weight, Weight)
    matrices = (
        x.reshape(-1, x.shape[-1]) for v in weight.variables if (x := v.content.array).ndim and x.size
    )
    lines = (line for x in matrices for line in (x[0], x[:, 0]))
    return any(0 < np.count_nonzero(line) <= line.size * (1 - LEAST_SHARE) for line in lines)


def _keeps_channels_apart(node: Node) -> bool:
    match node.op:
        case Apply(function) if function in STAY_FINITE:
            shapes = (), (1,), node.shape[-1:]
            is_whole = is_same(node.inputs[0].size, node.size)
            return is_whole and all(x.static and not x.inputs and x.shape in shapes for x in node.inputs[1:])
        case Pad(widths, value):
            return widths[-1] == (0, 0) and value == 0
    return isinstance(node.op, Pool) and node.op.function == "larger"


def _steps_before(graph: Graph, product: Node) -> list[Node]:
    """Those from the product before it, if they are a plain line. Padding may only come last."""
    steps: list[Node] = []
    x = product.inputs[0]
    while graph.sole_user(x) and _keeps_channels_apart(x) and not (steps and isinstance(x.op, Pad)):
        steps.append(x)
        x = x.inputs[0]
    return steps[::-1] if graph.sole_user(x) and _is_product(x) else []


def skip_pruned_channels(graph: Graph) -> Graph:
    rebuilt: dict[Node, Node] = {}

    def rule(node: Node, original: Node) -> Node:
        if _is_product(node) and (steps := _steps_before(graph, original)):
            first = rebuilt[steps[0].inputs[0]]
            if _looks_pruned(first) or _looks_pruned(node):
                node = _narrowed(first, steps, node)
        rebuilt[original] = node
        return node

    return graph.rewrite(rule)


def _narrowed(first: Node, steps: list[Node], second: Node) -> Node:
    channels = first.shape[-1]
    idle = constant(np.zeros(channels), first.dtype)
    for step in (step for step in steps if isinstance(step.op, Apply)):
        idle = simplify(step.op(idle, *step.inputs[1:]))
    facts = first.inputs[1], idle, second.inputs[1]
    if not 0 < (count := len(_live(*(x.op.evaluate() for x in facts)))) <= channels * (1 - LEAST_SHARE):
        return second
    live = simplify(_Live(count)(*facts))

    def kept(weights: Node, axis: int = -1) -> Node:
        return simplify(_Take(axis)(weights, live)) if weights.size > 1 else weights

    x = first.op(Finite()(first.inputs[0]), kept(first.inputs[1]))
    for step in steps:
        x = step.op(x, *map(kept, step.inputs[1:]))
    return second.op(x, kept(second.inputs[1], -2))
