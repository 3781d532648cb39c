"""The dtypes, and how they combine. They are NumPy's own objects."""

import functools
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from kernlet.graph.core import BOOL, FLOAT32, INT32, STRING, Array, DType
from kernlet.graph.extents import Extent
from kernlet.support.errors import InputError

Number: TypeAlias = bool | int | float | complex

_NAMES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
STANDARD: dict[str, DType] = {name: np.dtype(name) for name in _NAMES.split()}
_HELD = {*STANDARD.values(), np.dtype(np.float16)}

# For Python's numbers, by NumPy's letters for the kinds.
DEFAULTS = {"b": BOOL, "i": INT32, "u": INT32, "f": FLOAT32, "c": STANDARD["complex64"]}
_RANKS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3, "O": 4}


def as_dtype(dtype: Any) -> DType:
    """From a dtype, a NumPy type or a name. Python's `float` and `int` stand for the defaults."""
    if dtype is FLOAT32 or dtype is INT32:  # `name` is slow
        return DEFAULTS[dtype.kind]
    try:
        found: DType = np.dtype(dtype).newbyteorder("=")
    except TypeError:
        raise InputError(f"{dtype!r} is not a dtype. Choose from: {', '.join(STANDARD)}.") from None
    if found not in _HELD or dtype is None:
        raise InputError(f"a tensor holds numbers or bools, not {dtype}. Choose from: {', '.join(STANDARD)}.")
    is_pythons = dtype is int or dtype is float or dtype is complex
    return DEFAULTS[found.kind] if is_pythons else np.dtype(found.name)


@functools.cache
def promote_types(first: DType, second: DType) -> DType:
    """As the standard says. Where it is silent the higher kind wins, so int32 with float32 is float32."""
    low, high = sorted((first, second), key=lambda dtype: _RANKS[dtype.kind])
    if high == STRING and low not in (BOOL, STRING):
        raise InputError(f"strings cannot be combined with {low}.")
    return np.promote_types(low, high) if low.kind == "f" or _RANKS[low.kind] == _RANKS[high.kind] else high


def combined_dtype(dtypes: Iterable[DType], numbers: Iterable[Number] = ()) -> DType:
    """A Python number has a say only if its kind is higher than that of every dtype."""
    result = functools.reduce(promote_types, dtypes, BOOL)
    for number in numbers:
        if isinstance(number, int | Extent):
            kind = "b" if isinstance(number, bool) else "i"
        else:
            kind = "c" if isinstance(number, complex) else "f"
        if _RANKS[kind] > _RANKS[result.kind]:
            result = promote_types(result, DEFAULTS[kind])
    return result


def fits(numbers: Iterable[int], dtype: DType) -> bool:
    """Whether a cast from int32 keeps them."""
    low, high = np.iinfo(INT32).min, np.iinfo(INT32).max
    if dtype.kind in "iu":
        low, high = max(low, np.iinfo(dtype).min), min(high, np.iinfo(dtype).max)
    return all(low <= number <= high for number in numbers)


def is_number(value: object) -> bool:
    """Python's own. NumPy's float64 is one of those too."""
    return isinstance(value, int | float | complex | Extent)


@np.errstate(all="ignore")  # a float that is too large becomes infinity
def host_array(data: Any, dtype: DType | None = None) -> Array:
    """An array keeps its dtype, and is not copied if it can be helped. Python's numbers take the defaults."""
    try:
        array = np.asarray(data, dtype)
        if dtype is None and _is_plain(data):
            wide, kind = array, array.dtype.kind
            array = np.asarray(data, DEFAULTS.get(kind, INT32 if kind == "O" else None))
            if wide.ndim and kind in "iu" and (array != wide).any():  # NumPy wraps an array inside a list
                raise OverflowError("an integer is out of bounds for int32")
    except OverflowError as problem:
        raise InputError(f"{problem}. Ask for a wider dtype.") from None
    except (TypeError, ValueError) as problem:
        raise InputError(f"cannot make a tensor from this {type(data).__name__}: {problem}") from problem
    return array


def _is_plain(data: Any) -> bool:
    """Whether it is Python's numbers, or lists of them, to judge by the first."""
    while isinstance(data, list | tuple | range) and len(data):
        data = data[0]
    return isinstance(data, list | tuple | range | int) or type(data) in (float, complex)


def storable(array: Array) -> Array:
    """As backends and kernels expect it."""
    dtype = array.dtype if array.dtype in _HELD else as_dtype(array.dtype)
    flags = array.flags
    if flags.c_contiguous and flags.aligned and dtype is array.dtype:
        return array
    return np.array(array, dtype, order="C")
