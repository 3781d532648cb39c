"""Large entries go into the disk cache on another thread, so that no answer waits for the disk.

The writes keep their order, and the process finishes them before it exits.
"""

import sys
import threading
from collections.abc import Callable

from kernlet.support.locks import Lock

SMALLEST_BYTES = 2**22  # less is written in a few milliseconds

_lock = Lock()
_writers: list[threading.Thread] = []  # the latest, which waits for the one before


def write_behind(write: Callable[[], object], size: int = 0) -> None:
    with _lock:
        earlier = [writer for writer in _writers if writer.is_alive()]

        def in_turn() -> None:
            _join(earlier)
            write()

        if earlier or (size >= SMALLEST_BYTES and not _is_worker()):
            try:
                (writer := threading.Thread(target=in_turn, name="kernlet-cache", daemon=False)).start()
                _writers[:] = [writer]
                return
            except RuntimeError:  # the process may have no more threads, or is exiting
                pass
        in_turn()


def _is_worker() -> bool:
    """A pool may end its processes as soon as they have answered."""
    return "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process() is not None


def finish_writing() -> None:
    _join(list(_writers))


def _join(writers: list[threading.Thread]) -> None:
    while writers:
        writers.pop().join()
