"""Ops between strings and Unicode's code points."""

import codecs
from contextlib import suppress
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.host import check_strings, of_arrays
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.rows import checked_splits, lengths_of, splits_of
from kernlet.graph.core import INT32, INT64, STRING, Array, DType
from kernlet.ops.strings.mapping import map_lists
from kernlet.support.errors import InputError, UnsupportedError

Errors = Literal["replace", "ignore", "strict"]
Output = Literal["UTF-8", "UTF-16-BE", "UTF-32-BE"]

REPLACEMENT, LAST = 0xFFFD, 0x10FFFF
SURROGATES = range(0xD800, 0xE000)
# Those that Python reads as TensorFlow's ICU does, each with the code points that take a byte more.
WIDENINGS = {
    "utf-8": [0x80, 0x800, 0x10000],
    "utf-16-be": [0, 0x10000, 0x10000],
    "utf-16-le": [0, 0x10000, 0x10000],
    "utf-32-be": [0, 0, 0],
    "utf-32-le": [0, 0, 0],
    "iso8859-1": [],
    "ascii": [],
}


def _mark(error: Any) -> tuple[str, int]:
    """No valid text has a surrogate, so one can stand for bad bytes, and say how many they are."""
    return chr(SURROGATES[error.end - error.start]), error.end


codecs.register_error(MARKED := "kernlet.marked", _mark)


class Decoded(NamedTuple):
    splits: Array
    codes: Array
    starts: Array  # in bytes, from the start of each one's text


def _codec(encoding: str) -> str:
    with suppress(LookupError):
        if (name := codecs.lookup(encoding).name) in WIDENINGS:
            return name
    raise UnsupportedError(f"the encoding {encoding!r} is not implemented, only {', '.join(WIDENINGS)}.")


def _repaired(splits: Array, codes: Array, is_bad: Array, errors: Errors, other: int) -> tuple[Array, ...]:
    """The new splits and codes, and which of the old are kept."""
    is_kept = ~is_bad | (errors != "ignore")
    return splits_of(is_kept)[splits], np.where(is_bad, other, codes)[is_kept].astype(INT32), is_kept


def _is_invalid(codes: Array) -> Array:
    return (codes < 0) | (codes > LAST) | (codes >= SURROGATES.start) & (codes < SURROGATES.stop)


def _decoded(texts: list[bytes], codec: str, errors: Errors, other: int, drops_controls: bool) -> Decoded:
    rows = [text.decode(codec, MARKED) for text in texts]
    codes = np.frombuffer("".join(rows).encode("utf-32-le", "surrogatepass"), "<i4")
    splits, is_bad = splits_of(lengths := lengths_of(rows)), _is_invalid(codes)
    if errors == "strict" and is_bad.any():
        text = texts[np.searchsorted(splits, is_bad.argmax(), "right") - 1]
        raise InputError(f"the string {text[:100]!r} is not valid {codec}.")
    sizes = np.where(is_bad, codes - SURROGATES.start, 1 + np.searchsorted(WIDENINGS[codec], codes, "right"))
    edges = splits_of(sizes)
    starts = edges[:-1] - edges[splits[:-1]].repeat(lengths)
    splits, codes, is_kept = _repaired(splits, codes, is_bad | drops_controls & (codes < 0x20), errors, other)
    return Decoded(splits, codes, starts[is_kept])


def _encoded(splits: Array, codes: Array, encoding: Output) -> list[bytes]:
    whole, edges = codes.astype("<i4").tobytes().decode("utf-32-le"), splits.tolist()
    return [whole[start:stop].encode(encoding) for start, stop in pairwise(edges)]


def _checked(replacement: int) -> int:
    if _is_invalid(np.array(replacement)):
        raise InputError(f"its replacement {replacement} is not a character.")
    return replacement


@op("UnicodeDecode", "UnicodeDecodeWithOffsets", outputs=["row_splits", "char_values", "char_to_byte_starts"])
@of_arrays
def decode(
    texts: Array,
    *,
    input_encoding: str,
    errors: Errors = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
    Tsplits: DType = INT64,
) -> list[Array]:
    check_strings(texts)
    splits, codes, starts = _decoded(
        texts.ravel().tolist(), _codec(input_encoding), errors, replacement_char, replace_control_characters
    )
    return [splits.astype(Tsplits), codes, starts]


@op("UnicodeEncode")
def encode(
    codes: Tensor,
    splits: Tensor,
    *,
    output_encoding: Output,
    errors: Errors = "replace",
    replacement_char: int = REPLACEMENT,
) -> Tensor:
    other = _checked(replacement_char)

    def compute(codes: Array, splits: Array) -> list[Array]:
        is_bad = _is_invalid(codes)
        if errors == "strict" and is_bad.any():
            raise InputError(f"UnicodeEncode got {codes[is_bad][0]}, which is not a character.")
        splits, codes, _ = _repaired(checked_splits(splits, codes.size), codes, is_bad, errors, other)
        return [np.fromiter(_encoded(splits, codes, output_encoding), STRING)]

    if codes.ndim != 1 or splits.ndim != 1:
        raise InputError(f"it takes two vectors, got shapes {codes.shape} and {splits.shape}.")
    return on_host("UnicodeEncode", compute, [codes, splits], [((splits.shape[0] - 1,), STRING)])[0]


@op("UnicodeTranscode")
def transcode(
    x: Tensor,
    *,
    input_encoding: str,
    output_encoding: Output,
    errors: Errors = "replace",
    replacement_char: int = REPLACEMENT,
    replace_control_characters: bool = False,
) -> Tensor:
    check_strings(x)
    codec, other = _codec(input_encoding), _checked(replacement_char)

    def compute(texts: list[bytes]) -> list[bytes]:
        splits, codes, _ = _decoded(texts, codec, errors, other, replace_control_characters)
        return _encoded(splits, codes, output_encoding)

    return map_lists("UnicodeTranscode", compute, [x], STRING)
