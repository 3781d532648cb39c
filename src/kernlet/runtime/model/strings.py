"""Texts as a model holds them: an object array of `bytes`, in UTF-8 where they came as `str`."""

import reprlib
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError


def is_text(spec: TensorSpec) -> bool:
    return spec.dtype.kind == "O"


def strings(value: Any, spec: TensorSpec) -> Array:
    """Never through NumPy's own strings, which drop trailing NULs and give each the width of the longest."""
    if isinstance(value, str | bytes) and spec.shape:
        raise InputError(f"input {spec.name!r} needs a list of strings, got one string. Try [x].")
    try:
        array = np.asarray(value, object)
    except (TypeError, ValueError) as problem:
        raise InputError(f"input {spec.name!r} is not an array of strings: {problem}") from problem
    try:
        return encoded(array)
    except UnicodeEncodeError as problem:
        raise InputError(
            f"input {spec.name!r} has a string that UTF-8 cannot hold, {reprlib.repr(problem.object)}: "
            f"{problem.reason}. Pass it as bytes."
        ) from None
    except TypeError:
        raise _not_a_string(array, spec) from None


def encoded(array: Array) -> Array:
    items = array.ravel().tolist()
    try:
        flat = np.fromiter(map(str.encode, items), object, len(items))
    except TypeError:  # not all are str
        mixed = [bytes(item) if isinstance(item, bytes) else str.encode(item) for item in items]
        flat = np.fromiter(mixed, object, len(items))
    return flat.reshape(array.shape)


def decoded(output: Array) -> Array:
    """Strings as callers get them. Other outputs are left alone."""
    if output.dtype.kind != "O":
        return output
    return np.fromiter(map(_as_text, output.flat), object, output.size).reshape(output.shape)


def _as_text(item: bytes) -> str | bytes:
    """What is not UTF-8 stays as it is, so that nothing is lost."""
    try:
        return item.decode()
    except UnicodeDecodeError:
        return item


def _not_a_string(array: Array, spec: TensorSpec) -> InputError:
    place, item = next(pair for pair in np.ndenumerate(array) if not isinstance(pair[1], str | bytes))
    if isinstance(item, list | tuple | np.ndarray):
        return InputError(f"input {spec.name!r} has rows of different lengths. Pad them with ''.")
    is_missing = item is None or (isinstance(item, float) and item != item)
    return InputError(
        f"input {spec.name!r} needs str or bytes, got {reprlib.repr(item)} ({type(item).__name__})"
        + (f" at {list(place)}." if place else ".")
        + (" Put a string, such as '', where a value is missing." if is_missing else "")
    )
