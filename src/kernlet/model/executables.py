"""A network compiled for the input shapes that it met most recently."""

import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import Cache, Compiled, compile_function, placed
from kernlet.engine.context import changed
from kernlet.engine.profiling import recorded
from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import trace
from kernlet.formats.network import Network
from kernlet.graph.core import Array, DType, Graph, Shape
from kernlet.graph.nested import expand_composites
from kernlet.model.probing import traced_inputs
from kernlet.support.errors import InputError

# Each executable holds its own working memory, so they must not pile up as batch sizes vary.
CAPACITY = 16


class Executables:
    """Each method takes the inputs, as `held` gives them, and then the state."""

    def __init__(self, network: Network, backend: Backend, threads: int | None) -> None:
        self._network, self.backend, self.threads = network, backend, threads
        # By the shape of a sole input. They go at each change, so that the shapes in use count as recent.
        self.shortcuts: dict[Shape, Callable[[Array], Array]] = {}
        self._cache = Cache(CAPACITY, on_change=self.shortcuts.clear)

    def get(self, arrays: Sequence[Any]) -> Compiled:
        inputs = tuple([(array.shape, array.dtype) for array in arrays])
        return self._cache.find(inputs) or self._cache.add(inputs, partial(self._compile, inputs))

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        compiled = self.get(arrays)
        return list(self._recorded(compiled, arrays, partial(compiled.executable.run, arrays)))

    def add_shortcut(self, shape: Shape, dtype: DType) -> None:
        """For an input that has passed its checks, and ran as one batch."""
        if (compiled := self._cache.find(((shape, dtype),))) is None:
            return
        run, found = compiled.executable.run, compiled.captures
        direct = compiled.executable.direct_call() or (lambda x: run([x])[0])
        if found is None:
            self.shortcuts[shape] = direct
        else:
            this = weakref.proxy(self)  # so that dropping the model frees it at once
            self.shortcuts[shape] = lambda x: direct(x) if found.is_current() else this.run([x])[0]

    def call(self, tensors: Sequence[Any]) -> list[Tensor]:
        compiled, inputs = self.get(tensors), [placed(x, self.backend) for x in tensors]
        return list(self._recorded(compiled, inputs, partial(compiled, inputs)))

    def trace(self, shapes: Sequence[Shape]) -> Graph:
        return expand_composites(trace(self._function, traced_inputs(self._network, shapes)))

    def _recorded(self, compiled: Compiled, inputs: Sequence[Any], run: Any) -> Any:
        return recorded(self._network.root.name, self.backend, compiled, inputs, run)

    def _function(self, *tensors: Tensor) -> Sequence[Tensor]:
        try:
            return self._network.function(*tensors)
        except InputError as problem:
            given = " and ".join(str(x.shape) for x in tensors[: len(self._network.inputs)])
            raise InputError(f"the model cannot take shape {given}: {problem}") from problem

    def _compile(self, inputs: Sequence[tuple[Shape, DType]]) -> Compiled:
        with changed(suspended=frozenset()):  # what is cached must not depend on who called first
            return compile_function(self._function, inputs, self.backend, threads=self.threads)
