"""Makes loops and branches out of *open* bodies, which still read the nodes around them directly."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.graph.bounded import Trim
from kernlet.graph.building import call, checked, part, reshaped
from kernlet.graph.core import INT32, Graph, Input, Node, ancestors, constant
from kernlet.graph.elementwise import Apply
from kernlet.graph.extents import (
    Extent,
    RunTime,
    is_run_time,
    is_same,
    length,
    named,
    stepping,
    substitute,
    whole,
)
from kernlet.graph.movement import Concat, Gather, Reshape, Scatter
from kernlet.graph.nested import Cond, Scan, While
from kernlet.graph.reduction import Reduce
from kernlet.graph.symbolic import Memo, extents_of, node_of
from kernlet.runtime.failures import Failure
from kernlet.support.limits import STEPS


class _Before:
    """The nodes that were made before some moment, and that have to be passed in."""

    def __init__(self, serial: int) -> None:
        self.serial = serial

    def __contains__(self, node: Any) -> bool:
        return bool(node.serial < self.serial and not node.static and not isinstance(node.op, Trim))


def captures(outputs: Sequence[Node], serial: int) -> list[Node]:
    """What they read from before `serial`."""
    before = _Before(serial)
    return [node for node in ancestors(outputs, stop=before) if node in before]


def _invariants(body: Graph, serial: int) -> list[Node]:
    """What it reads or returns that is the same in every turn."""
    varying, before = set(body.inputs), _Before(serial)
    read: list[Node] = []
    for node in ancestors(body.outputs, stop=before):
        may_leave = node.op.repeatable and not isinstance(node.op, Trim)
        if node not in before and not (may_leave and varying.isdisjoint(node.inputs)):
            varying.add(node)
            read += node.inputs
    return [node for node in dict.fromkeys((*read, *body.outputs)) if node not in varying]


def _closed(body: Graph, shared: Sequence[Node]) -> Graph:
    inputs = (*body.inputs, *(Input(node.shape, node.dtype)() for node in shared))
    return Graph(inputs, Graph((*body.inputs, *shared), body.outputs).apply(inputs))


def scan_of(
    body: Graph, serial: int, carries: Sequence[Node], sequences: Sequence[Node], steps: int, reverse: bool
) -> list[Node]:
    """The body was traced from `serial` on. What is the same in every step is computed once."""
    shared = _invariants(body, serial)
    op = Scan(_closed(body, shared), len(carries), len(sequences), steps, reverse)
    return op.results_of(*carries, *sequences, *shared)


def while_of(body: Graph, serial: int, goes_on: Node, carries: Sequence[Node]) -> list[Node]:
    """The body gives whether to go on, then the carries. Nothing leaves it, as it may never run."""
    flag, turn = Input((), goes_on.dtype)(), Input((), INT32)()
    has_room = call("less", turn, min(STEPS.value, np.iinfo(INT32).max) - 1)
    is_fine = call("logical_or", has_room, call("logical_not", body.outputs[0]))
    counted = checked(call("add", turn, 1), is_fine, Failure.ENDLESS_LOOP)
    outputs = (call("logical_and", body.outputs[0], has_room), counted, *body.outputs[1:])
    shared = captures(outputs, serial)
    op = While(_closed(Graph((flag, turn, *body.inputs), outputs), shared), 2 + len(carries))
    return op.results_of(goes_on, constant(0, INT32), *carries, *shared)[2:]


def cond_of(condition: Node, serial: int, on_true: Sequence[Node], on_false: Sequence[Node]) -> list[Node]:
    shared = captures([*on_true, *on_false], serial)
    op = Cond(*(_closed(Graph((), tuple(outputs)), shared) for outputs in (on_true, on_false)))
    return op.results_of(condition, *shared)


def turns_in(graph: Graph) -> int:
    """Of its scans, with those inside them."""
    inside = [(node.op, sum(map(turns_in, node.op.bodies))) for node in graph.nodes]
    return sum(op.steps * (1 + turns) if isinstance(op, Scan) else turns for op, turns in inside)


def _unshaped(node: Node) -> Node:
    while isinstance(node.op, Reshape) or (isinstance(node.op, Reduce) and node.inputs[0].size == 1):
        (node,) = node.inputs
    return node


def _ends(rows: range) -> tuple[int, int]:
    """The lowest and the highest."""
    last = rows.start + (length(rows) - 1) * rows.step
    return (rows.start, last) if rows.step > 0 else (last, rows.start)


class Counting:
    """A loop as `while_of` takes it, and that is about to run a turn. If it only counts, it is a Scan.

    A *counter* is a carry that starts at a known integer, and to which each turn adds a constant.
    """

    def __init__(self, body: Graph, serial: int, carries: Sequence[Node], memo: Memo) -> None:
        self._body, self._serial, self._carries, self._memo = body, serial, carries, memo
        self._counters: dict[Node, tuple[int, int]] = {}  # each one's start and step
        self._names: dict[RunTime, Node] = {}
        for first, carry, following in zip(carries, body.inputs, body.outputs[1:], strict=True):
            if first.static and first.dtype == INT32 and is_same(first.size, 1):
                start, before, after = (extents_of(x, memo).item() for x in (first, carry, following))
                if type(step := after - before) is int:
                    self._counters[carry] = start, step
                    self._names |= dict.fromkeys(before.names, carry)

    def _line(self, extent: Any) -> tuple[int, int] | None:
        """Its value in the first turn, and what each turn adds."""
        terms = extent.terms if type(extent) is Extent else ()
        changing = (factors for factors in terms if any(is_run_time(named(x)) for x in factors))
        if any(len(factors) > 1 or factors[0] not in self._names for factors in changing):
            return None

        def in_turn(turn: int, name: Any) -> int:
            start, step = self._counters[self._names[name]] if name in self._names else (named(name), 0)
            return start + turn * step

        first, second = (substitute(extent, partial(in_turn, turn)) for turn in (0, 1))
        return first, second - first

    def _limits(self, condition: Node) -> Iterator[float | None]:
        """For each of the tests that must all hold, the number of turns that it allows."""
        node = _unshaped(condition)
        if node.op == Apply("logical_and"):
            for test in node.inputs:
                yield from self._limits(test)
        elif node.static:
            yield np.inf if extents_of(node, self._memo).all() else 1
        elif node.op in (Apply("less"), Apply("less_equal")) and node.inputs[0].dtype == INT32:
            left, right = (extents_of(x, self._memo).item() for x in node.inputs)
            match self._line(right - left + (node.op == Apply("less_equal"))):
                case gap, step:
                    yield 1 if gap <= 0 else 1 - gap // step if step < 0 else np.inf
                case _:
                    yield None
        else:
            yield None

    def turns(self) -> float | None:
        """Infinite if it never ends, and None if that takes more than counting to tell."""
        limits = list(self._limits(self._body.outputs[0]))
        finite = [limit for limit in limits if limit is not None and limit is not np.inf]
        return None if None in limits else min(finite, default=np.inf)

    def _rows(self, indices: Node, table: Node, steps: int) -> range | None:
        """The row that one index names in each turn, if those are evenly spaced and all exist."""
        line = self._line(extents_of(indices, self._memo).item()) if is_same(indices.size, 1) else None
        if not line or not line[1]:
            return None
        rows = stepping(line[0], steps, line[1])
        return rows if all(0 <= row < table.shape[0] for row in _ends(rows)) else None

    def as_scan(self, steps: int) -> list[Node]:
        """The last carries. Rows that are read in turn become sequences, and those written so are stacked."""
        body, before = self._body, _Before(self._serial)
        nodes = [node for node in ancestors(body.outputs[1:], stop=before) if node not in before]
        invariants = set(_invariants(Graph(body.inputs, body.outputs[1:]), self._serial))
        sequences = {
            node: reshaped(part(node.inputs[0], 0, rows), (steps, *node.shape))
            for node in nodes
            if node.op == Gather()
            and node.inputs[0] in invariants
            and (rows := self._rows(node.inputs[1], node.inputs[0], steps))
        }
        readers = Counter([*(source for node in nodes for source in node.inputs), *body.outputs[1:]])
        kept, stacked = {}, {}
        for carry, first, following in zip(body.inputs, self._carries, body.outputs[1:], strict=True):
            write = _unshaped(following)
            if write.op == Scatter() and _unshaped(write.inputs[0]) is carry:
                chain = Graph((carry, *write.inputs[1:]), (following,)).nodes
                rows = self._rows(write.inputs[1], write, steps)
                if rows and abs(rows.step) == 1 and all(readers[x] == 1 for x in (carry, *chain)):
                    stacked[carry] = first, write, rows
                    continue
            kept[carry] = first, following

        items = [Input(node.shape, node.dtype)() for node in sequences]
        outputs = (*(x for _, x in kept.values()), *(write.inputs[2] for _, write, _ in stacked.values()))
        outer = captures(outputs, self._serial)
        outputs = Graph((*body.inputs, *outer, *sequences), outputs).apply((*body.inputs, *outer, *items))
        firsts, step = [x for x, _ in kept.values()], Graph((*kept, *items), outputs)
        found = scan_of(step, self._serial, firsts, list(sequences.values()), steps, False)
        results = dict(zip((*kept, *stacked), found, strict=True))
        for carry, (first, write, rows) in stacked.items():
            table, new = reshaped(first, write.shape), reshaped(results[carry], (steps, write.shape[1]))
            new = part(new, 0, stepping(0 if rows.step > 0 else steps - 1, steps, rows.step))
            low, high = _ends(rows)
            after = stepping(high + 1, write.shape[0] - high - 1)
            parts = part(table, 0, whole(low)), new, part(table, 0, after)
            results[carry] = reshaped(Concat(0)(*parts), carry.shape)
        for carry, (start, stride) in self._counters.items():
            results[carry] = reshaped(node_of(start + steps * stride), carry.shape)
        return [results[carry] for carry in body.inputs]
