"""Rewrites of the graph that hold for every target. A pass maps a Graph to an equivalent one."""

from collections.abc import Callable
from dataclasses import replace

from kernlet.compiler.passes.affine import fold_affine
from kernlet.compiler.passes.simplification import simplify_nodes
from kernlet.compiler.passes.strength_reduction import reorder_linear_steps, skip_unread_pixels
from kernlet.compiler.passes.subexpressions import merge_common_subexpressions
from kernlet.graph.core import Graph, Node
from kernlet.graph.nested import Scan
from kernlet.graph.printer import format_graph
from kernlet.graph.verifier import verify
from kernlet.support.debug import PASSES_TOPIC, is_set, report

PASSES: list[Callable[[Graph], Graph]] = [
    simplify_nodes,
    merge_common_subexpressions,
    fold_affine,
    simplify_nodes,
    reorder_linear_steps,
    skip_unread_pixels,
]


def optimize(graph: Graph) -> Graph:
    """The passes in turn, first on the bodies of its loops."""
    _show("before the passes", graph)
    if any(isinstance(node.op, Scan) for node in graph.nodes):
        graph = graph.rewrite(_with_optimized_body)
    for rewrite in PASSES:
        before, graph = graph, rewrite(graph)
        if graph.outputs != before.outputs:
            _show(f"after {rewrite.__name__}", graph)
        if is_set("KERNLET_VERIFY"):
            verify(graph, like=before)
    return graph


def _show(moment: str, graph: Graph) -> None:
    report(PASSES_TOPIC, lambda: f"graph {moment}:\n{format_graph(graph)}")


def _with_optimized_body(node: Node, original: Node) -> Node:
    return replace(node.op, body=optimize(node.op.body))(*node.inputs) if isinstance(node.op, Scan) else node
