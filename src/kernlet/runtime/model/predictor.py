"""From any number of samples to their results, whatever runs a batch of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from kernlet.runtime.artifact import Array
from kernlet.runtime.model.batching import default_batch_size, run_as_asked, run_in_batches, sample_count
from kernlet.runtime.model.inputs import checked_arrays, held
from kernlet.runtime.model.interface import Interface, TensorSpec, specs_from_json
from kernlet.runtime.model.outputs import Outputs
from kernlet.runtime.model.state import State
from kernlet.runtime.model.strings import decoded
from kernlet.support.resources import refused

# What tracing shows of a model. `model/probing.py` says what each means.
Fact: TypeAlias = Literal["outputs", "batched", "independent", "separable", "growth"]


class Predictor(ABC):
    _interface: Interface
    _state: State
    _gives_tuple: bool

    @abstractmethod
    def _fact(self, name: Fact) -> Any:
        """As JSON holds it."""

    @abstractmethod
    def _run_held(self, arrays: Sequence[Array]) -> list[Array]:
        """One batch, as `held` gives it, and then the state."""

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """Each has a name, a shape (None where an extent is free, or for any shape at all) and a dtype."""
        return self._interface.inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """Like `inputs`, in the order that `predict` returns them."""
        return specs_from_json(self._fact("outputs"))

    @property
    def state(self) -> dict[str, Array]:
        """Copies of a stateful model's arrays, by name. Assign such a dict to go on from it."""
        return self._state.copies()

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        self._state.assign(values)

    def reset_state(self) -> None:
        """Go back to the state that it had after `load`."""
        self._state.reset()

    def __copy__(self) -> Self:
        """It has a state of its own, and shares the weights and the code."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _state=self._new_state())
        twin.state = self.state
        return twin

    def _new_state(self) -> State:
        return State(self._interface)

    def _predict(self, x: Any, batch_size: int | None) -> Any:
        try:
            results = self._run_all(checked_arrays(x, self._interface, batch_size), batch_size)
            return self._returned([*map(decoded, results)])
        except MemoryError as problem:
            raise refused(problem) from problem

    def _returned(self, results: Sequence[Any]) -> Any:
        names, aliases = self._interface.output_names, self._interface.aliases
        return Outputs(results, names, aliases) if self._gives_tuple else results[0]

    def _cast(self, arrays: Sequence[Array]) -> list[Array]:
        return [held(array, spec) for array, spec in zip(arrays, self.inputs, strict=True)]

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        """It casts batch by batch, so that a large input is never copied whole."""
        return self._run_held(self._cast(arrays))

    def _run_with(self, state: list[Any], arrays: Sequence[Array]) -> list[Array]:
        return advanced(self._run_held, state, self._cast(arrays))

    def _run_none(self, arrays: Sequence[Array]) -> list[Array]:
        return [x[:0] for x in self._run([np.zeros((1, *x.shape[1:]), x.dtype) for x in arrays])]

    def _graph_batch_size(self, arrays: Sequence[Array]) -> int | None:
        """In which a graph model should run these samples, if not all at once."""
        return None

    def _run_all(self, arrays: Sequence[Array], batch_size: int | None) -> list[Array]:
        if self._interface.state:
            with self._state.advancing() as state:
                return run_as_asked(partial(self._run_with, state), arrays, self.inputs, batch_size)
        if not self._interface.independent_samples:
            if batch_size is None and (size := self._graph_batch_size(arrays)):
                return run_in_batches(self._run, arrays, size, fill=True)
            return run_as_asked(self._run, arrays, self.inputs, batch_size)
        if all(array.shape[:1] == (1,) for array in arrays) or not self._fact("batched"):
            return self._run(arrays)
        if (count := sample_count(arrays, self.inputs)) == 0:
            return self._run_none(arrays)
        size = batch_size or default_batch_size([array.shape for array in arrays], self._fact("growth"))
        if size < count and self._fact("independent"):
            return run_in_batches(self._run, arrays, size, fill=True)
        return run_as_asked(self._run, arrays, self.inputs, batch_size)


def advanced(run: Callable[[list[Any]], list[Any]], state: list[Any], inputs: Sequence[Any]) -> list[Any]:
    """The outputs. The next state is left in `state`."""
    results = run([*inputs, *state])
    state[:] = results[-len(state) :]
    return results[: -len(state)]
