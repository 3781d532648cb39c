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
        with suppress(Exception):  # the caller does that item again, and meets the same
            for place in waiting:
                results[place] = function(items[place])

    helpers = []
    with suppress(RuntimeError):  # the process may have no more threads, and can do without
        for _ in range(min(len(items), default_threads(), MOST_THREADS) - 1 if len(items) > 1 else 0):
            (helper := threading.Thread(target=work, daemon=True)).start()
            helpers.append(helper)
    work()
    for helper in helpers:
        helper.join()
    return [results[place] if place in results else function(item) for place, item in enumerate(items)]
