"""Puts nodes in an order in which they can run, and finds the loops that TensorFlow 1 spells as cycles."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from kernlet.formats.damage import damaged
from kernlet.formats.limits import DEEPEST_NESTING, past_limit
from kernlet.formats.tensorflow.graphdef import FunctionName, NodeDef, Port, weight_name

Frame: TypeAlias = tuple[str, ...]  # the names of the loops around a node, from the outside in


@dataclass(frozen=True)
class Loop:
    """The nodes between a frame's Enter and Exit nodes."""

    name: str
    steps: "list[Step]"
    inputs: tuple[Port, ...]  # from outside it
    controls: tuple[str, ...]
    exits: tuple[str, ...]


Step: TypeAlias = NodeDef | Loop


@dataclass(frozen=True)
class Block:
    """A model's graph, or a function's body."""

    parameters: tuple[str, ...]
    steps: list[Step]
    results: tuple[Port, ...]

    def results_in_loops(self) -> list[str]:
        """Which have no one value to give."""
        outside = {*self.parameters, *(name for step in self.steps for name in products(step))}
        return [port.node for port in self.results if port.node not in outside]

    def without_values(self) -> "Block":
        """Its Consts let go of their file, once their values are read."""

        def bare(step: Step) -> Step:
            if isinstance(step, Loop):
                return replace(step, steps=list(map(bare, step.steps)))
            return replace(step, attributes={"_weight": weight_name(step)}) if step.op == "Const" else step

        return replace(self, steps=list(map(bare, self.steps)))


def nodes_in(steps: Iterable[Step]) -> Iterator[NodeDef]:
    for step in steps:
        yield from nodes_in(step.steps) if isinstance(step, Loop) else [step]


def sources(step: Step) -> list[str]:
    return [*(port.node for port in step.inputs), *step.controls]


def products(step: Step) -> Sequence[str]:
    return step.exits if isinstance(step, Loop) else (step.name,)


def needed_by(names: Iterable[str], steps: Sequence[Step]) -> list[Step]:
    """Those of the steps that lead to these nodes, in order."""
    wanted, needed = set(names), []
    for step in reversed(steps):
        if not wanted.isdisjoint(products(step)):
            needed.append(step)
            wanted.update(sources(step))
    return needed[::-1]


class Backlog:
    """Steps in their order. Finding a few of them does not take longer as they grow."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._places: dict[str, int] = {}

    def add(self, step: Step) -> None:
        self._places |= dict.fromkeys(products(step), len(self.steps))
        self.steps.append(step)

    def leading_to(self, step: Step) -> list[Step]:
        found, waiting = set[int](), sources(step)
        while waiting:
            if (place := self._places.get(waiting.pop())) is not None and place not in found:
                found.add(place)
                waiting += sources(self.steps[place])
        return [self.steps[place] for place in sorted(found)]


def functions_of(node: NodeDef) -> list[str]:
    items = (x for value in node.attributes.values() for x in (value if isinstance(value, list) else [value]))
    return [item.name for item in items if isinstance(item, FunctionName)]


def as_functions(loop: Loop, condition: str) -> tuple[Block, Block]:
    """A loop's condition and body, as TensorFlow 2 would have them. Its Switches lose their condition."""
    nodes = {step.name: step for step in loop.steps if isinstance(step, NodeDef)}
    back_edges = {
        node.name: port
        for node in nodes.values()
        for port in node.inputs
        if node.op == "Merge" and port.node in nodes and nodes[port.node].op == "NextIteration"
    }
    steps: list[Step] = [
        replace(node, inputs=node.inputs[:1])
        if node.op == "Switch" and node.inputs[1:] == (Port(condition),)
        else node
        for node in nodes.values()
        if node.op != "Merge"
    ]
    variables = tuple(back_edges)
    return Block(variables, steps, (Port(condition),)), Block(variables, steps, tuple(back_edges.values()))


def build_block(nodes: Mapping[str, NodeDef], parameters: Sequence[str], results: Sequence[Port]) -> Block:
    """Only what the results need."""
    needed = _needed(nodes, set(parameters), [port.node for port in results])
    back_edges = {name for name, node in needed.items() if node.op == "NextIteration"}
    forward = {
        name: [source for source in sources(node) if not (node.op == "Merge" and source in back_edges)]
        for name, node in needed.items()
    }
    ordered = [needed[name] for name in in_order(forward, "nodes") if name in needed]

    frames: dict[str, Frame] = {}
    seen_from: dict[str, Frame] = {}  # where a node's result can be read: an Exit's is outside its loop
    for node in ordered:
        frame = max((seen_from.get(source, ()) for source in forward[node.name]), key=len, default=())
        if node.op == "Enter":
            frame = (*frame, node.attributes["frame_name"])
        if len(frame) > DEEPEST_NESTING:
            raise past_limit("the graph nests", DEEPEST_NESTING, "levels of loops")
        frames[node.name], seen_from[node.name] = frame, frame[:-1] if node.op == "Exit" else frame
    return Block(tuple(parameters), _steps(ordered, frames, forward, 0), tuple(results))


def in_order(needs: Mapping[str, Iterable[str]], what: str) -> list[str]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise damaged(f"its {what} form a cycle through {error.args[1][0]!r}") from None


def _needed(nodes: Mapping[str, NodeDef], given: Collection[str], wanted: list[str]) -> dict[str, NodeDef]:
    needed: dict[str, NodeDef] = {}
    while wanted:
        if (name := wanted.pop()) not in needed and name not in given:
            if name not in nodes:
                raise damaged(f"it uses node {name!r}, which is missing")
            needed[name] = nodes[name]
            wanted += sources(nodes[name])
    return needed


def _steps(
    ordered: list[NodeDef], frames: Mapping[str, Frame], forward: Mapping[str, list[str]], depth: int
) -> list[Step]:
    """Each loop at this depth becomes one step."""
    owners = {
        node.name: node.name if len(frames[node.name]) == depth else f"^{frames[node.name][depth]}"
        for node in ordered
    }
    members: dict[str, list[NodeDef]] = {}
    for node in ordered:
        members.setdefault(owners[node.name], []).append(node)
    needs = {
        owner: [
            owners[source]
            for node in group
            for source in forward[node.name]
            if owners.get(source, owner) != owner
        ]
        for owner, group in members.items()
    }

    def loop(owner: str) -> Loop:
        inside = {node.name: node for node in members[owner]}
        return Loop(
            owner[1:],
            _steps(members[owner], frames, forward, depth + 1),
            tuple(port for node in inside.values() for port in node.inputs if port.node not in inside),
            tuple(name for node in inside.values() for name in node.controls if name not in inside),
            tuple(
                name for name, node in inside.items() if node.op == "Exit" and len(frames[name]) == depth + 1
            ),
        )

    return [members[owner][0] if owner in owners else loop(owner) for owner in in_order(needs, "loops")]
