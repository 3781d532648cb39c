"""Numbers in texts, as TensorFlow reads them. Python's `int` and `float` take more, such as 1_000."""

import math
import re
from collections.abc import Callable

import numpy as np

from kernlet.graph.core import STRING, DType
from kernlet.support.errors import InputError

_INTEGER = re.compile(rb"([+-]?)0*(\d{1,20})")
_DECIMAL = re.compile(rb"[+-]?((\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_HEXADECIMAL = re.compile(rb"[+-]?0x([\da-f]+(\.[\da-f]*)?|\.[\da-f]+)(p[+-]?\d+)?", re.IGNORECASE)
_PAST_FLOAT32 = 2.0**128 - 2.0**103  # half a step above the largest, from where it rounds to infinity


def reader(dtype: DType) -> Callable[[bytes], bytes | float]:
    """What turns a text into an element of that dtype."""
    if dtype == STRING:
        return bytes
    limits = np.iinfo(dtype) if dtype.kind in "iu" else None
    infinite = _PAST_FLOAT32 if dtype.itemsize == 4 else math.inf

    def read(text: bytes) -> float:
        if limits is None:
            if (number := _float(text.strip())) is not None:
                return number * math.inf if abs(number) >= infinite else number
        elif (found := _INTEGER.fullmatch(text.strip())) and (
            limits.min <= (whole := int(found[1] + found[2])) <= limits.max
        ):
            return whole
        raise InputError(f"{text[:100]!r} is not a number that {dtype} can hold.")

    return read


def _float(text: bytes) -> float | None:
    if _DECIMAL.fullmatch(text):
        return float(text)
    try:
        return float.fromhex(text.decode()) if _HEXADECIMAL.fullmatch(text) else None
    except OverflowError:
        return -math.inf if text.startswith(b"-") else math.inf
