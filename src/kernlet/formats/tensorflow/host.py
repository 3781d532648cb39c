"""For ops that NumPy and Python compute."""

import functools
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.limits import NODES
from kernlet.formats.tensorflow.registry import Function
from kernlet.graph.core import STRING, Array
from kernlet.support.errors import InputError

Item = TypeVar("Item")


def of_arrays(function: Callable[..., Array | Sequence[Array]]) -> Callable[..., list[Tensor]]:
    """For an op whose shapes follow from its inputs' values, so that it cannot be traced."""

    @functools.wraps(function)
    def call(*inputs: Tensor, **attributes: Any) -> list[Tensor]:
        results = function(*map(known, inputs), **attributes)
        return [asarray(x) for x in (results if isinstance(results, list | tuple) else [results])]

    return untraceable(call)


def untraceable(function: Function) -> Function:
    """Marks an op that reads the data with `known`, so that compiling resumes only after it."""
    vars(function)["needs_values"] = True
    return function


def needs_values(function: Callable[..., Any]) -> bool:
    return hasattr(function, "needs_values")


def groups(items: Sequence[Item], *counts: int) -> list[Sequence[Item]]:
    """An op's inputs as the lists that they make up: one for each count, and then the rest."""
    return [items[start:stop] for start, stop in pairwise([0, *accumulate(counts), None])]


def repeated(**counts: int) -> list[str]:
    """The `outputs` of an op whose results are lists."""
    NODES.check(sum(map(abs, counts.values())), "with one for each result of an op, the graph has")
    return [name for name, count in counts.items() for _ in range(count)]


def as_bytes(attribute: str) -> bytes:
    """As the file has it."""
    return attribute.encode(errors="surrogateescape")


def check_strings(*inputs: Tensor | Array) -> None:
    if others := [x.dtype for x in inputs if x.dtype != STRING]:
        raise InputError(f"it takes strings, got {others[0]}.")


def check_places(places: Array, count: int, what: str) -> None:
    if (outside := places[(places < 0) | (places >= count)]).size:
        raise InputError(f"{what} must be from 0 to {count - 1}, got {outside[0]}.")
