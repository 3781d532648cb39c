"""Values whose extents are known only at run time.

Such a value is a Trim of a tensor that is *padded* to the most that it can hold. An op on it is rewritten at
once into ops on the padded tensor, with a new Trim at the end. So only a host call or a graph's caller ever
reads a Trim, and all that lies between is compiled like any other graph, once. Padding holds anything at all.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kernlet.graph.building import call, part, reshaped, where
from kernlet.graph.core import INT32, Array, DType, Graph, Node, Primitive, Shape, constant
from kernlet.graph.elementwise import Cast, Elementwise
from kernlet.graph.extents import bounds, is_run_time, is_same, length, whole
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
)
from kernlet.graph.nested import HostCall
from kernlet.graph.products import Conv, Depthwise, MatMul, Pool
from kernlet.graph.reduction import Cumulative, Reduce, Sort, identity
from kernlet.graph.symbolic import node_of
from kernlet.support.errors import DataDependentError

MOST_PADDED = 2**24  # elements. Kernels go through all of them, however few are in use


@dataclass(frozen=True, eq=False)
class Trim(Primitive):
    """The start of each axis of a padded tensor. It takes that tensor, then each extent as a scalar."""

    shape: Shape

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.shape, inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0][tuple(slice(int(extent)) for extent in inputs[1:])]


def has_run_time_extents(shape: Sequence[int]) -> bool:
    return any(map(is_run_time, shape))


def padded_shape(shape: Shape) -> Shape:
    most = tuple(max(bounds(extent)[1], 1) if is_run_time(extent) else extent for extent in shape)
    if has_run_time_extents(shape) and math.prod(most) > MOST_PADDED:
        raise DataDependentError(f"the shape {shape} depends on the data, and has no bound that is of use.")
    return most


def padded(x: Node) -> Node:
    return x.inputs[0] if isinstance(x.op, Trim) else x


def resized(x: Node, shape: Shape) -> Node:
    """Cut, or filled with zeros, at the end of each axis."""
    if any(old > new for old, new in zip(x.shape, shape, strict=True)):
        x = Slice(tuple(map(whole, map(min, x.shape, shape))))(x)
    if x.shape != shape:
        x = Pad(tuple((0, new - old) for old, new in zip(x.shape, shape, strict=True)))(x)
    return x


def trimmed(x: Node, shape: Shape) -> Node:
    """The value of that shape that lies at the start of `x`."""
    x = resized(x, padded_shape(shape))
    return Trim(shape)(x, *map(node_of, shape)) if has_run_time_extents(shape) else x


def with_plain_shapes(graph: Graph) -> Graph:
    """Each Trim states the most that it holds, so that no pass has to think of Extents."""

    def rule(node: Node, original: Node) -> Node:
        return Trim(node.inputs[0].shape)(*node.inputs) if isinstance(node.op, Trim) else node

    has_any = any(isinstance(node.op, Trim) for node in graph.all_nodes())
    return graph.with_bodies(with_plain_shapes).rewrite(rule) if has_any else graph


def bounded(node: Node) -> Node:
    """A new node, rewritten if it meets a run-time extent."""
    op = node.op
    if not (any(type(x.op) is Trim for x in node.inputs) or has_run_time_extents(_extents(node))):
        return node
    if isinstance(op, HostCall) and not any(has_run_time_extents(shape) for shape, _ in op.results):
        return node
    return trimmed(_on_padded(node, padded_shape(node.shape)), node.shape)


def _extents(node: Node) -> Sequence[int]:
    match node.op:
        case Slice(ranges):
            return [*node.shape, *(kept.start for kept in ranges)]
        case Pad(widths):
            return [width for pair in widths for width in pair]
        case HostCall(types=types):
            return [extent for shape, _ in types for extent in shape]
    return node.shape


def _on_padded(node: Node, shape: Shape) -> Node:
    op, inputs = node.op, node.inputs
    match op:
        case Elementwise() | Transpose() | Cumulative():
            return op(*map(padded, inputs))
        case Conv() | Depthwise() | Pool() if not any(isinstance(x.op, Trim) for x in inputs[1:]):
            return op(*map(padded, inputs))
        case Iota():
            return _positions(shape, 0)
        case Broadcast():
            return Broadcast(shape)(padded(inputs[0]))
        case Reshape():
            return _reshape(inputs[0], node.shape)
        case Slice(ranges):
            return functools.reduce(lambda x, item: _slice(x, *item), enumerate(ranges), padded(inputs[0]))
        case Pad():
            return _pad(inputs[0], op, shape)
        case Concat(axis):
            return _concat(inputs, axis, shape)
        case Reduce(function, axis):
            return op(_masked(inputs[0], [axis], identity(function, node.dtype)))
        case Sort(axis):  # which is stable, so the padding stays last
            dtype = inputs[0].dtype
            return op(_masked(inputs[0], [axis], np.nan if dtype.kind == "f" else np.iinfo(dtype).max))
        case MatMul():
            return op(_masked(inputs[0], [-1], 0), _masked(inputs[1], [-2], 0))
        case Gather() | BatchGather() if not is_same(rows := inputs[0].shape[-2], 0):
            return op(padded(inputs[0]), _indices(inputs[1], rows, 0))
        case Scatter():  # the padding's updates go to a spare row
            table = padded(inputs[0])
            indices = _indices(inputs[1], inputs[0].shape[0], table.shape[0])
            return op(Pad(((0, 1), (0, 0)))(table), indices, padded(inputs[2]))
    raise DataDependentError(f"{op.name} cannot take a shape that depends on the data.")


def _positions(shape: Shape, axis: int) -> Node:
    """Along one axis, in a shape that broadcasts."""
    after = len(shape) - 1 - axis % len(shape)
    return constant(np.arange(int(shape[axis])).reshape(-1, *[1] * after), INT32)


def _masked(x: Node, axes: Sequence[int], value: float, given: Node | None = None) -> Node:
    """The padded `x`, or what is `given` in its place, with that value in the padding of these axes."""
    result = given or padded(x)
    for axis in axes:
        if is_run_time(x.shape[axis]):
            result = where(
                call("less", _positions(result.shape, axis), node_of(x.shape[axis])), result, value
            )
    return result


def _indices(indices: Node, rows: int, filler: int) -> Node:
    """One that points into a table's padding stays bad."""
    inside = where(call("less", padded(indices), Cast(indices.dtype)(node_of(rows))), padded(indices), -1)
    return _masked(indices, range(len(indices.shape)), filler, inside)


