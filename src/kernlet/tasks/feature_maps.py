"""The parts of a classifier, found in its traced graph: its last feature maps, and the head after them."""

import math
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import Array, Graph, Input, Node
from kernlet.graph.evaluator import evaluate
from kernlet.graph.movement import Reshape, Transpose
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.graph.reduction import Reduce

PROBE, BEYOND_ACTIVATIONS = 1e6, 10  # what is fed to a model's ending, and what is left of it if unbounded
ROUNDING = 1e-3  # by which a probability may pass 0 or 1


class Maps(NamedTuple):
    node: Node
    axes: tuple[int, ...]  # of its samples, rows, columns and channels

    @property
    def sides(self) -> list[int]:
        return [self.node.shape[axis] for axis in self.axes[1:3]]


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

    @property
    def last_conv(self) -> Node | None:
        """Of those that give more than one row and column."""
        convs = [x for x in self._nodes if isinstance(x.op, Conv | Depthwise) and min(x.shape[1:3]) > 1]
        return convs[-1] if convs else None

    @property
    def top(self) -> list[Node]:
        """The products after the last conv that each take one vector, from which all the rest follows."""
        later = self._nodes[self._nodes.index(conv) :] if (conv := self.last_conv) else []
        products = [x for x in later if isinstance(x.op, MatMul) and x.inputs[1].static]
        return [x for x in products if x.size == x.shape[-1] and _follows(self.output, x)]

    @property
    def _nodes(self) -> list[Node]:
        return [node for node in Graph((), (self.output,)).nodes if not node.static]

    @property
    def last_maps(self) -> Maps | None:
        """Those that are averaged, or else the last conv's, after its norm, activation and shortcuts."""
        if self.pooling:
            maps, channels = self.features
            return Maps(maps, (0, 1, 2, 3) if channels == 3 else (0, 2, 3, 1))
        if (conv := self.last_conv) is None:
            return None
        found = {conv: Maps(conv, (0, 1, 2, 3))}
        for node in self._nodes:
            source = next((found[x] for x in node.inputs if x in found), None)
            if source is None or len(node.shape) != 4:
                continue
            if isinstance(node.op, Transpose):
                found[node] = Maps(node, tuple(map(node.op.axes.index, source.axes)))
            elif Maps(node, source.axes).sides == source.sides:
                found[node] = Maps(node, source.axes)
        return [*found.values()][-1]

    @property
    def logits(self) -> Node:
        """The last scores that are unbounded both ways: after any norm, and before the activation."""
        scores = [x for x in self._nodes if x.size == self.output.size and _follows(self.output, x)]
        products = [at for at, x in enumerate(scores) if isinstance(x.op, MatMul | Conv)]
        first, *later = scores[max(products, default=0) :]
        for node, values in zip(later[::-1], _probed([first], later[::-1]), strict=True):
            if (values > BEYOND_ACTIVATIONS).any() and (values < -BEYOND_ACTIVATIONS).any():
                return node
        return first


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
