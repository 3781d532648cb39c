"""Computes the integers that a target lacks in int32, with the same results.

One of 8 or 16 bits wraps as its own type would. A wider one is checked: where it could leave int32, the run
fails as on a bad index. What depends on an input of such a type is left for the host.
"""

from typing import NamedTuple

import numpy as np

from kernlet.compiler.passes.simplification import simplify_nodes
from kernlet.compiler.target import GpuTarget, Target, has_dtype
from kernlet.graph.bounded import Trim
from kernlet.graph.building import call, checked
from kernlet.graph.core import FLOAT32, INT32, Constant, DType, Graph, Node, constant_value
from kernlet.graph.elementwise import Apply, Cast
from kernlet.graph.movement import Scatter
from kernlet.graph.nested import Result, Several, expand_composites
from kernlet.graph.products import MatMul
from kernlet.graph.reduction import Cumulative, Reduce

LARGEST = 2.0**30  # of a checked value. Its estimate is a float32, so there is room to spare.
_GROWING = ("add", "subtract", "multiply", "pow", "negative", "abs", "floor_divide", "bitwise_left_shift")


class Narrowed(NamedTuple):
    graph: Graph
    is_checked: bool


def narrow_integers(graph: Graph, target: Target | GpuTarget, *, outputs_too: bool = False) -> Narrowed:
    """A narrowed node becomes a cast of an int32 one, so whatever is not narrowed reads it as before."""

    def is_lacking(dtype: DType) -> bool:
        return dtype.kind in "iu" and not has_dtype(target, dtype)

    def has_lacking(part: Graph) -> bool:
        return any(is_lacking(node.dtype) for node in (*part.inputs, *part.all_nodes()))

    if not has_lacking(graph):
        return Narrowed(graph, False)
    held: dict[Node, Node] = {}
    is_checked = False

    def operand(node: Node) -> Node | None:
        if is_lacking(node.dtype) and (value := constant_value(node)) is not None:
            return Constant(small)() if np.array_equal(small := value.astype(INT32), value) else None
        return held.get(node) if is_lacking(node.dtype) else node

    def rule(node: Node, original: Node) -> Node:
        nonlocal is_checked
        if not any(is_lacking(x.dtype) for x in (node, *node.inputs)) or not node.inputs:
            return node
        operands = [x for x in map(operand, node.inputs) if x is not None and x.size]
        if len(operands) < len(node.inputs) or isinstance(node.op, Several | Result | Trim):
            return node
        if not is_lacking(node.dtype):
            return node.op(*operands)
        value = (Cast(INT32) if isinstance(node.op, Cast) else node.op)(*operands)
        if node.dtype.itemsize < 4:
            value = _in_range(value, node)
        elif (fits := _fits(node, operands, value)) is not None:
            value, is_checked = checked(value, fits), True
        held[result := Cast(node.dtype)(value)] = value
        return result

    graph = simplify_nodes(expand_composites(graph, lambda op: has_lacking(op.body))).rewrite(rule)
    if outputs_too:
        graph = Graph(graph.inputs, tuple(operand(node) or node for node in graph.outputs))
    return Narrowed(graph, is_checked)


def _function(node: Node) -> str:
    """Of two values, or the one with which it combines many."""
    if isinstance(node.op, Apply | Reduce | Cumulative):
        return node.op.function
    return "add" if isinstance(node.op, MatMul) or node.op == Scatter(adds=True) else ""


def _in_range(value: Node, node: Node) -> Node:
    limits, source = np.iinfo(node.dtype), node.inputs[0].dtype
    if source.kind in "fc":  # a cast from floats saturates
        return call("minimum", call("maximum", value, limits.min), limits.max)
    is_narrowing = isinstance(node.op, Cast) and not np.can_cast(source, node.dtype)
    if not (is_narrowing or _function(node) in (*_GROWING, "bitwise_invert")):
        return value
    low_bits = call("bitwise_and", call("subtract", value, limits.min), limits.max - limits.min)
    return call("add", low_bits, limits.min)


def _fits(node: Node, operands: list[Node], value: Node) -> Node | None:
    """Where `value` is sure to equal the wide `node`. None if that is everywhere."""
    conditions = []
    is_cast, function = isinstance(node.op, Cast), _function(node)
    if function in _GROWING or (is_cast and operands[0].dtype.kind in "fc"):
        conditions.append(call("less", _magnitude(node, operands), LARGEST))
    if node.dtype.kind == "u" and (is_cast or function in ("subtract", "negative", "bitwise_invert")):
        conditions.append(Apply("logical_not")(call("less", value, 0)))
    return Apply("logical_and")(conditions[0], conditions[-1]) if conditions else None


def _magnitude(node: Node, operands: list[Node]) -> Node:
    """The same computation on the operands' magnitudes, in floats, is at least as large as its result."""
    sizes = [Apply("abs")(Cast(FLOAT32)(x)) for x in operands]
    match node.op:
        case Cast() | Apply("negative" | "abs" | "floor_divide"):
            return sizes[0]
        case Apply("subtract"):
            return Apply("add")(*sizes)
        case Apply("bitwise_left_shift"):
            return Apply("multiply")(sizes[0], Apply("pow")(Constant(np.array(2, FLOAT32))(), sizes[1]))
        case Scatter():
            return node.op(sizes[0], operands[1], sizes[2])
    return node.op(*sizes)