def _take(x: Node, axis: int, positions: Node) -> Node:
    """Those outside the axis give anything."""
    if not x.size:
        return resized(x, (*x.shape[:axis], positions.size, *x.shape[axis + 1 :]))
    order = (axis, *range(axis), *range(axis + 1, len(x.shape)))
    moved = Transpose(order)(x)
    inside = call("minimum", call("maximum", positions, 0), x.shape[axis] - 1)
    rows = Gather()(reshaped(moved, (x.shape[axis], x.size // x.shape[axis])), inside)
    return Transpose(tuple(map(order.index, range(len(order)))))(
        reshaped(rows, (positions.size, *moved.shape[1:]))
    )


def _slice(x: Node, axis: int, kept: range) -> Node:
    (most,) = padded_shape((length(kept),))
    if not is_run_time(kept.start) and kept.step > 0:
        return part(x, axis, range(x.shape[axis])[kept.start :: kept.step][:most])
    return _take(x, axis, call("add", constant(np.arange(most) * kept.step, INT32), node_of(kept.start)))


def _pad(x: Node, op: Pad, shape: Shape) -> Node:
    result = padded(x)
    for axis, ((before, after), extent) in enumerate(zip(op.widths, x.shape, strict=True)):
        if not (is_same(before, 0) and is_same(after, 0)):
            places = call("subtract", _positions(shape, axis), node_of(before))
            inside = call("logical_and", call("less_equal", 0, places), call("less", places, node_of(extent)))
            result = where(inside, _take(result, axis, reshaped(places, (places.size,))), op.value)
    return result


def _concat(inputs: Sequence[Node], axis: int, shape: Shape) -> Node:
    """The padded parts are joined, and each position then skips the padding before it."""
    parts = [resized(x, (*shape[:axis], x.shape[axis], *shape[axis + 1 :])) for x in map(padded, inputs)]
    joined = Concat(axis)(*parts)
    positions = sources = _positions(shape[axis : axis + 1], 0)
    end = padded_end = 0
    for x, room in zip(inputs[:-1], parts, strict=False):
        end, padded_end = end + x.shape[axis], padded_end + room.shape[axis]
        if is_run_time(x.shape[axis]):
            skipping = call("add", positions, node_of(padded_end - end))
            sources = where(call("less", positions, node_of(end)), sources, skipping)
    return joined if sources is positions else _take(joined, axis, sources)


def _reshape(x: Node, shape: Shape) -> Node:
    old, new = ([extent for extent in each if not is_same(extent, 1)] for each in (x.shape, shape))
    most, flat = padded_shape(shape), reshaped(padded(x), (padded(x).size,))
    is_alike = len(old) == len(new) and all(map(is_same, old, new))
    if is_alike or not has_run_time_extents([*old[1:], *new[1:]]):  # the elements keep their places
        return reshaped(resized(flat, (math.prod(most),)), most)
    number = source = constant(0, INT32)
    for axis, extent in enumerate(shape):
        number = call("add", call("multiply", number, node_of(extent)), _positions(most, axis))
    stride = 1
    for extent, room in zip(x.shape[::-1], padded(x).shape[::-1], strict=True):
        source = call("add", source, call("multiply", call("remainder", number, node_of(extent)), stride))
        number, stride = call("floor_divide", number, node_of(extent)), stride * room
    return reshaped(_take(flat, 0, reshaped(source, (source.size,))), most)
