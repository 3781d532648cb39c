"""Traces a function with names for its free extents, and gives such a graph their values."""

import gc
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from kernlet.graph.assumptions import Assumptions, assuming
from kernlet.graph.core import Graph, Node, Shape
from kernlet.graph.extents import (
    Derived,
    Free,
    fixed_divisor,
    is_run_time,
    is_same,
    is_symbolic,
    named,
    names_in,
    substitute,
)
from kernlet.graph.nested import HostCall
from kernlet.support.errors import InputError

Result = TypeVar("Result")
Place: TypeAlias = tuple[int, int]  # an input, and one of its axes

MOST_TRACES = 4
LONGEST_PERIOD = 1024
_AXES = {
    3: ["batch", "length", "channels"],
    4: ["batch", "height", "width", "channels"],
    5: ["batch", "depth", "height", "width", "channels"],
}


class General(NamedTuple, Generic[Result]):
    result: Result
    shapes: list[Shape]  # each name is a whole extent in one of them, but for a factor and a term
    assumed: Assumptions


def trace_freely(
    trace: Callable[[list[Shape]], Result],
    shapes: Sequence[Shape],
    free: Collection[Place],
    needed: set[Place],
    ran_user_code: Callable[[Result], bool] = lambda result: False,
) -> General[Result]:
    """With as many of the `free` extents left so as it allows. Those whose numbers it uses join `needed`.

    Extents that it counts on being equal end up as one expression, so no later stage has to know why.
    """
    places = {place for place in free if place not in needed and shapes[place[0]][place[1]] > 1}
    used: set[Place] = set()  # which count only if the function takes this shape at all
    batches = {place for place in places if place[1] == 0}
    found = _refined(trace, _named(shapes, places), used, ran_user_code)
    if not found and batches != places:
        found = _refined(trace, _named(shapes, batches), used, ran_user_code)
    found = found or _traced(trace, list(shapes))
    needed |= used
    return found


def _named(shapes: Sequence[Shape], places: Collection[Place]) -> list[Shape]:
    """Batches of one size are taken to be one batch. Any other equality has to show in the trace."""

    def name(number: int, axis: int) -> int:
        shape = shapes[number]
        if axis == 0:
            number = min(other for other, at in places if at == 0 and shapes[other][0] == shape[0])
        stem = _AXES.get(len(shape), ["batch", "length", *["axis"] * len(shape)])[axis]
        return named(
            Free(f"{stem}{axis if stem == 'axis' else ''}{f'_{number}' if number else ''}", shape[axis])
        )

    return [
        tuple(name(number, axis) if (number, axis) in places else x for axis, x in enumerate(shape))
        for number, shape in enumerate(shapes)
    ]


def _traced(
    trace: Callable[[list[Shape]], Result], shapes: list[Shape], assumed: Assumptions | None = None
) -> General[Result]:
    """It gets Extents of its own, so that those which it keeps can be told from these."""
    assumed = assumed or _unassuming(shapes)
    for name in assumed.values:
        name.traced = assumed
    try:
        with assumed.in_force():
            return General(trace([tuple(_with({}, x) for x in shape) for shape in shapes]), shapes, assumed)
    finally:
        for name in assumed.values:
            name.traced = None


def _unassuming(shapes: Sequence[Shape]) -> Assumptions:
    names: list[Any] = sorted(names_in(*(x for shape in shapes for x in shape)))
    return Assumptions({name: name.typical for name in names}, is_tracing=True)


