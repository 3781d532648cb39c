"""A backend whose tensors stay on a GPU."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from kernlet.backends.compiling import CompilingBackend, Loader
from kernlet.compiler.target import GpuTarget
from kernlet.graph.core import Array, Shape
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.executable import Executable
from kernlet.runtime.gpu.device import Device
from kernlet.runtime.gpu.executable import GpuExecutable
from kernlet.runtime.gpu.memory import DeviceArray, Memory


class GpuBackend(CompilingBackend):
    target: GpuTarget

    def __init__(self, device: Device, target: GpuTarget) -> None:
        self.device, self.target, self.pool = device, target, Memory(device)
        self.suits_auto = not device.is_software

    def describe(self) -> str:
        return self.device.description

    def write(self, array: Array) -> DeviceArray:
        return self.pool.write(array)

    def read(self, data: DeviceArray) -> Array:
        return self.pool.read([data])[0]

    def dispose(self, data: DeviceArray) -> None:
        """Its block goes back to the pool with the last reference, which a running call may still hold."""

    def memory(self) -> Mapping[str, Any]:
        return self.pool.figures()

    def time(self, function: Callable[[], object]) -> float:
        with self.pool.turn():
            stop = self.device.stopwatch()
        function()
        with self.pool.turn():
            return stop()

    def float_precision(self) -> int:
        return 32

    def link(self, artifact: Artifact, threads: int) -> Loader:
        return partial(GpuExecutable, self.pool, artifact)

    def run(self, executable: Executable, inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
        if isinstance(current := executable.current(), GpuExecutable):
            return current.start(inputs)
        return super().run(executable, inputs, shapes)
