"""Arguments as weblas takes them, checked and made into tensors."""

import math
from typing import Any

import numpy as np

from kernlet.engine.dtypes import host_array
from kernlet.engine.tensor import Operand, Tensor, asarray
from kernlet.graph.core import FLOAT32, Shape
from kernlet.ops.math import where
from kernlet.ops.shapes import reshape
from kernlet.support.errors import InputError


def check_sizes(least: int = 0, **sizes: Any) -> None:
    for name, size in sizes.items():
        if type(size) is bool or not isinstance(size, int | np.integer) or size < least:
            raise InputError(f"{name} must be a whole number from {least} up, got {size!r}.")


def factor(name: str, value: Any) -> Operand:
    """Inside `jit`, a number that is an argument is a tensor."""
    if isinstance(value, float | int | np.floating | np.integer):
        return float(value)
    if getattr(value, "shape", None) != ():
        raise InputError(f"{name} must be a number, got {type(value).__name__}.")
    return asarray(value, FLOAT32)


def addend(name: str, beta: Any, values: Any, rows: int, columns: int) -> tuple[Any, Any]:
    """sgemm's beta and C. As in BLAS, a beta of 0 means that C is not read."""
    if values is None:
        return None, None
    scale, matrix = factor("beta", beta), shaped(name, values, (1, columns), (rows, columns))
    if isinstance(scale, Tensor):
        return scale, where(scale == 0, 0, matrix)
    return scale, None if scale == 0 else matrix


def bounds(a: Any, b: Any) -> tuple[Operand, Operand]:
    return -math.inf if a is None else factor("a", a), math.inf if b is None else factor("b", b)


def shaped(name: str, values: Any, *shapes: Shape) -> Any:
    """A tensor or an array, in the first of `shapes` that it has, or whose size it has if it is flat."""
    if not isinstance(values, Tensor | np.ndarray):
        values = host_array(values)
    if values.dtype.kind not in "fiub":
        raise InputError(f"{name} must hold real numbers, got {values.dtype}.")
    for shape in shapes:
        if values.shape in (shape, (math.prod(shape),)):
            if isinstance(values, Tensor):
                return reshape(asarray(values, FLOAT32), shape)
            floats = values if values.dtype is FLOAT32 else host_array(values, FLOAT32)
            return floats.reshape(shape)
    sizes = " or ".join(map(str, dict.fromkeys(map(math.prod, shapes))))
    raise InputError(
        f"{name} needs {sizes} values, flat or in shape {' or '.join(map(str, shapes))}, "
        f"got shape {values.shape}."
    )
