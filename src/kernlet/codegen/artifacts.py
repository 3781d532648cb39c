"""A Program with its kernels' machine code, as an Artifact."""

from collections.abc import Mapping

from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.launch import FLOAT_BYTES
from kernlet.compiler.parallel_loops import side_by_side
from kernlet.compiler.program import Launch, Program
from kernlet.compiler.views import Buffer, View
from kernlet.runtime import artifact


def artifact_of(
    program: Program, symbols: Mapping[Kernel, str], code: Mapping[str, bytes]
) -> artifact.Artifact:
    numbers: dict[Buffer, int] = {}

    def number(buffer: Buffer) -> int:
        return numbers.setdefault(buffer, len(numbers))

    def port(view: View) -> artifact.Port:
        return artifact.Port(number(view.buffer), view.dtype.str, view.shape)

    def launch(given: Launch) -> artifact.Launch:
        arguments = [
            artifact.Argument(number(x.buffer), x.offset * x.dtype.itemsize, x.step_stride * x.dtype.itemsize)
            for x in given.views
        ]
        symbol, scratch = symbols[given.kernel], given.kernel.scratch_floats * FLOAT_BYTES
        return artifact.Launch(
            symbol, arguments, given.extents, given.units, given.parallel, scratch, given.summary()
        )

    inputs, outputs = list(map(port, program.inputs)), list(map(port, program.outputs))
    launches = list(map(launch, program.launches()))
    error, jump = (port(word) if word else None for word in (program.error, program.jump))
    packing = {number(buffer): launch(given) for buffer, given in program.packing.items()}
    spans = iter(program.spans())
    sections = [[next(spans) for _ in group] for group in side_by_side(program.sections)]
    buffers = [_described(buffer, program) for buffer in numbers]
    constants = {place: buffer.data for buffer, place in numbers.items() if buffer.data is not None}
    return artifact.Artifact(
        code,
        buffers,
        constants,
        packing,
        launches,
        sections,
        inputs,
        outputs,
        error,
        jump,
        program.arena_bytes,
    )


def _described(buffer: Buffer, program: Program) -> artifact.Buffer:
    if buffer.in_arena:
        return artifact.Buffer("arena", buffer.size, offset=program.offsets[buffer])
    if buffer.key is not None:
        return artifact.Buffer("packed", buffer.size, key=buffer.key)
    return artifact.Buffer("caller" if buffer.is_callers else "constant", buffer.size)
