"""Reads the inputs of an op that must be known while tracing: shapes, axes and counts."""

from typing import Any

from kernlet.engine.tensor import Tensor, extents, is_known, known
from kernlet.graph.core import BOOL
from kernlet.graph.extents import is_run_time, is_same, is_symbolic


def integers(x: Tensor) -> list[int]:
    """Any of them may be an Extent."""
    items: Any = extents(x).flat
    return [item if is_symbolic(item) else int(item) for item in items]


def integer(x: Tensor) -> int:
    """TF.js takes a vector of one for a scalar, and converted graphs rely on that."""
    (item,) = integers(x)
    return item


def pairs(x: Tensor) -> list[list[int]]:
    """Before and after, for each axis."""
    items = integers(x)
    return list(map(list, zip(items[::2], items[1::2], strict=True)))


def decided(condition: Tensor) -> bool | None:
    """Whether all of it holds, or None if only the data can tell."""
    if is_known(condition):
        return bool((extents if condition.dtype == BOOL else known)(condition).all())
    if (
        is_same(condition.size, 1)
        and condition.dtype == BOOL
        and not is_run_time(value := integer(condition))
    ):
        return bool(value)
    return None
