"""The float type in which each layer computes. It is float64 or float32, which also stands for the halves."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.graph.core import FLOAT32, FLOAT64, DType
from kernlet.ops.math import astype

_FLOATX: ContextVar[DType] = ContextVar("floatx", default=FLOAT32)


def floatx() -> DType:
    """That of the layer being called."""
    return _FLOATX.get()


def as_floatx(x: Tensor) -> Tensor:
    return astype(x, floatx())


def as_float(x: Tensor) -> Tensor:
    """Floats stay as they are. Integers of 64 bits need doubles."""
    if x.dtype.kind in "fc":
        return x
    return astype(x, FLOAT64) if x.dtype.itemsize == 8 else as_floatx(x)


def with_floatx(dtype: DType, function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    token = _FLOATX.set(dtype)
    try:
        return function(*arguments, **keywords)
    finally:
        _FLOATX.reset(token)
