"""The Model that `load` returns."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from kernlet.engine.context import CONTEXT, resolve_device
from kernlet.engine.settings import checked_count
from kernlet.formats.network import Network, TensorSpec
from kernlet.graph.core import Array, Shape
from kernlet.model.batching import default_batch_size, run_as_asked, run_in_batches, sample_count
from kernlet.model.executables import Executables
from kernlet.model.inputs import (
    checked_arrays,
    checked_tensors,
    held,
    held_dtype,
    holds_dask_array,
    one_for_each,
)
from kernlet.model.outputs import Outputs
from kernlet.model.probing import Probe
from kernlet.model.reports import Profile, summarize
from kernlet.model.state import State
from kernlet.model.weights import assign_weights, read_only_weights
from kernlet.support.cluster import WORKER_THREADS, Payload
from kernlet.support.errors import InputError
from kernlet.support.resources import refused


class Model:
    """A model from `load`. It compiles itself for each new input shape, and many threads may call it."""

    def __init__(
        self,
        network: Network,
        *,
        backend: str | None = None,
        threads: int | None = None,
        always_tuple: bool = False,
    ) -> None:
        self._network = network
        self._executables = Executables(network, resolve_device(backend), checked_count("threads", threads))
        self._gives_tuple = always_tuple or len(network.output_names) > 1
        self._last_probe = Probe(network)
        self._last_probe.check()
        self._last_payload: tuple[object, Payload] | None = None
        self._state = State(network.state, self._executables.backend)
        self._shortcuts, self._dtype = self._executables.shortcuts, network.inputs[0].dtype
        self._held_dtype = held_dtype(network.inputs[0])

    @property
    def inputs(self) -> tuple[TensorSpec, ...]:
        """Each has a name, a shape (None where an extent is free, or for any shape at all) and a dtype."""
        return self._network.inputs

    @property
    def outputs(self) -> tuple[TensorSpec, ...]:
        """Like `inputs`, in the order that `predict` returns them."""
        return self._probe.outputs

    @property
    def backend(self) -> str:
        return self._executables.backend.name

    @property
    def weights(self) -> dict[str, Array]:
        """Read-only arrays, by name."""
        return read_only_weights(self._network.variables)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Replace some or all of `weights`. The next call packs them, and compiles nothing."""
        assign_weights(self._network.variables, weights)

    @property
    def state(self) -> dict[str, Array]:
        """Copies of a stateful model's arrays, by name. Assign such a dict to go on from it."""
        return self._state.copies()

    @state.setter
    def state(self, values: Mapping[str, Any]) -> None:
        self._state.assign(values)

    def reset_state(self) -> None:
        """Go back to zeros, as after `load`."""
        self._state.reset()

    def __repr__(self) -> str:
        return f"<kernlet.Model {self._network.root.name!r} ({self._network.format})>"

    def __copy__(self) -> "Model":
        """It has a state of its own, and shares the weights and what has been compiled."""
        twin = object.__new__(Model)
        vars(twin).update(vars(self), _state=State(self._network.state, self._executables.backend))
        twin.state = self.state
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle has the weights, `custom` and the state. It compiles for the processor that it finds."""
        import cloudpickle  # which, unlike pickle, takes lambdas

        try:
            network = cloudpickle.dumps(self._network)
        except (TypeError, pickle.PicklingError) as problem:
            raise InputError(
                f"the model cannot be pickled, as one of its `custom` functions cannot: {problem}."
            ) from problem
        return _unpickled, (network, self.backend, self._executables.threads, self._gives_tuple, self.state)

    def predict(self, x: Any, batch_size: int | None = None) -> Any:
        """Run the model on an array, a list with one array for each input, or a dict of them by name.

        One output comes back as an array, and several as a tuple that can also be indexed by name.
        `batch_size` is how many samples run at a time; the default keeps the working memory small.
        Dask arrays give lazy Dask arrays.
        """
        # A small model runs in microseconds, so an input like one that has passed the checks skips them.
        if (
            type(x) is ndarray
            and batch_size is None
            and (shortcut := self._shortcuts.get(x.shape)) is not None
            and not CONTEXT.get().recorders
        ):
            if x.dtype is self._dtype is self._held_dtype:
                return shortcut(x)
            if (ready := held(x, self.inputs[0])).dtype == self._held_dtype:
                return shortcut(ready)
        batch_size = checked_count("batch_size", batch_size)
        if holds_dask_array(x, self._network):
            from kernlet.model.dask_arrays import predict_lazily

            values = one_for_each(x, self._network)
            results = predict_lazily(self._probe, self._executables, self._payload, values, batch_size)
            return self._named(results) if self._gives_tuple else results[0]
        try:
            results = self._run_all(checked_arrays(x, self._network, batch_size), batch_size)
        except MemoryError as problem:
            raise refused(problem) from problem
        if self._gives_tuple:
            return self._named(results)
        if type(x) is ndarray:
            self._executables.add_shortcut(x.shape, self._held_dtype)
        return results[0]

    def __call__(self, x: Any) -> Any:
        """Like `predict`, on Tensors, as one batch. Inside `jit`, it becomes a part of the function."""
        tensors = checked_tensors(x, self._network)
        if CONTEXT.get().trace is not None:
            if self._network.state:
                raise InputError(
                    "a stateful model cannot be a part of a traced function. Call it outside `jit`."
                )
            results = self._network.function(*tensors)
        elif self._network.state:
            with self._state.advancing() as state:
                results = _advanced(self._executables.call, state, tensors)
        else:
            results = self._executables.call(tensors)
        return self._named(results) if self._gives_tuple else results[0]

    def summary(self) -> None:
        """Print the layers with their parameter counts, and the inputs and outputs."""
        print(summarize(self._network, self.outputs))

    def profile(self, x: Any) -> Profile:
        """Time each step of one run on `x`, taken as a single batch. Print the result to see a table."""
        arrays = [*self._cast(checked_arrays(x, self._network)), *self.state.values()]
        if any(array.size == 0 for array in arrays):
            raise InputError("profile needs at least one sample, got an empty batch.")
        executable = self._executables.get(arrays).executable
        executable.run(arrays)  # the first run pays for cold caches and page faults
        return Profile(tuple(executable.profile(arrays)))

    @property
    def _probe(self) -> Probe:
        if not self._last_probe.is_current():
            self._last_probe = Probe(self._network)
        return self._last_probe

    @property
    def _payload(self) -> Payload:
        """The copy that Dask's tasks call. Workers keep it, so a model that has changed needs another."""
        version = self._probe, self._network.assignments
        if self._last_payload is None or self._last_payload[0] != version:
            threads = self._executables.threads or WORKER_THREADS
            twin = Model(self._network, backend=self.backend, threads=threads, always_tuple=True)
            self._last_payload = version, Payload(twin)
        return self._last_payload[1]

    def _named(self, results: Sequence[Any]) -> Outputs:
        return Outputs(results, self._network.output_names, self._network.aliases)

    def _cast(self, arrays: Sequence[Array]) -> list[Array]:
        return [held(array, spec) for array, spec in zip(arrays, self.inputs, strict=True)]

    def _run(self, arrays: Sequence[Array]) -> list[Array]:
        arrays = self._cast(arrays)  # batch by batch, so that a large input is never copied whole
        return self._executables.run(arrays)

    def _run_with(self, state: list[Any], arrays: Sequence[Array]) -> list[Array]:
        if self._executables.backend.on_host:
            return _advanced(self._executables.run, state, self._cast(arrays))
        return list(map(np.array, _advanced(self._executables.call, state, self._cast(arrays))))

    def _run_all(self, arrays: Sequence[Array], batch_size: int | None) -> list[Array]:
        if self._network.state:
            with self._state.advancing() as state:
                return run_as_asked(partial(self._run_with, state), arrays, self.inputs, batch_size)
        if not self._network.independent_samples:
            return run_as_asked(self._run, arrays, self.inputs, batch_size)
        if all(array.shape[:1] == (1,) for array in arrays) or not (probe := self._probe).batched:
            return self._run(arrays)
        count = sample_count(arrays, self.inputs)
        if count == 0:
            graph = self._executables.trace([(1, *array.shape[1:]) for array in arrays])
            return [np.empty((0, *node.shape[1:]), node.dtype) for node in graph.outputs]
        size = batch_size or default_batch_size([array.shape for array in arrays], probe.growth)
        if size < count and probe.independent:
            return run_in_batches(self._run, arrays, size, fill=True)
        return run_as_asked(self._run, arrays, self.inputs, batch_size)


def _advanced(run: Callable[[list[Any]], list[Any]], state: list[Any], inputs: Sequence[Any]) -> list[Any]:
    """The outputs. The next state is left in `state`."""
    results = run([*inputs, *state])
    state[:] = results[-len(state) :]
    return results[: -len(state)]


def _unpickled(
    network: bytes, backend: str, threads: int | None, gives_tuple: bool, state: Mapping[str, Array]
) -> Model:
    model = Model(pickle.loads(network), backend=backend, threads=threads, always_tuple=gives_tuple)
    model.state = state
    return model


def network_of(model: Model) -> Network:
    """For what is built on models inside Kernlet."""
    return model._network


def executables_of(model: Model) -> Executables:
    return model._executables


def batch_size_for(model: Model, shapes: Sequence[Shape], asked: int | None) -> int | None:
    return model._probe.batch_size(shapes, asked)
