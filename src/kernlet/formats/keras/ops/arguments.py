"""How an operation gets its arguments.

A file may give a constant where a tensor belongs, or a tensor where a shape does, as in
`tf.reshape(x, [tf.shape(x)[0], -1])`. Each parameter's annotation says which it wants: a Tensor, a sequence
of them, Any for whatever was saved, or otherwise plain Python values.
"""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, TypeAlias, get_args, get_origin

import numpy as np

from kernlet.engine.dtypes import combined_dtype
from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.keras.precision import as_float, floatx
from kernlet.formats.keras.registry import Function, layer
from kernlet.formats.keras.structure import DTYPES, flatten
from kernlet.graph.core import FLOAT32, INT32
from kernlet.ops import math
from kernlet.ops.fft import COMPLEX64
from kernlet.ops.math import real
from kernlet.ops.shapes import known_extents, reshape, stack
from kernlet.support.errors import UnsupportedError

Integers: TypeAlias = int | Sequence[int]


class Weak(Tensor):
    """Integers that were Python's in the file, and so have no width of their own."""

    __slots__ = ()


def operation(
    *kinds: str, unused: Collection[str] = (), only: Mapping[str, Any] | None = None
) -> Callable[[Function], Function]:
    """Like `layer`. `unused` lists settings and keywords of the call that cannot change the result."""
    dropped = ("name", *unused)

    def register(function: Function) -> Function:
        @functools.wraps(function)
        def call(*arguments: Any, **keywords: Any) -> Any:
            given = {name: value for name, value in keywords.items() if name not in dropped}
            signature = inspect.signature(function)
            bound = signature.bind(*arguments, **given)
            for name, value in bound.arguments.items():
                bound.arguments[name] = _converted(value, signature.parameters[name])
            return function(*bound.args, **bound.kwargs)

        layer(*kinds, call_keywords=dropped, ignores=unused, only=only or {})(call)
        return function

    return register


def _converted(value: Any, parameter: inspect.Parameter) -> Any:
    wanted = parameter.annotation
    if wanted is Any or value is None:
        return value
    if wanted == Sequence[Tensor] or parameter.kind is parameter.VAR_POSITIONAL:
        return [as_tensor(item) for item in (value if isinstance(value, list | tuple) else [value])]
    if wanted in (Tensor, Tensor | None, parameter.empty):
        return as_tensor(value)
    if get_origin(wanted) is Literal and value not in get_args(wanted):
        raise UnsupportedError(f"{parameter.name}={value!r} is not implemented, only {get_args(wanted)}.")
    return as_plain(value)


def as_tensor(value: Any) -> Tensor:
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in flatten(value)):
        return stack(promote(*map(as_tensor, value)))
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise UnsupportedError(f"the constant {value!r:.60} is not made of numbers.")
    if array.dtype.kind == "f":
        return asarray(array, floatx())
    if array is value or array.dtype.kind == "b":
        return asarray(array)
    return Weak(asarray(array, INT32 if (array == array.astype(INT32)).all() else None).node)


def promote(*tensors: Tensor) -> list[Tensor]:
    """Like `math.promote`, but Python's integers take the type of the integers beside them."""
    dtype = combined_dtype(x.dtype for x in tensors if type(x) is not Weak)

    def adapted(x: Tensor) -> Tensor:
        if type(x) is not Weak or dtype.kind not in "iu":
            return x
        if (known(x) == known(x).astype(dtype)).all():
            return math.astype(x, dtype)
        raise UnsupportedError(
            f"its constant {known(x).tolist()!s:.60} does not fit {dtype} integers, and Keras would wrap it. "
            "Cast them to a wider type first, and save the model again."
        )

    return math.promote(*map(adapted, tensors))


def as_plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [as_plain(item) for item in value]
    if isinstance(value, Tensor):
        value = known_extents(value)
    return value.tolist() if isinstance(value, np.ndarray) else value


def as_real(x: Tensor) -> Tensor:
    """As floats, for a formula that would need the magnitudes of complex numbers."""
    if x.dtype.kind == "c":
        raise UnsupportedError("it is not implemented for complex numbers. Take their `abs` first.")
    return as_float(x)


def as_number(x: Tensor) -> Tensor:
    return math.astype(x, INT32) if x.dtype.kind == "b" else x


def along(x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """As in NumPy, no axis means that of the flattened tensor."""
    return (reshape(x, (x.size,)), 0) if axis is None else (x, axis)


def cast(x: Tensor, dtype: str | None) -> Tensor:
    if dtype is None:
        return x
    if dtype in ("complex64", "complex128"):
        return math.astype(x, COMPLEX64)
    held = {**DTYPES, "bfloat16": FLOAT32}.get(dtype)
    if held is None:
        raise UnsupportedError(f"the dtype {dtype!r} is not implemented.")
    is_narrow = held.kind in "iu" and held.itemsize < 4  # then TensorFlow wraps a float as it does an integer
    return math.astype(math.astype(real(x), INT32) if is_narrow else real(x), held)
