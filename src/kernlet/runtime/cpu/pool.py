"""The process's helper threads. They spin in native code while there is work about, and then sleep."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from kernlet.runtime.artifact import aligned
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import SYSTEM, Library
from kernlet.runtime.words import Board, board_words
from kernlet.support.locks import in_each_child
from kernlet.support.resources import allowed_cores, default_threads

SPINS = 10_000  # 0.1 to 0.5 ms, by the processor's pause: longer than the gap between calls in a loop
NAP_SECONDS = 1e-4


def bound_call(address: int, arguments: int, unit: int) -> Callable[[], None]:
    """It releases the GIL. Its arguments are converted here, which is most of the cost of a foreign call."""
    words = map(ctypes.c_ssize_t, (arguments, unit, 0, 0))
    return partial(ctypes.CFUNCTYPE(None)(address), *words)


def usable_threads(asked: int | None) -> int:
    return min(asked or default_threads(), allowed_cores(), POOL.capacity)


def _give_way_address() -> int:
    """Of the system's function that offers this core to another thread."""
    function = SYSTEM.SwitchToThread if sys.platform == "win32" else SYSTEM.sched_yield
    return ctypes.c_ssize_t.from_buffer(function).value


class Pool:
    """One caller at a time has the helpers. Callers that come meanwhile run on their own threads alone."""

    def __init__(self) -> None:
        self._libraries: list[Library] = []  # the first that is offered has the helpers' code
        self.capacity = os.cpu_count() or 1
        self._board = buffers.allocate(board_words(self.capacity) * np.intp().itemsize).view(np.intp)
        self.board_address = buffers.address(self._board)
        self._help_arguments = np.array([self.board_address, 0, SPINS], np.intp)
        self._reset()
        in_each_child(self._reset)

    def offer(self, library: Library) -> None:
        if not self._libraries:
            self._libraries.append(library)

    def _reset(self) -> None:
        """Also after a fork, which leaves the child with no helpers and perhaps with a half-done launch."""
        self._board[:] = 0
        self._board[Board.GIVE_WAY] = _give_way_address()
        self._turn = threading.Lock()
        self._alarms: list[threading.Lock] = []  # a helper sleeps by acquiring its own
        self._scratch_bytes = 0
        self._wanted = 0  # threads, by the current caller
        self._awake = 1  # threads, with the caller. It may be too low

    def run(
        self, together: Callable[[], None], alone: Callable[[], None], threads: int, scratch_bytes: int
    ) -> None:
        if not self._turn.acquire(False):
            return alone()
        try:
            self._wanted = threads
            if self._awake < threads or self._scratch_bytes < scratch_bytes:
                self._wake(threads, scratch_bytes)
            return together()
        finally:
            self._wanted = 0
            self._turn.release()

    def _wake(self, threads: int, scratch_bytes: int) -> None:
        if len(self._alarms) < threads - 1 or self._scratch_bytes < scratch_bytes:
            self._grow(threads - 1, scratch_bytes)
        self._awake = threads
        for alarm in self._alarms[: threads - 1]:
            if alarm.locked():
                alarm.release()

    def _grow(self, helpers: int, scratch_bytes: int) -> None:
        """A late helper may join any launch, so every helper has scratch for every Artifact."""
        helpers, size = max(helpers, len(self._alarms)), aligned(max(scratch_bytes, self._scratch_bytes))
        self._scratch = buffers.allocate(helpers * size)
        self._board[Board.SCRATCH], self._board[Board.SCRATCH_BYTES] = buffers.address(self._scratch), size
        self._scratch_bytes = size
        for number in range(len(self._alarms) + 1, helpers + 1):
            self._alarms.append(alarm := threading.Lock())
            with suppress(RuntimeError):  # the process may have no more threads. Others take its share
                threading.Thread(
                    target=self._serve, args=(number, alarm), name=f"kernlet-{number}", daemon=True
                ).start()

    def _serve(self, number: int, alarm: threading.Lock) -> None:
        help = bound_call(self._libraries[0].helper, buffers.address(self._help_arguments), number)
        while True:
            help()
            alarm.acquire(blocking=False)  # forget calls that came and went while we were awake
            self._awake = 1
            # In a long serial stretch of an Artifact nobody would wake us, so only nap.
            alarm.acquire(timeout=NAP_SECONDS if self._wanted > number else -1)


POOL = Pool()
