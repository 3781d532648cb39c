"""Ops that write numbers as text."""

import math
import re
from typing import Any, Literal

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.host import as_bytes
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import STRING, Array
from kernlet.ops.strings.mapping import map_lists
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.resources import check_memory

_SPECIAL = re.compile(rb"""[\0-\x1f\x7f"'\\]""")
_ESCAPES = {b"\n": rb"\n", b"\r": rb"\r", b"\t": rb"\t", b'"': rb"\"", b"'": rb"\'", b"\\": rb"\\"}


@op("AsString")
def as_string(
    x: Tensor,
    *,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: Literal["", " ", "+", "-", "0", "#"] = "",
) -> Tensor:
    """The attributes are the parts of a format for C's printf."""
    kind = x.dtype.kind
    letter = {"O": "s", "i": "d", "u": "d"}.get(kind, "g" if shortest else "e" if scientific else "f")
    digits = f".{precision}" if precision >= 0 else ""
    form: bytes = f"%{fill}{width if width > 0 else ''}{digits}{letter}".encode()

    def written(item: Any) -> bytes:
        if kind == "b":
            return b"true" if item else b"false"
        if kind == "c":
            return b"(%s,%s)" % (form % item.real, form % item.imag)
        # C does not put zeros before "inf" or "nan".
        return (form if kind != "f" or math.isfinite(item) else form.replace(b"%0", b"%")) % (item,)

    def compute(items: list[Any]) -> list[bytes]:
        check_memory(len(items) * max(width, precision), "AsString")
        return list(map(written, items))

    return map_lists("AsString", compute, [x], STRING)


@op("StringFormat")
def string_format(
    *inputs: Tensor, template: str = "%s", placeholder: str = "%s", summarize: int = 3
) -> Tensor:
    first, *pieces = as_bytes(template).split(as_bytes(placeholder))
    if len(pieces) != len(inputs):
        raise InputError(f"its template has {len(pieces)} places for {len(inputs)} tensors.")
    if any(x.dtype.kind == "c" for x in inputs):
        raise UnsupportedError("it is not implemented for complex numbers.")

    def compute(*arrays: Array) -> list[Array]:
        parts = (_summary(x, summarize) + piece for x, piece in zip(arrays, pieces, strict=True))
        return [np.array(first + b"".join(parts), STRING)]

    return on_host("StringFormat", compute, inputs, [((), STRING)])[0]


def _summary(array: Array, ends: int, depth: int = 1) -> bytes:
    """Only so many items at the `ends` of each axis, or all if that is negative."""
    if not array.ndim:
        return _element(array)
    if not array.size:
        return b"[]"
    count = len(array)
    shown = range(count) if ends < 0 or count <= 2 * ends else [*range(ends), -1, *range(count - ends, count)]
    gap = b"\n" * (array.ndim - 1) + b" " * depth if array.ndim > 1 else b" "
    return b"[%s]" % gap.join(b"..." if at < 0 else _summary(array[at, ...], ends, depth + 1) for at in shown)


def _element(scalar: Array) -> bytes:
    item = scalar.item()
    if isinstance(item, bytes):
        return b'"%s"' % _SPECIAL.sub(lambda found: _ESCAPES.get(found[0], b"\\%03o" % ord(found[0])), item)
    if not isinstance(item, float):
        return b"%d" % item
    few, all_ = (6, 9) if scalar.itemsize == 4 else (15, 17)
    short = b"%.*g" % (few, item)
    return short if scalar.dtype.type(float(short)) == scalar else b"%.*g" % (all_, item)


@op("PrintV2", ignores=["output_stream", "end"])
def print_(text: Tensor) -> list[Tensor]:
    return []
