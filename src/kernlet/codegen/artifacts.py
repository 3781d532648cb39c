"""A Program with its kernels' code, as an Artifact."""

from collections.abc import Callable, Mapping, Sequence

from kernlet.codegen.formulas import FormulaBuilder
from kernlet.compiler.launch import FLOAT_BYTES
from kernlet.compiler.parallel_loops import side_by_side
from kernlet.compiler.program import Launch, Program
from kernlet.compiler.views import Buffer, View
from kernlet.graph.assumptions import assumed_conditions, assumed_values
from kernlet.graph.core import Graph
from kernlet.graph.parameters import Weight, weights_in
from kernlet.runtime import artifact


def artifact_of(
    graph: Graph,
    program: Program,
    code: Mapping[str, bytes],
    symbol_of: Callable[[Launch], str],
    bindings_of: Callable[[Launch], Sequence[tuple[Buffer, int, bool]]] = lambda launch: (),
    extents_of: Callable[[Launch], Sequence[int]] = lambda launch: launch.extents,
) -> artifact.Artifact:
    """The Program was lowered from this graph, which gives the order of the weights."""
    numbers: dict[Buffer, int] = {}
    buffers: list[artifact.Buffer] = []
    weights = weights_in(graph)
    arithmetic = FormulaBuilder(sorted(assumed_values()))
    slot = arithmetic.number

    def number(view: View) -> int:
        if view.buffer not in numbers:
            numbers[view.buffer] = len(buffers)
            described = _described(view, program, weights)
            buffers.append(described._replace(size=slot(described.size), place=slot(described.place)))
        return numbers[view.buffer]

    def port(view: View) -> artifact.Port:
        return artifact.Port(number(view), view.dtype.str, tuple(map(slot, view.shape)))

    def launch(given: Launch) -> artifact.Launch:
        kernel, views, summary = given.kernel, given.views, given.summary()
        return artifact.Launch(
            symbol_of(given),
            [
                artifact.Argument(number(x), *(slot(n * x.dtype.itemsize) for n in (x.offset, x.step_stride)))
                for x in views
            ],
            list(map(slot, extents_of(given))),
            slot(given.units),
            slot(given.parallel),
            slot(kernel.scratch_floats * FLOAT_BYTES),
            summary._replace(flops=slot(summary.flops), bytes=slot(summary.bytes)),
            kernel.workgroup.threads if kernel.workgroup else 1,
            [artifact.Binding(numbers[buffer], page, writes) for buffer, page, writes in bindings_of(given)],
        )

    inputs, outputs = list(map(port, program.inputs)), list(map(port, program.outputs))
    launches = list(map(launch, program.launches()))
    error, jump = (port(word) if word else None for word in (program.error, program.jump))
    packing = {packer.arguments[1].buffer: packer for packer in map(launch, program.packing.values())}
    spans = iter([(*span[:3], slot(span[3])) for span in program.spans()])
    arena_bytes = slot(program.arena_bytes)
    return artifact.Artifact(
        code=code,
        buffers=buffers,
        constants={place: buffer.data for buffer, place in numbers.items() if buffer.data is not None},
        packing=packing,
        launches=launches,
        sections=[[next(spans) for _ in group] for group in side_by_side(program.sections)],
        inputs=inputs,
        outputs=outputs,
        error=error,
        jump=jump,
        arena_bytes=arena_bytes,
        conditions=list(map(arithmetic.place, assumed_conditions())),
        formulas=arithmetic.formulas(),
    )


def _described(view: View, program: Program, weights: Mapping[Weight, int]) -> artifact.Buffer:
    buffer, dtype = view.buffer, view.dtype.str
    if buffer.in_arena:
        return artifact.Buffer("arena", dtype, buffer.size, program.offsets[buffer])
    if buffer.weight:
        return artifact.Buffer("weight", dtype, buffer.size, weights[buffer.weight])
    if buffer.layout:
        return artifact.Buffer("packed", dtype, buffer.size, layout=buffer.layout)
    return artifact.Buffer("caller" if buffer.is_callers else "constant", dtype, buffer.size)
