"""Locks that are safe to have in a process that forks."""

import os
import threading
import weakref
from collections.abc import Callable


def in_each_child(hook: Callable[[], None]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)


class Lock:
    """Re-entrant. A forked child finds it free, as whichever other thread held it does not exist there."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        _ALL.add(self)

    def __reduce__(self) -> tuple[type["Lock"], tuple[()]]:
        return Lock, ()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *problem: object) -> None:
        self._lock.release()


def _free_orphans() -> None:
    for lock in _ALL:
        if lock._lock.acquire(blocking=False):
            lock._lock.release()
        else:
            lock._lock = threading.RLock()


_ALL: weakref.WeakSet[Lock] = weakref.WeakSet()
in_each_child(_free_orphans)
