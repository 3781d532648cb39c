"""Loops and branches in the graph that is being traced. Their functions may use tensors from outside."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

from kernlet.engine.context import CONTEXT
from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import trace
from kernlet.graph.bounded import Trim, padded, resized, trimmed
from kernlet.graph.core import Graph, Node, next_serial
from kernlet.graph.extents import bounds, is_same
from kernlet.graph.loops import Counting, captures, cond_of, scan_of, turns_in, while_of
from kernlet.graph.nested import types_of
from kernlet.graph.symbolic import measured, node_of
from kernlet.support.errors import DataDependentError, InputError
from kernlet.support.limits import STEPS


def _fixed(nodes: Sequence[Node]) -> Sequence[Node]:
    if any(isinstance(node.op, Trim) for node in nodes):
        raise DataDependentError("a loop cannot carry a tensor whose shape depends on the data.")
    return nodes


def scan(
    step: Callable[[list[Tensor], list[Tensor]], tuple[Sequence[Tensor], Sequence[Tensor]]],
    carries: Sequence[Tensor],
    sequences: Sequence[Tensor],
    *,
    reverse: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """Loop `step(carries, items) -> (carries, outputs)` over the first axis of the sequences.

    Gives the last carries and the stacked outputs, which keep their steps' positions under `reverse` too.
    """
    count, given = len(carries), _fixed([x.node for x in (*carries, *sequences)])

    def flat_step(*arguments: Tensor) -> list[Tensor]:
        next_carries, outputs = step(list(arguments[:count]), list(arguments[count:]))
        return [*next_carries, *outputs]

    serial = next_serial()
    body = trace(flat_step, [*types_of(given[:count]), *((x.shape[1:], x.dtype) for x in sequences)])
    _fixed(body.outputs)
    results = scan_of(body, serial, given[:count], given[count:], sequences[0].shape[0], reverse)
    return list(map(Tensor, results[:count])), list(map(Tensor, results[count:]))


@dataclass(frozen=True)
class Turn:
    """The body of a loop. It gives one bool, whether another turn follows, and then the next carries."""

    body: Graph
    serial: int
    carries: Sequence[Node]

    @staticmethod
    def of(function: Callable[..., Sequence[Tensor]], carries: Sequence[Tensor]) -> "Turn":
        firsts, serial = _fixed([x.node for x in carries]), next_serial()
        body = trace(function, types_of(firsts))
        if types_of(_fixed(body.outputs[1:])) != types_of(firsts):
            raise InputError(
                f"a loop's carries change from {types_of(firsts)} to {types_of(body.outputs[1:])}."
            )
        return Turn(body, serial, firsts)

    def restarted(self, carries: Sequence[Tensor]) -> "Turn":
        """From other first carries, if they have the same types."""
        firsts = _fixed([x.node for x in carries])
        return replace(self, carries=firsts) if types_of(firsts) == types_of(self.carries) else self

    def repeated(self, goes_on: Tensor) -> list[Tensor]:
        """The last carries. `goes_on` says whether there is a first turn."""
        return list(map(Tensor, while_of(self.body, self.serial, goes_on.node, self.carries)))

    def counted(self) -> list[Tensor] | None:
        """The same after a first turn that is sure, if counting tells how many follow."""
        state = CONTEXT.get().trace
        assert state is not None
        counting = Counting(self.body, self.serial, self.carries, state.extents)
        if (turns := counting.turns()) is None:
            return None
        STEPS.check(turns, "a loop would run for")
        results = counting.as_scan(cast(int, turns))
        inside = Graph(tuple(captures(results, self.serial)), tuple(results))
        STEPS.check(turns_in(inside), "its loops would run for")
        return list(map(Tensor, results))


def cond(
    condition: Tensor, on_true: Callable[[], Sequence[Tensor]], on_false: Callable[[], Sequence[Tensor]]
) -> list[Tensor]:
    """Only one of them runs. An extent in which their results differ is known only then."""
    serial = next_serial()
    branches = [[x.node for x in branch()] for branch in (on_true, on_false)]
    if len({tuple((len(x.shape), x.dtype) for x in results) for results in branches}) > 1:
        raise InputError(f"one branch gives {types_of(branches[0])}, and the other {types_of(branches[1])}.")
    pairs = list(zip(*branches, strict=True))
    open_axes = [
        (place, axis)
        for place, (one, other) in enumerate(pairs)
        for axis, extents in enumerate(zip(one.shape, other.shape, strict=True))
        if not is_same(*extents)
    ]
    rooms = [tuple(map(max, padded(one).shape, padded(other).shape)) for one, other in pairs]
    outputs = [
        [*map(resized, map(padded, results), rooms), *(node_of(results[x].shape[y]) for x, y in open_axes)]
        for results in branches
    ]
    found, shapes = cond_of(condition.node, serial, *outputs), [list(x.shape) for x in branches[0]]
    for (place, axis), count in zip(open_axes, found[len(pairs) :], strict=True):
        ends = [end for x in pairs[place] for end in bounds(x.shape[axis])]
        shapes[place][axis] = measured(count, min(ends), max(ends))
    return [Tensor(trimmed(x, tuple(shape))) for x, shape in zip(found, shapes, strict=False)]
