"""The parts of a classifier, found in its traced graph: its last feature maps, and the head after them."""

import math
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import Array, Graph, Input, Node
from kernlet.graph.evaluator import evaluate
from kernlet.graph.movement import Reshape
from kernlet.graph.products import Conv, MatMul, Pool
from kernlet.graph.reduction import Reduce

STEP = 1e-3  # of a finite difference, as a share of the largest value
PROBE, BEYOND_ACTIVATIONS = 1e6, 10  # what is fed to a model's ending, and what is left of it if unbounded
ROUNDING = 1e-3  # by which a probability may pass 0 or 1


class ClassifierHead(NamedTuple):
    output: Node
    pooling: Node | None  # the sum over the last feature maps, if all the rest follows from it
    dense: list[Node]  # the products after that, or else the last of all

    @staticmethod
    def of(graph: Graph) -> "ClassifierHead":
        output = graph.outputs[0]
        nodes = [node for node in graph.nodes if not node.static]
        pooling = next((node for node in reversed(nodes) if _pooled_maps(node)), None)
        if pooling and not _follows(output, pooling):
            pooling = None
        later = nodes[nodes.index(pooling) :] if pooling else nodes
        dense = [node for node in later if isinstance(node.op, MatMul | Conv) and node.inputs[1].static]
        return ClassifierHead(output, pooling, dense if pooling else dense[-1:])

    @property
    def gives_logits(self) -> bool:
        """Whether what follows its last products can leave 0..1, as a softmax or a sigmoid cannot."""
        nodes = Graph((), (self.output,)).nodes
        cuts = [node for node in nodes if isinstance(node.op, MatMul | Conv | Input) and not node.static]
        users = Graph(tuple(cuts), (self.output,)).users
        (values,) = _probed([cut for cut in cuts if users[cut] or cut is self.output], [self.output])
        return bool(((values < -ROUNDING) | (values > 1 + ROUNDING)).any())

    @property
    def features(self) -> tuple[Node, int]:
        """The feature maps and their axis of channels. Without pooling, what the last product takes."""
        if self.pooling and (maps := _pooled_maps(self.pooling)):
            return maps
        return self.dense[-1].inputs[0] if self.dense else self.output, -1

    def slopes(self, sums: Array, index: int) -> Array:
        """How a class's logit grows with each channel's sum. For one product, a column of its weights."""
        assert self.pooling is not None
        starts = [self.pooling, *self.dense]
        *values, last = evaluate(Graph((self.pooling,), tuple(starts)), [sums.reshape(self.pooling.shape)])
        slopes: Array = (np.arange(self.output.size) == index).astype(float)
        slopes = _pulled_back(Graph((starts[-1],), (self._logits(starts[-1]),)), last, slopes)
        for start, value, product in reversed(list(zip(starts[:-1], values, self.dense, strict=True))):
            (weights,) = evaluate(Graph((), product.inputs[1:]), [])
            slopes = _pulled_back(
                Graph((start,), product.inputs[:1]), value, weights.reshape(-1, len(slopes)) @ slopes
            )
        return slopes

    def _logits(self, last: Node) -> Node:
        """The last scores that are unbounded both ways: after any norm, and before the activation."""
        nodes = [last, *Graph((last,), (self.output,)).nodes]
        nodes = [node for node in nodes if node.size == self.output.size and _follows(self.output, node)]
        for node, values in zip(nodes[::-1], _probed([last], nodes[::-1]), strict=True):
            if (values > BEYOND_ACTIVATIONS).any() and (values < -BEYOND_ACTIVATIONS).any():
                return node
        return last

    @property
    def is_chain(self) -> bool:
        """Whether the pooling leads through each product in turn to a score for each class."""
        if self.pooling is None:
            return False
        starts, ends = [self.pooling, *self.dense], [*(x.inputs[0] for x in self.dense), self.output]
        return starts[-1].size == self.output.size and all(map(_follows, ends, starts))


def _probed(inputs: list[Node], outputs: list[Node]) -> list[Array]:
    """The outputs for inputs that are far from zero, on each side of it."""
    random, graph = np.random.default_rng(0), Graph(tuple(inputs), tuple(outputs))
    probes = [random.normal(0, PROBE, node.shape) for node in inputs]
    runs = (
        evaluate(graph, [(sign * x).astype(node.dtype) for x, node in zip(probes, inputs, strict=True)])
        for sign in (1, -1)
    )
    return [np.stack(pair) for pair in zip(*runs, strict=True)]


def _pooled_maps(node: Node) -> tuple[Node, int] | None:
    match node:
        case Node(Pool("add", window), (maps,), (_, 1, 1, _)) if window.size == maps.shape[1:3]:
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
