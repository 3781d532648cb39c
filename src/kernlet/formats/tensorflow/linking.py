"""From nodes without calls or handles to what the interpreter runs: a block, with all that it refers to."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlet.formats.tensorflow.blocks import Block, build_block, functions_of, nodes_in
from kernlet.formats.tensorflow.decoders import with_joined_decoders
from kernlet.formats.tensorflow.dialect import Dialect
from kernlet.formats.tensorflow.graphdef import Function, NodeDef, Port, weight_name
from kernlet.formats.tensorflow.interpreter import Library
from kernlet.formats.tensorflow.resources import Functions
from kernlet.formats.tensorflow.support import find_refusal, node_problems
from kernlet.formats.tensorflow.tracing import compute_block
from kernlet.graph.core import Array


class Linker(NamedTuple):
    dialect: Dialect
    functions: Functions
    weights: Mapping[str, Array]  # of the Consts that do not hold their own
    custom: Mapping[str, Callable[..., Any]]

    def link(
        self, nodes: Mapping[str, NodeDef], parameters: Sequence[str], results: Sequence[Port]
    ) -> tuple[Block, Library]:
        values: dict[str, Any] = dict(self.weights)
        bodies: dict[str, Block] = {}

        def built(function: Function) -> Block:
            nodes = with_joined_decoders(function.nodes, self._is_plain)
            block = build_block(nodes, function.parameters, function.results)
            for node in nodes_in(block.steps):
                if _holds_value(node) and weight_name(node) not in values:
                    values[weight_name(node)] = node.attributes["value"]()
                for name in functions_of(node):
                    if name not in bodies:
                        bodies[name] = built(self.functions[name])
            return block.without_values()

        block = built(Function(tuple(parameters), nodes, tuple(results)))
        weights = {name: x for name, x in values.items() if isinstance(x, np.ndarray)}
        tables = {name: x for name, x in values.items() if name not in weights}
        return block, Library(self.dialect, weights, bodies, self.custom, tables)

    def _is_plain(self, node: NodeDef) -> bool:
        library = Library(self.dialect, {}, {}, self.custom)
        return not (library.custom_for(node) or any(node_problems(node, library)))

    def values(self, nodes: Mapping[str, NodeDef], ports: Sequence[Port]) -> list[Any]:
        """Computed now. Most are only constants that are passed on."""
        origins = {port: passed_on(nodes, port) for port in ports}
        found = {port: x.attributes["value"]() for port, x in origins.items() if _holds_value(x)}
        if others := [port for port in ports if port not in found]:
            block, library = self.link(nodes, (), others)
            if refusal := find_refusal(all_nodes(block, library), library, []):
                raise refusal
            found |= dict(zip(others, compute_block(block, library), strict=True))
        return [found[port] for port in ports]


def all_nodes(block: Block, library: Library) -> Iterator[NodeDef]:
    return (node for body in (block, *library.functions.values()) for node in nodes_in(body.steps))


def passed_on(nodes: Mapping[str, NodeDef], port: Port) -> NodeDef:
    """The node whose result reaches the port through Identities."""
    node = nodes[port.node]
    for _ in nodes:  # a damaged graph may have a circle
        if node.op != "Identity":
            break
        node = nodes[node.inputs[0].node]
    return node


def _holds_value(node: NodeDef) -> bool:
    return node.op == "Const" and callable(node.attributes.get("value"))
