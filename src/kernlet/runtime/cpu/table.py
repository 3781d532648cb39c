"""Launches as the words that the native runner reads, for any shape and wherever things lie in memory."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from kernlet.runtime.artifact import Array, Buffer, Launch, Span
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import POOL, bound_call
from kernlet.runtime.formulas import Slot
from kernlet.runtime.words import LaunchWord, SpanWord

Word: TypeAlias = tuple[int, int, int, int]  # a base, a constant, and the places of two numbers

WORD_BYTES = np.intp().itemsize
LEAD_WORDS = 10  # the leader's arguments


class Base(IntEnum):
    """What a word counts from. The buffers that lie outside the arena follow these, by their numbers."""

    NOTHING = 0
    TABLE = 1
    CODE = 2
    SINGLE_FILE = 3
    BOARD = 4
    ARENA = 5
    SCRATCH = 6
    THREADS = 7


class Table:
    """Each word is a sum of a base, a constant, and two of the numbers that the Artifact's formulas give.

    It starts with the leader's arguments, for one thread and then for all.
    """

    def __init__(
        self,
        places: Sequence[Buffer],
        launches: Sequence[Launch],
        sections: Sequence[Sequence[Span]],
        jump: int | None = None,
    ) -> None:
        """The spans of a section run side by side. `jump` is that word's buffer."""
        self._rows: list[Word] = [(0, 0, 0, 0)] * 2 * LEAD_WORDS
        self._places, self.sections = places, len(sections)
        groups = [spans for spans in sections if len(spans) > 1]
        entries = self._address()
        self._rows += self._rows[:1] * len(LaunchWord) * (len(launches) + len(groups))

        listed: list[Word] = []
        for launch in launches:
            listed += (
                _word(Base.CODE, int(launch.symbol)),
                self._address(),
                *_plain(launch.units, launch.parallel),
            )
            for buffer, offset, stride in launch.arguments:
                self._rows += self._inside(buffer, offset), *_plain(stride)
            self._rows += _plain(*launch.extents)
        order: list[Span] = []
        for spans in sections:
            if len(spans) > 1:  # a new launch, each of whose units runs one span
                own, number = self._add_spans(spans), len(listed) // len(LaunchWord)
                listed += _word(Base.SINGLE_FILE), self._address(), *_plain(len(spans), 1)
                self._rows += own, *_plain(0), entries, *_plain(0)
                spans = [(number, number + 1, 0, 1)]
            order += spans
        self._rows[2 * LEAD_WORDS : 2 * LEAD_WORDS + len(listed)] = listed

        self._order = len(self._rows)
        memories = _word(Base.BOARD), self._add_spans(order), entries
        pairs = [
            x
            for memory in (*memories, self._address() if jump is None else self._inside(jump, 0))
            for x in (memory, *_plain(0))
        ]
        self._rows += _plain(0)
        scratch = _word(Base.SCRATCH)
        self._rows[: 2 * LEAD_WORDS] = *pairs, *_plain(1), scratch, *pairs, _word(Base.THREADS), scratch
        rows = np.fromiter(chain.from_iterable(self._rows), np.intp).reshape(-1, 4)
        self.bases, self.constants, self.firsts, self.seconds = rows.T.copy()
        del self._rows
        self._uses: dict[int, list[int]] = {}

    def _address(self) -> Word:
        """Of the next word."""
        return _word(Base.TABLE, len(self._rows) * WORD_BYTES)

    def _add_spans(self, spans: Sequence[Span]) -> Word:
        start = self._address()
        self._rows += _plain(*(number for span in spans for number in span))
        return start

    def _inside(self, buffer: int, offset: int) -> Word:
        place = self._places[buffer]
        return (
            _word(Base.ARENA, place.place, offset)
            if place.kind == "arena"
            else _word(len(Base) + buffer, offset)
        )

    def uses(self, buffer: int) -> list[int]:
        """The places of the words that point into one that lies outside the arena."""
        if buffer not in self._uses:
            self._uses[buffer] = np.flatnonzero(self.bases == len(Base) + buffer).tolist()
        return self._uses[buffer]

    def words(
        self,
        numbers: Sequence[int],
        library: Library,
        threads: int,
        arena: int,
        scratch: int,
        addresses: Sequence[int],
    ) -> Array:
        """`addresses` are by buffer."""
        given = np.array(numbers, np.intp)
        words: Array = self.constants + given[self.firsts] + given[self.seconds]
        own = 0, buffers.address(words), library.address, library.single_file, POOL.board_address
        words += np.array([*own, arena, scratch, threads, *addresses], np.intp)[self.bases]
        return words

    def first_span(self, words: Array) -> Array:
        return words[self._order :][: len(SpanWord)]

    def runner(self, words: Array, library: Library, scratch_bytes: int, threads: int) -> Callable[[], None]:
        """It is good for as long as the words are."""
        start = buffers.address(words)
        alone = bound_call(library.leader, start, self.sections)
        if threads == 1:
            return alone
        POOL.offer(library)
        together = bound_call(library.leader, start + LEAD_WORDS * WORD_BYTES, self.sections)
        return partial(POOL.run, together, alone, threads, scratch_bytes)


def _word(base: int, first: Any = 0, second: Any = 0) -> Word:
    """The last of the formulas' numbers is 0."""
    a, left = (0, first.place) if type(first) is Slot else (first, -1)
    b, right = (0, second.place) if type(second) is Slot else (second, -1)
    return base, a + b, left, right


def _plain(*numbers: Any) -> list[Word]:
    return [(0, 0, x.place, -1) if type(x) is Slot else (0, x, -1, -1) for x in numbers]
