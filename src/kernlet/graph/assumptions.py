"""What a trace or a compilation has taken for granted about its free extents.

Code that asks about a free extent gets the answer for the sizes at hand, and the question is noted. The
result then serves every size that would have given the same answers.
"""

import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Assumptions:
    values: Mapping[Any, int]  # of the free names
    # Traced code must not be able to tell an extent from its number. The compiler knows better: to it, two
    # extents are equal only if they always are.
    is_tracing: bool
    # Extents, by their texts.
    not_negative: dict[str, Any] = field(default_factory=dict)
    zero: dict[str, Any] = field(default_factory=dict)
    not_zero: dict[str, Any] = field(default_factory=dict)
    pinned: set[Any] = field(default_factory=set)  # the names whose numbers traced code has used
    made: list[weakref.ref[Any]] = field(default_factory=list)  # the Extents that traced code may have seen

    def conditions(self) -> list[Any]:
        """Extents, of which none may be negative."""
        zeros = [side for x in self.zero.values() for side in (x, -x)]
        return [*self.not_negative.values(), *zeros, *(x * x - 1 for x in self.not_zero.values())]

    @contextmanager
    def in_force(self) -> Iterator["Assumptions"]:
        token = ASSUMED.set(self)
        try:
            yield self
        finally:
            ASSUMED.reset(token)


ASSUMED: ContextVar[Assumptions | None] = ContextVar("assumed", default=None)


def assuming(values: Mapping[Any, int], *, is_tracing: bool = False) -> AbstractContextManager[Assumptions]:
    return Assumptions(values, is_tracing).in_force()


def assumed_values() -> Mapping[Any, int]:
    """Of the free names in what is being compiled."""
    return assumed.values if (assumed := ASSUMED.get()) else {}


def assumed_conditions() -> list[Any]:
    return assumed.conditions() if (assumed := ASSUMED.get()) else []


def assume_again(conditions: Iterable[Any]) -> None:
    """Those of code that was built before."""
    if assumed := ASSUMED.get():
        assumed.not_negative |= {x.text: x for x in conditions if not isinstance(x, int)}
