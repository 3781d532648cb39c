"""What has been compiled, by the signatures that came most recently."""

import itertools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar

from kernlet.runtime.artifact import Shape
from kernlet.runtime.executable import Executable
from kernlet.support.locks import Lock

VARIANTS = 8  # of one signature, for different values of what the function reads

_next_use = itertools.count().__next__


class Ready(Protocol):
    """Code for one signature."""

    executable: Executable
    shapes: list[Shape]  # of its inputs
    captures: Any  # what it took in as constants, or None if none of that can change
    shortcut: Callable[[Any], Any] | None
    last_used: int


Item = TypeVar("Item", bound=Ready)


def _variants(newest: Item, earlier: Sequence[Item]) -> list[Item]:
    """Those for other settings stay, so that a flag may go back and forth. Those for other data go."""
    if earlier and newest.captures and earlier[0].captures:
        newest.captures.succeed(earlier[0].captures)
    kept = [compiled for compiled in earlier if compiled.captures and compiled.captures.may_return()]
    return [newest, *kept][:VARIANTS]


def _last_use(entry: tuple[Hashable, Sequence[Ready]]) -> int:
    variants = entry[1]
    return variants[0].last_used if len(variants) == 1 else max(x.last_used for x in variants)


class Cache(Generic[Item]):
    """The most recently used functions. A hit takes no lock, so it never waits for a compilation."""

    _all: ClassVar["weakref.WeakSet[Cache[Any]]"] = weakref.WeakSet()

    def __init__(self, capacity: int, on_change: Callable[[], None] = lambda: None) -> None:
        self._on_change = on_change
        self.families: dict[Hashable, Any] = {}  # code for many shapes, from which entries are made
        self._capacity = capacity  # each entry holds its own working memory
        self._entries: dict[Hashable, list[Item]] = {}
        self._compiling = Lock()
        self._all.add(self)

    def shortcut(self, key: Hashable) -> Callable[[Any], Any] | None:
        if (variants := self._entries.get(key)) is None:
            return None
        variants[0].last_used = _next_use()
        return variants[0].shortcut

    def find(self, key: Hashable) -> Item | None:
        for compiled in self._entries.get(key, ()):
            if compiled.captures is None or compiled.captures.is_current():
                compiled.last_used = _next_use()
                return compiled
        return None

    def add(self, key: Hashable, build: Callable[[], Item]) -> Item:
        """Threads that miss together compile once."""
        with self._compiling:
            if (compiled := self.find(key)) is None:
                compiled, entries = build(), self._entries
                if key not in entries and len(entries) == self._capacity:
                    del entries[min(entries.items(), key=_last_use)[0]]
                entries[key] = _variants(compiled, entries.get(key, []))
                compiled.last_used = _next_use()
                self._on_change()
            return compiled

    def discard(self, is_unwanted: Callable[[Item], bool]) -> None:
        with self._compiling:
            self._entries = {key: items for key, items in self._entries.items() if not is_unwanted(items[0])}
            self._on_change()

    def clear(self) -> None:
        with self._compiling:
            self._entries.clear()
            self.families.clear()
            self._on_change()

    @classmethod
    def clear_all(cls) -> None:
        """After a change to anything that compiling depends on."""
        for cache in list(cls._all):
            cache.clear()
