"""The attributes and methods of tensors, arrays, shapes and dtypes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.namespace.members import Function
from kernlet.formats.keras.namespace.operations import operations, tf
from kernlet.formats.keras.ops.arguments import as_plain
from kernlet.formats.keras.structure import flatten
from kernlet.ops import shapes

Table = dict[str, Callable[..., Any]]

OF_TENSORS: Table = {
    **dict.fromkeys(("shape", "_keras_shape"), lambda x: x.shape),
    "ndim": lambda x: x.ndim,
    "dtype": lambda x: x.dtype.name,
    "get_shape": lambda x: Function("get_shape", lambda: x.shape),
    "set_shape": lambda x: Function("set_shape", lambda shape: None),  # every shape is known already
    "T": lambda x: tf("transpose", x) if isinstance(x, Tensor) else x.T,
}
OF_SHAPES: Table = {
    **dict.fromkeys(("rank", "ndims"), len),
    "dims": list,
    "as_list": lambda shape: Function("as_list", lambda: list(shape)),
}


def _limits(dtype: str) -> Any:
    return np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)


OF_DTYPES: Table = {
    **dict.fromkeys(("name", "base_dtype", "as_numpy_dtype"), lambda dtype: dtype),
    "is_floating": lambda dtype: "float" in dtype,
    "is_integer": lambda dtype: "int" in dtype,
    "min": lambda dtype: _limits(dtype).min,
    "max": lambda dtype: _limits(dtype).max,
}


def _dimshuffle(x: Tensor, *pattern: Any) -> Tensor:
    """An "x" is a new axis, and axes that are left out must have the extent 1."""
    kept = [axis for axis in flatten(pattern) if axis != "x"]
    moved = shapes.permute_dims(x, [*kept, *(axis for axis in range(x.ndim) if axis not in kept)])
    return shapes.reshape(moved, [1 if axis == "x" else x.shape[axis] for axis in flatten(pattern)])


def _like_numpy(name: str) -> Callable[..., Any]:
    return lambda x, *arguments, **keywords: operations()[f"keras.ops.{name}"](x, *arguments, **keywords)


def _reduction(name: str) -> Callable[..., Any]:
    return lambda x, axis=None, *, keepdims=False: _like_numpy(name)(x, axis=axis, keepdims=keepdims)


def _flatten(x: Tensor, ndim: int = 1) -> Tensor:
    return shapes.reshape(x, (*x.shape[: ndim - 1], math.prod(x.shape[ndim - 1 :])))


def _reshape(x: Tensor, shape: Any, ndim: int | None = None) -> Tensor:
    return shapes.reshape(x, flatten(as_plain(shape)))


THEANO_METHODS: Table = {
    "astype": partial(tf, "cast"),
    "dimshuffle": _dimshuffle,
    "flatten": _flatten,
    "reshape": _reshape,
    "transpose": lambda x, *axes: tf("transpose", x, flatten(axes) or None),
}
for _name in "sum", "prod", "mean", "max", "min", "std", "var", "any", "all":
    THEANO_METHODS[_name] = _reduction(_name)
for _name in "argmax", "argmin", "clip", "cumsum", "dot", "repeat", "swapaxes":
    THEANO_METHODS[_name] = _like_numpy(_name)
