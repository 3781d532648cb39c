"""Rewrites of the graph that hold for every target. A pass maps a Graph to an equivalent one."""

from collections.abc import Callable

from kernlet.compiler.passes.affine import fold_affine
from kernlet.compiler.passes.constants import separate_constants
from kernlet.compiler.passes.linear import fold_dense_layers, fold_norms
from kernlet.compiler.passes.padding import skip_padding
from kernlet.compiler.passes.pruning import skip_pruned_channels
from kernlet.compiler.passes.scans import merge_scans, simplify_scans
from kernlet.compiler.passes.simplification import simplify_nodes
from kernlet.compiler.passes.strength_reduction import reorder_linear_steps, skip_unread_pixels
from kernlet.compiler.passes.subexpressions import merge_common_subexpressions
from kernlet.compiler.passes.upsampling import skip_repeats
from kernlet.graph.core import Graph
from kernlet.graph.nested import expand_composites
from kernlet.graph.printer import format_graph
from kernlet.graph.verifier import verify
from kernlet.support.debug import PASSES_TOPIC, report
from kernlet.support.settings import is_set


def _optimize_bodies(graph: Graph) -> Graph:
    return graph.with_bodies(optimize)


PASSES: list[Callable[[Graph], Graph]] = [
    expand_composites,  # a pass that claims a composite goes before this
    merge_scans,
    _optimize_bodies,
    simplify_scans,
    simplify_nodes,
    merge_common_subexpressions,
    fold_norms,
    fold_affine,
    simplify_nodes,
    fold_dense_layers,
    skip_pruned_channels,
    skip_repeats,
    skip_padding,
    reorder_linear_steps,
    skip_unread_pixels,
    separate_constants,
]
# They add a Finite, which fails the run, so they need a caller that can run the general one instead.
SPECULATIVE = fold_dense_layers, skip_pruned_channels, skip_repeats


def optimize(graph: Graph, *, may_fail: bool = False) -> Graph:
    _show("before the passes", graph)
    for rewrite in (rewrite for rewrite in PASSES if may_fail or rewrite not in SPECULATIVE):
        before, graph = graph, rewrite(graph)
        if graph.outputs != before.outputs:
            _show(f"after {rewrite.__name__}", graph)
        if is_set("KERNLET_VERIFY"):
            verify(graph, like=before)
    return graph


def _show(moment: str, graph: Graph) -> None:
    report(PASSES_TOPIC, lambda: f"graph {moment}:\n{format_graph(graph)}")
