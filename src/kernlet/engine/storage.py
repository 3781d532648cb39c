"""A tensor's elements on a backend. Python counts the references, and the last one to go frees them."""

import functools
import sys
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.graph.core import Array
from kernlet.support.locks import Lock

_moving, _tallying = Lock(), Lock()


class Tally:
    """Counts the objects that hold its mark. Python does that anyway, and a `__del__` would slow each op."""

    __slots__ = ("__weakref__", "mark")

    def __init__(self) -> None:
        self.mark = object()

    def count(self) -> int:
        return sys.getrefcount(self.mark) - 2  # its own reference, and the one that is being counted


_by_size: WeakValueDictionary[int, Tally] = WeakValueDictionary()


@functools.lru_cache(1024)
def tally_of(size: int) -> Tally:
    """Of the storages with that many bytes."""
    with _tallying:
        return _by_size.setdefault(size, Tally())


def live_storages() -> dict[int, int]:
    """How many there are of each size."""
    with _tallying:
        return {size: tally.count() for size, tally in _by_size.items()}


class _Owner:
    """Has a device dispose its data, once neither a storage nor a running op holds that."""

    __slots__ = ("backend", "data")

    def __init__(self, backend: Backend, data: Any) -> None:
        self.backend, self.data = backend, data

    def __del__(self) -> None:
        self.backend.dispose(self.data)


# A backend, its data, and what keeps the data alive. It is a plain tuple because every op makes one.
Place: TypeAlias = tuple[Backend, Any, _Owner | None]


class Storage:
    """Its elements never change, so any number of tensors may share it.

    Another thread may move it at any time. So `backend` is only good for choosing where to run: to use the
    data, read `place` once, and hold it until the work is done.
    """

    __slots__ = ("__weakref__", "backend", "mark", "place", "tally")

    def __init__(self, backend: Backend, data: Any, size: int, owner: _Owner | None = None) -> None:
        """`owner` is for data that another storage has too."""
        self.backend = backend
        self.place: Place = backend, data, None if backend.on_host else owner or _Owner(backend, data)
        self.tally = tally_of(size)
        self.mark = self.tally.mark

    def read(self) -> Array:
        backend, data, _owner = self.place
        return np.asarray(backend.read(data))

    def is_shared(self) -> bool:
        """Whether something else holds its memory, and so can write to it, as after `asarray`."""
        if not self.backend.on_host:
            return False
        # Each count has the reference that is being counted, and the one that leads to it from here.
        holders, array = sys.getrefcount(self.place[1]), self.place[1]
        while holders == 2 and isinstance(array, np.ndarray) and array.base is not None:
            holders, array = sys.getrefcount(array.base), array.base
        return holders != 2 or not isinstance(array, np.ndarray)

    def move_to(self, backend: Backend) -> Place:
        with _moving:
            if self.backend is not backend:
                data = backend.write(np.require(self.read(), requirements="C"))
                self.place = backend, data, None if backend.on_host else _Owner(backend, data)
                self.backend = backend
            return self.place
