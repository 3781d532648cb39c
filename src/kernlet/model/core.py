"""The Model that `load` returns."""

import pickle
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import ndarray

from kernlet.model.executables import Executables
from kernlet.model.opening import Opened
from kernlet.model.training import Trainable
from kernlet.runtime.artifact import Array, Shape
from kernlet.runtime.model.batching import FEW_SAMPLES, default_batch_size
from kernlet.runtime.model.inputs import checked_arrays, held, held_dtype, one_for_each
from kernlet.runtime.model.predictor import Fact, Predictor, advanced
from kernlet.runtime.model.state import State
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError
from kernlet.support.settings import SETTINGS, checked_count

if TYPE_CHECKING:
    from os import PathLike

    from kernlet.formats.network import Network
    from kernlet.model.probing import Probe
    from kernlet.model.reports import Profile
    from kernlet.support.cluster import Payload

_WATCHERS = SETTINGS.watchers


class Model(Trainable, Predictor):
    """A model from `load`. It compiles itself when it is first called, and many threads may call it."""

    # What needs the network or the engine is imported where it is used, as a warm start does without both.

    def __init__(
        self,
        opened: Opened,
        *,
        backend: str | None = None,
        threads: int | None = None,
        always_tuple: bool = False,
    ) -> None:
        self._opened, self._interface = opened, opened.interface
        self._executables = Executables(opened, backend, checked_count("threads", threads))
        self._gives_tuple = always_tuple or len(self._interface.output_names) > 1
        self._last_probe: Probe | None = None
        if not opened.is_known:
            self._probe.check()
        self._last_payload: tuple[object, Payload] | None = None
        self._takes_text = any(map(is_text, self.inputs))
        self._state = self._new_state()
        self._shortcuts, self._dtype = self._executables.shortcuts, self.inputs[0].dtype
        self._held_dtype = held_dtype(self.inputs[0])

    @property
    def backend(self) -> str:
        return self._executables.backend_name

    @property
    def weights(self) -> dict[str, Array]:
        """Read-only arrays, by name."""
        from kernlet.model.weights import read_only_weights

        return read_only_weights(self._network.variables)

    def set_weights(self, weights: Mapping[str, Any]) -> None:
        """Replace some or all of `weights`. The next call packs them, and generates no code."""
        from kernlet.model.weights import assign_weights

        self._executables.leave_store()
        assign_weights(self._network.variables, weights)

    def save(self, path: "str | PathLike[str]", *, shapes: Any = None) -> None:
        """Write a .keras file that Keras 3 opens, with the weights as they are now. It appears only whole.

        `shapes` fixes what the model leaves free of its inputs' shapes, as in `export`.
        """
        from kernlet.model.saving import save
        from kernlet.model.shapes import with_input_shapes

        if shapes is None:
            save(self, path)
        else:
            save(Model(Opened.of(with_input_shapes(self._network, shapes)), backend="reference"), path)

    def __repr__(self) -> str:
        return f"<kernlet.Model {self._interface.name!r} ({self._interface.format})>"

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
        Strings are lists or arrays of `str` or `bytes`, and come back as `str` where they are UTF-8.
        Dask arrays give lazy Dask arrays.
        """
        # A small model runs in microseconds, so an input like one that has passed the checks skips them.
        if (
            type(x) is ndarray
            and batch_size is None
            and (shortcut := self._shortcuts.get(x.shape)) is not None
            and not _WATCHERS
        ):
            if x.dtype is self._dtype is self._held_dtype:
                return shortcut(x)
            if (ready := held(x, self.inputs[0])).dtype == self._held_dtype:
                return shortcut(ready)
        batch_size = checked_count("batch_size", batch_size)
        if self._has_dask_array(x):
            from kernlet.model.dask_arrays import predict_lazily

            values = one_for_each(x, self._interface)
            return self._returned(
                predict_lazily(self._probe, self._executables, self._payload, values, batch_size)
            )
        results = self._predict(x, batch_size)
        if (
            type(x) is ndarray
            and not self._gives_tuple
            and not self._takes_text
            and results.dtype.kind != "O"
        ):
            self._executables.add_shortcut(x.shape, self._held_dtype)
        return results

    def __call__(self, x: Any, training: bool | None = False) -> Any:
        """Like `predict`, on Tensors, as one batch. Inside `jit`, it becomes a part of the function."""
        from kernlet.engine.context import CONTEXT
        from kernlet.model.tensors import as_tensors, checked_tensors

        if training:
            return self._returned(self._call_in_training(x))
        if self._takes_text:
            if CONTEXT.get().trace is not None:
                raise InputError(
                    "a model that takes strings cannot be a part of a traced function. Call it outside `jit`."
                )
            arrays = checked_arrays(x, self._interface)
            return self._returned(as_tensors(self._run_all(arrays, max(arrays[0].size, 1))))
        tensors = checked_tensors(x, self._interface)
        if CONTEXT.get().trace is not None:
            if self._interface.state:
                raise InputError(
                    "a stateful model cannot be a part of a traced function. Call it outside `jit`."
                )
            results = self._network.function(*tensors)
        elif self._interface.state:
            with self._state.advancing() as state:
                results = advanced(self._executables.call, state, tensors)
        else:
            results = self._executables.call(tensors)
        return self._returned(results)

    def summary(self) -> None:
        """Print the layers with their parameter counts, and the inputs and outputs."""
        from kernlet.model.reports import summarize

        print(summarize(self._network, self.outputs))

    def profile(self, x: Any) -> "Profile":
        """Time each step of one run on `x`, taken as a single batch. Print the result to see a table."""
        from kernlet.model.reports import Profile

        arrays = [*self._cast(checked_arrays(x, self._interface)), *self.state.values()]
        if any(array.size == 0 for array in arrays):
            raise InputError("profile needs at least one sample, got an empty batch.")
        arrays += self._rulers(arrays)
        executable = self._executables.get(arrays).executable
        executable.run(arrays)  # the first run pays for cold caches and page faults
        return Profile(tuple(executable.profile(arrays)))

    @property
    def _network(self) -> "Network":
        return self._opened.network

    @property
    def _probe(self) -> "Probe":
        if self._last_probe is None or not self._last_probe.is_current():
            from kernlet.model.probing import Probe

            self._last_probe = Probe(self._network)
        return self._last_probe

    @property
    def _payload(self) -> "Payload":
        """The copy that Dask's tasks call. Workers keep it, so a model that has changed needs another."""
        from kernlet.support.cluster import WORKER_THREADS, Payload

        version = self._probe, self._network.assignments
        if self._last_payload is None or self._last_payload[0] != version:
            threads = self._executables.threads or WORKER_THREADS
            twin = Model(Opened.of(self._network), backend=self.backend, threads=threads, always_tuple=True)
            self._last_payload = version, Payload(twin)
        return self._last_payload[1]

    def _new_state(self) -> State:
        if self._executables.on_host or self._takes_text:
            return super()._new_state()
        from kernlet.model.tensors import state_on

        return state_on(self._executables.backend, self._interface)

    def _has_dask_array(self, x: Any) -> bool:
        kind = getattr(
            sys.modules.get("dask.array"), "Array", None
        )  # there can be none before Dask is imported
        return kind is not None and any(isinstance(value, kind) for value in one_for_each(x, self._interface))

    def _fact(self, name: Fact) -> Any:
        if (store := self._executables.store) and name in store.facts:
            return store.facts[name]
        value = self._probe.fact(name)
        if store and not self._network.assignments:
            store.add_fact(name, value)
        return value

    def _graph_batch_size(self, arrays: Sequence[Array]) -> int | None:
        counts = {array.shape[:1] for array in arrays}
        if len(counts) != 1 or min(counts) <= (FEW_SAMPLES,) or not self._fact("separable"):
            return None
        # One sample alone might lose its axis to a Squeeze, which no trace has tried.
        size = max(default_batch_size([array.shape for array in arrays], self._fact("growth")), 2)
        return size if size < len(arrays[0]) else None

    def _run_held(self, arrays: Sequence[Array]) -> list[Array]:
        return self._executables.run([*arrays, *self._rulers(arrays)] if self._takes_text else arrays)

    def _rulers(self, arrays: Sequence[Array]) -> list[Array]:
        return self._network.rulers(arrays) if self._takes_text else []

    def _run_with(self, state: list[Any], arrays: Sequence[Array]) -> list[Array]:
        if self._executables.on_host or self._takes_text:
            return super()._run_with(state, arrays)
        return list(map(np.array, advanced(self._executables.call, state, self._cast(arrays))))

    def _run_none(self, arrays: Sequence[Array]) -> list[Array]:
        graph = self._executables.trace([(1, *array.shape[1:]) for array in arrays])
        return [np.empty((0, *node.shape[1:]), node.dtype) for node in graph.outputs]


def _unpickled(
    network: bytes, backend: str, threads: int | None, gives_tuple: bool, state: Mapping[str, Array]
) -> Model:
    model = Model(
        Opened.of(pickle.loads(network)), backend=backend, threads=threads, always_tuple=gives_tuple
    )
    model.state = state
    return model


def network_of(model: Model) -> "Network":
    """For what is built on models inside Kernlet."""
    return model._network


def executables_of(model: Model) -> Executables:
    return model._executables


def batch_size_for(model: Model, shapes: Sequence[Shape], asked: int | None) -> int | None:
    return model._probe.batch_size(shapes, asked)


def splits_freely(model: Model) -> bool:
    """Whether the size of its batches makes no difference."""
    return bool(model._fact("independent"))


def gives_tuple(model: Model) -> bool:
    return model._gives_tuple
