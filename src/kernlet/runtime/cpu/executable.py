"""An Artifact bound to this process's memory and machine code."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kernlet.runtime.artifact import Array, Artifact, Port, Span
from kernlet.runtime.cpu import arenas, buffers
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.table import Table
from kernlet.runtime.cpu.weights import Block
from kernlet.runtime.executable import Executable, Step, timed_steps
from kernlet.runtime.formulas import Slot, Values, number
from kernlet.support.resources import check_memory

SHORT_STEP_FLOPS = 250_000  # a few microseconds, of which sharing it out would take a good part
SMALLEST_SHARED = 2**20  # bytes. A smaller arena is kept ready, as its run may take only microseconds


class _Code:
    """What all shapes share."""

    def __init__(
        self, artifact: Artifact, weights: Mapping[int, Block], library: Library, threads: int
    ) -> None:
        self.artifact, self.weights, self.library, self.threads = artifact, weights, library, threads
        self.addresses = [
            buffers.address(weights[x].array) if x in weights else 0 for x in range(len(artifact.buffers))
        ]
        self.scratch, self.parallel = (
            list({x.place if type(x) is Slot else (x,): x for x in column}.values())
            for column in zip(
                *((x.scratch_bytes, x.parallel) for x in artifact.launches), (0, 0), strict=True
            )
        )
        self.arenas: set[arenas.Arena] = set()
        self._tables: dict[tuple[bool, ...], Table] = {}

    def table(self, numbers: Sequence[int]) -> Table:
        artifact = self.artifact
        choices = tuple(len(spans) > 1 and self._run_together(spans, numbers) for spans in artifact.sections)
        if choices not in self._tables:
            pairs = zip(artifact.sections, choices, strict=True)
            sections = [
                x for spans, is_one in pairs for x in ([spans] if is_one else [[span] for span in spans])
            ]
            jump = artifact.jump.buffer if artifact.jump else None
            self._tables[choices] = Table(artifact.buffers, artifact.launches, sections, jump)
        return self._tables[choices]

    def _run_together(self, spans: Sequence[Span], numbers: Sequence[int]) -> bool:
        """Loops that may run side by side do, unless their steps are long enough to occupy more threads."""
        if self.threads <= len(spans):
            return self.threads > 1
        launches = self.artifact.launches[slice(*spans[0][:2])]
        return sum(number(x.summary.flops, numbers) for x in launches) < SHORT_STEP_FLOPS


class _Shaped:
    """The sizes of one shape."""

    def __init__(self, code: _Code, values: Values) -> None:
        artifact = code.artifact
        self.code, self.numbers = code, (numbers := artifact.formulas.at(values))
        self.arena_bytes = number(artifact.arena_bytes, numbers)
        self.scratch_bytes = max([number(x, numbers) for x in code.scratch])
        made = (number(artifact.buffers[port.buffer].size, numbers) for port in artifact.outputs)
        check_memory(self.arena_bytes + sum(made), "one run at this shape")
        self.table = code.table(numbers)
        is_parallel = self.table.sections < len(artifact.spans()) or any(
            number(x, numbers) for x in code.parallel
        )
        self.threads = code.threads if is_parallel else 1


class _Callers:
    """An input or an output that is used where it lies, with the words that point into it."""

    def __init__(self, port: Port, shape: Sequence[int], size: int, table: Table, words: Array) -> None:
        self.dtype, self.shape, self.size = port.dtype, shape, size
        self.uses = [(place, words.item(place)) for place in table.uses(port.buffer)]


class _Workspace:
    """The table of launches that points into one arena."""

    def __init__(self, shaped: _Shaped, arena: arenas.Arena, table: Table | None = None) -> None:
        code, numbers, table = shaped.code, shaped.numbers, table or shaped.table
        self._memory = memory, _ = arena.memory, arena.scratch
        self.words = table.words(numbers, code.library, shaped.threads, *arena.addresses, code.addresses)
        self.run = table.runner(self.words, code.library, shaped.scratch_bytes, shaped.threads)

        def place(port: Port) -> Any:
            buffer, shape = code.artifact.buffers[port.buffer], [number(x, numbers) for x in port.shape]
            if buffer.kind == "caller":
                return _Callers(port, shape, number(buffer.size, numbers), table, self.words)
            return np.ndarray(shape, port.dtype, memory, number(buffer.place, numbers))

        artifact = code.artifact
        self.inputs, self.outputs = list(map(place, artifact.inputs)), list(map(place, artifact.outputs))
        self.error, self.jump = (place(word) if word else None for word in (artifact.error, artifact.jump))

    def point(self, callers: _Callers, array: Array) -> None:
        address, words = buffers.address(array), self.words
        for word, offset in callers.uses:
            words[word] = address + offset

    def write(self, inputs: Sequence[Array]) -> list[Array]:
        """Gives where the outputs and then the inputs lie. Hold them while the launches run."""
        held = []
        for place in self.outputs:
            if type(place) is _Callers:
                held.append(np.ndarray(place.shape, place.dtype, buffers.allocate_result(place.size)))
                self.point(place, held[-1])
            else:
                held.append(place)
        for place, value in zip(self.inputs, inputs, strict=True):
            if type(place) is _Callers:
                held.append(value if value.flags.c_contiguous and value.flags.aligned else value.copy())
                self.point(place, held[-1])
            else:
                place[...] = value
        if self.error is not None:
            self.error[...] = 0
        return held

    def results(self, inputs: Sequence[Array]) -> list[Array]:
        held = self.write(inputs)
        self.run()
        if self.error is not None and self.error:
            from kernlet.runtime.failures import Failure

            raise Failure(int(self.error)).error()
        return [x.copy() if x is place else x for place, x in zip(self.outputs, held, strict=False)]


class CpuExecutable(Executable):
    def __init__(
        self, artifact: Artifact, weights: Mapping[int, Block], library: Library, threads: int
    ) -> None:
        self.artifact, self.weights = artifact, weights
        self._code = _Code(artifact, weights, library, threads)
        if not artifact.formulas.names:
            self._take_shape({})

    def at(self, values: Values) -> Executable:
        twin = object.__new__(CpuExecutable)
        vars(twin).update(vars(self))
        twin._take_shape(values)
        return twin

    def _take_shape(self, values: Values) -> None:
        self._values, self._shaped = values, _Shaped(self._code, values)
        self._is_shared = bool(values) or self._shaped.arena_bytes >= SMALLEST_SHARED
        self._idle: list[_Workspace] = []  # with arenas of their own: calls that overlap each take one

    def _new_arena(self) -> arenas.Arena:
        return arenas.Arena(self._shaped.arena_bytes, self._shaped.scratch_bytes)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        if self._is_shared:
            return self._run_shared(inputs)
        try:
            workspace = self._idle.pop()
        except IndexError:
            workspace = _Workspace(self._shaped, self._new_arena())
        try:
            return workspace.results(inputs)
        finally:
            self._idle.append(workspace)

    def _run_shared(self, inputs: Sequence[Array]) -> list[Array]:
        shaped = self._shaped
        arena = arenas.SHARED.take(shaped.arena_bytes, shaped.scratch_bytes, self._code.arenas)
        try:
            if (workspace := arena.workspaces.get(shaped)) is None:
                workspace = arena.workspaces[shaped] = _Workspace(shaped, arena)
            return workspace.results(inputs)
        finally:
            arenas.SHARED.give_back(arena)

    def direct_call(self) -> Callable[[Array], Array] | None:
        artifact, idle = self.artifact, self._idle
        if len(artifact.inputs) != 1 or len(artifact.outputs) != 1 or artifact.error or self._is_shared:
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
        artifact, arena = self.artifact.at(self._values), self._new_arena()
        arena.memory[:] = 0  # new memory is slow the first time that it is touched
        table = Table(artifact.buffers, artifact.launches, [[(0, 0, 0, 0)]])
        workspace = _Workspace(self._shaped, arena, table)
        held, span = workspace.write(inputs), table.first_span(workspace.words)

        def seconds(launch: int, step: int) -> float:
            span[:] = launch, launch + 1, step, step + 1
            start = time.perf_counter()
            workspace.run()
            return time.perf_counter() - start

        steps = timed_steps(artifact, seconds, workspace.jump)
        del held
        return steps
