"""A GPU through wgpu. A handle is a tuple of the worker's buffers, one for each page."""

import pickle
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array, Artifact
from kernlet.runtime.gpu.device import Commands, Device, DeviceFullError, Handles
from kernlet.runtime.webgpu.limits import LIMITS, UNIFORM_BYTES, WORD_BYTES, grid_of
from kernlet.runtime.webgpu.process import Worker, WorkerFullError
from kernlet.support.errors import BackendUnavailableError

PROBED_TURNS = 100_000


class WebGpuDevice(Device):
    bool_bytes = WORD_BYTES

    def __init__(self, page_bytes: int) -> None:
        self._page_bytes, self.worker = page_bytes, Worker()
        if (info := self.worker.call("open", LIMITS)) is None:
            raise BackendUnavailableError(
                "no GPU has a Vulkan, Metal or Direct3D 12 driver. Install one; on Linux, libvulkan1 too."
            )
        self.is_software = info["adapter_type"] == "CPU"
        self.description = f"{info['device']} through {info['backend_type']}"
        self.description += ": a software driver, for tests only" if self.is_software else ""
        turns = self.worker.call("count_turns", PROBED_TURNS) if self.is_software else PROBED_TURNS
        self.loop_limit = turns if turns < PROBED_TURNS else None  # after which the driver ends a loop
        self._marker = self.allocate(WORD_BYTES)
        self.unused_programs: list[int] = []  # the garbage collector appends to it, at any moment

    @contextmanager
    def current(self) -> Iterator[None]:
        while self.unused_programs:
            self.worker.call("unload", self.unused_programs.pop())
        yield

    def _pages(self, size: int) -> Iterator[tuple[int, int]]:
        """The start and the size of each page of that many bytes, in whole words."""
        page_bytes, size = self._page_bytes, size + -size % WORD_BYTES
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

    def load(self, artifact: Artifact, handles: Handles) -> Commands:
        return _Commands(self, artifact, handles)


class _Commands(Commands):
    """Each launch has a bind group, and in one uniform buffer a slot for each of its steps."""

    def __init__(self, device: WebGpuDevice, artifact: Artifact, handles: Handles) -> None:
        self._device, self._handles = device, dict(handles)
        found = artifact.launches
        self._bindings = [launch.bindings for launch in found]
        self._slots = {pair: number for number, pair in enumerate(artifact.order())}
        words = np.zeros((max(1, len(self._slots)), UNIFORM_BYTES // WORD_BYTES), np.int32)
        for (launch, step), slot in zip(self._slots, words, strict=False):
            given = [0, step, found[launch].units, *found[launch].extents]
            slot[: len(given)] = given
        launches = [
            (artifact.code[x.symbol].decode(), tuple(y.is_written for y in x.bindings), grid_of(x.units))
            for x in found
        ]
        order = [launch for launch, _ in self._slots]
        self._number = device.worker.call("load", launches, order, [slot.tobytes() for slot in words])
        weakref.finalize(self, device.unused_programs.append, self._number).atexit = False
        self._stale = set(range(len(found)))
        self._users = artifact.users_of_ports()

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
