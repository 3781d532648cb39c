"""Ops on strings.

Those that give one result for each string are host steps, after which the graph is compiled again. The others
need their inputs' values, so they run on the host with all that follows them.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.ops.ragged import checked_splits
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, STRING
from kernlet.ops.strings.farmhash import fingerprint
from kernlet.ops.strings.mapping import map_elements
from kernlet.ops.strings.patterns import compile_pattern
from kernlet.ops.strings.tokens import ngrams
from kernlet.support.errors import InputError, UnsupportedError
from kernlet.support.resources import check_memory


def _check_strings(x: Tensor) -> None:
    if x.dtype != STRING:
        raise InputError(f"it takes strings, got {x.dtype}.")


@op("StringToHashBucketFast")
def hash_bucket(x: Tensor, *, num_buckets: int) -> Tensor:
    _check_strings(x)
    if not 0 < num_buckets <= 2**31:
        raise UnsupportedError(f"int32 cannot number {num_buckets} buckets.")
    return map_elements("StringToHashBucketFast", lambda text: fingerprint(text) % num_buckets, [x], INT32)


@op("StaticRegexReplace")
def regex_replace(x: Tensor, *, pattern: str, rewrite: str, replace_global: bool = True) -> Tensor:
    _check_strings(x)
    compiled = compile_pattern(pattern)
    if "\\" in rewrite or "$" in rewrite:
        raise UnsupportedError(f"TensorFlow and TF.js read the replacement {rewrite!r} in different ways.")

    def replaced(text: bytes) -> bytes:
        try:
            return compiled.sub(rewrite, text.decode(), count=int(not replace_global)).encode()
        except UnicodeDecodeError as problem:
            raise InputError(f"StaticRegexReplace needs UTF-8: {problem}.") from None

    return map_elements("StaticRegexReplace", replaced, [x], STRING)


@op("StringSplit", outputs=["indices", "values", "shape"])
def split(x: Tensor, delimiter: Tensor, *, skip_empty: bool = True) -> list[Tensor]:
    """At each of the delimiter's bytes, or without any into single bytes. The result is a sparse matrix."""
    _check_strings(x)
    texts, marks = known(x), known(delimiter).item()
    if texts.ndim != 1:
        raise InputError(f"it takes a vector of strings, got shape {texts.shape}.")
    cut = re.compile(b"[%s]" % re.escape(marks)).split if marks else re.compile(b".", re.DOTALL).findall
    rows = [[token for token in cut(text) if token or not skip_empty] if text else [] for text in texts]
    indices = [(number, place) for number, row in enumerate(rows) for place in range(len(row))]
    return [
        asarray(np.array(indices, INT32).reshape(-1, 2)),
        asarray(np.array([token for row in rows for token in row], STRING)),
        asarray(np.array([len(rows), max(map(len, rows), default=0)], INT32)),
    ]


@op("StringNGrams", outputs=["ngrams", "ngrams_splits"])
def string_ngrams(
    data: Tensor,
    splits: Tensor,
    *,
    separator: str,
    ngram_widths: Sequence[int],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Tensor]:
    """A negative `pad_width` is as much as each width can use."""
    _check_strings(data)
    tokens, joint = known(data).tolist(), separator.encode()
    if min(ngram_widths, default=1) < 1:
        raise InputError(f"its widths must be positive, got {ngram_widths}.")

    def padded(row: list[bytes], count: int) -> list[bytes]:
        check_memory(8 * count * count, "the padding of n-grams")
        return [left_pad.encode()] * count + row + [right_pad.encode()] * count

    found: list[bytes] = []
    ends = [0]
    for start, stop in pairwise(checked_splits(splits, len(tokens)).tolist()):
        row = tokens[start:stop]
        for width in ngram_widths if tokens else ():
            found += ngrams(
                padded(row, width - 1 if pad_width < 0 else min(pad_width, width - 1)), [width], joint
            )
        if preserve_short_sequences and row and len(found) == ends[-1]:
            found.append(joint.join(padded(row, max(pad_width, 0))))
        ends.append(len(found))
    return [asarray(np.array(found, STRING)), asarray(np.array(ends, INT32))]
