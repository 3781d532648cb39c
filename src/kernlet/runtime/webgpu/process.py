"""Starts `worker.py` and calls it.

When a driver reports a lost device, wgpu aborts its process, and nothing can catch that. Drivers also
crash as a forked child exits. So none is ever loaded into the user's process.
"""

import importlib.util
import os
import pickle
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO, Any

from kernlet.support.errors import BackendUnavailableError, DeviceError
from kernlet.support.forks import at_fork
from kernlet.support.interrupts import uninterrupted
from kernlet.support.text import printable


class WorkerFullError(DeviceError):
    """It goes on working, once there is room."""


class Worker:
    """For one thread at a time. The process ends with this object, or with the program."""

    def __init__(self) -> None:
        if importlib.util.find_spec("wgpu") is None:
            raise BackendUnavailableError("it needs wgpu. Install Kernlet with its extra [webgpu].")
        if getattr(sys, "frozen", False):  # sys.executable would start the application again
            raise BackendUnavailableError("it starts a Python process, which a frozen application cannot.")
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        search_path = os.pathsep.join(map(os.path.abspath, sys.path))
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", Path(__file__).with_name("worker.py")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"PYTHONPATH": search_path, "RUST_BACKTRACE": "0"},
        )
        self._is_awaited = False  # whether a reply has yet to be read
        weakref.finalize(self, _stop, self._process, self._log).atexit = False
        _ALL.add(self)

    def call(self, method: str, *arguments: object) -> Any:
        try:
            if self._is_awaited:  # a Ctrl-C ended the wait for it
                self._receive()
            with uninterrupted():
                pickle.dump((method, arguments), self._process.stdin, protocol=5)
                self._process.stdin.flush()
                self._is_awaited = True
            outcome, result = self._receive()
        except (OSError, EOFError, pickle.UnpicklingError) as problem:
            raise self._lost() from problem
        if outcome == "full":
            raise WorkerFullError(
                "the GPU is out of memory. Use a smaller batch, or let go of tensors and models."
            )
        if outcome == "failed":
            cause = _last_line(result)
            advice = "Start the process again" if "lost" in cause else "Try another backend"
            raise DeviceError(f"the GPU failed: {cause}. {advice}.")
        return result

    def _receive(self) -> Any:
        self._process.stdout.peek(1)
        with uninterrupted():
            self._is_awaited = False
            return pickle.load(self._process.stdout)

    def _lost(self) -> DeviceError:
        self._process.kill()
        status = self._process.wait()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace")
        # Rust follows a panic's cause with notes of its own.
        cause = _last_line(log.partition("\nnote: ")[0]) if status == 1 or "panicked" in log else ""
        cause = cause or f"its process ended with status {status}"
        return DeviceError(f"the GPU was lost: {cause}. Start the process again.")


def _last_line(text: str) -> str:
    return printable(text.strip().rpartition("\n")[2].strip().rstrip("."))


def _stop(process: Any, log: IO[bytes]) -> None:
    _disconnect(process)
    process.kill()
    process.wait()
    log.close()


def _disconnect(process: Any) -> None:
    """Beneath the buffers, so that nothing is flushed."""
    process.stdin.raw.close()
    process.stdout.raw.close()


def _disown() -> None:
    """A forked child must not write to its parent's workers, keep them alive, or stop them."""
    for worker in _ALL:
        _disconnect(worker._process)
        worker._process.returncode = 0


_ALL: weakref.WeakSet[Worker] = weakref.WeakSet()
at_fork(after_in_child=_disown)
