"""What a jitted function may read without being passed it, and which a program is apt to replace."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from enum import Enum
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, NoneType
from typing import Any

import numpy as np

from kernlet.tensor.core import Tensor
from kernlet.tensor.trees import arrays_in

# What cannot change in place. A list or a dict may be a log, which grows with every call.
_SETTINGS = (int, str, NoneType, np.number, np.bool_, np.dtype, Enum, type, FunctionType, BuiltinFunctionType)


def watch_surroundings(function: Callable[..., Any]) -> Callable[[Sequence[Any]], Hashable]:
    """From the arguments of a call, a key that changes when a name stands for something else.

    It covers the tensors among the function's own global and enclosing names, and the tensors and settings
    among the attributes of its `self` and arguments.
    """
    plain = getattr(function, "__func__", function)
    owner = getattr(function, "__self__", function)
    cells: Sequence[CellType] = ()
    names, space = set(), {}
    if inspect.isfunction(plain):
        cells, names, space = plain.__closure__ or (), _global_names(plain.__code__), plain.__globals__

    def key(arguments: Sequence[Any]) -> Hashable:
        named = [*map(_content, cells), *map(space.get, names)]
        holders = [found for item in (owner, *arguments) if (found := getattr(item, "__dict__", None))]
        values = [value for attributes in holders for value in attributes.values()]
        tensors = [id(x) for x in (*named, *arrays_in(values)) if type(x) is Tensor]
        return *tensors, *map(tuple, holders), *map(_setting, values)

    return key


def _global_names(code: CodeType) -> set[str]:
    """With those of the functions and comprehensions inside it."""
    inner = (_global_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*inner)


def _setting(value: Any) -> Hashable:
    if isinstance(value, tuple):
        return tuple(map(_setting, value))
    if isinstance(value, float | complex):
        return repr(value)  # NaN is itself, and 0.0 is not -0.0
    return (type(value), value) if isinstance(value, _SETTINGS) else None


def _content(cell: CellType) -> Any:
    with suppress(ValueError):  # the name has no value yet
        return cell.cell_contents
    return None
