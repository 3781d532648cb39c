"""The `webgpu` backend's calls to wgpu. A handle is a tuple of buffers, one for each page."""

import functools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from kernlet.backends.gpu.backend import GpuBackend
from kernlet.backends.gpu.device import Commands, Device, DeviceFullError, Handles
from kernlet.backends.webgpu.adapters import open_device, wgpu
from kernlet.backends.webgpu.loops import loop_limit, most_turns
from kernlet.backends.webgpu.shaders import TARGET, UNIFORM_BYTES, WORD_BYTES, Dispatch, dispatches
from kernlet.compiler.program import Program
from kernlet.compiler.target import MIB
from kernlet.errors import DeviceError, UnsupportedError
from kernlet.graph.core import Array

KEPT_PIPELINES = 1024
LARGE_UPLOAD = 16 * MIB


class WebGpuBackend(GpuBackend):
    def __init__(self) -> None:
        super().__init__(WebGpuDevice())


def _whole_words(size: int) -> int:
    return size + -size % WORD_BYTES


class WebGpuDevice(Device):
    bool_bytes = WORD_BYTES

    def __init__(self) -> None:
        self.target, self.gpu = TARGET, open_device()
        info = self.gpu.adapter.info
        self.is_software = info["adapter_type"] == "CPU"
        self.description = f"{info['device']} through {info['backend_type']}"
        self.description += ": a software driver, for tests only" if self.is_software else ""
        self._loop_limit = loop_limit(self.gpu) if self.is_software else None
        self.pipeline = functools.lru_cache(KEPT_PIPELINES)(self._create_pipeline)
        self._marker = self.allocate(WORD_BYTES)

    @contextmanager
    def current(self) -> Iterator[None]:
        try:
            yield
        except wgpu.GPUError as problem:
            cause = str(problem).strip().splitlines()[-1].strip()
            advice = "Start the process again" if "lost" in cause else "Try another backend"
            raise DeviceError(f"the GPU failed: {cause}. {advice}.") from problem

    def _pages(self, size: int) -> Iterator[tuple[int, int]]:
        """The start and the size of each page of that many bytes."""
        page_bytes = self.target.binding_elements * WORD_BYTES
        return ((start, min(page_bytes, size - start)) for start in range(0, size, page_bytes))

    def _create_buffer(self, size: int, usage: str) -> Any:
        try:
            return self.gpu.create_buffer(size=size, usage=usage)
        except wgpu.GPUOutOfMemoryError as problem:
            raise DeviceFullError(size) from problem

    def allocate(self, size: int) -> tuple[Any, ...]:
        return tuple(self._create_buffer(part, "STORAGE|COPY_SRC|COPY_DST") for _, part in self._pages(size))

    def free(self, handle: tuple[Any, ...]) -> None:
        for page in handle:
            page.destroy()

    def upload(self, handle: tuple[Any, ...], content: Array) -> None:
        if content.size % WORD_BYTES:
            content = np.pad(content, (0, -content.size % WORD_BYTES))
        for page, (start, size) in zip(handle, self._pages(content.size), strict=False):
            self.gpu.queue.write_buffer(page, 0, content[start : start + size])
        if content.size > LARGE_UPLOAD:  # or wgpu would keep a copy until the next run
            self.gpu.queue.submit([])

    def download(self, parts: Sequence[tuple[Any, int]]) -> list[Array]:
        results = [np.empty(_whole_words(size), np.uint8) for _, size in parts]
        encoder, copies = self.gpu.create_command_encoder(), []
        for (handle, _), result in zip(parts, results, strict=True):
            for page, (start, size) in zip(handle, self._pages(result.size), strict=False):
                copies.append(
                    (staging := self._create_buffer(size, "MAP_READ|COPY_DST"), result[start : start + size])
                )
                encoder.copy_buffer_to_buffer(page, 0, staging, 0, size)
        self.gpu.queue.submit([encoder.finish()])
        for staging, place in copies:
            try:
                staging.map_sync("READ")
            except RuntimeError as problem:
                raise DeviceError(f"the GPU was lost: {problem} Start the process again.") from problem
            place[:] = staging.read_mapped(copy=False)
            staging.unmap()
            staging.destroy()
        return [result[:size] for (_, size), result in zip(parts, results, strict=True)]

    def stopwatch(self) -> Callable[[], float]:
        """By the host's clock, so it includes a submit and a wait: about half a millisecond."""

        def when_done() -> float:
            self.download([(self._marker, WORD_BYTES)])
            return time.perf_counter()

        start = when_done()
        return lambda: when_done() - start

    def _create_pipeline(self, code: str, writes: tuple[bool, ...]) -> tuple[Any, Any]:
        """With the layout of its bindings."""
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if is_written else "read-only-storage"} for is_written in writes]
        entries = [
            {"binding": number, "visibility": "COMPUTE", "buffer": kind} for number, kind in enumerate(kinds)
        ]
        layout = self.gpu.create_bind_group_layout(entries=entries)
        pipeline = self.gpu.create_compute_pipeline(
            layout=self.gpu.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": self.gpu.create_shader_module(code=code)},
        )
        return pipeline, layout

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
        self._dispatches = list(dispatches(program, device.target))
        self._pipelines = [
            device.pipeline(x.code, tuple(y.is_written for y in x.bindings)) for x in self._dispatches
        ]
        self._slots = {pair: number for number, pair in enumerate(program.order())}
        words = np.zeros((max(1, len(self._slots)), UNIFORM_BYTES // WORD_BYTES), np.int32)
        for (launch, step), slot in zip(self._slots, words, strict=False):
            given = [0, step, *self._dispatches[launch].words]
            slot[: len(given)] = given
        self._uniforms = device.gpu.create_buffer_with_data(data=words, usage="UNIFORM")
        self._groups: dict[int, Any] = {}
        self._stale = set(range(len(self._dispatches)))
        self._users = program.users_of_arguments()

    def _bind_group(self, dispatch: Dispatch, layout: Any) -> Any:
        resources = [{"buffer": self._uniforms, "size": UNIFORM_BYTES}]
        resources += [{"buffer": self._handles[buffer][page]} for buffer, page, _ in dispatch.bindings]
        entries = [{"binding": number, "resource": resource} for number, resource in enumerate(resources)]
        return self._device.gpu.create_bind_group(layout=layout, entries=entries)

    def submit(self, callers: Handles) -> None:
        for buffer, handle in callers.items():
            if self._handles.get(buffer) is not handle:
                self._stale.update(self._users[buffer])
                self._handles[buffer] = handle
        for launch in self._stale:
            self._groups[launch] = self._bind_group(self._dispatches[launch], self._pipelines[launch][1])
        self._stale.clear()
        self._submit(self._slots)

    def _submit(self, order: Iterable[tuple[int, int]]) -> None:
        gpu = self._device.gpu
        encoder = gpu.create_command_encoder()
        work = encoder.begin_compute_pass()
        for launch, step in order:
            work.set_pipeline(self._pipelines[launch][0])
            work.set_bind_group(0, self._groups[launch], [self._slots[launch, step] * UNIFORM_BYTES])
            work.dispatch_workgroups(*self._dispatches[launch].grid)
        work.end()
        gpu.queue.submit([encoder.finish()])

    def time(self, launch: int, step: int) -> float:
        stop = self._device.stopwatch()
        self._submit([(launch, step)])
        return stop()
