"""KERNLET_DEBUG: each level prints all that the levels below it do, and more, on standard error."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

from kernlet.support.errors import InputError


class Level(IntEnum):
    TIMINGS = 1
    LAUNCHES = 2
    KERNEL_IR = 3
    SOURCE = 4  # LLVM IR or WGSL
    ASSEMBLY = 5


PASSES_TOPIC = "passes"  # in place of a level: the graph after each pass, and nothing else


def is_shown(level: Level | str) -> bool:
    setting = os.environ.get("KERNLET_DEBUG") or "0"
    if not (setting.isdecimal() or setting == PASSES_TOPIC):
        raise InputError(f"KERNLET_DEBUG must be 0 to {max(Level)} or {PASSES_TOPIC!r}, got {setting!r}.")
    return int(setting) >= level if setting.isdecimal() and isinstance(level, Level) else setting == level


def report(level: Level | str, text: Callable[[], str]) -> None:
    """`text` is only called if it will be printed."""
    if is_shown(level):
        print(text(), file=sys.stderr)


@contextmanager
def timed(stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    report(Level.TIMINGS, lambda: f"kernlet: {stage}: {(time.perf_counter() - start) * 1e3:.1f} ms")
