"""The one place where the compiler's stages are put together, for every backend and for bundles."""

from collections.abc import Callable
from typing import NamedTuple

from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.passes import optimize
from kernlet.compiler.passes.attention import claim_attention
from kernlet.compiler.passes.balancing import balance_products
from kernlet.compiler.passes.complex_numbers import split_complex
from kernlet.compiler.passes.gelu import claim_gelu
from kernlet.compiler.passes.narrowing import narrow_integers
from kernlet.compiler.passes.projections import merge_projections
from kernlet.compiler.passes.weight_gradients import claim_weight_gradients
from kernlet.compiler.passes.widening import widen_arithmetic
from kernlet.compiler.program import Program, format_program
from kernlet.compiler.simd import lowering as simd
from kernlet.compiler.simd.winograd.choice import use_winograd
from kernlet.compiler.target import GpuTarget, Target
from kernlet.graph.balanced import BalanceRows
from kernlet.graph.bounded import with_plain_shapes
from kernlet.graph.core import Graph
from kernlet.graph.elementwise import Finite
from kernlet.graph.markers import without_markers
from kernlet.graph.winograd import FromPoints
from kernlet.support.debug import Level, report, timed

GUARDED = Finite | FromPoints | BalanceRows  # whose kernels fail the run on values that a rewrite cannot take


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
    is_simd = isinstance(target, Target) and not is_portable
    with timed("graph passes"):
        graph, is_checked = claim_gelu(split_complex(with_plain_shapes(without_markers(graph)))), False
        graph = graph if target.only_words else widen_arithmetic(graph)
        if speculate:
            graph, is_checked = narrow_integers(graph, target, outputs_too=int32_outputs)
        if not is_simd:
            return Optimized(optimize(graph), is_checked)
        graph = claim_attention(claim_weight_gradients(graph))
        graph = merge_projections(optimize(graph, may_fail=speculate))
        if speculate and isinstance(target, Target) and target.larger_weights:
            graph = balance_products(use_winograd(graph, target, may_fail=True), target)
        return Optimized(graph, is_checked or any(isinstance(x.op, GUARDED) for x in graph.nodes))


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
