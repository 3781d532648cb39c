"""The `cuda` backend's memory, modules and graphs. A handle is an address on the device."""

import functools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array, Artifact
from kernlet.runtime.cuda.driver import STREAM, Context, DriverError, api, call
from kernlet.runtime.gpu.device import Commands, Device, DeviceFullError, Handles

KEPT_MODULES = 1024


class _Module:
    def __init__(self, context: Context, ptx: bytes, name: str) -> None:
        module = call(api.cuModuleLoadData, ptx + b"\0")
        context.after(self, lambda: (call(api.cuCtxSynchronize), call(api.cuModuleUnload, module)))
        self.function = call(api.cuModuleGetFunction, module, name.encode())


class _Event:
    """The moment at which the work that is queued so far is done."""

    def __init__(self, context: Context) -> None:
        self.handle = handle = call(api.cuEventCreate, 0)
        context.after(self, lambda: call(api.cuEventDestroy, handle))
        call(api.cuEventRecord, handle, STREAM)


class CudaDevice(Device):
    def __init__(self) -> None:
        self.context = context = Context()
        self.multiprocessors = context.attribute("MULTIPROCESSOR_COUNT")
        name = call(api.cuDeviceGetName, 256, context.device).split(b"\0")[0].decode()
        capability = ".".join(
            str(context.attribute(f"COMPUTE_CAPABILITY_{part}")) for part in ("MAJOR", "MINOR")
        )
        self.description = f"{name}, compute capability {capability}, {self.multiprocessors} multiprocessors"
        self.module = functools.lru_cache(KEPT_MODULES)(functools.partial(_Module, context))

    def current(self) -> AbstractContextManager[None]:
        return self.context.current()

    def allocate(self, size: int) -> int:
        try:
            return int(call(api.cuMemAlloc, size))
        except DriverError as problem:
            if problem.status == api.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                raise DeviceFullError(size) from problem
            raise

    def free(self, handle: int) -> None:
        call(api.cuStreamSynchronize, STREAM)  # cuMemFree only may wait
        call(api.cuMemFree, handle)

    def upload(self, handle: int, content: Array) -> None:
        if content.size:
            call(api.cuMemcpyHtoD, handle, content.ctypes.data, content.size)

    def download(self, parts: Sequence[tuple[Any, int]]) -> list[Array]:
        results = [np.empty(size, np.uint8) for _, size in parts]
        for (handle, size), result in zip(parts, results, strict=True):
            if size:
                call(api.cuMemcpyDtoH, result.ctypes.data, handle, size)
        return results

    def stopwatch(self) -> Callable[[], float]:
        start = _Event(self.context)

        def stop() -> float:
            end = _Event(self.context)
            call(api.cuEventSynchronize, end.handle)
            return float(call(api.cuEventElapsedTime, start.handle, end.handle)) / 1e3

        return stop

    def hold_back(self, stream: int) -> None:
        """Later work on another stream waits for what is queued here."""
        event = _Event(self.context)
        call(api.cuStreamWaitEvent, api.CUstream(stream), event.handle, 0)

    def load(self, artifact: Artifact, handles: Handles) -> Commands:
        return _Graph(self, artifact, handles)


class _Graph(Commands):
    """A chain with a node for each launch and step. It is built by the first run, which has every address."""

    def __init__(self, device: CudaDevice, artifact: Artifact, handles: Handles) -> None:
        self._device, self._artifact, self._addresses = device, artifact, dict(handles)
        self._launches, self._users = artifact.launches, artifact.users_of_ports()
        self._modules = [
            device.module(artifact.code[x.symbol], x.symbol.rpartition("_")[0]) for x in self._launches
        ]
        self._nodes: list[list[Any]] = []  # by launch and step
        self._stale: set[int] = set()
        self._executable: Any = None

    def _call_with(self, launch: int, step: int, function: Callable[..., Any], *arguments: Any) -> Any:
        """The function's last argument is the node's parameters, which the driver copies."""
        details = self._launches[launch]
        starts = [
            self._addresses[buffer] + offset + step * stride for buffer, offset, stride in details.arguments
        ]
        values = np.array([*starts, *details.extents], np.int64)  # an extent is the low half of its word
        pointers = values.ctypes.data + np.arange(0, values.nbytes, values.itemsize, dtype=np.int64)
        node = api.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = self._modules[launch].function, pointers.ctypes.data
        node.gridDimX, node.gridDimY, node.gridDimZ = details.units, 1, 1
        node.blockDimX, node.blockDimY, node.blockDimZ = details.threads, 1, 1
        return function(*arguments, node)

    def _build(self) -> None:
        graph = call(api.cuGraphCreate, 0)
        before: list[Any] = []
        self._device.context.after(self, lambda: call(api.cuGraphDestroy, graph))
        self._nodes = [[] for _ in self._launches]
        for launch, step in self._artifact.order():
            before = [
                self._call_with(launch, step, call, api.cuGraphAddKernelNode, graph, before, len(before))
            ]
            self._nodes[launch] += before
        self._executable = executable = call(api.cuGraphInstantiate, graph, 0)
        self._device.context.after(self, lambda: call(api.cuGraphExecDestroy, executable))

    def submit(self, callers: Handles) -> None:
        for buffer, address in callers.items():
            if self._addresses.setdefault(buffer, address) != address:
                self._stale.update(self._users[buffer])
                self._addresses[buffer] = address
        if self._executable is None:
            self._build()
        for launch in self._stale:  # runs that are queued already keep the old addresses
            for step, node in enumerate(self._nodes[launch]):
                self._call_with(
                    launch, step, call, api.cuGraphExecKernelNodeSetParams, self._executable, node
                )
        self._stale.clear()
        call(api.cuGraphLaunch, self._executable, STREAM)

    def time(self, launch: int, step: int) -> float:
        def timed(node: Any) -> float:
            shape = node.gridDimX, 1, 1, node.blockDimX, 1, 1
            stop = self._device.stopwatch()
            call(api.cuLaunchKernel, node.func, *shape, 0, STREAM, node.kernelParams, 0)
            return stop()

        return float(self._call_with(launch, step, timed))
