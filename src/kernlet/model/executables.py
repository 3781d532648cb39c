"""A model's code for the input shapes that it met most recently: from the disk cache, or else compiled."""

import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from kernlet.model.opening import Opened
from kernlet.model.store import Found, Store
from kernlet.runtime.artifact import Array, DType, Shape
from kernlet.runtime.cpu.pool import usable_threads
from kernlet.runtime.cpu.processor import chosen_instruction_set
from kernlet.runtime.executable import Executable
from kernlet.runtime.recent import Cache, Ready
from kernlet.runtime.retrying import Retrying
from kernlet.support.collector import uncollected
from kernlet.support.debug import PASSES_TOPIC, Level, is_shown
from kernlet.support.errors import BackendUnavailableError
from kernlet.support.settings import SETTINGS

if TYPE_CHECKING:
    from kernlet.backends.contract import Backend
    from kernlet.engine.compiled import Compiled
    from kernlet.engine.families import General
    from kernlet.engine.tensor import Tensor
    from kernlet.graph.core import Graph

CAPACITY = 16  # shapes. Those that were compiled apart each hold code, and small ones an arena too


class _Stored:
    """Code from the disk cache, for one shape."""

    def __init__(self, executable: Executable, shapes: list[Shape]) -> None:
        self.executable, self.shapes, self.last_used = executable, shapes, 0
        self.captures: Any = None
        self.shortcut: Callable[[Any], Any] | None = None


class _Compiler:
    """Apart from Executables, so that what may compile later does not keep a dropped model alive."""

    def __init__(self, opened: Opened, backend: str, threads: int | None) -> None:
        self._opened, self._backend, self._threads = opened, backend, threads
        self._family: Any = None

    def __call__(self, inputs: Sequence[tuple[Shape, DType]]) -> "tuple[Compiled, General | None]":
        from kernlet.model.compiling import compile_network, network_family

        network = self._opened.network
        self._family = self._family or network_family(network, _started(self._backend), self._threads)
        return compile_network(network, self._family, inputs)


def _started(name: str) -> "Backend":
    from kernlet.backends.registry import start_backend

    return start_backend(name)


class Executables:
    """Each method takes the inputs, as `held` gives them, and then the state."""

    def __init__(self, opened: Opened, backend: str | None, threads: int | None) -> None:
        self._opened, self.threads = opened, threads
        self.backend_name = SETTINGS.backend if backend is None else backend
        if not (self.backend_name == "cpu" and _has_instruction_set()):  # starting `cpu` would import LLVM
            self.backend_name = self.backend.name
        self.on_host = self.backend_name == "cpu" or self.backend.on_host
        is_shown_anew = is_shown(Level.LAUNCHES) or is_shown(PASSES_TOPIC)
        may_store = opened.identity and self.backend_name == "cpu" and not is_shown_anew
        self._store = Store(opened.identity) if may_store and opened.identity else None
        # By the shape of a sole input. They go at each change, so that the shapes in use count as recent.
        self.shortcuts: dict[Shape, Callable[[Array], Array]] = {}
        self._cache = Cache[Ready](CAPACITY, on_change=self.shortcuts.clear)

    @cached_property
    def backend(self) -> "Backend":
        return _started(self.backend_name)

    @property
    def store(self) -> Store | None:
        """Unless something has changed what the model's code would be."""
        return None if SETTINGS.check_nans or self.backend_name in SETTINGS.with_kernels else self._store

    def leave_store(self) -> None:
        """Before the weights change."""
        self._store = None
        self._cache.discard(lambda ready: isinstance(ready, _Stored))  # which waits for what is being stored
        self._cache.families.pop("stored", None)

    def get(self, arrays: Sequence[Any]) -> Ready:
        inputs = tuple([(array.shape, array.dtype) for array in arrays])
        return self._cache.find(inputs) or self._cache.add(inputs, partial(self._make, inputs))

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        ready = self.get(arrays)
        if not SETTINGS.watchers:
            return ready.executable.run(arrays)
        return self._recorded(ready, arrays, partial(ready.executable.run, arrays))

    def add_shortcut(self, shape: Shape, dtype: DType) -> None:
        """For an input that has passed its checks, and ran as one batch."""
        if (ready := self._cache.find(((shape, dtype),))) is None:
            return
        run, found = ready.executable.run, ready.captures
        direct = ready.executable.direct_call() or (lambda x: run([x])[0])
        if found is None:
            self.shortcuts[shape] = direct
        else:
            this = weakref.proxy(self)  # so that dropping the model frees it at once
            self.shortcuts[shape] = lambda x: direct(x) if found.is_current() else this.run([x])[0]
        if self._cache.find(((shape, dtype),)) is not ready:  # it went meanwhile
            self.shortcuts.pop(shape, None)

    def call(self, tensors: Sequence[Any]) -> list["Tensor"]:
        from kernlet.engine.compiled import Compiled, placed
        from kernlet.engine.tensor import known, written

        ready, inputs = self.get(tensors), [placed(x, self.backend) for x in tensors]
        if isinstance(ready, Compiled):
            return self._recorded(ready, inputs, partial(ready, inputs))
        run = partial(ready.executable.run, list(map(known, inputs)))
        return self._recorded(ready, inputs, lambda: [written(x, self.backend) for x in run()])

    def trace(self, shapes: Sequence[Shape]) -> "Graph":
        from kernlet.model.compiling import trace_network

        return trace_network(self._opened.network, shapes)

    def _recorded(self, ready: Ready, inputs: Sequence[Any], run: Any) -> list[Any]:
        from kernlet.engine.profiling import recorded

        return list(recorded(self._opened.interface.name, self.backend, ready, inputs, run))

    def _make(self, inputs: Sequence[tuple[Shape, DType]]) -> Ready:
        families, store = self._cache.families, self.store
        if "compiler" not in families:
            families["compiler"] = _Compiler(self._opened, self.backend_name, self.threads)
        compiler: _Compiler = families["compiler"]
        loaded: list[Found] = families.setdefault("stored", []) if store else []
        if ready := _shaped(loaded, compiler, inputs):
            return ready
        with uncollected():
            if store:
                self._opened.remember()  # now, as tracing leaves the other cores idle
            found = store.find(inputs, usable_threads(self.threads or SETTINGS.threads)) if store else None
            if not (ready := _shaped([found] if found else [], compiler, inputs)):
                ready, general = compiler(inputs)
                if store and general:
                    found = store.add(general.signature, general.compiled.executable)
        if found:
            loaded[:] = found, *loaded[: CAPACITY - 1]
        return ready


def _shaped(
    loaded: Sequence[Found], compiler: _Compiler, inputs: Sequence[tuple[Shape, DType]]
) -> Ready | None:
    for found in loaded:
        if (values := found.signature.match(inputs)) is not None:
            executable = found.executable.at(values) if values else found.executable
            if found.is_speculative:
                executable = Retrying(executable, lambda _: compiler(inputs)[0].executable)
            return _Stored(executable, [shape for shape, _ in inputs])
    return None


def _has_instruction_set() -> bool:
    with suppress(BackendUnavailableError):
        return bool(chosen_instruction_set())
    return False
