"""A backend whose tensors stay on a GPU, and its way from a graph to something that runs there."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.backends.gpu.device import Device
from kernlet.backends.gpu.memory import DeviceArray, Memory
from kernlet.backends.stages import compile_stages
from kernlet.compiler.pipeline import lower
from kernlet.compiler.program import Program
from kernlet.graph.core import Array, Graph, Shape
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure
from kernlet.support.debug import timed

_NO_ERROR = np.zeros(4, np.uint8)


class GpuBackend(Backend):
    def __init__(self, device: Device) -> None:
        self.device, self.pool = device, Memory(device)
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

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        return compile_stages(graph, self.device.target, self._compile_static)

    def _compile_static(self, graph: Graph) -> Executable:
        with timed("schedules"):
            program = lower(graph, self.device.target)
        with timed("device code and weights"):
            return GpuExecutable(program, self.pool)

    def run(self, executable: Executable, inputs: Sequence[Any], shapes: Sequence[Shape]) -> list[Any]:
        if isinstance(executable, GpuExecutable):
            return executable.start(inputs)
        return super().run(executable, inputs, shapes)


class GpuExecutable(Executable):
    """Calls that overlap can share its arena, as the device runs one after the other."""

    def __init__(self, program: Program, pool: Memory) -> None:
        self._program, self._pool = program, pool
        arena = {offset: pool.block(size) for offset, size in program.block_sizes(pool.item_bytes).items()}
        self._blocks = {buffer: arena[offset] for buffer, offset in program.offsets.items()}
        self._blocks |= {x: pool.constant(x.data) for x in program.buffers() if x.data is not None}
        error = program.error
        self._error = error and DeviceArray(self._blocks[error.buffer], error.dtype, 1)
        with pool.turn():
            self._commands = pool.device.load(program, {x: block.handle for x, block in self._blocks.items()})

    def start(self, inputs: Sequence[DeviceArray]) -> list[DeviceArray]:
        """It waits for the device only if there are indices to check."""
        program, pool = self._program, self._pool
        with pool.turn():
            outputs = [pool.empty(view.dtype, view.size) for view in program.outputs]
            pairs = zip((*program.inputs, *program.outputs), (*inputs, *outputs), strict=True)
            if self._error:
                pool.device.upload(self._error.block.handle, _NO_ERROR)
            self._commands.submit({view.buffer: data.block.handle for view, data in pairs})
            if self._error and (code := pool.read([self._error])[0].item()):
                raise Failure(code).error()
        return outputs

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        results = self._pool.read(self.start(list(map(self._pool.write, inputs))))
        return [array.reshape(view.shape) for array, view in zip(results, self._program.outputs, strict=True)]

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        labels = [launch.summary() for launch in self._program.launches()]
        with self._pool.turn():
            held = list(map(self._pool.write, inputs))
            held += self.start(held)
            return timed_steps(self._program.spans(), labels, self._commands.time)
