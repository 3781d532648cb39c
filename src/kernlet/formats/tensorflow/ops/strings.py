"""Ops on strings whose shapes do not depend on the texts: host steps, after which all is compiled."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Literal

import numpy as np

from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.host import as_bytes, check_places, check_strings
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import BOOL, INT32, INT64, STRING, Array, DType
from kernlet.ops.shapes import broadcast_shapes, broadcast_to, permute_dims, reshape
from kernlet.ops.strings.farmhash import fingerprint
from kernlet.ops.strings.hashing import hasher
from kernlet.ops.strings.mapping import map_elements, map_lists, map_rows
from kernlet.ops.strings.murmur import murmur
from kernlet.ops.strings.patterns import compile_pattern, replacer
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

Unit = Literal["BYTE", "UTF8_CHAR"]

_CHARACTER = re.compile(rb".[\x80-\xbf]*", re.DOTALL)  # TensorFlow counts them without decoding
_CONTINUATIONS = bytes(range(0x80, 0xC0))


def map_strings(label: str, function: Callable[[bytes], Any], x: Tensor, dtype: DType = STRING) -> Tensor:
    check_strings(x)
    return map_elements(label, function, [x], dtype)


def _broadcast(*inputs: Tensor) -> list[Tensor]:
    shape = broadcast_shapes(*(x.shape for x in inputs))
    return [broadcast_to(x, shape) for x in inputs]


def _in_unicode(change: Callable[[str], str]) -> Callable[[bytes], bytes]:
    return lambda text: change(text.decode(errors="replace")).encode()


@op("StringLower")
def lower(x: Tensor, *, encoding: Literal["", "utf-8"] = "") -> Tensor:
    return map_strings("StringLower", _in_unicode(str.lower) if encoding else bytes.lower, x)


@op("StringUpper")
def upper(x: Tensor, *, encoding: Literal["", "utf-8"] = "") -> Tensor:
    return map_strings("StringUpper", _in_unicode(str.upper) if encoding else bytes.upper, x)


@op("StringStrip")
def strip(x: Tensor) -> Tensor:
    return map_strings("StringStrip", bytes.strip, x)


@op("StringLength")
def length(x: Tensor, *, unit: Unit = "BYTE") -> Tensor:
    uncounted = b"" if unit == "BYTE" else _CONTINUATIONS
    return map_strings("StringLength", lambda text: len(text.translate(None, uncounted)), x, INT32)


@op("Substr")
def substring(x: Tensor, starts: Tensor, sizes: Tensor, *, unit: Unit = "BYTE") -> Tensor:
    """A negative start counts from the end. A negative size is all the rest in bytes, and no characters."""

    def checked(start: int, count: int) -> int:
        if abs(start) > count:
            raise InputError(f"Substr cannot start at {start} in a string of length {count}.")
        return start + count if start < 0 else start

    def of_bytes(text: bytes, start: int, size: int) -> bytes:
        return text[checked(start, len(text)) :][: None if size < 0 else size]

    def of_characters(text: bytes, start: int, size: int) -> bytes:
        characters = _CHARACTER.findall(text)
        return b"".join(characters[checked(start, len(characters)) :][: max(size, 0)])

    check_strings(x)
    return map_elements(
        "Substr", of_bytes if unit == "BYTE" else of_characters, _broadcast(x, starts, sizes), STRING
    )


@op("StringJoin")
def join(*parts: Tensor, separator: str = "") -> Tensor:
    check_strings(*parts)
    joint = as_bytes(separator)
    return map_lists(
        "StringJoin", lambda *lists: map(joint.join, zip(*lists, strict=True)), _broadcast(*parts), STRING
    )


@op("ReduceJoin")
def reduce_join(x: Tensor, axes: Tensor, *, keep_dims: bool = False, separator: str = "") -> Tensor:
    """The axis that is listed first is joined first."""
    check_strings(x)
    joined = [normalize_axis(int(axis), x.ndim) for axis in reversed(integers(axes))]
    kept = [axis for axis in range(x.ndim) if axis not in joined]
    shape, joint = [x.shape[axis] for axis in kept], as_bytes(separator)
    rows = reshape(permute_dims(x, kept + joined), (*shape, math.prod(x.shape[axis] for axis in joined)))
    texts = map_rows(
        "ReduceJoin", lambda matrix, _: np.fromiter(map(joint.join, matrix.tolist()), STRING), rows, 1, STRING
    )
    return reshape(
        texts, [n if axis in kept else 1 for axis, n in enumerate(x.shape)] if keep_dims else shape
    )


@op("UnsortedSegmentJoin")
def segment_join(x: Tensor, segments: Tensor, count: Tensor, *, separator: str = "") -> Tensor:
    check_strings(x)
    rows, inner, joint = int(integer(count)), x.shape[segments.ndim :], as_bytes(separator)

    def joined(texts: Array, ids: Array) -> list[Array]:
        check_places(ids, rows, "the segment ids of UnsortedSegmentJoin")
        width = math.prod(rest := texts.shape[ids.ndim :])
        check_memory(64 * rows * width, "UnsortedSegmentJoin")
        cells: list[list[bytes]] = [[] for _ in range(rows * width)]
        for place, text in zip((ids.reshape(-1, 1) * width + np.arange(width)).flat, texts.flat, strict=True):
            cells[place].append(text)
        return [np.fromiter(map(joint.join, cells), STRING).reshape(rows, *rest)]

    if x.shape[: segments.ndim] != segments.shape:
        raise InputError(f"segment ids of shape {segments.shape} do not fit strings of shape {x.shape}.")
    return on_host("UnsortedSegmentJoin", joined, [x, segments], [((rows, *inner), STRING)])[0]


def _buckets(label: str, hashed: Callable[[bytes], int], x: Tensor, count: int) -> Tensor:
    if count < 1:
        raise InputError(f"it needs at least one bucket, got {count}.")
    return map_strings(label, lambda text: hashed(text) % count, x, INT64)


@op("StringToHashBucket")
def hash_bucket(x: Tensor, *, num_buckets: int) -> Tensor:
    return _buckets("StringToHashBucket", murmur, x, num_buckets)


@op("StringToHashBucketFast")
def fast_hash_bucket(x: Tensor, *, num_buckets: int) -> Tensor:
    return _buckets("StringToHashBucketFast", fingerprint, x, num_buckets)


@op("StringToHashBucketStrong")
def strong_hash_bucket(x: Tensor, *, num_buckets: int, key: Sequence[int]) -> Tensor:
    return _buckets("StringToHashBucketStrong", hasher(key), x, num_buckets)


@op("StaticRegexReplace")
def static_regex_replace(x: Tensor, *, pattern: str, rewrite: str, replace_global: bool = True) -> Tensor:
    replaced = replacer(as_bytes(pattern), as_bytes(rewrite), everywhere=replace_global)
    return map_strings("StaticRegexReplace", replaced, x)


@op("RegexReplace")
def regex_replace(x: Tensor, pattern: Tensor, rewrite: Tensor, *, replace_global: bool = True) -> Tensor:
    def replaced(texts: list[bytes], patterns: list[bytes], rewrites: list[bytes]) -> list[bytes]:
        made = cache(partial(replacer, everywhere=replace_global))
        return [made(*rule)(text) for text, *rule in zip(texts, patterns, rewrites, strict=True)]

    check_strings(x, pattern, rewrite)
    return map_lists("RegexReplace", replaced, _broadcast(x, pattern, rewrite), STRING)


@op("StaticRegexFullMatch")
def static_full_match(x: Tensor, *, pattern: str) -> Tensor:
    compiled = compile_pattern(as_bytes(pattern))
    return map_strings("StaticRegexFullMatch", lambda text: bool(compiled.fullmatch(text)), x, BOOL)


@op("RegexFullMatch")
def full_match(x: Tensor, pattern: Tensor) -> Tensor:
    def matches(texts: list[bytes], patterns: list[bytes]) -> list[bool]:
        compiled = cache(compile_pattern)
        return [bool(compiled(rule).fullmatch(text)) for text, rule in zip(texts, patterns, strict=True)]

    check_strings(x, pattern)
    return map_lists("RegexFullMatch", matches, _broadcast(x, pattern), BOOL)
