"""Launches as the words that the native runner reads."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from kernlet.runtime.artifact import Array, Launch, Span
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import Pool, bound_call


class Table:
    """For one caller at a time: it holds that thread's scratch memory."""

    def __init__(
        self,
        launches: Sequence[Launch],
        addresses: Mapping[int, int],
        library: Library,
        pool: Pool,
        threads: int,
    ) -> None:
        """`addresses` is by buffer. One that it lacks is the caller's, and waits for `point`."""
        self._pool, self._most_threads = pool, threads
        self._threads = threads if any(launch.parallel for launch in launches) else 1
        self._scratch_bytes = max((launch.scratch_bytes for launch in launches), default=0)
        self._scratch = buffers.allocate(self._scratch_bytes)
        self._arguments = [np.array(launch.words(addresses), np.intp) for launch in launches]
        entries = [
            (library.addresses[launch.symbol], buffers.address(arguments), launch.units, launch.parallel)
            for launch, arguments in zip(launches, self._arguments, strict=True)
        ]
        self._entries = np.array(entries, np.intp)
        self._uses: dict[int, list[tuple[Array, int, int]]] = defaultdict(list)
        for launch, arguments in zip(launches, self._arguments, strict=True):
            for place, (buffer, offset, _) in enumerate(launch.arguments):
                if buffer not in addresses:
                    self._uses[buffer].append((arguments, 2 * place, offset))

    def point(self, buffer: int, array: Array) -> None:
        """Say where one of the caller's buffers lies, for the next run."""
        address = buffers.address(array)
        for arguments, word, offset in self._uses.get(buffer, ()):
            arguments[word] = address + offset

    def runner(self, spans: Sequence[Span], jump: Array | None = None) -> Callable[[], None]:
        """What goes through these ranges of launches and steps. It is good until the next is asked for."""
        pool, self._spans = self._pool, np.array(spans, np.intp)
        self._jump = np.zeros((), np.int32) if jump is None else jump
        memories = [pool.board_address, 0, buffers.address(self._spans), 0, buffers.address(self._entries), 0]
        memories += buffers.address(self._jump), 0
        self._leads = np.array(
            [[*memories, threads, buffers.address(self._scratch)] for threads in (1, self._threads)], np.intp
        )
        alone, together = (bound_call(pool.leader, buffers.address(x), len(spans)) for x in self._leads)
        if self._threads == 1:
            return alone
        return partial(pool.run, together, alone, self._threads, self._scratch_bytes)

    def side_by_side(self, spans: Sequence[Span]) -> Span:
        """The span of a new launch, each of whose units runs one of these spans on its own thread."""
        listed = np.array(spans, np.intp)
        entries = self._entries  # the table is about to move, and this copy has all that the spans name
        arguments = np.array([buffers.address(listed), 0, buffers.address(entries), 0], np.intp)
        self._arguments += listed, entries, arguments
        entry = self._pool.single_file, buffers.address(arguments), len(spans), True
        self._entries, self._threads = np.vstack([entries, np.array(entry, np.intp)]), self._most_threads
        return len(entries), len(entries) + 1, 0, 1
