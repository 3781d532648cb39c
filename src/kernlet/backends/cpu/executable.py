"""A Program bound to this process's memory and machine code."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from functools import partial
from typing import Any

from kernlet.backends.cpu import buffers
from kernlet.backends.cpu.library import Library
from kernlet.backends.cpu.pool import Pool
from kernlet.backends.cpu.table import Table
from kernlet.backends.executable import Executable, Step, timed_steps
from kernlet.compiler.loops import side_by_side
from kernlet.compiler.memory import aligned
from kernlet.compiler.program import Program, Span
from kernlet.compiler.views import Buffer, View
from kernlet.graph.core import Array
from kernlet.graph.movement import index_error

SHORT_STEP_FLOPS = 250_000  # a few microseconds, of which sharing it out would take a good part


def _constant_addresses(views: Sequence[View]) -> dict[Buffer, int]:
    return {view.buffer: buffers.address(view.buffer.data) for view in views if view.buffer.data is not None}


def pack_weights(
    program: Program, library: Library, pool: Pool, threads: int, shared: MutableMapping[str | None, Array]
) -> dict[Buffer, Array]:
    """The Program's packed weights. Those that another Program has packed already are shared with it."""
    packed = {buffer: memory for buffer in program.packing if (memory := shared.get(buffer.key)) is not None}
    missing = {buffer: launch for buffer, launch in program.packing.items() if buffer not in packed}
    # In one block and in the order of use, so that reading ahead of one layer's weights finds the next's.
    block, start = buffers.allocate(sum(aligned(buffer.size) for buffer in missing)), 0
    for buffer, launch in missing.items():
        packed[buffer] = block[start : (start := start + aligned(buffer.size))]
        addresses = _constant_addresses(launch.views) | {buffer: buffers.address(packed[buffer])}
        table = Table([launch], addresses, library, pool, threads)
        table.runner([(0, 1, 0, 1)])()
        shared[buffer.key] = packed[buffer]
    return packed


def _spans(program: Program, table: Table, threads: int) -> Iterator[Span]:
    """Loops that may run side by side do, unless their steps are long enough to keep more threads busy."""
    spans = iter(program.spans())
    for sections in side_by_side(program.sections):
        own = list(itertools.islice(spans, len(sections)))
        is_short = sum(launch.flops for launch in sections[0].launches) < SHORT_STEP_FLOPS
        if min(threads, len(own)) > 1 and (threads <= len(own) or is_short):
            yield table.side_by_side(own)
        else:
            yield from own


class _Workspace:
    """An arena, and the table of launches that points into it."""

    def __init__(
        self, program: Program, packed: Mapping[Buffer, Array], library: Library, pool: Pool, threads: int
    ) -> None:
        self.arena = buffers.allocate(program.arena_bytes)
        launches = list(program.launches())
        addresses = _constant_addresses([view for launch in launches for view in launch.views])
        addresses |= {buffer: buffers.address(memory) for buffer, memory in packed.items()}
        addresses |= {
            buffer: buffers.address(self.arena) + offset for buffer, offset in program.offsets.items()
        }

        def array(view: View) -> Array:
            start = program.offsets[view.buffer]
            return self.arena[start : start + view.buffer.size].view(view.dtype).reshape(view.shape)

        self.inputs, self.outputs = (
            [view if view.buffer.is_callers else array(view) for view in views]
            for views in (program.inputs, program.outputs)
        )
        self.has_callers = any(view.buffer.is_callers for view in (*program.inputs, *program.outputs))
        self.error = array(program.error) if program.error else None
        self.table = Table(launches, addresses, library, pool, threads)
        self.run = self.table.runner(list(_spans(program, self.table, threads)))

    def write(self, inputs: Sequence[Array]) -> dict[Buffer, Array]:
        """Gives the arrays outside the arena that the launches now point into. Hold them while those run."""
        outside = {}
        for place, value in zip(self.inputs, inputs, strict=True):
            if isinstance(place, View):
                outside[place.buffer] = (
                    value if value.flags.c_contiguous and value.flags.aligned else value.copy()
                )
            else:
                place[...] = value
        if self.has_callers:
            for place in self.outputs:
                if isinstance(place, View):
                    memory = buffers.allocate_result(place.buffer.size)
                    outside[place.buffer] = memory.view(place.dtype).reshape(place.shape)
            for buffer, array in outside.items():
                self.table.point(buffer, array)
        if self.error is not None:
            self.error[...] = 0
        return outside


class CpuExecutable(Executable):
    def __init__(
        self, program: Program, packed: Mapping[Buffer, Array], library: Library, pool: Pool, threads: int
    ) -> None:
        self._program = program
        self._new_workspace = partial(_Workspace, program, packed, library, pool, threads)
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
                raise index_error()
            return [outside[x.buffer] if isinstance(x, View) else x.copy() for x in workspace.outputs]
        finally:
            self._idle.append(workspace)

    def direct_call(self) -> Callable[[Array], Array] | None:
        ends, idle = (*self._program.inputs, *self._program.outputs), self._idle
        if len(self._program.inputs) != 1 or len(ends) != 2 or self._program.error:
            return None
        if any(view.buffer.is_callers for view in ends):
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
        workspace, launches = self._new_workspace(), list(self._program.launches())
        outside = workspace.write(inputs)
        workspace.run()  # new memory is slow the first time that it is touched
        outside = workspace.write(inputs)

        def seconds(launch: int, step: int) -> float:
            run = workspace.table.runner([(launch, launch + 1, step, step + 1)])
            start = time.perf_counter()
            run()
            return time.perf_counter() - start

        steps = timed_steps(self._program.spans(), [launch.summary() for launch in launches], seconds)
        del outside
        return steps
