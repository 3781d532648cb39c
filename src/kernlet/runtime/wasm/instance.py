"""An Image, running in wasmtime."""

import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata

import numpy as np

from kernlet.runtime.artifact import Array, Port, Source
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure
from kernlet.runtime.wasm.image import PAGE_BYTES, Image
from kernlet.support.cache import cached
from kernlet.support.debug import timed
from kernlet.support.errors import BackendUnavailableError, OutOfMemoryError
from kernlet.support.forks import unforked
from kernlet.support.locks import Lock
from kernlet.support.resources import address_limit, refused

try:
    import wasmtime
except ImportError as problem:
    raise BackendUnavailableError("it needs wasmtime. Install Kernlet with its extra [wasm].") from problem

COMPACT_GUARD_BYTES = PAGE_BYTES  # accesses at constant offsets up to this share one check
SIGNS_OF_NO_MEMORY = ("mmap failed", "allocate", "out of memory")


class Engines:
    def __init__(self) -> None:
        self._engines = {is_compact: _engine(is_compact) for is_compact in (False, True)}
        for engine in self._engines.values():
            weakref.finalize(self, engine.close)  # at exit too, before wasmtime's own module is torn down
        self.version = metadata.version("wasmtime")

    def instantiate(self, image: Image, binary: bytes, weights: Sequence[Source]) -> "Instance":
        if address_limit() is None:
            with suppress(OutOfMemoryError):  # some systems have room for only a hundred of these
                return self._instantiate(image, binary, weights, is_compact=False)
        return self._instantiate(image, binary, weights, is_compact=True)

    def _instantiate(
        self, image: Image, binary: bytes, weights: Sequence[Source], is_compact: bool
    ) -> "Instance":
        with unforked():  # wasmtime locks its tables of types and code
            try:
                with timed("machine code"):
                    module = self._load(binary, is_compact)
                with timed("packing"), module:
                    return Instance(image, weights, self._engines[is_compact], module)
            except wasmtime.WasmtimeError as problem:
                if not any(sign in str(problem) for sign in SIGNS_OF_NO_MEMORY):
                    raise
                raise refused(MemoryError(str(problem).splitlines()[0])) from problem

    def _load(self, binary: bytes, is_compact: bool) -> wasmtime.Module:
        engine, key = self._engines[is_compact], f"wasmtime {self.version} {is_compact} {binary.hex()}"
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


class Instance(Executable):
    """It has one memory, so calls that overlap take turns."""

    def __init__(
        self, image: Image, weights: Sequence[Source], engine: wasmtime.Engine, module: wasmtime.Module
    ) -> None:
        artifact, self._image, self._turn = image.artifact, image, Lock()
        self._store = store = wasmtime.Store(engine)
        weakref.finalize(self, store.close)
        memory = wasmtime.Memory(store, wasmtime.MemoryType(wasmtime.Limits(image.pages, image.pages)))
        lead = wasmtime.Instance(store, module, [memory]).exports(store)["lead"]
        assert isinstance(lead, wasmtime.Func)
        self._lead = lead
        whole: Array = np.frombuffer(memoryview(memory.get_buffer_ptr(store)), np.uint8)

        def array(port: Port) -> Array:
            size = artifact.buffers[port.buffer].size
            return whole[image.address(port) :][:size].view(port.dtype).reshape(port.shape)

        def fill(address: int, data: Array) -> None:
            whole[address:][: data.nbytes] = data.reshape(-1).view(np.uint8)

        self._inputs, self._outputs = list(map(array, artifact.inputs)), list(map(array, artifact.outputs))
        self._error, self._jump = (
            array(x) if x else np.zeros((), np.int32) for x in (artifact.error, artifact.jump)
        )
        self.arena = whole[image.arena :][: artifact.arena_bytes]
        self._pack_span = whole[image.pack_span :][:16].view(np.int32)
        for address, words in image.tables:
            fill(address, np.array(words, np.int64).astype(np.uint32))
        for buffer, source in artifact.sources(weights).items():
            fill(image.addresses[buffer], source.array())
        lead(store, image.pack, 1, 0, 0)

    def write(self, inputs: Sequence[Array]) -> None:
        for place, value in zip(self._inputs, inputs, strict=True):
            place[...] = value
        self._error[...] = self._jump[...] = 0

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        with self._turn:
            self.write(inputs)
            self._lead(self._store, self._image.run, len(self._image.spans), 0, 0)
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
            self._lead(self._store, self._image.pack, 1, 0, 0)
            return time.perf_counter() - start

        with self._turn:
            self.write(inputs)
            return timed_steps(self._image.artifact, seconds, self._jump)
