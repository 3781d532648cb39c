"""The arrays of graphs and checkpoints."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.dialect import NUMBERS, REFERENCE, TENSORFLOW
from kernlet.graph.core import STRING, UNKNOWN, Array, DType
from kernlet.support.errors import UnsupportedError

_HALVES = {NUMBERS["HALF"], NUMBERS["BFLOAT16"]}


def shape_of(shape: Any) -> tuple[int | None, ...] | None:
    return None if shape.unknown_rank else tuple(None if axis.size < 0 else axis.size for axis in shape.dim)


def fixed_shape(shape: Any) -> tuple[int, ...]:
    if min(extents := [axis.size for axis in shape.dim], default=0) < 0:
        raise damaged(f"an array has shape {extents}")
    return tuple(extents)


def dtype_of(number: int) -> DType:
    return TENSORFLOW.dtype(number % REFERENCE)


def stored_dtype(number: int) -> DType:
    """Halves are stored as their bits."""
    if (dtype := dtype_of(number)) == UNKNOWN:
        raise UnsupportedError(
            f"the model holds an array of TensorFlow's dtype {number}, which is not implemented."
        )
    return np.dtype("<u2") if number in _HALVES else dtype


def from_stored(array: Array, number: int) -> Array:
    if number == NUMBERS["BFLOAT16"]:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return array.view(np.float16).astype(np.float32) if number in _HALVES else array


def array_of(tensor: Any, on_fill: Callable[[int], None]) -> Array:
    """A list of elements may stop early, and its last one then fills the rest. `on_fill` gets its bytes."""
    shape, dtype = fixed_shape(tensor.tensor_shape), stored_dtype(tensor.dtype)
    if content := tensor.tensor_content:
        return from_stored(np.frombuffer(content, dtype).reshape(shape), tensor.dtype)
    listed = next((values for field, values in tensor.ListFields() if field.name.endswith("_val")), ())
    first = np.array(list(listed), dtype if dtype.kind != "c" else np.finfo(dtype).dtype)
    first = first.view(dtype) if dtype.kind == "c" else first
    on_fill(max(math.prod(shape) - len(first), 0) * dtype_of(tensor.dtype).itemsize)
    whole = np.empty(math.prod(shape), dtype)
    whole[len(first) :] = first[-1] if len(first) else b"" if dtype == STRING else 0
    whole[: len(first)] = first
    return from_stored(whole.reshape(shape), tensor.dtype)
