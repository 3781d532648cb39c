"""Attention as one primitive, so that no schedule has to store its scores."""

from dataclasses import dataclass, replace

import numpy as np

from kernlet.graph.core import Array, DType, Graph, Node, Primitive, Shape
from kernlet.graph.evaluator import evaluate


@dataclass(frozen=True, eq=False)
class Attend(Primitive):
    """`weigh(softmax(score(queries @ keys.T))) @ values`, with its axes then put in this order.

    It takes queries, keys and values as (..., tokens, features), and then operands such as masks. Both bodies
    are elementwise, and take a (..., keys, queries) tensor and those operands. `weigh` only scales or zeroes.
    """

    score: Graph
    weigh: Graph
    order: tuple[int, ...]

    @property
    def name(self) -> str:
        return "attention"

    @property
    def bodies(self) -> tuple[Graph, ...]:
        return self.score, self.weigh

    def with_bodies(self, *bodies: Graph) -> Primitive:
        return replace(self, score=bodies[0], weigh=bodies[1])

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        queries, _, values, *_ = inputs
        shape = (*queries.shape[:-1], values.shape[-1])
        return tuple(shape[axis] for axis in self.order), queries.dtype

    def evaluate(self, *inputs: Array) -> Array:
        queries, keys, values, *operands = inputs
        (scores,) = evaluate(self.score, [keys @ queries.mT, *operands])
        powers = np.exp(scores - scores.max(-2, keepdims=True))
        (shares,) = evaluate(self.weigh, [powers / powers.sum(-2, keepdims=True), *operands])
        return np.transpose(shares.mT @ values, self.order)
