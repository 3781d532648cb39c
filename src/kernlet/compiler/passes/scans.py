"""Takes out of a scan what no step needs, and what all steps can do at once."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import islice
from typing import cast

from kernlet.compiler.passes.subexpressions import merge_common_subexpressions
from kernlet.graph.building import reshaped
from kernlet.graph.core import Graph, Input, Node, ancestors, origin
from kernlet.graph.elementwise import Elementwise
from kernlet.graph.movement import Reshape
from kernlet.graph.nested import Result, Scan
from kernlet.graph.products import MatMul


def merge_scans(graph: Graph) -> Graph:
    """Those that differ only in what they stack, as a scan and the one for its gradient do, run as one."""
    twins: dict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if isinstance(op := node.op, Scan) and op.repeatable:
            twins[node.inputs, op.carries, op.sequences, op.steps, op.reverse].append(node)
    joint: dict[Node, tuple[Scan, list[int]]] = {}
    for scans in (scans for scans in twins.values() if len(scans) > 1):
        joint |= zip(scans, _joined([cast(Scan, x.op) for x in scans]), strict=False)
    made: dict[Scan, list[Node]] = {}

    def rule(node: Node, original: Node) -> Node:
        if not (isinstance(node.op, Result) and original.inputs[0] in joint):
            return node
        op, places = joint[original.inputs[0]]
        made[op] = made.get(op) or op.results_of(*node.inputs[0].inputs)
        return made[op][places[node.op.index]]

    return graph.rewrite(rule) if joint else graph


def _joined(ops: Sequence[Scan]) -> list[tuple[Scan, list[int]]]:
    """For each, the scan that does them all and the places of its results, if their carries are the same."""
    inputs, count = ops[0].body.inputs, ops[0].carries
    together = Graph(inputs, tuple(x for op in ops for x in op.body.apply(inputs)))
    outputs = iter(merge_common_subexpressions(together, padding_too=True).outputs)
    own = [tuple(islice(outputs, len(op.results))) for op in ops]
    if len({x[:count] for x in own}) > 1:
        return []
    stacks = list(dict.fromkeys(x for results in own for x in results[count:]))
    joint = replace(ops[0], body=Graph(inputs, (*own[0][:count], *stacks)))
    places = ([*range(count), *(count + stacks.index(x) for x in results[count:])] for results in own)
    return [(joint, x) for x in places]


def simplify_scans(graph: Graph) -> Graph:
    """What one scan drops, the one before it need not make."""
    while (simpler := _simplified_once(graph)) is not graph:
        graph = simpler
    return graph


def _simplified_once(graph: Graph) -> Graph:
    results: dict[Node, dict[int, Node]] = {}

    def rule(node: Node, original: Node) -> Node:
        if isinstance(node.op, Scan):
            used = {user.op.index for user in graph.users[original] if isinstance(user.op, Result)}
            hoisted = _with_products_hoisted(node)
            if (
                simpler := _without_copies(hoisted, used) or _without_unused(hoisted, used)
            ) or hoisted is not node:
                results[original] = simpler or {place: Result(place)(hoisted) for place in used}
        elif isinstance(node.op, Result) and original.inputs[0] in results:
            return results[original.inputs[0]][node.op.index]
        return node

    return graph.rewrite(rule)


def _without_copies(scan: Node, used: set[int]) -> dict[int, Node]:
    """Its results by their places, if a stack is only a sequence or another stack in a new shape."""
    op = scan.op
    assert isinstance(op, Scan)
    wholes = dict(zip(op.body.inputs[op.carries :], scan.inputs[op.carries :][: op.sequences], strict=False))
    results, has_copies = {place: Result(place)(scan) for place in used}, False
    for place in sorted(used - {*range(op.carries)}):
        x = op.body.outputs[place]
        while isinstance(x.op, Reshape):
            (x,) = x.inputs
        has_copies |= x in wholes
        results[place] = reshaped(wholes.setdefault(x, results[place]), results[place].shape)
    return results if has_copies else {}


def _with_products_hoisted(scan: Node) -> Node:
    """A recurrent layer multiplies each step's input by one matrix. For all steps, that is read only once."""
    op = scan.op
    assert isinstance(op, Scan)
    body, first_shared = op.body, op.carries + op.sequences
    given = dict(zip(body.inputs, scan.inputs, strict=True))
    shared = set(body.inputs[first_shared:])
    stacked = {item: given[item] for item in body.inputs[op.carries : first_shared]}
    multiplied: set[Node] = set()

    def for_all_steps(node: Node) -> Node | None:
        if stacked.keys().isdisjoint(node.inputs) or not all(
            x in stacked or x in shared for x in node.inputs
        ):
            return None
        if isinstance(node.op, Reshape):
            return reshaped(stacked[node.inputs[0]], (op.steps, *node.shape))
        if isinstance(node.op, MatMul) and node.inputs[1] in shared and len(node.inputs[1].shape) == 2:
            multiplied.add(node)
            return node.op(stacked[node.inputs[0]], given[node.inputs[1]])
        if isinstance(node.op, Elementwise) and all(
            x in shared or x.shape == node.shape for x in node.inputs
        ):
            return node.op(*(given[x] if x in shared else stacked[x] for x in node.inputs))
        return None

    for node in body.nodes:
        with origin(node.origin):
            if (whole := for_all_steps(node)) is not None:
                stacked[node] = whole
                multiplied.update([node] if multiplied.intersection(node.inputs) else ())
    hoisted = [
        x for x in body.nodes if x in multiplied and (x in body.outputs or not multiplied >= {*body.users[x]})
    ]
    if not hoisted:
        return scan
    items = [Input(x.shape, x.dtype)() for x in hoisted]
    outputs = Graph((*body.inputs, *hoisted), body.outputs).apply((*body.inputs, *items))
    inputs = (*body.inputs[:first_shared], *items, *body.inputs[first_shared:])
    return replace(op, body=Graph(inputs, outputs), sequences=op.sequences + len(items))(
        *scan.inputs[:first_shared], *map(stacked.__getitem__, hoisted), *scan.inputs[first_shared:]
    )


def _without_unused(scan: Node, used: set[int]) -> dict[int, Node]:
    """Its results by their old places, if any of it can go. A graph's loop counts its steps, for one."""
    op = scan.op
    assert isinstance(op, Scan)
    body, kept, count = op.body, set(used), -1
    while len(kept) > count:
        count, needed = len(kept), set(ancestors(body.outputs[place] for place in kept))
        kept |= {place for place in range(op.carries) if body.inputs[place] in needed}
    taken = [
        place for place, x in enumerate(body.inputs) if (place in kept if place < op.carries else x in needed)
    ]
    if (len(taken), len(kept)) == (len(body.inputs), len(body.outputs)):
        return {}
    outputs = sorted(kept)
    smaller = replace(
        op,
        body=Graph(tuple(body.inputs[x] for x in taken), tuple(body.outputs[x] for x in outputs)),
        carries=sum(place < op.carries for place in taken),
        sequences=sum(0 <= place - op.carries < op.sequences for place in taken),
    )
    return dict(zip(outputs, smaller.results_of(*(scan.inputs[place] for place in taken)), strict=True))
