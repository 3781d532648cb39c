"""The arrays that a stateful model carries from one call to the next."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array
from kernlet.runtime.model.inputs import exact_copy
from kernlet.runtime.model.interface import Interface, state_shape
from kernlet.support.errors import InputError
from kernlet.support.locks import Lock


class State:
    """Arrays on the host, or tensors on a device. They are never changed, and callers get and give copies."""

    def __init__(
        self,
        model: Interface,
        hold: Callable[[Any], Any] = np.asarray,
        copy: Callable[[Any], Array] = np.array,
    ) -> None:
        self._specs, self._first, self._hold, self._copy = model.state, model.first_state, hold, copy
        self._lock = Lock()
        self.reset()

    def reset(self) -> None:
        self._replace(
            [x.copy() for x in self._first] or [np.zeros(state_shape(x), x.dtype) for x in self._specs]
        )

    def copies(self) -> dict[str, Array]:
        pairs = zip(self._specs, self._values, strict=True)
        return {spec.name: self._copy(x) for spec, x in pairs}

    def assign(self, values: object) -> None:
        names = [spec.name for spec in self._specs]
        if not isinstance(values, Mapping) or set(values) != set(names):
            given = list(values) if isinstance(values, Mapping) else type(values).__name__
            raise InputError(f"the state must be a dict of arrays named {names}, got {given}.")
        self._replace([exact_copy("state", values[spec.name], spec) for spec in self._specs])

    @contextmanager
    def advancing(self) -> Iterator[list[Any]]:
        """A list to update, for one call at a time. A call that fails leaves the state as it was."""
        with self._lock:
            values = list(self._values)
            yield values
            self._replace(values)

    def _replace(self, values: list[Any]) -> None:
        with self._lock:
            self._values = list(map(self._hold, values))