def _refined(
    trace: Callable[[list[Shape]], Result],
    shapes: list[Shape],
    used: set[Place],
    ran_user_code: Callable[[Result], bool],
) -> General[Result] | None:
    """A user's code may keep an extent, which shows only once its trace is dropped. So it runs twice."""
    for _ in range(MOST_TRACES):
        assumed, failure = _unassuming(shapes), None
        if not assumed.values:
            return _traced(trace, shapes)
        try:
            if not ran_user_code((found := _traced(trace, shapes, assumed)).result) and not assumed.zero:
                return found
            del found
        except Exception as problem:  # if the names are not to blame, the plain trace raises it again
            failure = type(problem)
        differences = [_with({}, x) for x in assumed.zero.values()]
        kept = _kept_names(assumed)
        if failure:
            free = set() if issubclass(failure, InputError) else _places(shapes, assumed.values)
            used |= {place for place in free if place[1]} or free
            return None
        if not differences and not kept:
            return None if (found := _traced(trace, shapes)).assumed.zero else found
        used |= _places(shapes, assumed.pinned | kept)
        differences += [named(name) - name.typical for name in kept]
        while differences := [x for x in differences if is_symbolic(x)]:
            solution = _solution(differences[0])
            differences = [_with(solution, x) for x in differences]
            shapes = [tuple(_with(solution, x) for x in shape) for shape in shapes]
    return None


def _places(shapes: Sequence[Shape], names: Collection[Any]) -> set[Place]:
    extents = (((number, axis), x) for number, shape in enumerate(shapes) for axis, x in enumerate(shape))
    return {place for place, x in extents if not names_in(x).isdisjoint(names)}


def _kept_names(assumed: Assumptions) -> set[Any]:
    """Of the Extents that have outlived a discarded trace, as in a log or a memo. Those become numbers."""

    def alive() -> list[Any]:
        return [x for made in assumed.made if (x := made()) is not None and not is_run_time(x)]

    for noted in assumed.zero, assumed.not_zero, assumed.not_negative:
        noted.clear()
    for generation in 0, 2:
        if alive():
            gc.collect(generation)
    names = set(names_in(*alive()))
    for extent in alive():
        extent.retire()
    return names


def _with(values: Mapping[Any, Any], extent: int) -> Any:
    return substitute(extent, lambda name: values[name] if name in values else named(name))


def _solution(difference: Any) -> dict[Any, Any]:
    """Expressions for some of its names that make it zero, and that keep their present values."""
    names = sorted(difference.names)
    for name in reversed(names):
        sign = difference.terms.get((name,))
        if sign in (1, -1) and name not in names_in(rest := difference - sign * named(name)):
            return {name: -sign * rest}
    # A skip connection needs a multiple of the strides that it bridges.
    longest = math.lcm(*_divisors(difference))
    for period in (x for x in range(2, min(longest, LONGEST_PERIOD) + 1) if longest % x == 0):
        solution = {name: _in_periods(name, period) for name in names}
        if is_same(_with(solution, difference), 0):
            return solution
    return {name: name.typical for name in names}


def _divisors(extent: Any) -> Iterator[int]:
    for factors in extent.terms:
        for factor in factors:
            if isinstance(factor, Derived) and (divisor := fixed_divisor(factor)):
                yield from (divisor, *(divisor * inner for inner in _divisors(factor.operands[0])))


def _in_periods(name: Free, period: int) -> int:
    count = -(-name.typical // period)
    return named(Free(f"{name}_by{period}", count)) * period + (name.typical - count * period)


def at_values(graph: Graph, values: Mapping[Any, int]) -> Graph:
    """With numbers in place of its free names. It has as many nodes, in the same order."""

    def number(extent: int) -> Any:
        return _with(values, extent)

    def bound(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*inputs: Any) -> Any:
            with assuming(values, is_tracing=True):  # it may have kept an extent
                return function(*inputs)

        return call

    rebuilt: dict[Node, Node] = {}
    given = set(graph.inputs)
    for node in (*graph.inputs, *graph.nodes):
        op, shape = node.op.with_extents(number), tuple(map(number, node.shape))
        if op.bodies:
            op = op.with_bodies(*(at_values(body, values) for body in op.bodies))
        if isinstance(op, HostCall):
            op = replace(op, function=bound(op.function))
        inputs = () if node in given else tuple(rebuilt[x] for x in node.inputs)
        rebuilt[node] = replace(node, op=op, inputs=inputs, shape=shape)
    return Graph(*(tuple(map(rebuilt.__getitem__, nodes)) for nodes in (graph.inputs, graph.outputs)))
