"""Ops that cut strings into tokens, and join those into n-grams."""

import re
from collections.abc import Callable, Sequence

from kernlet.formats.tensorflow.host import as_bytes, check_strings, of_arrays
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.rows import as_lists, as_sparse, lengths_of, splits_of, values_of
from kernlet.graph.core import STRING, Array
from kernlet.ops.strings.tokens import ngrams
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory


def _tokens(cut: Callable[[bytes], list[bytes]], texts: Array) -> list[Array]:
    """As a sparse matrix."""
    check_strings(texts)
    if texts.ndim != 1:
        raise InputError(f"it takes a vector of strings, got shape {texts.shape}.")
    return as_sparse(list(map(cut, texts.tolist())), STRING)


@op("StringSplit", outputs=["indices", "values", "shape"])
@of_arrays
def split_at_bytes(texts: Array, delimiter: Array, *, skip_empty: bool = True) -> list[Array]:
    """At each of the delimiter's bytes, or without any into single bytes."""
    marks = delimiter.item()
    cut = re.compile(b"[%s]" % re.escape(marks)).split if marks else re.compile(b".", re.DOTALL).findall
    return _tokens(lambda text: [x for x in cut(text) if x or not skip_empty] if text else [], texts)


@op("StringSplitV2", outputs=["indices", "values", "shape"])
@of_arrays
def split(texts: Array, separator: Array, *, maxsplit: int = -1) -> list[Array]:
    """As Python does, but that with a `maxsplit` what is left after the words is a token even if empty."""
    mark = separator.item()

    def cut(text: bytes) -> list[bytes]:
        if mark or maxsplit == 0:
            return text.split(mark or b" ", maxsplit)
        words = text.split(None, maxsplit)
        return [*words, b""] if len(words) == maxsplit else words

    return _tokens(cut, texts)


@op("StringNGrams", outputs=["ngrams", "ngrams_splits"])
@of_arrays
def string_ngrams(
    tokens: Array,
    splits: Array,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Array]:
    """A negative `pad_width` is as much as each width can use."""
    check_strings(tokens)
    joint, left, right = map(as_bytes, (separator, left_pad, right_pad))
    if min(ngram_widths, default=1) < 1:
        raise InputError(f"its widths must be positive, got {ngram_widths}.")

    def padded(row: list[bytes], count: int) -> list[bytes]:
        check_memory(8 * count * count, "the padding of n-grams")
        return [left] * count + row + [right] * count

    def of_row(row: list[bytes]) -> list[bytes]:
        found: list[bytes] = []
        for width in ngram_widths if tokens.size else ():
            padding = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            found += ngrams(padded(row, padding), [width], joint)
        if preserve_short_sequences and row and not found:
            return [joint.join(padded(row, max(pad_width, 0)))]
        return found

    rows = list(map(of_row, as_lists(tokens, splits)))
    return [values_of(rows, STRING), splits_of(lengths_of(rows), splits.dtype)]
