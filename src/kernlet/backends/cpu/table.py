"""Launches as the words that the native runner reads."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from kernlet.backends.cpu import buffers
from kernlet.backends.cpu.library import Library
from kernlet.backends.cpu.pool import Pool
from kernlet.compiler.launch import FLOAT_BYTES
from kernlet.compiler.program import Launch
from kernlet.compiler.views import Buffer
from kernlet.graph.core import Array


class Table:
    """For one caller at a time: it holds that thread's scratch memory."""

    def __init__(
        self,
        launches: Sequence[Launch],
        addresses: Mapping[Buffer, int],
        library: Library,
        pool: Pool,
        threads: int,
    ) -> None:
        self._pool = pool
        self._threads = threads if any(launch.parallel for launch in launches) else 1
        self._scratch_bytes = (
            max((launch.kernel.scratch_floats for launch in launches), default=0) * FLOAT_BYTES
        )
        self._scratch = buffers.allocate(self._scratch_bytes)
        self._arguments = [np.array(launch.arguments(addresses), np.intp) for launch in launches]
        entries = [
            (library.addresses[launch.kernel], buffers.address(arguments), launch.units, launch.parallel)
            for launch, arguments in zip(launches, self._arguments, strict=True)
        ]
        self._entries = np.array(entries, np.intp)
        self._uses: dict[Buffer, list[tuple[Array, int, int]]] = defaultdict(list)
        for launch, arguments in zip(launches, self._arguments, strict=True):
            for place, view in enumerate(launch.views):
                if view.buffer.is_callers:
                    self._uses[view.buffer].append((arguments, 2 * place, int(arguments[2 * place])))

    def point(self, buffer: Buffer, array: Array) -> None:
        """Say where one of the caller's buffers lies, for the next run."""
        address = buffers.address(array)
        for arguments, word, offset in self._uses.get(buffer, ()):
            arguments[word] = address + offset

    def select(self, spans: Sequence[tuple[int, int, int, int]]) -> None:
        """Choose the ranges of launches and of steps that `run` goes through."""
        self._spans, self._sections = np.array(spans, np.intp), len(spans)
        memories = [
            self._pool.board_address,
            0,
            buffers.address(self._spans),
            0,
            buffers.address(self._entries),
            0,
        ]
        self._leads = np.array(
            [[*memories, threads, buffers.address(self._scratch)] for threads in (1, self._threads)], np.intp
        )
        self._alone, self._together = map(buffers.address, self._leads)

    def run(self) -> None:
        if self._threads == 1 or not self._pool.run(
            self._together, self._sections, self._threads, self._scratch_bytes
        ):
            self._pool.lead(self._alone, self._sections, 0, 0)
