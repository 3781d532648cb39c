"""What a backend is: a place that holds data, and perhaps a compiler for it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernlet.backends.host import HostExecutable
from kernlet.graph.core import Array, DType, Graph, Shape
from kernlet.graph.nested import expand_composites
from kernlet.runtime.executable import Executable
from kernlet.support.errors import UnsupportedError


class MissingMethodError(UnsupportedError, NotImplementedError):
    """A backend was asked for something that its class leaves out."""


class Backend:
    """Subclass it, and give `register_backend` the class. *Data* is whatever `write` returns."""

    name = ""  # set when it starts
    kernels: Mapping[str, Callable[..., Any]] = {}  # from `register_kernel`, by op
    on_host = False  # whether its data are NumPy arrays
    small_work = 0  # an eager op on up to this many elements is left to NumPy
    suits_auto = True  # whether "auto" may choose it

    def write(self, array: Array) -> Any:
        """Store a C-contiguous array. The array is the caller's: keep a copy, not a reference."""
        raise self._missing("write")

    def read(self, data: Any) -> Array:
        """The elements in C order, with their dtype, in any shape. They must outlive `dispose`."""
        raise self._missing("read")

    async def read_async(self, data: Any) -> Array:
        """For `await tensor`."""
        import asyncio

        return await asyncio.to_thread(self.read, data)

    def dispose(self, data: Any) -> None:
        """Called once, when no tensor uses the data any more."""
        raise self._missing("dispose")

    def memory(self) -> Mapping[str, Any]:
        """The backend's own figures, which `kernlet.memory` passes on."""
        raise self._missing("memory")

    def time(self, function: Callable[[], object]) -> float:
        """Call `function`, wait for the work that it starts, and give the seconds that the device took."""
        raise self._missing("time")

    def float_precision(self) -> int:
        """The bits in a float on the device: 32 or 16."""
        raise self._missing("float_precision")

    def epsilon(self) -> float:
        """A small number that is safe to add to a divisor, at that precision."""
        return 1e-7 if self.float_precision() >= 32 else 1e-4

    def describe(self) -> str:
        """The device, in one line."""
        return type(self).__name__

    def _missing(self, method: str) -> MissingMethodError:
        return MissingMethodError(f"backend class {type(self).__name__} has no `{method}` method. Define it.")

    # Provisional, like the graph. With these defaults, every op that has no kernel is a host step.

    has_free_extents = False  # whether what it compiles can serve many shapes

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        """`threads` is a limit; None means every core that the process may use."""
        return HostExecutable(expand_composites(graph))

    def run(self, executable: Executable, inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
        """From data to data."""
        arrays = [np.reshape(self.read(data), shape) for data, shape in zip(inputs, shapes, strict=True)]
        return [self.write(array) for array in executable.run(arrays)]

    dlpack_device: tuple[int, int] | None = None  # if set, it shares its own memory through the next two

    def to_dlpack(self, data: Any, shape: Shape, stream: int | None) -> Any:
        raise self._missing("to_dlpack")

    def from_dlpack(self, x: Any, copy: bool | None) -> tuple[Any, Shape, DType]:
        raise self._missing("from_dlpack")


class HostBackend(Backend):
    """Its data are the arrays that it is given. Nothing in Kernlet writes to one."""

    on_host = True

    def write(self, array: Array) -> Array:
        return array

    def read(self, data: Array) -> Array:
        return data

    def dispose(self, data: Array) -> None:
        """NumPy frees it."""

    def memory(self) -> Mapping[str, Any]:
        return {}

    def time(self, function: Callable[[], object]) -> float:
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    def float_precision(self) -> int:
        return 32

    def run(self, executable: Executable, inputs: Sequence[Array], shapes: Sequence[Shape]) -> list[Array]:
        return executable.run(list(map(np.ndarray.reshape, inputs, shapes)))
