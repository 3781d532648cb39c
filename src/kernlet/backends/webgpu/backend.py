"""The `webgpu` backend. A handle is a tuple of the worker's buffers, one for each page."""

import pickle
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernlet.backends.gpu.backend import GpuBackend
from kernlet.backends.gpu.device import Commands, Device, DeviceFullError, Handles
from kernlet.backends.webgpu.loops import PROBED_TURNS, most_turns
from kernlet.backends.webgpu.process import Worker, WorkerFullError
from kernlet.backends.webgpu.shaders import (
    BINDINGS,
    GRID_SIDE,
    PAGE_BYTES,
    TARGET,
    UNIFORM_BYTES,
    WORD_BYTES,
    dispatches,
)
from kernlet.compiler.program import Program
from kernlet.graph.core import Array
from kernlet.support.errors import BackendUnavailableError, UnsupportedError

# A browser's.
LIMITS = {
    "max-storage-buffers-per-shader-stage": BINDINGS,
    "max-storage-buffer-binding-size": PAGE_BYTES,
    "max-buffer-size": 2 * PAGE_BYTES,
    "max-compute-workgroup-storage-size": TARGET.local_bytes,
    "max-compute-invocations-per-workgroup": TARGET.threads,
    "max-compute-workgroups-per-dimension": GRID_SIDE,
    "min-uniform-buffer-offset-alignment": UNIFORM_BYTES,
}


class WebGpuBackend(GpuBackend):
    def __init__(self) -> None:
        super().__init__(WebGpuDevice())


class WebGpuDevice(Device):
    bool_bytes = WORD_BYTES

    def __init__(self) -> None:
        self.target, self.worker = TARGET, Worker()
        if (info := self.worker.call("open", LIMITS)) is None:
            raise BackendUnavailableError(
                "no GPU has a Vulkan, Metal or Direct3D 12 driver. Install one; on Linux, libvulkan1 too."
            )
        self.is_software = info["adapter_type"] == "CPU"
        self.description = f"{info['device']} through {info['backend_type']}"
        self.description += ": a software driver, for tests only" if self.is_software else ""
        turns = self.worker.call("count_turns", PROBED_TURNS) if self.is_software else PROBED_TURNS
        self._loop_limit = turns if turns < PROBED_TURNS else None
        self._marker = self.allocate(WORD_BYTES)
        self.unused_programs: list[int] = []  # the garbage collector appends to it, at any moment

    @contextmanager
    def current(self) -> Iterator[None]:
        while self.unused_programs:
            self.worker.call("unload", self.unused_programs.pop())
        yield

    def _pages(self, size: int) -> Iterator[tuple[int, int]]:
        """The start and the size of each page of that many bytes, in whole words."""
        page_bytes, size = self.target.binding_elements * WORD_BYTES, size + -size % WORD_BYTES
        return ((start, min(page_bytes, size - start)) for start in range(0, size, page_bytes))

    def allocate(self, size: int) -> tuple[int, ...]:
        pages: list[int] = []
        try:
            pages.extend(self.worker.call("allocate", part) for _, part in self._pages(size))
        except WorkerFullError as problem:
            self.free(pages)
            raise DeviceFullError(size) from problem
        return tuple(pages)

    def free(self, handle: Sequence[int]) -> None:
        for page in handle:
            self.worker.call("free", page)

    def upload(self, handle: tuple[int, ...], content: Array) -> None:
        if content.size % WORD_BYTES:
            content = np.pad(content, (0, -content.size % WORD_BYTES))
        for page, (start, size) in zip(handle, self._pages(content.size), strict=False):
            self.worker.call("write", page, pickle.PickleBuffer(content[start : start + size].data))

    def download(self, parts: Sequence[tuple[Any, int]]) -> list[Array]:
        pages = [
            [(page, part) for page, (_, part) in zip(handle, self._pages(size), strict=False)]
            for handle, size in parts
        ]
        contents = self.worker.call("read", pages)
        return [np.frombuffer(x, np.uint8)[:size] for x, (_, size) in zip(contents, parts, strict=True)]

    def stopwatch(self) -> Callable[[], float]:
        """By the host's clock, so it includes a submit and a wait: about half a millisecond."""

        def when_done() -> float:
            self.download([(self._marker, WORD_BYTES)])
            return time.perf_counter()

        start = when_done()
        return lambda: when_done() - start

    def load(self, program: Program, handles: Handles) -> Commands:
        if (
            self._loop_limit
            and (turns := max(map(most_turns, program.launches()), default=0)) > self._loop_limit
        ):
            raise UnsupportedError(
                f"a kernel may loop {turns:,} times, and this software driver would stop it after "
                f"{self._loop_limit:,}. Use a newer Mesa, SwiftShader, or another backend."
            )
        return _Commands(self, program, handles)


class _Commands(Commands):
    """Each launch has a bind group, and in one uniform buffer a slot for each of its steps."""

    def __init__(self, device: WebGpuDevice, program: Program, handles: Handles) -> None:
        self._device, self._handles = device, dict(handles)
        found = list(dispatches(program, device.target))
        self._bindings = [dispatch.bindings for dispatch in found]
        self._slots = {pair: number for number, pair in enumerate(program.order())}
        words = np.zeros((max(1, len(self._slots)), UNIFORM_BYTES // WORD_BYTES), np.int32)
        for (launch, step), slot in zip(self._slots, words, strict=False):
            given = [0, step, *found[launch].words]
            slot[: len(given)] = given
        launches = [(x.code, tuple(y.is_written for y in x.bindings), x.grid) for x in found]
        order = [launch for launch, _ in self._slots]
        self._number = device.worker.call("load", launches, order, [slot.tobytes() for slot in words])
        weakref.finalize(self, device.unused_programs.append, self._number).atexit = False
        self._stale = set(range(len(found)))
        self._users = program.users_of_arguments()

    def submit(self, callers: Handles) -> None:
        for buffer, handle in callers.items():
            if self._handles.get(buffer) != handle:
                self._stale.update(self._users[buffer])
                self._handles[buffer] = handle
        changed = {
            launch: [self._handles[buffer][page] for buffer, page, _ in self._bindings[launch]]
            for launch in self._stale
        }
        self._device.worker.call("run", self._number, changed, range(len(self._slots)))
        self._stale.clear()

    def time(self, launch: int, step: int) -> float:
        stop = self._device.stopwatch()
        self._device.worker.call("run", self._number, {}, [self._slots[launch, step]])
        return stop()
