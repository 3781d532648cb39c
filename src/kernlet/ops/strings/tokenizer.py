"""From texts to the ids of their tokens: in bulk (`spans.py`) where possible, or else text by text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, repeat
from typing import Any, TypeAlias

import numpy as np

from kernlet.graph.core import Array
from kernlet.ops.strings import spans, tokens
from kernlet.ops.strings.table import TokenTable

Clean: TypeAlias = Callable[[bytes], bytes]
Cut: TypeAlias = Callable[[bytes], list[bytes]]

_BULK_CUTS: dict[Any, Callable[[bytes], spans.Spans]] = {
    bytes.split: spans.words,
    tokens.characters: spans.characters,
}
_PIECE_BYTES = 1 << 17  # so that the arrays of a piece stay in the level 2 cache
_FEWEST_BYTES = 1 << 12  # under which NumPy's calls cost more than they save


@dataclass(frozen=True)
class Tokenizer:
    """It takes a matrix of strings. With a `cut` a row is one text. Without, its strings are the tokens."""

    clean: Clean
    cut: Cut | None
    widths: Sequence[int] | None  # of the n-grams
    cleans_bytewise: bool  # whether `clean` maps or drops each byte by itself, and leaves `spans.END` alone

    def most_tokens(self, texts: Array) -> int:
        most = 0
        for piece in self._pieces(texts.reshape(-1, 1)):
            if (found := self._in_bulk(piece)) is None:
                most = max(most, *map(len, self.one_by_one(piece)))
            elif self.widths is None:
                most = max(most, int(found.counts.max()))
            else:
                most = max(most, int(spans.ngram_counts(found.counts, self.widths).sum(1).max()))
        return most

    def ids(self, rows: Array, table: TokenTable, most: int | None = None) -> Iterator[tuple[Array, Array]]:
        """For each run of rows, the ids of all their tokens in turn, and how many each row has."""
        for piece in self._pieces(rows):
            if (found := self._in_bulk(piece)) is None:
                lists = [row[:most] for row in self.one_by_one(piece)]
                yield table.find(chain.from_iterable(lists)), np.array([*map(len, lists)])
                continue
            if self.widths is not None:
                if most is not None:  # these tokens fill a row with n-grams of the first width
                    found = spans.truncated(found, most + self.widths[0] - 1)
                found = spans.ngrams(found, self.widths)
            if most is not None:
                found = spans.truncated(found, most)
            yield table.find_spans(found.data, found.starts, found.sizes), found.counts

    def _pieces(self, rows: Array) -> Iterable[Array]:
        """None is empty, and only its first row takes one far over `_PIECE_BYTES`."""
        if len(rows) < 2 or not rows.size:
            return [rows] if len(rows) else []
        sizes = np.fromiter(map(len, rows.ravel().tolist()), np.intp, rows.size) + 1
        numbers = np.cumsum(sizes)[rows.shape[1] - 1 :: rows.shape[1]] // _PIECE_BYTES
        cuts = np.flatnonzero(numbers[1:] != numbers[:-1]) + 1
        return [rows[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(rows)])]

    def _in_bulk(self, rows: Array) -> spans.Spans | None:
        if not self.cleans_bytewise or self.cut not in _BULK_CUTS:
            return None
        data = spans.END.join([*rows.ravel().tolist(), b""])
        if len(data) < _FEWEST_BYTES:
            return None
        found = _BULK_CUTS[self.cut](self.clean(data))
        return found if len(found.counts) == len(rows) else None  # or a text holds the mark of an end

    def one_by_one(self, rows: Array) -> Iterable[list[bytes]]:
        if self.cut is None:
            found: Iterable[list[bytes]] = (list(map(self.clean, row)) for row in rows.tolist())
        else:
            found = map(self.cut, map(self.clean, rows.ravel().tolist()))
        return found if self.widths is None else map(tokens.ngrams, found, repeat(self.widths))
