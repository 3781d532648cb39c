"""Host memory for kernels."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet.runtime.artifact import ALIGNMENT, Array
from kernlet.support.resources import refused

HUGE_PAGE = 2 * 1024 * 1024

_from_buffer: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer


def allocate(size: int) -> Array:
    """Bytes that start on a cache line. Large blocks get whole huge pages, which NumPy asks Linux for.

    Those spare the address translation cache, and spread evenly over the sets of the level 2 cache.
    """
    return _aligned(size, HUGE_PAGE if size >= HUGE_PAGE // 8 else ALIGNMENT)


def allocate_result(size: int) -> Array:
    """Callers may keep any number of these, so they are not rounded up to pages."""
    return _aligned(size, ALIGNMENT)


def _aligned(size: int, unit: int) -> Array:
    try:
        block = np.empty((-(-size // unit) + 1) * unit, np.uint8)
    except MemoryError as problem:
        raise refused(problem) from problem
    start = -address(block) % unit
    return block[start : start + size]


def address(array: Array) -> int:
    """Of a contiguous array."""
    try:
        return ctypes.addressof(_from_buffer(array))  # several times quicker
    except (TypeError, ValueError):  # it is read-only, or empty
        return int(array.ctypes.data)
