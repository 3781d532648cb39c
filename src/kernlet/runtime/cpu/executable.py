"""An Artifact bound to this process's memory and machine code."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from kernlet.runtime.artifact import Array, Artifact, Port, Span
from kernlet.runtime.cpu import buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import Pool
from kernlet.runtime.cpu.table import Table
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.failures import Failure

SHORT_STEP_FLOPS = 250_000  # a few microseconds, of which sharing it out would take a good part


def _spans(artifact: Artifact, table: Table, threads: int) -> Iterator[Span]:
    """Loops that may run side by side do, unless their steps are long enough to keep more threads busy."""
    for spans in artifact.sections:
        first, last, _, _ = spans[0]
        is_short = sum(launch.summary.flops for launch in artifact.launches[first:last]) < SHORT_STEP_FLOPS
        if min(threads, len(spans)) > 1 and (threads <= len(spans) or is_short):
            yield table.side_by_side(spans)
        else:
            yield from spans


class _Workspace:
    """An arena, and the table of launches that points into it."""

    def __init__(
        self, artifact: Artifact, weights: Mapping[int, Array], library: Library, pool: Pool, threads: int
    ) -> None:
        self.arena, self._buffers = buffers.allocate(artifact.arena_bytes), artifact.buffers
        start = buffers.address(self.arena)
        addresses = {number: start + x.place for number, x in enumerate(self._buffers) if x.kind == "arena"}
        addresses |= {number: buffers.address(array) for number, array in weights.items()}

        def array(port: Port) -> Array:
            buffer = self._buffers[port.buffer]
            return self.arena[buffer.place :][: buffer.size].view(port.dtype).reshape(port.shape)

        self.inputs, self.outputs = (
            [port if self._buffers[port.buffer].kind == "caller" else array(port) for port in ports]
            for ports in (artifact.inputs, artifact.outputs)
        )
        self.has_callers = any(isinstance(place, Port) for place in (*self.inputs, *self.outputs))
        self.error, self.jump = (array(word) if word else None for word in (artifact.error, artifact.jump))
        self.table = Table(artifact.launches, addresses, library, pool, threads)
        self.run = self.table.runner(list(_spans(artifact, self.table, threads)), self.jump)

    def write(self, inputs: Sequence[Array]) -> dict[int, Array]:
        """Gives the arrays outside the arena that the launches now point into. Hold them while those run."""
        outside = {}
        for place, value in zip(self.inputs, inputs, strict=True):
            if isinstance(place, Port):
                outside[place.buffer] = (
                    value if value.flags.c_contiguous and value.flags.aligned else value.copy()
                )
            else:
                place[...] = value
        if self.has_callers:
            for place in self.outputs:
                if isinstance(place, Port):
                    memory = buffers.allocate_result(self._buffers[place.buffer].size)
                    outside[place.buffer] = memory.view(place.dtype).reshape(place.shape)
            for buffer, array in outside.items():
                self.table.point(buffer, array)
        if self.error is not None:
            self.error[...] = 0
        return outside


class CpuExecutable(Executable):
    def __init__(
        self, artifact: Artifact, weights: Mapping[int, Array], library: Library, pool: Pool, threads: int
    ) -> None:
        """`weights` are from `load_weights`."""
        self._artifact = artifact
        self._new_workspace = partial(_Workspace, artifact, weights, library, pool, threads)
        self._idle = [self._new_workspace()]  # calls that overlap each take their own

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = self._new_workspace()
        try:
            outside = workspace.write(inputs)
            workspace.run()
            if workspace.error is not None and workspace.error:
                raise Failure(int(workspace.error)).error()
            return [outside[x.buffer] if isinstance(x, Port) else x.copy() for x in workspace.outputs]
        finally:
            self._idle.append(workspace)

    def direct_call(self) -> Callable[[Array], Array] | None:
        artifact, idle = self._artifact, self._idle
        if len(artifact.inputs) != 1 or len(artifact.outputs) != 1 or artifact.error:
            return None
        if any(buffer.kind == "caller" for buffer in artifact.buffers):
            return None

        def call(x: Array) -> Array:
            try:
                workspace: Any = idle.pop()
            except IndexError:
                return self.run([x])[0]
            workspace.inputs[0][...] = x
            workspace.run()
            result: Array = workspace.outputs[0].copy()
            idle.append(workspace)
            return result

        return call

    def profile(self, inputs: Sequence[Array]) -> list[Step]:
        """Each launch is a native call of its own here, which adds about a microsecond to it."""
        workspace, artifact = self._new_workspace(), self._artifact
        outside = workspace.write(inputs)
        workspace.run()  # new memory is slow the first time that it is touched
        outside = workspace.write(inputs)

        def seconds(launch: int, step: int) -> float:
            run = workspace.table.runner([(launch, launch + 1, step, step + 1)])
            start = time.perf_counter()
            run()
            return time.perf_counter() - start

        steps = timed_steps(artifact, seconds, workspace.jump)
        del outside
        return steps
