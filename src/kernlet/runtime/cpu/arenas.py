"""Working memory that serves every shape, and every model that is large enough to be worth the sharing."""

import weakref
from typing import Any

from kernlet.runtime.cpu import buffers

LARGEST_WITH_ROOM = 2**28  # bytes. Room to grow costs only addresses, but those may be limited too


class Arena:
    def __init__(self, size: int, scratch_bytes: int) -> None:
        self.memory, self.scratch = buffers.allocate(size), buffers.allocate(scratch_bytes)
        self.addresses = buffers.address(self.memory), buffers.address(self.scratch)
        # What each executable has prepared for these addresses.
        self.workspaces: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.keeper: weakref.ref[set[Arena]] | None = None


class Arenas:
    """There are as many as calls have overlapped. Each goes with the executable that needed its size."""

    def __init__(self) -> None:
        self._idle: list[weakref.ref[Arena]] = []

    def take(self, size: int, scratch_bytes: int, kept: set[Arena]) -> Arena:
        """A new one goes into `kept`."""
        if arena := self._pop():
            sizes = (arena.memory.size, size), (arena.scratch.size, scratch_bytes)
            if size <= sizes[0][0] and scratch_bytes <= sizes[1][0]:
                return arena
            size, scratch_bytes = (_grown(*pair) for pair in sizes)
            if arena.keeper and (owner := arena.keeper()):
                owner.discard(arena)
            del arena
        kept.add(arena := Arena(size, scratch_bytes))
        arena.keeper = weakref.ref(kept)
        return arena

    def give_back(self, arena: Arena) -> None:
        self._idle.append(weakref.ref(arena))

    def _pop(self) -> Arena | None:
        try:
            while not (arena := self._idle.pop()()):
                pass
        except IndexError:
            return None
        return arena


def _grown(size: int, needed: int) -> int:
    """Shapes that keep growing should not take fresh pages at every call."""
    return size if needed <= size else max(needed, min(2 * size, LARGEST_WITH_ROOM))


SHARED = Arenas()
