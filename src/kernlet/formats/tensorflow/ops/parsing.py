"""Ops that read numbers and bytes from strings."""

import base64
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.host import as_bytes, check_strings, of_arrays
from kernlet.formats.tensorflow.ops.strings import map_strings
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32, Array, DType
from kernlet.ops.shapes import expand_dims
from kernlet.ops.strings.mapping import map_rows
from kernlet.ops.strings.numbers import reader
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.resources import check_memory

_BASE64 = re.compile(rb"(?:[\w-]{4})*+(?:[\w-]{2}(?:==)?|[\w-]{3}=?)?")


@op("StringToNumber")
def to_number(x: Tensor, *, out_type: DType = FLOAT32) -> Tensor:
    return map_strings("StringToNumber", reader(out_type), x, out_type)


@op("EncodeBase64")
def encode_base64(x: Tensor, *, pad: bool = False) -> Tensor:
    unwanted = b"" if pad else b"="
    return map_strings("EncodeBase64", lambda text: base64.urlsafe_b64encode(text).rstrip(unwanted), x)


@op("DecodeBase64")
def decode_base64(x: Tensor) -> Tensor:
    def decoded(text: bytes) -> bytes:
        if not _BASE64.fullmatch(text):
            raise InputError(f"DecodeBase64 needs the alphabet for URLs, with - and _, got {text[:100]!r}.")
        return base64.urlsafe_b64decode(text + b"==")

    return map_strings("DecodeBase64", decoded, x)


def _held(stored: DType) -> DType:
    if stored.kind not in "biufc":
        raise UnsupportedError("it is not implemented for that dtype.")
    return FLOAT32 if stored == np.float16 else stored


def _raw(texts: list[bytes], size: int, stored: DType, little_endian: bool) -> Array:
    """A row for each text, which has that size."""
    if size < 0 or size % stored.itemsize:
        raise InputError(f"a string of {size} bytes does not hold a whole number of {stored}.")
    elements = np.frombuffer(b"".join(texts), stored.newbyteorder("<" if little_endian else ">"))
    return elements.astype(_held(stored)).reshape(len(texts), size // stored.itemsize)


@op("DecodeRaw")
@of_arrays
def decode_raw(x: Array, *, out_type: DType, little_endian: bool = True) -> Array:
    check_strings(x)
    _held(out_type)
    texts = x.ravel().tolist()
    if len(sizes := set(map(len, texts))) > 1:
        raise InputError(f"its strings must have one length, got {min(sizes)} and {max(sizes)} bytes.")
    rows = _raw(texts, max(sizes, default=0), out_type, little_endian)
    return rows.reshape(*x.shape, rows.shape[1])


@op("DecodePaddedRaw")
def decode_padded_raw(x: Tensor, length: Tensor, *, out_type: DType, little_endian: bool = True) -> Tensor:
    check_strings(x)
    size, dtype = int(integer(length)), _held(out_type)

    def compute(column: Array, _: int) -> Array:
        check_memory(column.size * size, "DecodePaddedRaw")
        return _raw([text[:size].ljust(size, b"\0") for text in column.flat], size, out_type, little_endian)

    return map_rows("DecodePaddedRaw", compute, expand_dims(x, -1), size // out_type.itemsize, dtype)


def _field_cutter(delimiter: bytes, has_quotes: bool) -> Callable[[bytes], list[bytes]]:
    mark = re.escape(delimiter)
    quoted, plain = (rb'"((?:[^"]|"")*+)"', rb'[^"\r\n%s]*+') if has_quotes else (rb"(?!)()", rb"[^\r\n%s]*+")
    field = re.compile(rb"[\r\n]*+(?:%s|(%s))(%s|\Z)" % (quoted, plain % mark, mark))

    def cut(record: bytes) -> list[bytes]:
        fields, position = [], 0
        while found := field.match(record, position):
            fields.append(found[2] if found[1] is None else found[1].replace(b'""', b'"'))
            if not found[3]:
                return fields
            position = found.end()
        raise InputError(f"the CSV record {record[:100]!r} has a stray quote or line break.")

    return cut


@op("DecodeCSV", ignores=["OUT_TYPE"])
def decode_csv(
    records: Tensor,
    *defaults: Tensor,
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] = (),
) -> list[Tensor]:
    """A column whose default is empty is required."""
    check_strings(records)
    cut, blanks = _field_cutter(as_bytes(field_delim), use_quote_delim), (b"", as_bytes(na_value))

    def fields(record: bytes) -> list[bytes]:
        found = cut(record)
        found = [found[place] for place in select_cols if 0 <= place < len(found)] if select_cols else found
        if len(found) != len(defaults):
            raise InputError(f"the CSV record {record[:100]!r} has {len(found)} fields, not {len(defaults)}.")
        return found

    def column(rows: list[list[bytes]], place: int, default: Array) -> Array:
        texts, read = [row[place] for row in rows], reader(default.dtype)
        if not default.size and any(text in blanks for text in texts):
            raise InputError(f"field {place} of a CSV record is missing, and has no default.")
        items: list[Any] = [default.flat[0] if text in blanks else read(text) for text in texts]
        return np.fromiter(items, default.dtype)

    def compute(texts: Array, *given: Array) -> list[Array]:
        rows = list(map(fields, texts.flat))
        return [column(rows, place, default).reshape(texts.shape) for place, default in enumerate(given)]

    return on_host("DecodeCSV", compute, [records, *defaults], [(records.shape, x.dtype) for x in defaults])
