"""A forked child has only the thread that forked, and would wait for ever on any lock that another one held.

So a fork first waits until no other thread is importing for Kernlet, or is in an `unforked` block.
"""

import _imp
import concurrent.futures.thread  # noqa: F401  # now, so that its hooks and logging's come after ours
import functools
import importlib
import os
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from types import FrameType, ModuleType
from typing import TypeAlias

from kernlet.support.interrupts import uninterrupted

Hook: TypeAlias = Callable[[], object]

CAN_FORK = hasattr(os, "register_at_fork")
LONGEST_WAIT_SECONDS = 30  # as the other thread may be waiting for the one that forks
POLL_SECONDS = 0.002


class _Fork(threading.local):
    """The one that this thread is making."""

    deadline: float | None = None
    hooks: Sequence[dict[str, Hook]] = ()


_fork = _Fork()
_hooks: list[dict[str, Hook]] = []
_gate = threading.RLock()  # a fork holds it, so that no more blocks start
_inside: list[int] = []  # a thread for each block
_adopting = threading.Lock()


def at_fork(**hooks: Hook) -> None:
    """Like `os.register_at_fork`, but `before` runs once the wait is over."""
    _hooks.append(hooks)


@contextmanager
def unforked() -> Iterator[None]:
    """For a bounded use of a library that a child would find in disorder."""
    thread = threading.get_ident()
    with nullcontext() if thread in _inside else _gate:
        _inside.append(thread)
    try:
        yield
    finally:
        _inside.remove(thread)


@functools.cache
def import_with_hooks(name: str) -> ModuleType:
    """In an `unforked` block, import a module whose own hook takes its lock before a fork.

    The latest hook runs first, and the block could never end while the fork held that lock.
    """
    with _adopting, ExitStack() as stack:
        if CAN_FORK and name in sys.modules:
            os.register_at_fork(before=_wait)
        elif CAN_FORK:  # a fork may come at any moment of the import, so its hooks go among ours
            stack.callback(setattr, os, "register_at_fork", os.register_at_fork)
            os.register_at_fork = at_fork  # type: ignore[assignment]
        return importlib.import_module(name)


def _is_importing_for_us(innermost: FrameType) -> bool:
    modules = [frame.f_globals.get("__name__") or "" for frame, _ in traceback.walk_stack(innermost)]
    imports = [place for place, name in enumerate(modules) if name.startswith("importlib._bootstrap")]
    return bool(imports) and any(name.partition(".")[0] == "kernlet" for name in modules[imports[0] :])


def _must_wait() -> bool:
    others = sys._current_frames()
    del others[threading.get_ident()]
    is_busy = any(thread in _inside or _is_importing_for_us(frame) for thread, frame in others.items())
    return is_busy and time.monotonic() < (_fork.deadline or 0)


def _wait() -> None:
    if _fork.deadline is None:
        _gate.acquire()
        _fork.deadline = time.monotonic() + LONGEST_WAIT_SECONDS
    while _must_wait():
        time.sleep(POLL_SECONDS)


@uninterrupted()
def _before() -> None:
    while True:
        _wait()
        _imp.acquire_lock()  # which holds back new imports. Python takes it too, but only after the hooks
        if not _must_wait():
            break
        _imp.release_lock()
    _fork.hooks = list(_hooks)
    _run("before")


def _run(moment: str) -> None:
    for hooks in _fork.hooks:
        if moment in hooks:
            hooks[moment]()


def _after(moment: str) -> None:
    try:
        _run(moment)
    finally:
        _fork.deadline = None
        _gate.release()
        _imp.release_lock()


def _free_cached_properties() -> None:
    """Until Python 3.12, each had one lock for all the instances of its class."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("kernlet.")]
    for owner in {item for module in modules for item in vars(module).values() if isinstance(item, type)}:
        for member in vars(owner).values():
            if isinstance(member, functools.cached_property):
                member.lock = threading.RLock()  # type: ignore[attr-defined]


if sys.version_info < (3, 12):
    at_fork(after_in_child=_free_cached_properties)
if CAN_FORK:
    os.register_at_fork(
        before=_before,
        after_in_parent=functools.partial(_after, "after_in_parent"),
        after_in_child=functools.partial(_after, "after_in_child"),
    )
