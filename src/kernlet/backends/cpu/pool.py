"""The process's helper threads. They spin in native code while there is work about, and then sleep."""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from kernlet.backends.cpu import buffers
from kernlet.backends.cpu.library import Library, machine_code
from kernlet.backends.cpu.machines import Machine
from kernlet.compiler.memory import aligned
from kernlet.compiler.simd.runner import Board, board_words, helper, leader
from kernlet.locks import at_fork

# A foreign call of this kind releases the GIL.
KernelFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_ssize_t, ctypes.c_ssize_t, ctypes.c_void_p)

SPINS = 10_000  # 0.1 to 0.5 ms, by the processor's pause: longer than the gap between calls in a loop
NAP_SECONDS = 1e-4


class Pool:
    """One caller at a time has the helpers. Callers that come meanwhile run on their own threads alone."""

    def __init__(self, machine: Machine) -> None:
        lead, help = leader(), helper()
        self._library = Library(machine_code([lead, help], machine), machine)
        self.lead: Callable[[int, int, int, int], None] = KernelFunction(self._library.addresses[lead])
        self._help = KernelFunction(self._library.addresses[help])
        self.capacity = os.cpu_count() or 1
        self._board = buffers.allocate(board_words(self.capacity) * np.intp().itemsize).view(np.intp)
        self.board_address = buffers.address(self._board)
        self._help_arguments = np.array([self.board_address, 0, SPINS], np.intp)
        self._reset()
        at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """Also after a fork, which leaves the child with no helpers and perhaps with a half-done launch."""
        self._board[:] = 0
        self._turn = threading.Lock()
        self._alarms: list[threading.Lock] = []  # a helper sleeps by acquiring its own
        self._scratch_bytes = 0
        self._wanted = 0  # helpers, by the current caller

    def run(self, arguments: int, sections: int, threads: int, scratch_bytes: int) -> bool:
        """Lead with the helpers. False, with nothing done, if another caller has them."""
        if not self._turn.acquire(blocking=False):
            return False
        try:
            if len(self._alarms) < threads - 1 or self._scratch_bytes < scratch_bytes:
                self._grow(threads - 1, scratch_bytes)
            self._wanted = threads - 1
            for alarm in self._alarms[: threads - 1]:
                if alarm.locked():
                    alarm.release()
            self.lead(arguments, sections, 0, 0)
        finally:
            self._wanted = 0
            self._turn.release()
        return True

    def _grow(self, helpers: int, scratch_bytes: int) -> None:
        """A late helper may join any launch, so every helper has scratch for every Program."""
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
        arguments = buffers.address(self._help_arguments)
        while True:
            self._help(arguments, number, 0, 0)
            alarm.acquire(blocking=False)  # forget calls that came and went while we were awake
            # In a long serial stretch of a Program nobody would wake us, so only nap.
            alarm.acquire(timeout=NAP_SECONDS if self._wanted >= number else -1)
