"""Checks that a value is still what a trace found, and the set of them that guards one compiled function."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import PurePath
from types import BuiltinMethodType, MethodType, NoneType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernlet.graph.core import Array, Graph, constant_value
from kernlet.support.errors import InputError

Test: TypeAlias = Callable[[], bool]

MISSING = object()
ATOMS = (int, float, complex, str, bytes, NoneType, range, PurePath, np.number, np.bool_, np.dtype)
LARGEST_ARRAY = 2**30  # bytes, which take some 0.1 s to compare
MOST_UNSETTLED = 3  # traces in a row, of which a function may need the first two to fill its own caches


class Kind(Enum):
    SETTING = auto()  # may well come back, as a flag does
    DATA = auto()
    GENERATOR = auto()  # of random numbers. It matters only if the function draws from it


class Check(NamedTuple):
    names: set[str]  # of the variables or attributes that lead to it
    kind: Kind
    holds: Test


@dataclass(slots=True)
class Captures:
    settings: list[Test]
    data: list[Test]
    unsettled: str | None = None  # something that the function reads, and that tracing it changed
    graph: int | None = None  # its outline, if it is unsettled
    streak: int = 1  # of unsettled traces that each gave another graph

    def is_current(self) -> bool:
        return self.unsettled is None and all_hold(self.settings) and all_hold(self.data)

    def may_return(self) -> bool:
        return self.unsettled is None and all_hold(self.data)

    def succeed(self, last: "Captures") -> None:
        """Refuses a function that would have to be compiled for every call."""
        is_own_doing = self.unsettled and last.unsettled and all_hold(last.settings) and all_hold(last.data)
        self.streak = last.streak + 1 if is_own_doing and self.graph != last.graph else 1
        if self.streak > MOST_UNSETTLED:
            raise InputError(
                f"a traced function's result depends on {self.unsettled!r}, which is different every time "
                "that it runs, so no compiled code can stand for it. Get that value outside the function, "
                "and pass it in as a float or an array."
            )


def outline(graph: Graph) -> int:
    """A hash of its ops and constants."""
    values = [value.tobytes() for value in map(constant_value, graph.nodes) if value is not None]
    return hash((*values, *((node.op.name, node.shape) for node in graph.nodes)))


def all_hold(tests: Iterable[Test]) -> bool:
    try:
        return all(map(operator.call, tests))
    except (AttributeError, LookupError, RuntimeError, TypeError, ValueError):  # it is gone, or is changing
        return False


def is_same(now: Any, before: Any) -> bool:
    """Equal is not enough: 1 is not 1.0 or True, and 0.0 is not -0.0."""
    if now is before:
        return True
    if type(now) is not type(before):
        return False
    if isinstance(now, float | complex | np.inexact):
        return repr(complex(now)) == repr(complex(before))
    if type(now) is tuple:
        return len(now) == len(before) and all(map(is_same, now, before))
    return isinstance(now, (*ATOMS, MethodType, BuiltinMethodType)) and bool(now == before)


def same_lookup(get: Callable[[Any, Any], Any], key: Any, value: Any) -> Test:
    return lambda: (now := get(key, MISSING)) is value or is_same(now, value)


def same_attribute(holder: Any, name: str, value: Any) -> Test:
    return lambda: (now := getattr(holder, name)) is value or is_same(now, value)


def same_items(get: Callable[[], Any]) -> Test:
    before = list(get())
    return lambda: (
        len(now := get()) == len(before)
        and (all(map(operator.is_, now, before)) or all(map(is_same, now, before)))
    )


def same_elements(name: str, get: Callable[[], Array], before: Array) -> Test:
    """Nothing tells of a write to an array, so all of it is compared."""
    if before.nbytes > LARGEST_ARRAY:
        raise InputError(
            f"a traced function may read the array {name!r}, and its {before.nbytes:,} bytes are too many to "
            f"check for changes at every call: the limit is {LARGEST_ARRAY:,}. Pass it as an argument."
        )
    layout, is_transposed = (before.shape, before.dtype), before.flags.f_contiguous
    content = (before.T if is_transposed else before).tobytes()
    is_plain = before.dtype.kind in "biufc"

    def holds() -> bool:
        now = get()
        if (now.shape, now.dtype) != layout:
            return False
        rows = now.T if is_transposed else now
        # `startswith` takes the array's own memory, with no copy.
        return content.startswith(rows.data if is_plain and rows.flags.c_contiguous else rows.tobytes())

    return holds
