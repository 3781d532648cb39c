"""Computes what is real from the parts of complex numbers, as no kernel and no gradient has a complex type.

A complex node stays as it is, and its parts are noted. Only a real node, such as its `abs`, then reads
those. So whatever needs the complex value itself still gets it from NumPy, and the rest of them are dropped.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from kernlet.graph.building import call, where
from kernlet.graph.core import Graph, Input, Node, constant
from kernlet.graph.elementwise import Apply, Cast, Complex, Where
from kernlet.graph.extents import is_same_shape
from kernlet.graph.markers import Stopped
from kernlet.graph.movement import (
    BatchGather,
    Broadcast,
    Concat,
    Gather,
    Pad,
    Reshape,
    Scatter,
    Slice,
    Transpose,
)
from kernlet.graph.nested import Control, Loop, Result, Scan, expand_composites
from kernlet.graph.products import MatMul
from kernlet.graph.reduction import Cumulative, Reduce

_MOVING = Reshape | Transpose | Slice | Broadcast | Concat | Gather | BatchGather | Scatter | Where | Stopped

add, subtract, multiply, divide = (partial(call, name) for name in ("add", "subtract", "multiply", "divide"))


class Parts(NamedTuple):
    real: Node
    imag: Node


def split_complex(graph: Graph) -> Graph:
    if not _has_complex(graph):
        return graph
    held: dict[Node, Parts] = {}

    def parts_of(x: Node) -> Parts:
        """What is not complex, such as an index, serves both parts."""
        if x.dtype.kind != "c":
            return Parts(x, x)
        return held.get(x) or Parts(call("real", x), call("imag", x))

    def rule(node: Node, original: Node) -> Node:
        sources = [x for x in node.inputs if x.dtype.kind == "c"]
        varying = [x for x in sources if not x.static]
        if node.static or (varying and not any(x in held for x in varying)):
            return node  # its operands are in NumPy's hands anyway
        if node.dtype.kind != "c":
            return (_real_result(node, *map(parts_of, sources)) if sources else None) or node
        if parts := _complex_result(node, *map(parts_of, node.inputs)):
            held[node] = Parts(*(_spread(x, node) for x in parts))
        return node

    return expand_composites(graph, lambda op: _has_complex(op.body)).rewrite(_pass_parts).rewrite(rule)


def _has_complex(graph: Graph) -> bool:
    return any(node.dtype.kind == "c" for node in chain(graph.inputs, graph.all_nodes()))


def _pass_parts(node: Node, original: Node) -> Node:
    """A loop or a branch takes and gives two real values for each complex one."""
    match op := node.op:
        case Control() if any(map(_has_complex, op.bodies)):
            op = op.with_bodies(*(split_complex(_on_parts(body)) for body in op.bodies))
            if isinstance(op, Loop):
                carries, rest = node.inputs[: op.carries], node.inputs[op.carries :]
                op = replace(op, carries=len(_apart(carries)))
            if isinstance(op, Scan):
                op = replace(op, sequences=len(_apart(rest[: op.sequences])))
            return op(*_apart(node.inputs))
        case Result(index) if isinstance(source := original.inputs[0].op, Control):
            place = index + sum(dtype.kind == "c" for _, dtype in source.results[:index])
            first = Result(place)(*node.inputs)
            return Complex()(first, Result(place + 1)(*node.inputs)) if original.dtype.kind == "c" else first
    return node


def _apart(nodes: Sequence[Node]) -> list[Node]:
    return [y for x in nodes for y in ((call("real", x), call("imag", x)) if x.dtype.kind == "c" else [x])]


def _on_parts(body: Graph) -> Graph:
    inputs = [[Input(part.shape, part.dtype)() for part in _apart([x])] for x in body.inputs]
    outputs = body.apply([Complex()(*parts) if len(parts) > 1 else parts[0] for parts in inputs])
    return Graph(tuple(chain(*inputs)), tuple(_apart(outputs)))


def _spread(part: Node, like: Node) -> Node:
    return part if is_same_shape(part.shape, like.shape) else Broadcast(like.shape)(part)


def _real_result(node: Node, z: Parts, *others: Parts) -> Node | None:
    match node.op:
        case Apply("real"):
            return z.real
        case Apply("imag"):
            return z.imag
        case Apply("abs"):
            return _magnitude(z)
        case Apply("isnan" | "isinf" | "not_equal"):
            return call("logical_or", *map(node.op, z, *others))
        case Apply("isfinite" | "equal"):
            return call("logical_and", *map(node.op, z, *others))
        case Cast(dtype):
            return call("logical_or", *map(node.op, z)) if dtype.kind == "b" else node.op(z.real)
    return None


def _complex_result(node: Node, *operands: Parts) -> Parts | None:
    match op := node.op:
        case Complex():
            return Parts(*node.inputs)
        case Cast():
            cast = Cast(np.finfo(node.dtype).dtype)
            real, imag = map(cast, operands[0])
            return Parts(real, imag if node.inputs[0].dtype.kind == "c" else constant(0, cast.dtype))
        case Pad(value=value):
            (z,) = operands
            return Parts(replace(op, value=value.real)(z.real), replace(op, value=value.imag)(z.imag))
        case Apply("add" | "subtract" | "negative") | Reduce("add") | Cumulative("add"):
            return Parts(*map(op, *operands))
        case Apply("multiply") | MatMul():
            return _product(op, *operands)
        case Apply(function) if function in _FUNCTIONS:
            return _FUNCTIONS[function](*operands)
    return Parts(*map(op, *operands)) if isinstance(op, _MOVING) else None


def _product(times: Callable[[Node, Node], Node], z: Parts, w: Parts) -> Parts:
    return Parts(
        subtract(times(z.real, w.real), times(z.imag, w.imag)),
        add(times(z.real, w.imag), times(z.imag, w.real)),
    )


def _magnitude(z: Parts) -> Node:
    """The choice changes no value. It gives silence a gradient of 0, where `hypot` has NaN."""
    size = call("hypot", *z)
    return where(call("equal", size, 0), 0, size)


def _quotient(z: Parts, w: Parts) -> Parts:
    """Smith's way, which squares nothing that could overflow."""
    is_flat = call("less_equal", call("abs", w.imag), call("abs", w.real))
    large, small = where(is_flat, *w), where(is_flat, w.imag, w.real)
    first, second = where(is_flat, *z), where(is_flat, z.imag, z.real)
    is_zero = call("logical_and", is_flat, call("equal", large, 0))
    ratio = divide(small, where(is_zero, 1, large))
    real, imag = add(first, multiply(second, ratio)), subtract(second, multiply(first, ratio))
    imag = where(is_flat, imag, call("negative", imag))
    divisor = where(is_zero, 0, add(large, multiply(small, ratio)))
    return Parts(divide(where(is_zero, z.real, real), divisor), divide(where(is_zero, z.imag, imag), divisor))


def _exp(z: Parts) -> Parts:
    size = call("exp", z.real)
    is_real_infinity = call("logical_and", call("isinf", size), call("equal", z.imag, 0))
    return Parts(
        multiply(size, call("cos", z.imag)), multiply(where(is_real_infinity, 1, size), call("sin", z.imag))
    )


def _sign(z: Parts) -> Parts:
    size = _magnitude(z)
    return Parts(*(where(call("equal", size, 0), 0, divide(x, size)) for x in z))


_FUNCTIONS: dict[str, Callable[..., Parts]] = {
    "conj": lambda z: Parts(z.real, call("negative", z.imag)),
    "divide": _quotient,
    "exp": _exp,
    "log": lambda z: Parts(call("log", _magnitude(z)), call("atan2", z.imag, z.real)),
    "sign": _sign,
}
