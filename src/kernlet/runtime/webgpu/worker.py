"""The script that calls wgpu, in a process of its own. It imports no Kernlet, and so starts quickly.

A request is a pickle of a method of `Gpu` with its arguments. Buffers and programs go by number.
"""

import array
import functools
import itertools
import os
import pickle
import signal
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import wgpu

KINDS = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")  # the best first
KEPT_PIPELINES = 1024
LARGE_UPLOAD = 16 * 2**20
COUNTER = """
@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@compute @workgroup_size(1) fn main() {
  for (var turn = 0u; turn < words[0]; turn++) { words[1] += (words[1] ^ turn ^ 1u) & 1u; }
}"""


class Gpu:
    def __init__(self) -> None:
        self._objects: dict[int, Any] = {}
        self._numbers = itertools.count()
        self._pipeline = functools.lru_cache(KEPT_PIPELINES)(self._create_pipeline)

    def open(self, limits: Mapping[str, int]) -> dict[str, Any] | None:
        """The facts of the best adapter, if there is one."""
        # wgpu would settle for OpenGL, whose compute shaders it supports only in part.
        adapters = wgpu.gpu.enumerate_adapters_sync()
        if not (adapters := [x for x in adapters if not x.info["backend_type"].startswith("OpenGL")]):
            return None
        best = min(adapters, key=lambda adapter: KINDS.index(adapter.info["adapter_type"]))
        self._device: Any = best.request_device_sync(required_limits=dict(limits))
        return dict(best.info)

    def count_turns(self, asked: int) -> int:
        """How many of them a shader's loop really takes."""
        device = self._device
        words = device.create_buffer_with_data(data=array.array("I", [asked, 0]), usage="STORAGE|COPY_SRC")
        pipeline = device.create_compute_pipeline(
            layout="auto", compute={"module": device.create_shader_module(code=COUNTER)}
        )
        group = self._bind_group(pipeline.get_bind_group_layout(0), [{"buffer": words}])
        self._submit([(pipeline, group, [], (1, 1))])
        return int(device.queue.read_buffer(words).cast("I")[1])

    def _keep(self, item: object) -> int:
        self._objects[number := next(self._numbers)] = item
        return number

    def allocate(self, size: int) -> int:
        return self._keep(self._device.create_buffer(size=size, usage="STORAGE|COPY_SRC|COPY_DST"))

    def free(self, buffer: int) -> None:
        self._objects.pop(buffer).destroy()

    def write(self, buffer: int, content: bytes) -> None:
        self._device.queue.write_buffer(self._objects[buffer], 0, content)
        if len(content) > LARGE_UPLOAD:  # or wgpu would keep a copy until the next run
            self._device.queue.submit([])

    def read(self, parts: Sequence[Sequence[tuple[int, int]]]) -> list[bytearray]:
        """For each part, that many bytes of each of its buffers, joined. One submit serves them all."""
        encoder = self._device.create_command_encoder()

        def staged(buffer: int, size: int) -> Any:
            staging = self._device.create_buffer(size=size, usage="MAP_READ|COPY_DST")
            encoder.copy_buffer_to_buffer(self._objects[buffer], 0, staging, 0, size)
            return staging

        copies = [list(itertools.starmap(staged, part)) for part in parts]
        self._device.queue.submit([encoder.finish()])
        results = [bytearray() for _ in parts]
        for result, stagings in zip(results, copies, strict=True):
            for staging in stagings:
                staging.map_sync("READ")
                result += staging.read_mapped(copy=False)
                staging.unmap()
                staging.destroy()
        return results

    def _create_pipeline(self, code: str, writes: tuple[bool, ...]) -> tuple[Any, Any]:
        """With the layout of its bindings."""
        kinds: list[dict[str, Any]] = [{"type": "uniform", "has_dynamic_offset": True}]
        kinds += [{"type": "storage" if is_written else "read-only-storage"} for is_written in writes]
        entries = [
            {"binding": number, "visibility": "COMPUTE", "buffer": kind} for number, kind in enumerate(kinds)
        ]
        layout = self._device.create_bind_group_layout(entries=entries)
        pipeline = self._device.create_compute_pipeline(
            layout=self._device.create_pipeline_layout(bind_group_layouts=[layout]),
            compute={"module": self._device.create_shader_module(code=code)},
        )
        return pipeline, layout

    def load(
        self,
        launches: Iterable[tuple[str, tuple[bool, ...], tuple[int, int]]],
        order: Sequence[int],
        slots: Sequence[bytes],
    ) -> int:
        """A launch is its code, which bindings it writes, and its grid. Each in `order` has a slot."""
        uniforms = self._device.create_buffer_with_data(data=b"".join(slots), usage="UNIFORM")
        prepared = [_Launch(*self._pipeline(code, writes), grid) for code, writes, grid in launches]
        return self._keep(_Program(prepared, order, uniforms, len(slots[0])))

    def unload(self, program: int) -> None:
        del self._objects[program]

    def run(self, program: int, bindings: Mapping[int, Sequence[int]], slots: Iterable[int]) -> None:
        """`bindings` has the buffers of the launches for which they have changed."""
        launches, order, uniforms, slot_bytes = self._objects[program]
        for number, buffers in bindings.items():
            resources = [{"buffer": uniforms, "size": slot_bytes}]
            resources += [{"buffer": self._objects[buffer]} for buffer in buffers]
            launches[number].group = self._bind_group(launches[number].layout, resources)
        chosen = ((launches[order[slot]], slot * slot_bytes) for slot in slots)
        self._submit((launch.pipeline, launch.group, [offset], launch.grid) for launch, offset in chosen)

    def _bind_group(self, layout: Any, resources: Iterable[Mapping[str, Any]]) -> Any:
        entries = [{"binding": number, "resource": resource} for number, resource in enumerate(resources)]
        return self._device.create_bind_group(layout=layout, entries=entries)

    def _submit(self, dispatches: Iterable[tuple[Any, Any, list[int], tuple[int, int]]]) -> None:
        encoder = self._device.create_command_encoder()
        work = encoder.begin_compute_pass()
        for pipeline, group, offsets, grid in dispatches:
            work.set_pipeline(pipeline)
            work.set_bind_group(0, group, offsets)
            work.dispatch_workgroups(*grid)
        work.end()
        self._device.queue.submit([encoder.finish()])


@dataclass
class _Launch:
    pipeline: Any
    layout: Any
    grid: tuple[int, int]
    group: Any = None


class _Program(NamedTuple):
    launches: list[_Launch]
    order: Sequence[int]
    uniforms: Any
    slot_bytes: int


def serve() -> None:
    """A reply is an outcome, and then the result or the error's text."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a Ctrl-C is for the program that we serve
    gpu, requests, replies = Gpu(), os.fdopen(0, "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # drivers print
    while requests.peek(1):
        method, arguments = pickle.load(requests)
        try:
            reply = "done", getattr(gpu, method)(*arguments)
        except Exception as problem:
            # wgpu reports some refused allocations as validation errors.
            is_full = isinstance(problem, wgpu.GPUOutOfMemoryError) or "Not enough memory" in str(problem)
            reply = "full" if is_full else "failed", str(problem).strip() or type(problem).__name__
        pickle.dump(reply, replies, protocol=5)
        replies.flush()
        del arguments, reply
    os._exit(0)  # a driver that is torn down may wait for work that nobody wants


if __name__ == "__main__":
    serve()
