"""Makes an operation's arguments what its annotations ask for."""

import inspect
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from kernlet.engine.dtypes import combined_dtype, host_array, is_number
from kernlet.engine.tensor import Operand, Tensor, asarray
from kernlet.graph.core import UNKNOWN, DType
from kernlet.support.errors import DataDependentError


class _Kind(Enum):
    TENSOR = auto()
    OPERAND = auto()  # a tensor, or a number that takes the dtype of the tensors beside it
    TENSORS = auto()
    SETTING = auto()


_KINDS: dict[Any, _Kind] = {
    Tensor: _Kind.TENSOR,
    Tensor | None: _Kind.TENSOR,
    Operand: _Kind.OPERAND,
    "Operand | None": _Kind.OPERAND,
    Sequence[Tensor]: _Kind.TENSORS,
}


def _array(value: Any, dtype: DType | None = None) -> Any:
    return value if isinstance(value, Tensor) else host_array(value, dtype)


def _traced(value: Any, dtype: DType | None = None) -> Tensor:
    if not isinstance(value, Tensor):
        return asarray(value, dtype)
    if value.dtype is UNKNOWN:
        raise DataDependentError("this result's shape depends on the data, so use it outside `jit`.")
    return value


def _setting(value: Any) -> Any:
    if type(value) is list or type(value) is tuple:
        return type(value)(map(_setting, value))
    return value.item() if isinstance(value, np.generic) else value


class Parameters:
    def __init__(self, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters.values()
        self._named = {item.name: _KINDS.get(item.annotation, _Kind.SETTING) for item in parameters}
        self._positional = [self._named[item.name] for item in parameters if item.kind < item.VAR_POSITIONAL]
        rest = (self._named[item.name] for item in parameters if item.kind is item.VAR_POSITIONAL)
        self._rest = next(rest, _Kind.SETTING)

    def convert(
        self, arguments: Sequence[Any], keywords: dict[str, Any], *, tracing: bool
    ) -> tuple[list[Any], dict[str, Any]]:
        """What stands for a tensor becomes one while tracing, and otherwise a NumPy array."""
        as_array = _traced if tracing else _array
        count, values = len(arguments), [*arguments, *keywords.values()]
        kinds = self._positional[:count] + [self._rest] * (count - len(self._positional))
        kinds += [self._named.get(name, _Kind.SETTING) for name in keywords]
        numbers, arrays = [], []
        for place, (kind, value) in enumerate(zip(kinds, values, strict=True)):
            if kind is _Kind.SETTING:
                values[place] = _setting(value)
            elif kind is _Kind.TENSORS:
                values[place] = list(map(as_array, value))
            elif kind is _Kind.OPERAND and is_number(value):
                numbers.append(place)
            elif value is not None:
                values[place] = as_array(value)
                arrays.append(values[place])
        if numbers:
            dtype = combined_dtype((x.dtype for x in arrays), (values[place] for place in numbers))
            for place in numbers:
                values[place] = as_array(values[place], dtype)
        return values[:count], dict(zip(keywords, values[count:], strict=True))
