"""One definition for sequences, images and volumes, as the three operations that users know by name."""

import functools
from collections.abc import Callable
from typing import Any, Generic, ParamSpec

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor
from kernlet.support.errors import InputError

Parameters = ParamSpec("Parameters")

LAYOUTS = {1: "length", 2: "height, width", 3: "depth, height, width"}


class ByRank(Generic[Parameters]):
    """It calls the operation that suits its first argument, so a kernel for `conv2d` serves a model."""

    def __init__(self, name: str, function: Callable[Parameters, Tensor]) -> None:
        self.operations = tuple(_for_rank(name.format(rank), function, rank) for rank in LAYOUTS)

    def __call__(self, *arguments: Parameters.args, **keywords: Parameters.kwargs) -> Tensor:
        x: Any = arguments[0]
        return self.operations[min(max(x.ndim - 3, 0), 2)](*arguments, **keywords)


def by_rank(name: str) -> Callable[[Callable[Parameters, Tensor]], ByRank[Parameters]]:
    return functools.partial(ByRank, name)


def _for_rank(name: str, function: Callable[..., Tensor], rank: int) -> Callable[..., Tensor]:
    @functools.wraps(function)
    def checked(x: Tensor, *arguments: Any, **keywords: Any) -> Tensor:
        if x.ndim != rank + 2:
            raise InputError(f"{name} needs shape (batch, {LAYOUTS[rank]}, channels), got {x.shape}.")
        return function(x, *arguments, **keywords)

    checked.__name__ = checked.__qualname__ = name
    return operation(checked)
