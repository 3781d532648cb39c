"""The `wasm` backend: what a browser would run, in wasmtime, on one thread."""

import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

import numpy as np

from kernlet.backends.contract import HostBackend
from kernlet.backends.stages import compile_stages
from kernlet.backends.wasm.image import Image
from kernlet.backends.wasm.module import PAGE_BYTES, TARGET, Variant
from kernlet.compiler.pipeline import lower
from kernlet.compiler.views import View
from kernlet.graph.core import Array, Graph
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure
from kernlet.support.cache import cached
from kernlet.support.debug import timed
from kernlet.support.errors import BackendUnavailableError, OutOfMemoryError
from kernlet.support.forks import unforked
from kernlet.support.locks import Lock
from kernlet.support.resources import address_limit, check_memory, refused

try:
    import wasmtime
except ImportError as problem:
    raise BackendUnavailableError("it needs wasmtime. Install Kernlet with its extra [wasm].") from problem

VARIANT = Variant(relaxed=True, threads=False)
COMPACT_GUARD_BYTES = PAGE_BYTES  # accesses at constant offsets up to this share one check
SIGNS_OF_NO_MEMORY = ("mmap failed", "allocate", "out of memory")


class WasmBackend(HostBackend):
    """Tensors are NumPy arrays, which are copied into a Program's own memory when it runs."""

    def __init__(self) -> None:
        self._engines = {is_compact: _engine(is_compact) for is_compact in (False, True)}
        for engine in self._engines.values():
            weakref.finalize(self, engine.close)  # at exit too, before wasmtime's own module is torn down
        self._version = metadata.version("wasmtime")

    def describe(self) -> str:
        return f"wasmtime {self._version}: 128-bit relaxed SIMD, 1 thread"

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        return compile_stages(graph, TARGET, self._compile_static)

    def _compile_static(self, graph: Graph) -> Executable:
        with timed("schedules"):
            image = Image(lower(graph, TARGET))
        check_memory(_pages(image) * PAGE_BYTES, "one run at this shape")
        with timed("WebAssembly"):
            binary = image.module.binary(VARIANT)
        if address_limit() is None:
            with suppress(OutOfMemoryError):  # some systems have room for only a hundred of these
                return self._instantiate(image, binary, is_compact=False)
        return self._instantiate(image, binary, is_compact=True)

    def _instantiate(self, image: Image, binary: bytes, is_compact: bool) -> "Instance":
        with unforked():  # wasmtime locks its tables of types and code
            try:
                with timed("machine code"):
                    module = self._load(binary, is_compact)
                with timed("packing"), module:
                    return Instance(image, self._engines[is_compact], module)
            except wasmtime.WasmtimeError as problem:
                if not any(sign in str(problem) for sign in SIGNS_OF_NO_MEMORY):
                    raise
                raise refused(MemoryError(str(problem).splitlines()[0])) from problem

    def _load(self, binary: bytes, is_compact: bool) -> wasmtime.Module:
        engine, key = self._engines[is_compact], f"wasmtime {self._version} {is_compact} {binary.hex()}"
        try:
            code = cached(key, lambda: bytes(wasmtime.Module(engine, binary).serialize()))
            return wasmtime.Module.deserialize(engine, code)
        except wasmtime.WasmtimeError:  # the cache is shared with another kind of processor
            return wasmtime.Module(engine, binary)


def _engine(is_compact: bool) -> wasmtime.Engine:
    """A memory usually reserves 4 GiB of addresses, so that any access out of its bounds faults by itself.

    A compact one takes only its size. wasmtime then compiles a check into each access, which is slower.
    """
    config = wasmtime.Config()
    config.parallel_compilation = False  # its threads would be missing after a fork
    if is_compact:
        config.memory_reservation = config.memory_reservation_for_growth = 0
        config.memory_guard_size = COMPACT_GUARD_BYTES
    return wasmtime.Engine(config)


def _pages(image: Image) -> int:
    return (image.scratch + image.scratch_bytes) // PAGE_BYTES + 1


class Instance(Executable):
    """It has one memory, so calls that overlap take turns."""

    def __init__(self, image: Image, engine: wasmtime.Engine, module: wasmtime.Module) -> None:
        program, self._turn = image.program, Lock()
        self._store = store = wasmtime.Store(engine)
        weakref.finalize(self, store.close)
        pages = _pages(image)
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
        self._jump = whole[image.jump :][:4].view(np.int32).reshape(())
        self.arena = whole[image.arena :][: program.arena_bytes]
        self._pack, self._pack_span = image.pack, whole[image.pack_span :][:16].view(np.int32)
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
                raise Failure(int(self._error)).error()
            try:
                return [output.copy() for output in self._outputs]
            except MemoryError as problem:
                raise refused(problem) from problem

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        """Each launch is a call into wasmtime of its own here, which adds about 0.1 ms to it."""

        def seconds(launch: int, step: int) -> float:
            self._pack_span[:] = launch, launch + 1, step, step + 1  # packing is over, and never jumps
            start = time.perf_counter()
            self._lead(self._store, self._pack, 1, 0, 0)
            return time.perf_counter() - start

        with self._turn:
            self.write(inputs)
            return timed_steps(self._spans, self._labels, seconds, self._jump)
