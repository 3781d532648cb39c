"""The `wasm` backend: what a browser would run, in wasmtime, on one thread."""

import time
import weakref
from collections.abc import Sequence
from importlib import metadata

import numpy as np

from kernlet.backends.contract import HostBackend
from kernlet.backends.executable import Executable, Step, timed_steps
from kernlet.backends.planned import compile_stages
from kernlet.backends.wasm.image import Image
from kernlet.backends.wasm.module import PAGE_BYTES, TARGET, Variant
from kernlet.cache import cached
from kernlet.compiler.program import format_program
from kernlet.compiler.simd.lowering import lower
from kernlet.compiler.views import View
from kernlet.debug import Level, report, timed
from kernlet.errors import BackendUnavailableError
from kernlet.graph.core import Array, Graph
from kernlet.graph.movement import index_error
from kernlet.locks import Lock

try:
    import wasmtime
except ImportError as problem:
    raise BackendUnavailableError("it needs wasmtime. Install Kernlet with its extra [wasm].") from problem

VARIANT = Variant(relaxed=True, threads=False)


class WasmBackend(HostBackend):
    """Tensors are NumPy arrays, which are copied into a Program's own memory when it runs."""

    def __init__(self) -> None:
        config = wasmtime.Config()
        config.parallel_compilation = False  # its threads would be missing after a fork
        self._engine = wasmtime.Engine(config)
        weakref.finalize(self, self._engine.close)  # at exit too, before wasmtime's own module is torn down
        self._version = metadata.version("wasmtime")

    def describe(self) -> str:
        return f"wasmtime {self._version}: 128-bit relaxed SIMD, 1 thread"

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        return compile_stages(graph, self._compile_static)

    def _compile_static(self, graph: Graph) -> Executable:
        with timed("schedules"):
            image = Image(lower(graph, TARGET, in_place=False))
        report(Level.LAUNCHES, lambda: format_program(image.program))
        with timed("machine code"):
            module = self._load(image.module.binary(VARIANT))
        with timed("packing"), module:
            return Instance(image, self._engine, module)

    def _load(self, binary: bytes) -> wasmtime.Module:
        def build() -> bytes:
            return bytes(wasmtime.Module(self._engine, binary).serialize())

        try:
            return wasmtime.Module.deserialize(
                self._engine, cached(f"wasmtime {self._version} {binary.hex()}", build)
            )
        except wasmtime.WasmtimeError:  # the cache is shared with another kind of processor
            return wasmtime.Module(self._engine, binary)


class Instance(Executable):
    """It has one memory, so calls that overlap take turns."""

    def __init__(self, image: Image, engine: wasmtime.Engine, module: wasmtime.Module) -> None:
        program, self._turn = image.program, Lock()
        self._store = store = wasmtime.Store(engine)
        weakref.finalize(self, store.close)
        pages = (image.scratch + image.scratch_bytes) // PAGE_BYTES + 1
        memory = wasmtime.Memory(store, wasmtime.MemoryType(wasmtime.Limits(pages, pages)))
        lead = wasmtime.Instance(store, module, [memory]).exports(store)["lead"]
        assert isinstance(lead, wasmtime.Func)
        self._lead, self._arguments, self._spans = lead, image.run, image.spans
        self._labels = [launch.summary() for launch in image.launches]
        whole: Array = np.frombuffer(memoryview(memory.get_buffer_ptr(store)), np.uint8)

        def array(view: View) -> Array:
            return whole[image.address(view) :][: view.buffer.size].view(view.dtype).reshape(view.shape)

        self._inputs, self._outputs = list(map(array, program.inputs)), list(map(array, program.outputs))
        self._error = array(program.error) if program.error else np.zeros((), np.int32)
        self.arena = whole[image.arena :][: program.arena_bytes]
        self._first_span = whole[image.run_spans :][:16].view(np.int32)
        tables = ((address, np.array(words, np.int64).astype(np.uint32)) for address, words in image.tables)
        for address, data in (*tables, *((image.address(x), x.data) for x in image.constants)):
            assert data is not None
            whole[address:][: data.nbytes] = data.reshape(-1).view(np.uint8)
        lead(store, image.pack, 1, 0, 0)

    def write(self, inputs: Sequence[Array]) -> None:
        for place, value in zip(self._inputs, inputs, strict=True):
            place[...] = value
        self._error[...] = 0

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with self._turn:
            self.write(inputs)
            self._lead(self._store, self._arguments, len(self._spans), 0, 0)
            if self._error:
                raise index_error()
            return [output.copy() for output in self._outputs]

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        """Each launch is a call into wasmtime of its own here, which adds about 0.1 ms to it."""

        def seconds(launch: int, step: int) -> float:
            self._first_span[:] = launch, launch + 1, step, step + 1
            start = time.perf_counter()
            self._lead(self._store, self._arguments, 1, 0, 0)
            return time.perf_counter() - start

        with self._turn:
            self.write(inputs)
            saved = self._first_span.copy()
            try:
                return timed_steps(self._spans, self._labels, seconds)
            finally:
                self._first_span[:] = saved
