"""Cuts a graph into stages: static regions to compile, and the few ops that NumPy runs on the host."""

from dataclasses import dataclass

from kernlet.compiler.passes.widening import computes_narrow
from kernlet.compiler.target import GpuTarget, Target, has_dtype
from kernlet.graph.bounded import Trim
from kernlet.graph.core import Constant, Graph, Node
from kernlet.graph.nested import Cond, HostCall, Result, While
from kernlet.graph.parameters import Weight
from kernlet.graph.reduction import Sort


@dataclass(frozen=True)
class Stage:
    """Its graph's inputs are the whole graph's inputs, or outputs of earlier stages."""

    graph: Graph
    on_host: bool


def needs_host(node: Node, target: Target | GpuTarget) -> bool:
    """For a loop or a branch, that is to run its bodies. What they can compile is compiled."""
    match node.op:
        case Sort() | HostCall() | Trim():
            return True
        case Result():
            return needs_host(node.inputs[0], target)
        case _ if computes_narrow(node):
            return True
        case While() | Cond() if not target.jumps:
            return True
    # A Result would only repeat the search of its source, and so multiply the work at each depth.
    inside = (x for body in node.op.bodies for x in body.nodes if not isinstance(x.op, Result))
    return any(not has_dtype(target, x.dtype) for x in (node, *node.inputs)) or any(
        needs_host(x, target) for x in inside
    )


def plan(graph: Graph, target: Target | GpuTarget) -> list[Stage]:
    on_host = {node for node in (*graph.nodes, *graph.outputs) if needs_host(node, target)}
    if not on_host:
        return [Stage(graph, on_host=False)]

    # Even levels are compiled, and odd ones run on the host. A constant is in every stage that reads it.
    levels: dict[Node, int] = {}
    members: dict[int, list[Node]] = {}
    for node in graph.nodes:
        if not isinstance(node.op, Constant | Weight) or node in graph.outputs:
            level = max((levels.get(source, 0) for source in node.inputs), default=0)
            levels[node] = level + (level % 2 != (node in on_host))
            members.setdefault(levels[node], []).append(node)

    stages = []
    for level, nodes in sorted(members.items()):
        read = dict.fromkeys(source for node in nodes for source in node.inputs)
        inputs = [
            node for node in read if levels.get(node) != level and not isinstance(node.op, Constant | Weight)
        ]
        outputs = [
            node
            for node in nodes
            if node in graph.outputs or any(levels[user] != level for user in graph.users[node])
        ]
        stages.append(Stage(Graph(tuple(inputs), tuple(outputs)), on_host=level % 2 == 1))
    return stages
