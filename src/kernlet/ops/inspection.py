"""Questions about dtypes and devices, as the Array API puts them."""

from typing import Any, NamedTuple

import numpy as np

from kernlet.backends.registry import list_backends, start_backend
from kernlet.engine.dtypes import DEFAULTS, STANDARD, as_dtype, combined_dtype, is_number, promote_types
from kernlet.graph.core import DType
from kernlet.support.errors import BackendUnavailableError, InputError
from kernlet.support.settings import SETTINGS

KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
MOST_AXES = 64  # NumPy's limit


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(item: Any) -> DType:
    return as_dtype(item if isinstance(item, type) else getattr(item, "dtype", item))


def finfo(type: Any, /) -> FloatInfo:
    if (dtype := _dtype_of(type)).kind not in "fc":
        raise InputError(f"finfo needs a float dtype, got {dtype}.")
    info = np.finfo(dtype)
    return FloatInfo(
        info.bits, float(info.eps), float(info.max), float(info.min), float(info.tiny), info.dtype
    )


def iinfo(type: Any, /) -> IntegerInfo:
    if (dtype := _dtype_of(type)).kind not in "iu":
        raise InputError(f"iinfo needs an integer dtype, got {dtype}.")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: Any, kind: Any) -> bool:
    if isinstance(kind, tuple):
        return any(isdtype(dtype, item) for item in kind)
    if isinstance(kind, str) and kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of dtype. Choose from: {', '.join(KINDS)}.")
    return as_dtype(dtype).kind in KINDS[kind] if isinstance(kind, str) else as_dtype(dtype) == as_dtype(kind)


def result_type(*arrays_and_dtypes: Any) -> DType:
    dtypes = [_dtype_of(item) for item in arrays_and_dtypes if not is_number(item)]
    return combined_dtype(dtypes, filter(is_number, arrays_and_dtypes))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether the two would be promoted to `to`."""
    return promote_types(_dtype_of(from_), as_dtype(to)) == as_dtype(to)


class Info:
    """What `__array_namespace_info__` gives. A device is a backend's name."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MOST_AXES}

    def default_device(self) -> str:
        return SETTINGS.backend

    def devices(self) -> tuple[str, ...]:
        """It starts every backend, to see which can."""
        return tuple(filter(_starts, list_backends()))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        names = {"real floating": "f", "complex floating": "c", "integral": "i", "indexing": "i"}
        return {name: DEFAULTS[kind] for name, kind in names.items()}

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, DType]:
        return {name: dtype for name, dtype in STANDARD.items() if kind is None or isdtype(dtype, kind)}


def _starts(name: str) -> bool:
    try:
        start_backend(name)
    except BackendUnavailableError:
        return False
    return True
