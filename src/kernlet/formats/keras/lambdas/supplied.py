"""The values that the user gives for names that a file does not hold.

Their functions are trusted, and a Lambda may call them with any values. But it gets only data from them, so
it cannot reach through one to anything else.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.namespace import Function, Module
from kernlet.support.errors import UnsupportedError

Lookup: TypeAlias = Callable[[str], Any]  # which gives ABSENT for a name that it lacks

ABSENT: Any = object()


def nothing(name: str) -> Any:
    return ABSENT


@dataclass(frozen=True)
class UserFunction(Function):
    """A lookup gives a function in this form."""

    parameters: tuple[str, ...] = ()

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return _as_data(self.call(*arguments, **keywords), f"the result of {self.name}")


def look_up(lookup: Lookup, name: str) -> Any:
    value = lookup(name)
    return value if value is ABSENT or isinstance(value, Function | Module) else _as_data(value, name)


def _as_data(value: Any, what: str) -> Any:
    """A copy, as the code may change it."""
    if value is None or value is ... or isinstance(value, int | float | str | range | Tensor):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return np.array(value)[()]
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, slice):
        return slice(*_as_data([value.start, value.stop, value.step], what))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_as_data(item, what) for item in value)
    if isinstance(value, dict):
        return {_as_data(key, what): _as_data(item, what) for key, item in value.items()}
    raise UnsupportedError(
        f"reads {what}, which holds a {type(value).__name__}. A Lambda can take only numbers, text, arrays "
        "and functions from your source"
    )
