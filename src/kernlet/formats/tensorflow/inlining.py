"""Replaces calls with their functions' bodies, so that each node is needed, traced or put off on its own."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from kernlet.formats.damage import damaged
from kernlet.formats.limits import DEEPEST_NESTING, NODES, past_limit
from kernlet.formats.tensorflow.blocks import functions_of, sources
from kernlet.formats.tensorflow.graphdef import Function, NodeDef, Port

CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def reachable(
    nodes: Mapping[str, NodeDef], wanted: Iterable[str], given: Collection[str] = ()
) -> dict[str, NodeDef]:
    """In the order of the program that made them, where what they wait for allows it."""
    needed, waiting = set[str](), list(wanted)
    while waiting:
        if (name := waiting.pop()) not in needed and name not in given:
            if name not in nodes:
                raise damaged(f"it uses node {name!r}, which is missing")
            needed.add(name)
            waiting += sources(nodes[name])
    found: dict[str, NodeDef] = {}
    stack = [(name, False) for name in nodes if name in needed][::-1]
    while stack:
        name, is_ready = stack.pop()
        if is_ready:
            found[name] = nodes[name]
        elif name in needed:
            needed.remove(name)
            stack += [(name, True), *((source, False) for source in reversed(sources(nodes[name])))]
    return found


def redirected(node: NodeDef, port_for: Callable[[Port], Port]) -> NodeDef:
    inputs = tuple(map(port_for, node.inputs))
    return node if inputs == node.inputs else replace(node, inputs=inputs)


class _Measure(NamedTuple):
    size: int  # in nodes
    depth: int


class Inliner:
    def __init__(self, function: Callable[[str], Function]) -> None:
        self._source = function
        self._needed: dict[str, Function] = {}
        self._flat: dict[str, Function] = {}
        self._measures: dict[str, _Measure] = {}

    def function(self, name: str) -> Function:
        """Without calls, and with only what it needs."""
        if name not in self._flat:
            self._measure(name, ())
            source = self._needed[name]
            nodes, port_for = self.inlined(source.nodes, source.parameters)
            self._flat[name] = replace(source, nodes=nodes, results=tuple(map(port_for, source.results)))
        return self._flat[name]

    def _measure(self, name: str, callers: tuple[str, ...]) -> _Measure:
        """Before anything is inlined, as each level of calls may double the size."""
        if name in callers:
            raise damaged(f"its functions form a cycle through {name!r}")
        if name not in self._measures and len(callers) < DEEPEST_NESTING:
            source = self._source(name)
            wanted = [*(port.node for port in source.results), *source.effects]
            self._needed[name] = replace(source, nodes=reachable(source.nodes, wanted, source.parameters))
            size, depth = self._measure_nodes(self._needed[name].nodes, (*callers, name))
            self._measures[name] = _Measure(size + len(source.parameters) + len(source.results), depth + 1)
        if name not in self._measures or len(callers) + self._measures[name].depth > DEEPEST_NESTING:
            raise past_limit("the graph nests", DEEPEST_NESTING, "levels of functions")
        return self._measures[name]

    def _measure_nodes(self, nodes: Mapping[str, NodeDef], callers: tuple[str, ...]) -> _Measure:
        called = [self._measure(name, callers) for node in nodes.values() for name in functions_of(node)]
        NODES.check(
            size := len(nodes) + sum(x.size for x in called), "with each call of its functions, the graph has"
        )
        return _Measure(size, max((x.depth for x in called), default=0))

    def inlined(
        self, nodes: Mapping[str, NodeDef], reserved: Iterable[str] = ()
    ) -> tuple[dict[str, NodeDef], Callable[[Port], Port]]:
        """With where each result of a call now is. The call's own name stays, for what waits for it."""
        self._measure_nodes(nodes, ())
        taken, moved, flat = {*nodes, *reserved}, dict[Port, Port](), list[NodeDef]()

        def fresh(name: str, call: NodeDef) -> str:
            if name in taken:
                name = f"{call.name}/{name}"
            while name in taken:
                name = f"{name}_{len(taken)}"
            taken.add(name)
            return name

        for call in nodes.values():
            if call.op not in CALLS:
                flat.append(call)
                continue
            body = self.function(call.attributes["f"].name)
            names = {name: fresh(name, call) for name in (*body.parameters, *body.nodes)}
            for name, port in zip(body.parameters, call.inputs, strict=True):
                flat.append(NodeDef(names[name], "Identity", (port,), call.controls, {}))
            for node in body.nodes.values():
                inputs = tuple(Port(names[port.node], port.position) for port in node.inputs)
                flat.append(
                    NodeDef(
                        names[node.name],
                        node.op,
                        inputs,
                        tuple(map(names.__getitem__, node.controls)),
                        _keeping_name(node),
                    )
                )
            flat.append(
                NodeDef(call.name, "NoOp", (), (*call.controls, *map(names.__getitem__, body.effects)), {})
            )
            for position, port in enumerate(body.results):
                result = fresh(f"{call.name}/result_{position}", call)
                flat.append(
                    NodeDef(result, "Identity", (Port(names[port.node], port.position),), (call.name,), {})
                )
                moved[Port(call.name, position)] = Port(result)

        def port_for(port: Port) -> Port:
            return moved.get(port, port)

        return {node.name: redirected(node, port_for) for node in flat}, port_for


def _keeping_name(node: NodeDef) -> dict[str, object]:
    return {"_weight": node.name} | node.attributes if node.op == "Const" else node.attributes
