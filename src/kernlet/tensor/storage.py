"""A tensor's elements on a backend. Python counts the references, and the last one to go frees them."""

from typing import Any

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.graph.core import Array
from kernlet.locks import Lock

# The bytes of every storage that exists, by its id. One dictionary operation is atomic, so no lock is needed.
LIVE_BYTES: dict[int, int] = {}
_moving = Lock()


class Storage:
    """Its elements never change, so any number of tensors may share it."""

    __slots__ = ("__weakref__", "backend", "data")

    def __init__(self, backend: Backend, data: Any, size: int) -> None:
        self.backend, self.data = backend, data
        LIVE_BYTES[id(self)] = size

    def __del__(self, live_bytes: dict[int, int] = LIVE_BYTES) -> None:  # globals may be gone at exit
        del live_bytes[id(self)]
        if not self.backend.on_host:
            self.backend.dispose(self.data)

    def read(self) -> Array:
        with _moving:
            return np.asarray(self.backend.read(self.data))

    def move_to(self, backend: Backend) -> None:
        with _moving:
            if self.backend is not backend:
                old_backend, old_data = self.backend, self.data
                self.backend, self.data = backend, backend.write(np.require(self.read(), requirements="C"))
                old_backend.dispose(old_data)
