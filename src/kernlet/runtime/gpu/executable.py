"""An Artifact bound to a device's memory."""

from collections.abc import Sequence

import numpy as np

from kernlet.runtime.artifact import Array, Artifact, Source
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure
from kernlet.runtime.gpu.memory import DeviceArray, Memory
from kernlet.support.debug import timed

_NO_ERROR = np.zeros(4, np.uint8)


class GpuExecutable(Executable):
    """Calls that overlap can share its arena, as the device runs one after the other."""

    def __init__(self, pool: Memory, artifact: Artifact, weights: Sequence[Source]) -> None:
        self._artifact, self._pool = artifact, pool
        arena = {offset: pool.block(size) for offset, size in artifact.block_sizes(pool.item_bytes).items()}
        self._blocks = {
            number: arena[x.place] for number, x in enumerate(artifact.buffers) if x.kind == "arena"
        }
        error = artifact.error
        self._error = error and DeviceArray(self._blocks[error.buffer], np.dtype(error.dtype), 1)
        self._results = [(np.dtype(x.dtype), artifact.buffers[x.buffer].elements) for x in artifact.outputs]
        with timed("device code and weights"):
            self._blocks |= {number: pool.constant(x) for number, x in artifact.sources(weights).items()}
            with pool.turn():
                self._commands = pool.device.load(
                    artifact, {x: block.handle for x, block in self._blocks.items()}
                )

    def start(self, inputs: Sequence[DeviceArray]) -> list[DeviceArray]:
        """It waits for the device only if there are indices to check."""
        artifact, pool = self._artifact, self._pool
        with pool.turn():
            outputs = [pool.empty(*result) for result in self._results]
            pairs = zip((*artifact.inputs, *artifact.outputs), (*inputs, *outputs), strict=True)
            if self._error:
                pool.device.upload(self._error.block.handle, _NO_ERROR)
            self._commands.submit({port.buffer: data.block.handle for port, data in pairs})
            if self._error and (code := pool.read([self._error])[0].item()):
                raise Failure(code).error()
        return outputs

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        results = self._pool.read(self.start(list(map(self._pool.write, inputs))))
        return [
            array.reshape(port.shape) for array, port in zip(results, self._artifact.outputs, strict=True)
        ]

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        with self._pool.turn():
            held = list(map(self._pool.write, inputs))
            held += self.start(held)
            return timed_steps(self._artifact, self._commands.time)
