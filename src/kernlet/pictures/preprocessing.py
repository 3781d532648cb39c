"""What a model does to a picture before its first convolution or product, and what that proves.

The traced graph is read, not the layers, so a Rescaling, a Normalization, the ops of `preprocess_input` and
their TF.js nodes all look alike: steps that take each pixel x to gain * x + offset.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from kernlet.graph.core import Array, Graph, Node, Shape
from kernlet.graph.elementwise import Elementwise
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from kernlet.graph.products import Pool
from kernlet.pictures.scaling import Scaling

_MOVES = (Broadcast, Concat, Gather, Pad, Pool, Reshape, Slice, Transpose)  # a resize is gathers and sums
_SAMPLES = 999  # elements of each step that are looked at
_TOLERANCE = 0.01  # 1/256 passes for 1/255, and 1/128 for 1/127.5
_LEAST_MEAN = 16  # that marks 0..255. Some small data sets count from 0 to 16
_MOST_CHANNELS = 4


class _Line(NamedTuple):
    """Of the middle channel, where they differ."""

    gain: float
    offset: float

    def is_near(self, gain: float, offset: float) -> bool:
        return math.isclose(self.gain, gain, rel_tol=_TOLERANCE) and math.isclose(
            self.offset, offset, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE
        )


# The steps from one usual range to another, with the range that each starts from.
_CONVERSIONS = {
    (1 / 255, 0): Scaling.RAW,
    (1 / 255, -0.5): Scaling.RAW,
    (1 / 127.5, 0): Scaling.RAW,  # 1 is subtracted next
    (1 / 127.5, -1): Scaling.RAW,
    (255, 0): Scaling.UNIT,
    (2, -1): Scaling.UNIT,
    (127.5, 127.5): Scaling.SYMMETRIC,
    (0.5, 0.5): Scaling.SYMMETRIC,
}


@dataclass(frozen=True)
class Preprocessing:
    scaling: Scaling | None  # of the input that it was written for
    keeps_values: bool
    crops: bool
    shapes: tuple[Shape, ...]  # in which the rest of the model gets the picture

    @classmethod
    def of(cls, graph: Graph, picture: Node, channels: int) -> Self:
        ends = prepared(graph, picture)
        lines = _lines(picture, ends)
        # The first conversion decides: a model may well scale twice, as one with EfficientNet inside does.
        proofs: dict[Node, set[Scaling]] = {}
        for node, line in lines.items():
            earlier = set().union(*(proofs.get(source, ()) for source in node.inputs))
            # Inside a layer a gain means nothing: an average over 16x16 begins with a sum of 256 pixels.
            is_inside = node not in ends and all(user.origin == node.origin for user in graph.users[node])
            proofs[node] = earlier or _converted_from(None if is_inside else line)
        found = set().union(*(proofs[end] or _standardized_from(lines[end], channels) for end in ends))
        return cls(
            scaling=found.pop() if len(found) == 1 else None,
            keeps_values=all((line := lines[end]) is not None and line.is_near(1, 0) for end in ends),
            crops=any(map(_is_crop, lines)),
            shapes=tuple(end.shape for end in ends),
        )


def prepared(graph: Graph, picture: Node) -> list[Node]:
    """The picture, in each form in which the rest of the model gets it."""
    steps = _steps(graph, picture)
    return [node for node in steps if node in graph.outputs or any(x not in steps for x in graph.users[node])]


def _steps(graph: Graph, picture: Node) -> dict[Node, None]:
    """In order, the nodes that only move or pool the picture's values, or change each alone."""
    steps: dict[Node, None] = {picture: None}
    for node in graph.nodes:
        varying = [source for source in node.inputs if not source.static]
        is_lookup = isinstance(node.op, Gather) and not node.inputs[1].static
        is_simple = isinstance(node.op, (Elementwise, *_MOVES)) and not is_lookup
        if is_simple and varying and all(source in steps for source in varying):
            steps[node] = None
    return steps


def _lines(picture: Node, ends: Sequence[Node]) -> dict[Node, _Line | None]:
    """Each step's, from what it makes of plain pictures of the levels 0, 1 and 2."""
    samples: dict[Node, list[Array]] = {}

    def sampling(node: Node, inputs: Sequence[Any]) -> Any:
        value = evaluate_node(node, inputs)
        if not node.static and node.dtype.kind == "f" and node.size:
            places = np.random.default_rng(0).integers(node.size, size=_SAMPLES)
            samples.setdefault(node, []).append(value.flat[places].astype(float))
        return value

    graph = Graph((picture,), tuple(ends))
    for level in range(3):
        evaluate(graph, [np.full(picture.shape, level, picture.dtype)], sampling)
    lines = {node: _line(*samples[node]) if node in samples else None for node in graph.nodes}
    return {picture: _Line(1, 0), **lines}


@np.errstate(all="ignore")
def _line(zeros: Array, ones: Array, twos: Array) -> _Line | None:
    gains = ones - zeros
    varies = gains != 0  # padding does not
    if not varies.any() or not np.allclose((twos - ones)[varies], gains[varies], _TOLERANCE, 0):
        return None
    middle = np.argsort((zeros / gains)[varies])[varies.sum() // 2]
    return _Line(float(gains[varies][middle]), float(zeros[varies][middle]))


def _converted_from(line: _Line | None) -> set[Scaling]:
    return {scaling for step, scaling in _CONVERSIONS.items() if line and line.is_near(*step)}


def _standardized_from(line: _Line | None, channels: int) -> set[Scaling]:
    """Read as (x - mean) / deviation, a step gives away the statistics of the training pictures.

    Pixels that were centred beforehand, to -1..1 or by `caffe`, spread to both sides of zero. So a mean
    counts only if it is a whole deviation above zero. Grey has no `caffe`, and 0..255 alone reaches so far.
    """
    if line is None or line.gain <= 0:
        return set()
    mean, deviation = -line.offset / line.gain, 1 / line.gain
    if mean >= _LEAST_MEAN and deviation**2 <= mean * (255 - mean) and (channels == 1 or deviation <= mean):
        return {Scaling.RAW}
    return {Scaling.UNIT} if deviation <= mean <= 1 - deviation else set()


def _is_crop(node: Node) -> bool:
    return isinstance(node.op, Slice) and any(
        new < old and old > _MOST_CHANNELS for old, new in zip(node.inputs[0].shape, node.shape, strict=True)
    )
