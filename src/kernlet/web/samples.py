"""Whether a graph treats the samples of a batch each alone, so that JavaScript may run them one by one."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from kernlet.graph.core import Array, Graph, Node, constant_value
from kernlet.graph.elementwise import Elementwise
from kernlet.graph.evaluator import evaluate
from kernlet.graph.movement import Broadcast, Concat, Gather, Pad, Reshape, Slice, Transpose
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.graph.reduction import Cumulative, Reduce


def has_batch_axis(one: Graph, two: Graph) -> bool:
    """`one` and `two` are traced for that many samples."""
    return all(
        (single.shape[:1], double.shape) == ((1,), (2, *single.shape[1:]))
        for single, double in zip(one.outputs, two.outputs, strict=True)
    )


def mixes_samples(two: Graph) -> bool:
    """Each element gets a mark, with a bit for each sample that may have a part in it."""
    marks = [np.broadcast_to(_own_marks(node), node.shape) for node in two.inputs]
    results = zip(evaluate(two, marks, _marks), two.outputs, strict=True)
    return any((found & ~_own_marks(node)).any() for found, node in results)


def depends_on_position(one: Graph, two: Graph) -> bool:
    """As it would if it added each sample's number, or divided by their count."""
    random = np.random.default_rng(0)
    inputs = [random.uniform(0, 2, node.shape).astype(node.dtype) for node in two.inputs]
    apart = zip(*(evaluate(one, [x[row : row + 1] for x in inputs]) for row in range(2)), strict=True)
    return not all(
        np.allclose(together, np.concatenate(parts), rtol=1e-5, atol=1e-7, equal_nan=True)
        for together, parts in zip(evaluate(two, inputs), apart, strict=True)
    )


def _own_marks(node: Node) -> Array:
    return np.array([1, 2], np.uint8).reshape(2, *[1] * (len(node.shape) - 1))


def _united(marks: Array, axis: int | tuple[int, ...] | None = None) -> Any:
    """The axes stay, with extent 1. Without any, all the marks become one."""
    if axis is None:
        return np.bitwise_or.reduce(marks, None)
    return np.bitwise_or.reduce(marks, axis, keepdims=True)


def _marks(node: Node, inputs: Sequence[Array]) -> Array:
    match node.op:
        case Reshape() | Transpose() | Slice() | Broadcast() | Concat():
            found = node.op.evaluate(*inputs)
        case Pad(widths):
            found = np.pad(inputs[0], widths)
        case Elementwise():
            found = functools.reduce(np.bitwise_or, inputs)
        case Reduce(axis=axis) | Cumulative(axis=axis):
            found = _united(inputs[0], axis)
        case MatMul():
            found = _united(inputs[0], -1) | _united(inputs[1], -2)
        case Conv() | Depthwise() | Pool():
            found = _united(inputs[0], (1, 2, 3)) | (_united(inputs[1]) if inputs[1:] else 0)
        case Gather() if (indices := constant_value(node.inputs[1])) is not None:
            found = node.op.evaluate(inputs[0], indices)
        case Gather():
            found = _united(inputs[0]) | inputs[1][:, None]
        case _:
            found = functools.reduce(np.bitwise_or, map(_united, inputs), np.zeros((), np.uint8))
    return np.broadcast_to(found, node.shape)
