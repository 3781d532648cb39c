"""Work that releases the GIL, such as hashing, on every core."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from kernlet.support.resources import default_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_THREADS = 8  # more would only wait for memory


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    results: dict[int, Result] = {}
    waiting = iter(range(len(items)))

    def work() -> None:
        for place in waiting:
            results[place] = function(items[place])

    count = len(items) > 1 and min(len(items), default_threads(), MOST_THREADS) - 1
    for finish in [work, *[meanwhile(work) for _ in range(count)]]:
        finish()
    return [results[place] if place in results else function(item) for place, item in enumerate(items)]


def meanwhile(function: Callable[[], Result]) -> Callable[[], Result]:
    """Starts it on another thread. What this gives waits for its result."""
    results: list[Result] = []

    def work() -> None:
        with suppress(Exception):  # the caller does it again, and meets the same
            results.append(function())

    helper = threading.Thread(target=work, daemon=True)
    with suppress(RuntimeError):  # the process may have no more threads, and can do without
        helper.start()

    def result() -> Result:
        if helper.ident:
            helper.join()
        return results.pop() if results else function()

    return result
