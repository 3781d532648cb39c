"""Shorthand for the passes and rules that build nodes by hand. Everything else is written on Tensors."""

from collections.abc import Sequence
from typing import TypeAlias

from kernlet.graph.core import INT32, Node, Shape, constant
from kernlet.graph.elementwise import Apply, Where
from kernlet.graph.extents import is_same_shape, whole
from kernlet.graph.movement import Gather, Reshape, Slice
from kernlet.runtime.failures import Failure

Operand: TypeAlias = Node | float


def _alike(operands: Sequence[Operand]) -> list[Node]:
    """A number takes the dtype of the node beside it."""
    dtype = next((x.dtype for x in operands if isinstance(x, Node)), INT32)
    return [x if isinstance(x, Node) else constant(x, dtype) for x in operands]


def call(function: str, *operands: Operand) -> Node:
    return Apply(function)(*_alike(operands))


def where(condition: Node, chosen: Operand, otherwise: Operand) -> Node:
    return Where()(condition, *_alike((chosen, otherwise)))


def reshaped(x: Node, shape: Shape) -> Node:
    return x if is_same_shape(x.shape, shape) else Reshape(shape)(x)


def part(x: Node, axis: int, kept: range) -> Node:
    ranges = list(map(whole, x.shape))
    ranges[axis] = kept
    return Slice(tuple(ranges))(x)


def checked(value: Node, holds: Node, failure: Failure = Failure.BAD_INDEX) -> Node:
    """The run fails unless it holds everywhere: a zero is added, from a table with no other row."""
    indices = reshaped(where(holds, 0, 1), (holds.size,))
    return call("add", value, reshaped(Gather(failure)(constant([[0]], value.dtype), indices), holds.shape))
