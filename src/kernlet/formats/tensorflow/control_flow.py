"""Loops and branches over a graph's values, which are tensors and lists of them.

What the shapes decide is simply followed, and so are a loop's first turns: many loops have no more, and
theirs may do what a compiled body cannot. The rest becomes a Scan, a While or a Cond.
"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

from kernlet.engine.control import Turn, cond
from kernlet.engine.tensor import Tensor
from kernlet.formats.tensorflow.arguments import decided
from kernlet.formats.tensorflow.tensor_list import TensorList
from kernlet.ops import reductions
from kernlet.support.errors import DataDependentError, InputError, ModelFormatError

Value: TypeAlias = Tensor | TensorList
Values: TypeAlias = Sequence[Any]

FOLLOWED_TURNS = 2
# What tracing raises for work that may never be done, or that is valid for the data that does come.
UNTRACEABLE = DataDependentError, InputError, ModelFormatError


def _as_tensor(value: Any, like: Any = None) -> Tensor:
    """A list that is still empty has items `like` those of another."""
    if isinstance(value, TensorList):
        return value.stacked(like.item_shape(None) if isinstance(like, TensorList) else None)
    if not isinstance(value, Tensor):
        raise DataDependentError("whether a value exists depends on the data.")
    return value


def _restored(x: Tensor, like: Any) -> Value:
    return like.holding(x) if isinstance(like, TensorList) else x


def branch(condition: Tensor, on_true: Callable[[], Values], on_false: Callable[[], Values]) -> Values:
    if (holds := decided(condition)) is not None:
        return (on_true if holds else on_false)()
    forms: list[Any] = []

    def traced(function: Callable[[], Values]) -> Callable[[], list[Tensor]]:
        def tensors() -> list[Tensor]:
            forms[:] = function()
            return list(map(_as_tensor, forms))

        return tensors

    try:
        results = cond(reductions.all(condition), traced(on_true), traced(on_false))
    except UNTRACEABLE as problem:
        raise DataDependentError(f"a branch depends on the data: {problem}") from problem
    return list(map(_restored, results, forms))


def iterate(
    condition: Callable[[Values], Tensor],
    body: Callable[[Values], Values],
    values: Values,
    on_turn: Callable[[Values], None] = lambda values: None,
    *,
    may_compile: bool = True,
) -> Values:
    """`on_turn` is called before each turn that is followed."""
    earlier = first = values
    for count in itertools.count():
        goes_on = condition(values)
        if (holds := decided(goes_on)) is None:
            try:
                turn, merged = _traced_turn(condition, body, values, earlier)
            except UNTRACEABLE as problem:
                raise DataDependentError(f"a loop's end depends on the data: {problem}") from problem
            return merged(turn.repeated(reductions.all(goes_on)))
        if not holds:
            break
        if count == FOLLOWED_TURNS and may_compile:
            with suppress(*UNTRACEABLE):
                turn, merged = _traced_turn(condition, body, values, earlier, first)
                if (results := turn.counted()) is not None:
                    return merged(results)
        on_turn(values)
        earlier, values = values, body(values)
    return values


def _is_unchanged(before: Any, after: Any) -> bool:
    return before is after or (
        isinstance(before, Tensor) and isinstance(after, Tensor) and before.node is after.node
    )


class _MoreCarriesError(Exception):
    pass


def _traced_turn(
    condition: Callable[[Values], Tensor],
    body: Callable[[Values], Values],
    values: Values,
    earlier: Values,
    first: Values = (),
) -> tuple[Turn, Callable[[Sequence[Tensor]], Values]]:
    """With what puts carries in their places among the values.

    A graph passes its weights and limits round a loop too. Only what is seen to change is carried.
    Where the `first` values fit this turn as well, the loop starts again from those.
    """
    carried = {place: _as_tensor(x) for place, x in enumerate(values) if not _is_unchanged(earlier[place], x)}

    def merged(carries: Sequence[Tensor]) -> Values:
        given = dict(zip(carried, carries, strict=True))
        return [_restored(given[place], x) if place in given else x for place, x in enumerate(values)]

    def step(*carries: Tensor) -> list[Tensor]:
        following = body(merged(carries))
        pairs = enumerate(zip(values, following, strict=True))
        if more := {
            at: _as_tensor(x, y) for at, (x, y) in pairs if at not in carried and not _is_unchanged(x, y)
        }:
            carried.update(more)
            raise _MoreCarriesError
        return [reductions.all(condition(following)), *(_as_tensor(following[place]) for place in carried)]

    while True:
        with suppress(_MoreCarriesError):
            turn = Turn.of(step, list(carried.values()))
            break
    if first and all(at in carried or _is_unchanged(x, values[at]) for at, x in enumerate(first)):
        with suppress(*UNTRACEABLE):
            turn = turn.restarted([_as_tensor(first[at], values[at]) for at in carried])
    return turn, merged
