"""KERNLET_DEBUG: each level prints all that the levels below it do, and more, on standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from kernlet.errors import InputError


class Level(IntEnum):
    TIMINGS = 1
    LAUNCHES = 2
    KERNEL_IR = 3
    SOURCE = 4  # LLVM IR or WGSL
    ASSEMBLY = 5


def is_set(variable: str) -> bool:
    return os.environ.get(variable, "") not in ("", "0")


def is_shown(level: Level) -> bool:
    setting = os.environ.get("KERNLET_DEBUG") or "0"
    if not setting.isdecimal():
        raise InputError(f"KERNLET_DEBUG must be a number from 0 to {max(Level)}, got {setting!r}.")
    return int(setting) >= level


def report(level: Level, text: Callable[[], str]) -> None:
    """`text` is only called if it will be printed."""
    if is_shown(level):
        print(text(), file=sys.stderr)


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    report(Level.TIMINGS, lambda: f"kernlet: {stage}: {(time.perf_counter() - start) * 1e3:.1f} ms")
