"""The one place where the compiler's stages are put together, for every backend and for bundles."""

from collections.abc import Callable
from typing import NamedTuple

from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.passes import optimize
from kernlet.compiler.passes.attention import claim_attention
from kernlet.compiler.passes.gelu import cheapen_gelu
from kernlet.compiler.passes.narrowing import narrow_integers
from kernlet.compiler.passes.widening import widen_arithmetic
from kernlet.compiler.program import Program, format_program
from kernlet.compiler.simd import lowering as simd
from kernlet.compiler.simd.winograd import use_winograd
from kernlet.compiler.target import GpuTarget, Target
from kernlet.graph.bounded import with_plain_shapes
from kernlet.graph.core import Graph
from kernlet.support.debug import Level, report, timed


class Optimized(NamedTuple):
    graph: Graph
    is_speculative: bool  # it is right only for moderate values, and fails on others as on a bad index


def optimized(
    graph: Graph,
    target: Target | GpuTarget,
    *,
    speculate: bool = True,
    int32_outputs: bool = False,
    is_portable: bool = False,
) -> Optimized:
    """A portable graph has only primitives that every family of schedules has."""
    claimed = claim_attention if isinstance(target, Target) and not is_portable else lambda graph: graph
    with timed("graph passes"):
        graph = cheapen_gelu(with_plain_shapes(graph))
        graph = graph if target.only_words else widen_arithmetic(graph)
        if not speculate:
            return Optimized(optimize(claimed(graph)), False)
        graph, is_checked = narrow_integers(graph, target, outputs_too=int32_outputs)
        graph = optimize(claimed(graph))
        quicker = use_winograd(graph, target) if isinstance(target, Target) and target.winograd else graph
        return Optimized(quicker, is_checked or quicker.outputs != graph.outputs)


def lower(
    graph: Graph, target: Target | GpuTarget, on_kernel: Callable[[Kernel], None] = lambda kernel: None
) -> Program:
    """An optimised graph without host steps. For a CPU, `on_kernel` gets each kernel as it is made."""
    if isinstance(target, Target):
        program = simd.lower(graph, target, on_kernel)
    else:
        from kernlet.compiler.gpu import lowering as gpu

        program = gpu.lower(graph, target)
    report(Level.LAUNCHES, lambda: format_program(program))
    return program
