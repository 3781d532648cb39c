"""The arrays that a stateful model carries from one call to the next."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.engine.context import CONTEXT
from kernlet.engine.memory import keep
from kernlet.engine.tensor import Tensor, storage_of, written
from kernlet.formats.network import TensorSpec
from kernlet.graph.core import Array
from kernlet.model.inputs import exact_copy
from kernlet.model.probing import state_shape
from kernlet.support.errors import InputError
from kernlet.support.locks import Lock


class State:
    """It stays on the backend. Its tensors are replaced, never changed, and callers get and give copies."""

    def __init__(self, specs: Sequence[TensorSpec], backend: Backend) -> None:
        self._specs, self._backend = specs, backend
        self._lock = Lock()
        self.reset()

    def reset(self) -> None:
        self._replace([np.zeros(state_shape(spec), spec.dtype) for spec in self._specs])

    def copies(self) -> dict[str, Array]:
        pairs = zip(self._specs, self._tensors, strict=True)
        return {spec.name: storage_of(x).read().reshape(x.shape).copy() for spec, x in pairs}

    def assign(self, values: object) -> None:
        names = [spec.name for spec in self._specs]
        if not isinstance(values, Mapping) or set(values) != set(names):
            given = list(values) if isinstance(values, Mapping) else type(values).__name__
            raise InputError(f"the state must be a dict of arrays named {names}, got {given}.")
        self._replace([exact_copy("state", values[spec.name], spec) for spec in self._specs])

    @contextmanager
    def advancing(self) -> Iterator[list[Tensor]]:
        """A list to update, for one call at a time. A call that fails leaves the state as it was."""
        with self._lock:
            tensors = list(self._tensors)
            yield tensors
            self._hold(tensors)

    def _replace(self, arrays: list[Array]) -> None:
        with self._lock:
            self._hold([written(array, self._backend) for array in arrays])

    def _hold(self, tensors: list[Tensor]) -> None:
        is_in_tidy = CONTEXT.get().made is not None
        self._tensors = keep(tensors) if is_in_tidy else tensors
