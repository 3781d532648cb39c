"""One step from a value to its attribute or item, taken without running any of the program's code."""

import inspect
from collections import OrderedDict, defaultdict
from contextlib import suppress
from types import CellType, ClassMethodDescriptorType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.captures.bytecode import Item
from kernlet.engine.captures.checks import MISSING, Test, is_same, same_attribute, same_lookup

_LAYOUT = {"shape", "dtype", "ndim", "size"}
_PLAIN_DESCRIPTORS = FunctionType, classmethod, staticmethod, ClassMethodDescriptorType, MemberDescriptorType


class Link(NamedTuple):
    value: Any
    holds: Test  # whether the step still leads there


def link_of(holder: Any, step: str | Item) -> Link | None:
    """None where only running code could tell."""
    with suppress(AttributeError, ImportError, LookupError, TypeError):
        return _item(holder, step.key) if isinstance(step, Item) else _attribute(holder, step)
    return None


def content_of(cell: CellType) -> Link:
    try:
        return Link(value := cell.cell_contents, same_attribute(cell, "cell_contents", value))
    except ValueError:  # the name has no value yet
        return Link(MISSING, lambda: cell == CellType())


def _item(holder: Any, key: Any) -> Link | None:
    if type(holder) in (dict, OrderedDict, defaultdict):
        return Link(value := holder.get(key, MISSING), same_lookup(holder.get, key, value))
    if type(holder) not in (list, tuple, np.ndarray, np.memmap) or type(key) is not int:
        return None
    value = holder[key]
    if isinstance(holder, np.ndarray) and isinstance(value, np.ndarray | np.void):  # a new view every time
        return Link(value, same_attribute(holder, "shape", holder.shape)) if holder.ndim > 1 else None
    return Link(value, lambda: (now := holder[key]) is value or is_same(now, value))


def _attribute(holder: Any, name: str) -> Link | None:
    if isinstance(holder, ModuleType):
        value = getattr(holder, name)  # which may import a submodule
    elif isinstance(holder, np.ndarray) and name in _LAYOUT:
        value = getattr(holder, name)
    elif isinstance(type(holder).__getattribute__, FunctionType):
        return None
    else:
        static = inspect.getattr_static(holder, name)
        if hasattr(type(static), "__get__") and not isinstance(static, _PLAIN_DESCRIPTORS):
            return None
        value = getattr(holder, name)
    return Link(value, same_attribute(holder, name, value))
