"""An Image, running in wasmtime."""

import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from importlib import metadata

import numpy as np

from kernlet.runtime.artifact import Array, Artifact, Port, Source
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure
from kernlet.runtime.formulas import Values
from kernlet.runtime.wasm.image import MOST_PAGES, PAGE_BYTES, Image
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

COMPACT_GUARD_BYTES = PAGE_BYTES  # accesses at constant offsets up to this share one check
SIGNS_OF_NO_MEMORY = ("mmap failed", "allocate", "out of memory", "failed to grow")


class Engines:
    def __init__(self) -> None:
        self._engines = {is_compact: _engine(is_compact) for is_compact in (False, True)}
        for engine in self._engines.values():
            weakref.finalize(self, engine.close)  # at exit too, before wasmtime's own module is torn down
        self.version = metadata.version("wasmtime")

    def instantiate(
        self, artifact: Artifact, values: Values, binary: bytes, weights: Sequence[Source]
    ) -> "Instance":
        """`values` are those of any shape that it serves. The weights lie in the same place for all."""
        if address_limit() is None:
            with suppress(OutOfMemoryError):  # some systems have room for only a hundred of these
                return self._instantiate(artifact, values, binary, weights, is_compact=False)
        return self._instantiate(artifact, values, binary, weights, is_compact=True)

    def _instantiate(
        self, artifact: Artifact, values: Values, binary: bytes, weights: Sequence[Source], is_compact: bool
    ) -> "Instance":
        image = _image(artifact, values)
        with _in_wasmtime():
            with timed("machine code"):
                module = self._load(binary, is_compact)
            with timed("packing"), module:
                return Instance(_Guest(artifact, image, weights, self._engines[is_compact], module), image)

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


@contextmanager
def _in_wasmtime() -> Iterator[None]:
    with unforked():  # it locks its tables of types and code
        try:
            yield
        except wasmtime.WasmtimeError as problem:
            if not any(sign in str(problem) for sign in SIGNS_OF_NO_MEMORY):
                raise
            raise refused(MemoryError(str(problem).splitlines()[0])) from problem


def _image(artifact: Artifact, values: Values) -> Image:
    image = Image(artifact.at(values) if values else artifact)
    check_memory(image.pages * PAGE_BYTES, "one run at this shape")
    return image


class _Guest:
    """The module with its one memory, which holds the weights and grows to serve every shape."""

    def __init__(
        self,
        artifact: Artifact,
        image: Image,
        weights: Sequence[Source],
        engine: wasmtime.Engine,
        module: wasmtime.Module,
    ) -> None:
        self.artifact, self.turn = artifact, Lock()
        self._store = store = wasmtime.Store(engine)
        weakref.finalize(self, store.close)
        limits = wasmtime.Limits(image.pages, MOST_PAGES if artifact.formulas.names else image.pages)
        self._memory = wasmtime.Memory(store, wasmtime.MemoryType(limits))
        lead = wasmtime.Instance(store, module, [self._memory]).exports(store)["lead"]
        assert isinstance(lead, wasmtime.Func)
        self.lead = partial(lead, store)
        self.image: Image | None = None
        self.lay_out(image)
        for buffer, source in artifact.sources(weights).items():
            self._fill(image.addresses[buffer], source.array())
        self.lead(image.pack, 1, 0, 0)

    def lay_out(self, image: Image) -> None:
        artifact, self.image = image.artifact, None
        if (lacking := image.pages - self._memory.size(self._store)) > 0:
            with _in_wasmtime():
                self._memory.grow(self._store, lacking)
        self._bytes = whole = np.frombuffer(memoryview(self._memory.get_buffer_ptr(self._store)), np.uint8)

        def array(port: Port) -> Array:
            return np.ndarray(port.shape, port.dtype, whole, image.address(port))

        self.inputs, self.outputs = list(map(array, artifact.inputs)), list(map(array, artifact.outputs))
        self.error, self.jump = (
            array(x) if x else np.zeros((), np.int32) for x in (artifact.error, artifact.jump)
        )
        self.arena = whole[image.arena :][: artifact.arena_bytes]
        self.pack_span = whole[image.pack_span :][:16].view(np.int32)
        for address, words in image.tables:
            self._fill(address, np.array(words, np.int64).astype(np.uint32))
        self.image = image

    def _fill(self, address: int, data: Array) -> None:
        self._bytes[address:][: data.nbytes] = data.reshape(-1).view(np.uint8)


class Instance(Executable):
    """It has one memory, so calls that overlap take turns."""

    def __init__(self, guest: _Guest, image: Image) -> None:
        self.guest, self._image = guest, image

    def at(self, values: Values) -> Executable:
        return Instance(self.guest, _image(self.guest.artifact, values))

    def write(self, inputs: Sequence[Array]) -> None:
        guest = self.guest
        if guest.image is not self._image:
            guest.lay_out(self._image)
        for place, value in zip(guest.inputs, inputs, strict=True):
            place[...] = value
        guest.error[...] = guest.jump[...] = 0

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        guest = self.guest
        with guest.turn:
            self.write(inputs)
            guest.lead(self._image.run, len(self._image.spans), 0, 0)
            if guest.error:
                raise Failure(int(guest.error)).error()
            try:
                return [output.copy() for output in guest.outputs]
            except MemoryError as problem:
                raise refused(problem) from problem

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        """Each launch is a call into wasmtime of its own here, which adds about 0.1 ms to it."""
        guest = self.guest

        def seconds(launch: int, step: int) -> float:
            guest.pack_span[:] = launch, launch + 1, step, step + 1  # packing is over, and never jumps
            start = time.perf_counter()
            guest.lead(self._image.pack, 1, 0, 0)
            return time.perf_counter() - start

        with guest.turn:
            self.write(inputs)
            return timed_steps(self._image.artifact, seconds, guest.jump)
