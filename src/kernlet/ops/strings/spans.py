"""Many texts cut into tokens at once, with no Python object for each. `tokens.py` defines the same cuts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kernlet.graph.core import Array

END = b"\0"  # follows each text, so none may hold it
_SPACE = ord(" ")


class Spans(NamedTuple):
    """Tokens as parts of one string, text by text."""

    data: bytes
    starts: Array
    sizes: Array
    counts: Array  # of each text's tokens


def words(data: bytes) -> Spans:
    codes = np.frombuffer(END + data, np.uint8)
    is_end = codes == ord(END)
    is_gap = is_end | (codes == _SPACE) | (codes - np.uint8(ord("\t")) <= ord("\r") - ord("\t"))
    edges = np.flatnonzero(is_gap[1:] != is_gap[:-1])
    starts = edges[::2].copy()
    counts = np.diff(np.searchsorted(starts, np.flatnonzero(is_end)))
    return Spans(data, starts, edges[1::2] - starts, counts)


def characters(data: bytes) -> Spans:
    """What is not UTF-8 becomes U+FFFD."""
    data = data.decode(errors="replace").encode()
    codes = np.frombuffer(data, np.uint8)
    starts = np.flatnonzero(codes & 0xC0 != 0x80)  # the others continue a character
    is_token = codes[starts] != ord(END)
    counts = np.diff(np.flatnonzero(~is_token), prepend=-1) - 1
    return Spans(data, starts[is_token], np.diff(starts)[is_token[:-1]], counts)


def ngram_counts(counts: Array, widths: Sequence[int]) -> Array:
    """A row for each text, and a column for each width."""
    return np.asarray(np.maximum(counts[:, None] - np.array(widths) + 1, 0))


def ngrams(tokens: Spans, widths: Sequence[int]) -> Spans:
    """Of each text, all of the first width, then all of the next."""
    data, starts, sizes, counts = _spaced(tokens)
    runs = ngram_counts(counts, widths)
    first = _ranges(np.repeat(np.cumsum(counts) - counts, len(widths)), runs.ravel())
    last = first + np.repeat(np.tile(np.array(widths) - 1, len(counts)), runs.ravel())
    begins = starts[first]
    return Spans(data, begins, (starts + sizes)[last] - begins, runs.sum(1))


def truncated(tokens: Spans, most: int) -> Spans:
    data, starts, sizes, counts = tokens
    if counts.max() <= most:
        return tokens
    kept_counts = np.minimum(counts, most)
    kept = _ranges(np.cumsum(counts) - counts, kept_counts)
    return Spans(data, starts[kept], sizes[kept], kept_counts)


def _spaced(tokens: Spans) -> Spans:
    """With one space after each, so that neighbours make a span too."""
    data, starts, sizes, counts = tokens
    codes = np.frombuffer(data, np.uint8).take(_ranges(starts, sizes + 1))
    stops = np.cumsum(sizes + 1) - 1
    codes[stops] = _SPACE
    return Spans(codes.tobytes(), stops - sizes, sizes, counts)


def _ranges(starts: Array, lengths: Array) -> Array:
    """Each `range(start, start + length)` in turn."""
    places = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
    places += np.arange(len(places))
    return places
