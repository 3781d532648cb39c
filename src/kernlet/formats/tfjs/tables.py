"""Hash tables, which are filled once and then only read. Each reader is given the keys and values themselves.

A converted model fills them in a graph of its own, the `modelInitializer`. From TensorFlow 1, both graphs
have a table's node under one name. From TensorFlow 2, the model has an input for it, whose `resourceId` is
that of one of the initializer's outputs.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kernlet.formats.tensorflow.graphdef import NodeDef, Port, parse_nodes, parse_port
from kernlet.formats.tfjs.dialect import TFJS

TABLES = ("HashTable", "HashTableV2")
IMPORTS = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
READERS = ("LookupTableFind", "LookupTableFindV2", "LookupTableSize", "LookupTableSizeV2")


def with_tables(
    nodes: dict[str, NodeDef], document: Mapping[str, Any], signature: Mapping[str, Any]
) -> dict[str, NodeDef]:
    """What cannot be resolved is left as it is, to be refused."""
    if not any(node.op in READERS for node in nodes.values()):
        return nodes
    initializer = parse_nodes((document.get("modelInitializer") or {}).get("node", []), TFJS)
    contents: defaultdict[str, set[tuple[Port, ...]]] = defaultdict(set)
    result = dict(nodes)
    for graph in (initializer, nodes):
        for node in (node for node in graph.values() if node.op in IMPORTS):
            table, *sources = (_origin(port.node, graph) for port in node.inputs)
            is_fixed = table.op in TABLES and all(source.op == "Const" for source in sources)
            contents[table.name].add(tuple(Port(source.name) for source in sources) if is_fixed else ())
            if is_fixed:  # both graphs take their constants from one set of weights, by name
                result |= {source.name: replace(source, controls=()) for source in sources}
            if is_fixed and graph is nodes:
                result[node.name] = NodeDef(node.name, "NoOp", (), (), {})

    made = _resources((document.get("initializerSignature") or {}).get("outputs"))
    tables = {
        name: _origin(made[resource], initializer).name
        for resource, name in _resources(signature.get("inputs")).items()
        if made.get(resource) in initializer
    }
    for node in (node for node in nodes.values() if node.op in READERS):
        handle = _origin(node.inputs[0].node, nodes).name
        if len(found := contents[tables.get(handle, handle)]) == 1 and (ports := min(found)):
            result[node.name] = replace(
                node, op=node.op.removesuffix("V2") + "V2", inputs=(*ports, *node.inputs[1:])
            )
    # A table that nothing reads any more would pass for an output.
    read = {port.node for node in result.values() for port in node.inputs}
    unread = [name for name, node in result.items() if node.op in TABLES and name not in read]
    return result | {name: NodeDef(name, "NoOp", (), (), {}) for name in unread}


def _origin(name: str, nodes: Mapping[str, NodeDef]) -> NodeDef:
    node = nodes[name]
    for _ in nodes:  # a damaged graph may have a circle
        if node.op != "Identity":
            break
        node = nodes[node.inputs[0].node]
    return node


def _resources(entries: Mapping[str, Any] | None) -> dict[Any, str]:
    """The nodes' names, by their ids."""
    return {
        entry["resourceId"]: parse_port(entry.get("name", key), {}, TFJS).node
        for key, entry in (entries or {}).items()
        if "resourceId" in entry
    }
