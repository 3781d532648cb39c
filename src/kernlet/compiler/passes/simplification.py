"""Constant folding, and rules that replace a node with simpler ones, or with those that have schedules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from kernlet.graph.building import call, part, where
from kernlet.graph.core import (
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Constant,
    Graph,
    Input,
    Node,
    Primitive,
    constant,
    constant_value,
)
from kernlet.graph.elementwise import Apply, Cast, Elementwise, Where
from kernlet.graph.evaluator import evaluate, evaluate_node
from kernlet.graph.extents import is_same, names_in, stepping, typical, whole
from kernlet.graph.movement import (
    BatchGather,
    Broadcast,
    Concat,
    Gather,
    Iota,
    Pad,
    Reshape,
    Scatter,
    Slice,
    Transpose,
    brings_free_extents,
)
from kernlet.graph.nested import Several
from kernlet.graph.parameters import Parameter, Weight, is_fixed, weight_of
from kernlet.graph.products import MatMul
from kernlet.graph.reduction import Reduce, Sort
from kernlet.graph.symbolic import Tagged, node_of

LONGEST_REDUCTION = 4096  # past this, one float32 sum loses digits, and one thread does too much
REDUCTION_PART = 512
COMPARED = FLOAT32, INT32, INT64
MOST_COMPARISONS = 2**20  # of every pair in a sort. More take longer than a trip to the host


def simplify_nodes(graph: Graph) -> Graph:
    return graph.rewrite(lambda node, original: simplify(node))


def simplified(x: Node, *steps: Primitive) -> Node:
    """After each of these in turn."""
    return reduce(lambda node, step: simplify(step(node)), steps, simplify(x))


def simplify(node: Node) -> Node:
    """Its inputs are simple already."""
    op = node.op
    if isinstance(op, Constant | Weight | Input | Several):
        return node
    if isinstance(op, Tagged):
        return node.inputs[0]
    if all(map(is_fixed, node.inputs)) and not brings_free_extents(op) and not _fails(node):
        return _folded(node)
    if not node.inputs:
        return node

    x = node.inputs[0]
    match op, x.op:
        case Reshape() | Broadcast() | Pad() | Reduce() | Concat(), _ if node.shape == x.shape:
            return x
        case Concat(axis), _ if len(parts := _filled(node.inputs, axis)) < len(node.inputs) and parts:
            return simplify(op(*parts))
        case Cast(dtype), _ if dtype == x.dtype:
            return x
        case Cast(dtype), Cast(between) if between == FLOAT64 and FLOAT32 in (dtype, x.inputs[0].dtype):
            return simplify(op(*x.inputs))
        case Cast(dtype), Apply("divide") if dtype == FLOAT32 and all(map(_is_whole, x.inputs)):
            return x.op(*(simplify(op(source)) for source in x.inputs))  # doubles would need the host
        case Slice(ranges), _ if ranges == tuple(map(whole, x.shape)):
            return x
        case Transpose(axes), _ if axes == tuple(range(len(axes))):
            return x
        case Transpose(outer_axes), Transpose(inner_axes):
            return simplify(Transpose(tuple(inner_axes[axis] for axis in outer_axes))(*x.inputs))
        case Elementwise() | Pad() | Concat(), _ if sunk := _sink_transpose(node):
            return sunk
        case Reshape(), Reshape():
            return simplify(op(*x.inputs))
        case Pad(outer, value), Pad(inner, inner_value) if value == inner_value:
            widths = tuple((a[0] + b[0], a[1] + b[1]) for a, b in zip(outer, inner, strict=True))
            return Pad(widths, value)(*x.inputs)
        case Reduce(is_short=False) as long, _ if _is_long(x.shape[long.axis]):
            return _reduce_in_parts(long, x)
        case BatchGather(), _:
            return _flat_gather(*node.inputs)
        case MatMul(), _ if node.dtype in (INT32, INT64):
            return _integer_product(*node.inputs)
        case Sort(axis), _ if 0 < node.size * node.shape[axis] <= MOST_COMPARISONS and x.dtype in COMPARED:
            return _sort_by_counting(x, axis)
    return node


def _filled(parts: Sequence[Node], axis: int) -> list[Node]:
    return [x for x in parts if not is_same(x.shape[axis], 0)]


def _is_long(extent: int) -> bool:
    """Parts are right for any extent, so only doing without them is an assumption. A free area soon grows."""
    return len(names_in(extent)) > 1 or typical(extent) > LONGEST_REDUCTION or extent > LONGEST_REDUCTION


def _fails(node: Node) -> bool:
    """A bad index is left for the run to meet, as it may lie in a branch or a loop that is never entered."""
    if not isinstance(node.op, Gather | BatchGather | Scatter):
        return False
    (indices,) = evaluate(Graph((), (node.inputs[1],)), [])
    return bool(((indices < 0) | (indices >= node.inputs[0].shape[-2])).any())


def _folded(node: Node) -> Node:
    values = list(map(constant_value, node.inputs))
    if not isinstance(node.op, Parameter) and all(value is not None for value in values):
        return Constant(evaluate_node(node, values))()
    return node if isinstance(node.op, Broadcast) else weight_of(node)()


def _is_whole(node: Node) -> bool:
    """Whether it holds integers as floats."""
    if (value := constant_value(node)) is not None:
        return bool((np.abs(value) < 2**63).all() and (value == np.trunc(value)).all())
    return isinstance(node.op, Cast) and node.inputs[0].dtype.kind in "iu"


def _sink_transpose(node: Node) -> Node | None:
    """The same op before a transpose that its operands share, instead of after it.

    Channels-first layers are wrapped in transposes. Once those meet they cancel, and the layers can fuse.
    """
    varying = [source for source in node.inputs if not is_fixed(source)]
    shared = varying[0].op
    if not isinstance(shared, Transpose) or len(shared.axes) != len(node.shape):
        return None
    if any(source.op != shared or not source.inputs[0].inputs for source in varying):
        return None  # with nothing before it to fuse with, the op may as well do the transposing
    back = Transpose(tuple(map(shared.axes.index, range(len(shared.axes)))))
    op = node.op
    if isinstance(op, Pad):
        op = Pad(tuple(op.widths[axis] for axis in back.axes), op.value)
    elif isinstance(op, Concat):
        op = Concat(shared.axes[op.axis])

    def turned_back(source: Node) -> Node:
        missing = len(node.shape) - len(source.shape)
        return simplify(back(simplify(Reshape((1,) * missing + source.shape)(source))))

    return shared(simplify(op(*map(turned_back, node.inputs))))


def _positions(count: int, *ones: int) -> Node:
    return simplify(Reshape((count, *ones))(simplify(Iota(count)())))


def _flat_gather(tables: Node, indices: Node) -> Node:
    """One table of all the rows. A bad index stays bad, and does not reach into the next sample."""
    batch, rows, columns = tables.shape
    bad, limit = constant(-1, INT32), node_of(rows)
    starts = simplify(call("multiply", _positions(batch, 1), limit))
    is_valid = Apply("logical_and")(Apply("less")(bad, indices), Apply("less")(indices, limit))
    flat = Reshape((indices.size,))(Where()(is_valid, Apply("add")(indices, starts), bad))
    table = simplify(Reshape((batch * rows, columns))(tables))
    return Reshape((*indices.shape, columns))(Gather()(table, flat))


def _integer_product(left: Node, right: Node) -> Node:
    """Tiles hold floats, so this is a sum of elementwise products, which fuse into one kernel."""
    *batch, depth, columns = right.shape
    swapped = Transpose((*range(len(batch)), len(batch) + 1, len(batch)))(right)
    rows = Reshape((*left.shape[:-1], 1, depth))(left)
    products = Apply("multiply")(rows, Reshape((*batch, 1, columns, depth))(swapped))
    sums = simplify(Reduce("add", len(products.shape) - 1)(products))
    return Reshape(sums.shape[:-1])(sums)


def _sort_by_counting(x: Node, axis: int) -> Node:
    """An element's rank is the number of those that go before it."""
    order = (*range(axis), *range(axis + 1, len(x.shape)), axis)
    rows = simplify(Transpose(order)(x))
    *batch, count = rows.shape
    across, down = _positions(count), _positions(count, 1)

    def totals(terms: Node) -> Node:
        return Reduce("add", len(batch) + 1)(terms)

    others, own = Reshape((*batch, 1, count))(rows), Reshape((*batch, count, 1))(rows)
    is_less, is_tied = call("less", others, own), call("equal", others, own)
    if x.dtype.kind == "f":  # NaN goes last
        is_less = where(call("isnan", own), call("logical_not", call("isnan", others)), is_less)
        is_tied = where(call("isnan", own), call("isnan", others), is_tied)
    ranks = totals(Cast(INT32)(where(is_tied, call("less", across, down), is_less)))
    indices = totals(where(call("equal", Reshape((*batch, 1, count))(ranks), down), across, 0))
    return simplify(Transpose(tuple(map(order.index, range(len(order)))))(Reshape(rows.shape)(indices)))


def _reduce_in_parts(op: Reduce, x: Node) -> Node:
    before, extent, after = x.shape[: op.axis], x.shape[op.axis], x.shape[op.axis + 1 :]
    # Without a remainder, what makes the terms can fuse with their sum.
    sizes = range(REDUCTION_PART, REDUCTION_PART // 4, -1)
    size = next((n for n in sizes if is_same(extent % n, 0)), REDUCTION_PART)
    parts, remainder = divmod(extent, size)

    def section(start: int, count: int) -> Node:
        return simplify(part(x, op.axis, stepping(start, count)))

    short = replace(op, is_short=True)
    grouped = Reshape((*before, parts, size, *after))(section(0, extent - remainder))
    partial = Reshape((*before, parts, *after))(Reduce(op.function, op.axis + 1)(grouped))
    if remainder:
        partial = Concat(op.axis)(partial, short(section(extent - remainder, remainder)))
    return _reduce_in_parts(op, partial) if partial.shape[op.axis] > LONGEST_REDUCTION else short(partial)
