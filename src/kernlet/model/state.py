"""The arrays that a stateful model carries from one call to the next."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from kernlet.formats.network import TensorSpec
from kernlet.graph.core import Array
from kernlet.model.inputs import cast, numeric
from kernlet.model.probing import state_shape
from kernlet.support.errors import InputError
from kernlet.support.locks import Lock


class State:
    """Its arrays are replaced, never changed, and callers get and give copies."""

    def __init__(self, specs: Sequence[TensorSpec]) -> None:
        self._specs = specs
        self._lock = Lock()
        self.reset()

    def reset(self) -> None:
        self._replace([np.zeros(state_shape(spec), spec.dtype) for spec in self._specs])

    def copies(self) -> dict[str, Array]:
        return {spec.name: array.copy() for spec, array in zip(self._specs, self.arrays, strict=True)}

    def assign(self, values: object) -> None:
        names = [spec.name for spec in self._specs]
        if not isinstance(values, Mapping) or set(values) != set(names):
            given = list(values) if isinstance(values, Mapping) else type(values).__name__
            raise InputError(f"the state must be a dict of arrays named {names}, got {given}.")
        self._replace([_checked(values[spec.name], spec) for spec in self._specs])

    @contextmanager
    def advancing(self) -> Iterator[list[Array]]:
        """A list to update, for one call at a time. A call that fails leaves the state as it was."""
        with self._lock:
            arrays = list(self.arrays)
            yield arrays
            self.arrays: list[Array] = arrays

    def _replace(self, arrays: list[Array]) -> None:
        with self._lock:
            self.arrays = arrays


def _checked(value: object, spec: TensorSpec) -> Array:
    array = numeric(value, spec)
    if array.shape != spec.shape:
        raise InputError(f"state {spec.name!r} needs shape {spec.shape}, got {array.shape}.")
    return cast(array, spec).copy()
