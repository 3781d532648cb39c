"""Small integer tensors as Extents, and Extents as nodes.

A saved graph computes its shapes with ordinary ops. Following those on Extents finds that `n` boxes and
`100 - n` zeros make 100, whatever `n` is.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from kernlet.graph.assumptions import assumed_values
from kernlet.graph.building import call, part, reshaped
from kernlet.graph.core import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT32,
    Array,
    DType,
    Node,
    Primitive,
    Shape,
    ancestors,
    constant,
    constant_value,
)
from kernlet.graph.elementwise import Apply, Cast, Where
from kernlet.graph.evaluator import evaluate_node, static_value
from kernlet.graph.extents import (
    Derived,
    Extent,
    Free,
    RunTime,
    bounds,
    is_run_time,
    is_same,
    is_symbolic,
    named,
    substitute,
    surely,
    text_of,
)
from kernlet.graph.movement import Broadcast, Concat, Reshape, Size, Slice, Transpose
from kernlet.graph.reduction import Reduce

Memo: TypeAlias = dict[Node, Array]

LARGEST = 64  # elements. A larger tensor is data
LONGEST_NAME = 200
MOST_PARTS = 256  # of an Extent. A chain of products or remainders would double them at each step
LOWEST, HIGHEST = np.iinfo(INT32).min, np.iinfo(INT32).max
EXACT = 2**24  # float32 holds every integer up to this
# These give the same whether int32 wraps before them or only after.
_RING = "add", "subtract", "negative", "multiply"


@dataclass(frozen=True, eq=False)
class Tagged(Primitive):
    """Its input, which is known to hold this run-time extent."""

    extent: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (), INT32

    def evaluate(self, *inputs: Array) -> Any:
        return inputs[0]


class _Scalar:
    """A node with the operators that `substitute` uses."""

    def __init__(self, node: Node) -> None:
        self.node = node

    def _with(self, function: str, other: Any, neutral: int) -> "_Scalar":
        if isinstance(other, _Scalar):
            return _Scalar(call(function, self.node, other.node))
        return self if other == neutral else _Scalar(call(function, self.node, other))

    __add__ = __radd__ = lambda self, other: self._with("add", other, 0)
    __mul__ = __rmul__ = lambda self, other: self._with("multiply", other, 1)
    __floordiv__ = lambda self, other: self._with("floor_divide", other, 1)  # noqa: E731


def node_of(extent: Any) -> Node:
    """An int32 scalar."""
    if not is_run_time(extent):
        return (
            Size(extent)()
            if is_symbolic(extent) and LOWEST <= extent <= HIGHEST
            else constant(int(extent), INT32)
        )

    def source(name: Free | RunTime) -> _Scalar:
        return _Scalar(name.source if isinstance(name, RunTime) else node_of(named(name)))

    return Tagged(extent)(substitute(extent, source).node)


def measured(source: Node, low: int, high: int, *ceilings: int, name: str = "") -> int:
    """The extent that an int32 scalar holds. Two of one name are the same."""
    name = name if 0 < len(name) <= LONGEST_NAME else f"n{source.serial}"
    return low if low == high else named(RunTime(name, low, high, source, ceilings))


def smaller(left: int, right: int) -> int:
    for one, other in (left, right), (right, left):
        if surely(operator.le, one, other):
            return one
    low, high = map(min, bounds(left), bounds(right))
    name = f"min({', '.join(sorted(map(text_of, (left, right))))})"
    return measured(call("minimum", node_of(left), node_of(right)), low, high, left, right, name=name)


def larger(left: int, right: int) -> int:
    return -smaller(-left, -right)


def _is_small(node: Node) -> bool:
    return node.dtype.kind in "iub" and all(type(x) is int for x in node.shape) and node.size <= LARGEST


def _is_followed(node: Node) -> bool:
    is_simple = isinstance(
        node.op, Apply | Where | Cast | Reshape | Transpose | Slice | Broadcast | Concat | Reduce
    )
    return is_simple and all(x.dtype in (INT32, BOOL) and _is_small(x) for x in (node, *node.inputs))


class _Ends:
    def __init__(self, memo: Memo) -> None:
        self.memo = memo

    def __contains__(self, node: Any) -> bool:
        return node in self.memo or not _is_followed(node)


def extents_of(last: Node, memo: Memo) -> Array:
    """Its elements, in an array of ints and Extents. A bool is 0 or 1."""
    if not _is_small(last):
        return static_value(last)
    for node in ancestors([last], stop=_Ends(memo)):
        if node not in memo:
            found = (
                _follow(node, [memo[x] for x in node.inputs]) if _is_followed(node) else _start(node, memo)
            )
            memo[node] = _filled(node, np.array(found, object))
    return memo[last]


def _start(node: Node, memo: Memo) -> Any:
    if isinstance(node.op, Tagged | Size):
        return node.op.extent
    if node.op == Cast(INT32) and node.static and assumed_values():
        with suppress(_RoundedError):
            return _truncated(node.inputs[0], memo)
    return static_value(node) if node.static else np.full(node.shape, None)


class _RoundedError(Exception):
    """A float may not be exactly the fraction that it stands for."""


class _Floats:
    """Where `_truncated` stops: at all but the small floats that are computed from others."""

    def __contains__(self, node: Any) -> bool:
        is_simple = isinstance(node.op, Apply | Cast | Reshape | Slice | Broadcast | Concat)
        return not (is_simple and all(map(_is_small_float, (node, *node.inputs))))


def _is_small_float(node: Node) -> bool:
    return node.dtype in (FLOAT32, FLOAT64) and not is_symbolic(*node.shape) and 0 < node.size <= LARGEST


def _truncated(last: Node, memo: Memo) -> Any:
    """A size that went through floats, as in `int(height * 0.5)`.

    Each float is followed as integers over a power of two. While float32 holds those, nothing is rounded.
    """
    found: dict[Node, tuple[Array, int]] = {}
    for node in ancestors([last], stop=(leaves := _Floats())):
        tops, bottom = _fractions(node, memo) if node in leaves else _computed(node, found)
        tops = np.array(tops, object)
        if bottom > EXACT or not all(-EXACT <= top <= EXACT for top in tops.flat):
            raise _RoundedError
        found[node] = tops, bottom
    if any(top < 0 for top in tops.flat):
        raise _RoundedError
    return tops // bottom


def _fractions(node: Node, memo: Memo) -> tuple[Any, int]:
    if not _is_small_float(node):
        raise _RoundedError
    if isinstance(node.op, Cast) and node.inputs[0].dtype == INT32:
        return extents_of(node.inputs[0], memo), 1
    values = static_value(node).astype(FLOAT64)
    if (
        not (abs(values) <= EXACT).all()
        or (bottom := max(x.as_integer_ratio()[1] for x in values.flat)) > EXACT
    ):
        raise _RoundedError
    return np.array(values * bottom, np.int64), bottom


def _computed(node: Node, found: dict[Node, tuple[Array, int]]) -> tuple[Any, int]:
    (first, below), (second, under) = found[node.inputs[0]], found[node.inputs[-1]]
    bottom = max(found[x][1] for x in node.inputs)
    match node.op:
        case Cast():
            return first, below
        case Apply("floor"):
            return first // below, 1
        case Apply("ceil"):
            return -(-first // below), 1
        case Apply("multiply"):
            return first * second, below * under
        case Apply("divide") if all(type(x) is int and x > 0 and x.bit_count() == 1 for x in second.flat):
            return first * (under * (largest := second.max()) // second), below * largest
        case Apply(function) if function not in _RING:
            raise _RoundedError
    return node.op.evaluate(
        *(np.array(found[x][0] * (bottom // found[x][1]), object) for x in node.inputs)
    ), bottom


def _filled(node: Node, found: Array) -> Array:
    """Where nothing is known but perhaps its bounds, an element gets a name of its own."""
    for place, item in enumerate(found.flat):
        if item is None or isinstance(item, range):
            if node.static:
                found.flat[place] = int(static_value(node).flat[place])
                continue
            element = part(reshaped(Cast(INT32)(node), (node.size,)), 0, range(place, place + 1))
            limits = _limits(node) if item is None else (item.start, item.stop)
            found.flat[place] = measured(reshaped(element, ()), *limits, name=f"n{node.serial}.{place}")
        elif type(item) is not Extent:
            found.flat[place] = int(item)
    return found


def _limits(node: Node) -> tuple[int, int]:
    """Of any of its elements. A count of what holds is at most the number of things."""
    match node.op:
        case _ if node.dtype == BOOL:
            return 0, 1
        case Reshape() | Cast() if node.inputs[0].dtype in (BOOL, INT32):
            return _limits(node.inputs[0])
        case Where() if constant_value(node.inputs[2]) is not None and not static_value(node.inputs[2]).any():
            low, high = _limits(node.inputs[1])
            return min(low, 0), max(high, 0)
        case Reduce("add", axis) if (terms := _limits(node.inputs[0])) == (0, 1):
            return 0, terms[1] * int(node.inputs[0].shape[axis])
    return LOWEST, HIGHEST


def _may_wrap(item: Any) -> bool:
    return is_run_time(item) and not LOWEST <= (ends := bounds(item))[0] <= ends[1] <= HIGHEST


def wrapped(node: Node, items: Array) -> Array:
    """An Extent is exact and int32 is not, so an element that may have overflowed is only what it holds."""
    if not _is_small(node):
        return items
    return _filled(node, np.array(np.frompyfunc(lambda x: None if _may_wrap(x) else x, 1, 1)(items), object))


def _parts(extent: Extent) -> Iterator[bool]:
    """For each number, name and division in it, whether int32 is enough for that."""
    for factors, coefficient in extent.terms.items():
        yield LOWEST <= coefficient <= HIGHEST
        for factor in factors:
            if isinstance(factor, Derived):
                dividend, divisor = factor.operands
                yield from _parts(dividend)
                yield divisor <= HIGHEST and not _may_wrap(dividend)
            else:
                yield True


def _by_rule(rule: Callable[..., Any], *items: Any) -> Any:
    """None in place of a run-time extent that is too long, or that `node_of` would get wrong."""
    result: Any = None if any(item is None for item in items) else rule(*items)
    if not is_run_time(result):
        return result
    parts = list(itertools.islice(_parts(result), MOST_PARTS))
    return result if len(parts) < MOST_PARTS and all(parts) else None


def _decided(comparison: Callable[[Any, Any], Any], opposite: Callable[[Any, Any], Any]) -> Any:
    return lambda x, y: 1 if surely(comparison, x, y) else 0 if surely(opposite, x, y) else None


def _select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if is_same(chosen, otherwise):
        return chosen
    if not is_run_time(condition):
        return chosen if condition else otherwise
    ends = [*bounds(chosen), *bounds(otherwise)]
    return range(min(ends), max(ends))


# Each gives an element, or None, or a range from the least to the most that it can be.
_RULES: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "negative": operator.neg,
    "multiply": operator.mul,
    "floor_divide": lambda x, y: x // y if type(y) is int and y else None,
    "remainder": lambda x, y: x % y if type(y) is int and y else None,
    "minimum": smaller,
    "maximum": larger,
    "less": _decided(operator.lt, operator.ge),
    "less_equal": _decided(operator.le, operator.gt),
    "equal": _decided(operator.eq, operator.ne),
    "not_equal": _decided(operator.ne, operator.eq),
    "logical_and": smaller,
    "logical_or": larger,
    "logical_not": lambda x: 1 - x,
}


def _follow(node: Node, inputs: list[Array]) -> Any:
    def each(rule: Callable[..., Any], *operands: Array) -> Array:
        result = np.empty(node.shape, object)
        for place, items in enumerate(np.broadcast(*operands)):
            result.flat[place] = _by_rule(rule, *items)
        return result

    if node.static and not any(type(item) is Extent for x in inputs for item in x.flat):
        if not assumed_values():
            return static_value(node)
        # From its inputs alone, as they may be all that is left of a comparison of free extents.
        arrays = [
            x.astype(np.int64).astype(source.dtype) for x, source in zip(inputs, node.inputs, strict=True)
        ]
        return evaluate_node(replace(node, op=node.op.with_extents(int)), arrays)
    if isinstance(node.op, Where | Cast) or (
        isinstance(node.op, Apply | Reduce) and node.op.function not in _RING
    ):
        inputs = list(map(wrapped, node.inputs, inputs))
    match node.op:
        case Apply(function):
            return each(_RULES.get(function, lambda *_: None), *inputs)
        case Cast(dtype):
            return each(functools.partial(_RULES["not_equal"], 0), *inputs) if dtype == BOOL else inputs[0]
        case Where():
            return each(smaller if _is_minimum(node) else _select, *inputs[_is_minimum(node) :])
        case Reduce(function, axis):
            rule: Any = np.frompyfunc(functools.partial(_by_rule, _RULES[function]), 2, 1)
            return (
                rule.reduce(inputs[0], axis, keepdims=True) if inputs[0].size else np.full(node.shape, None)
            )
    return node.op.evaluate(*inputs)


def _is_minimum(node: Node) -> bool:
    """`where(a < b, a, b)`"""
    condition, *choices = node.inputs
    return condition.op in (Apply("less"), Apply("less_equal")) and list(condition.inputs) == choices
