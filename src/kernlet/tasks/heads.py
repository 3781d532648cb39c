"""The parts of a classifier, found in its traced graph: its last feature maps, and the head after them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import Array, Graph, Input, Node
from kernlet.graph.elementwise import Apply
from kernlet.graph.evaluator import evaluate
from kernlet.graph.movement import Reshape
from kernlet.graph.products import Conv, MatMul, Pool
from kernlet.graph.reduction import Reduce

STEP = 1e-3  # of a finite difference, as a share of the largest value


class Head(NamedTuple):
    output: Node
    pooling: Node | None  # the sum over the last feature maps, if all the rest follows from it
    dense: list[Node]  # the products after that, or else the last of all

    @staticmethod
    def of(graph: Graph) -> "Head":
        output = graph.outputs[0]
        nodes = [node for node in graph.nodes if not node.static]
        pooling = next((node for node in reversed(nodes) if _pooled_maps(node)), None)
        if pooling and not _follows(output, pooling):
            pooling = None
        later = nodes[nodes.index(pooling) :] if pooling else nodes
        dense = [node for node in later if isinstance(node.op, MatMul | Conv) and node.inputs[1].static]
        return Head(output, pooling, dense if pooling else dense[-1:])

    @property
    def gives_logits(self) -> bool:
        """Whether no softmax or sigmoid ends it."""
        ending = Graph(tuple(self.dense[-1:]), (self.output,)).nodes
        return not any(node.op in (Apply("exp"), Apply("sigmoid")) for node in ending) or Apply("log") in (
            node.op for node in ending
        )

    @property
    def features(self) -> tuple[Node, int]:
        """The feature maps and their axis of channels. Without pooling, what the last product takes."""
        return (self.pooling and _pooled_maps(self.pooling)) or (
            (self.dense[-1].inputs[0] if self.dense else self.output),
            -1,
        )

    def slopes(self, sums: Array, index: int) -> Array:
        """How a class's logit grows with each channel's sum. For one product, a column of its weights."""
        assert self.pooling is not None
        starts = [self.pooling, *self.dense[:-1]]
        values = evaluate(Graph((self.pooling,), tuple(starts)), [sums.reshape(self.pooling.shape)])
        slopes: Array = (np.arange(self.dense[-1].size) == index).astype(float)
        for start, value, product in reversed(list(zip(starts, values, self.dense, strict=True))):
            (weights,) = evaluate(Graph((), product.inputs[1:]), [])
            slopes = _pulled_back(
                Graph((start,), product.inputs[:1]), value, weights.reshape(-1, len(slopes)) @ slopes
            )
        return slopes

    @property
    def is_chain(self) -> bool:
        starts: Sequence[Node | None] = [self.pooling, *self.dense]
        return all(
            start and _follows(product.inputs[0], start)
            for start, product in zip(starts, self.dense, strict=False)
        )


def _pooled_maps(node: Node) -> tuple[Node, int] | None:
    match node:
        case Node(Pool("add"), (maps,), (_, 1, 1, _)):
            return maps, 3
        case Node(Reduce("add", axis), (Node(Reshape(), (maps,), (_, *extents)),)) if len(maps.shape) == 4:
            if axis == 1 and extents == [math.prod(maps.shape[1:3]), maps.shape[3]] and extents[0] > 1:
                return maps, 3
            if axis == 2 and extents == [maps.shape[1], math.prod(maps.shape[2:])] and extents[1] > 1:
                return maps, 1
    return None


def _follows(node: Node, source: Node) -> bool:
    """Whether it depends on the picture only through `source`."""
    return not any(isinstance(other.op, Input) for other in Graph((source,), (node,)).nodes)


def _pulled_back(step: Graph, value: Array, slopes: Array) -> Array:
    """Slopes at the input of an activation or a norm, from those at its output, by finite differences."""
    size, (base,) = STEP * max(float(np.abs(value).max()), 1), evaluate(step, [value])
    result = np.empty(value.size)
    for place in range(value.size):
        moved = value.copy()
        moved.flat[place] += size
        result[place] = (evaluate(step, [moved])[0] - base).ravel() @ slopes / size
    return result
