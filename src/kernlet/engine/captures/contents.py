"""What is inside a container, an array or a library's object."""

import gc
import random
import sys
import weakref
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import is_dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from kernlet.engine.captures.checks import MISSING
from kernlet.engine.captures.libraries import UserCode, package_of
from kernlet.graph.core import Array

View: TypeAlias = Callable[[], Collection[Any]]  # gives some of the objects that a value holds now


def views_of(value: Any, user_code: UserCode, *, is_array: bool) -> list[View]:
    """Without the attributes of the program's own objects, which are followed by name."""
    classes = type(value).__mro__
    foreign = [kind for kind in classes if not user_code.is_own(kind)]
    views: list[View]
    if is_array:
        views = [lambda: list(value.flat)] if isinstance(value, np.ndarray) and value.dtype == object else []
    elif isinstance(value, dict):
        views = [value.keys, value.values]
    elif isinstance(value, list) and value and all(type(item) is weakref.ref for item in value):
        return []  # a library's record of its views, as in pandas, which grows with every read
    elif isinstance(value, list | tuple | set | frozenset | deque):
        views = [lambda: value]
    elif isinstance(value, ContextVar):
        views = [lambda: [value.get(MISSING)]]
    elif isinstance(value, weakref.ref):
        views = [lambda: [value()]]
    elif package_of(foreign[0].__module__) == "kernlet" and not is_dataclass(value):
        return []  # a tensor or a model, which tells the trace what it needs
    elif all(kind.__module__ in ("abc", "typing") or kind is object for kind in foreign):
        return []
    else:
        views = [partial(gc.get_referents, value)]
    # Asking for `__dict__` also makes it, which would otherwise change the referents later.
    if hasattr(value, "__dict__") and len(foreign) == len(classes):
        views.append(lambda: vars(value).values())
    return views


def is_generator(value: Any) -> bool:
    if "numpy.random" not in sys.modules:  # which is slow to import
        return isinstance(value, random.Random)
    return isinstance(value, random.Random | np.random.Generator | np.random.RandomState)


def elements_of(value: Any) -> Callable[[], Array] | None:
    """How to see it as an array, if it is one of any library's."""
    if isinstance(value, np.ndarray):
        return lambda: np.asarray(value)
    with suppress(TypeError, ValueError, BufferError):
        memoryview(value).release()
        return lambda: np.asarray(memoryview(value))
    is_ours = package_of(type(value).__module__) == "kernlet"
    if not is_ours and any(hasattr(type(value), name) for name in ("__array_interface__", "__dlpack__")):
        with suppress(TypeError, ValueError, RuntimeError):  # it is on a GPU
            np.asarray(value)
            return lambda: np.asarray(value)
    return None


def only_adds(holder: Any, method: Any) -> bool:
    return type(holder) in (list, set, deque) and method in ("append", "appendleft", "add", "extend")
