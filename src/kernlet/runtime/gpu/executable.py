"""An Artifact bound to a device's memory."""

import copy
from collections.abc import Iterable, Sequence

import numpy as np

from kernlet.runtime.artifact import Array, Artifact, Source
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure
from kernlet.runtime.formulas import Values
from kernlet.runtime.gpu.memory import Block, DeviceArray, Memory, block_size
from kernlet.support.debug import timed

_WORD, _NO_ERROR = np.dtype(np.int32), np.zeros(4, np.uint8)


class _Arena:
    """Blocks that grow to serve every shape."""

    def __init__(self, pool: Memory) -> None:
        self._pool = pool
        self._sizes: dict[int, int] = {}
        self.blocks: dict[int, Block] = {}
        self.generation = 0  # counts the changes

    def reserve(self, sizes: Iterable[int]) -> None:
        for place, size in enumerate(sizes):
            if size > self._sizes.get(place, -1):
                self.blocks[place], self._sizes[place] = self._pool.block(size), block_size(size)
                self.generation += 1


class GpuExecutable(Executable):
    """Calls that overlap can share its arena, as the device runs one after the other."""

    def __init__(self, pool: Memory, artifact: Artifact, weights: Sequence[Source]) -> None:
        self._artifact, self._pool, self._arena = artifact, pool, _Arena(pool)
        with timed("device code and weights"):
            self._weights = {number: pool.constant(x) for number, x in artifact.sources(weights).items()}
            if not artifact.formulas.names:
                self._take_shape()

    def at(self, values: Values) -> Executable:
        twin = copy.copy(self)
        twin._artifact = self._artifact.at(values)
        twin._take_shape()
        return twin

    def _take_shape(self) -> None:
        artifact = self._artifact
        self._results = [(np.dtype(x.dtype), artifact.buffers[x.buffer].elements) for x in artifact.outputs]
        self._sizes = dict(sorted(artifact.block_sizes(self._pool.item_bytes).items()))
        with self._pool.turn():
            self._arena.reserve(self._sizes.values())
            self._bind()

    def _bind(self) -> None:
        """Holds handles and not blocks, so that one which the arena has outgrown is freed."""
        artifact, self._generation = self._artifact, self._arena.generation
        arena = dict(zip(self._sizes, self._arena.blocks.values(), strict=True))
        blocks = {number: arena[x.place] for number, x in enumerate(artifact.buffers) if x.kind == "arena"}
        self._error = artifact.error and DeviceArray(Block(blocks[artifact.error.buffer].handle), _WORD, 1)
        handles = {number: block.handle for number, block in (blocks | self._weights).items()}
        self._commands = self._pool.device.load(artifact, handles)

    def start(self, inputs: Sequence[DeviceArray]) -> list[DeviceArray]:
        """It waits for the device only if there are indices to check."""
        artifact, pool = self._artifact, self._pool
        with pool.turn():
            if self._generation != self._arena.generation:
                self._bind()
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
