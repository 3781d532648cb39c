"""A TF.js graph model: its inputs and outputs, under TF.js's names and in its order."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kernlet.formats.damage import damaged
from kernlet.formats.limits import NODES
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.tensorflow.graphdef import (
    Function,
    NodeDef,
    Port,
    parse_function,
    parse_nodes,
    parse_port,
    parse_shape,
)
from kernlet.formats.tensorflow.inlining import Inliner, reachable
from kernlet.formats.tensorflow.linking import passed_on
from kernlet.formats.tensorflow.network import GraphFile, ends, placeholders, table_fillers, to_network
from kernlet.formats.tensorflow.resources import resource_name
from kernlet.formats.tfjs.dialect import TFJS
from kernlet.formats.tfjs.weights import read_weights
from kernlet.runtime.model.interface import TensorSpec


def read(document: Mapping[str, Any], read_shard: Callable[[str], bytes], options: Options) -> Network:
    topology, initializer = document["modelTopology"], document.get("modelInitializer") or {}
    definitions = {
        entry["signature"]["name"]: entry
        for graph in (initializer, topology)
        for entry in (graph.get("library") or {}).get("function", ())
    }
    in_functions = sum(len(entry.get("nodeDef", ())) for entry in definitions.values())
    NODES.check(len(topology["node"]) + len(initializer.get("node", ())) + in_functions, "the graph has")
    metadata = document.get("userDefinedMetadata") or {}
    signature = metadata.get("signature") or document.get("signature") or {}
    filling = parse_nodes(initializer.get("node", []), TFJS)
    nodes = dict(parse_nodes(topology["node"], TFJS)) | _tables(document, signature, filling)

    def function(name: str) -> Function:
        if name not in definitions:
            raise damaged(f"it calls function {name!r}, which is missing")
        return parse_function(definitions[name], TFJS)

    def setup(inliner: Inliner) -> Mapping[str, NodeDef]:
        return inliner.inlined({**reachable(nodes, table_fillers(nodes)), **reachable(filling, filling)})[0]

    declared = {
        name: TensorSpec(name, parse_shape(entry.get("tensorShape")), TFJS.dtype(entry.get("dtype", "")))
        for name, entry in (signature.get("outputs") or {}).items()
    }
    file = GraphFile(
        f"TF.js graph model, from TensorFlow {document.get('generatedBy') or 'of unknown version'}",
        TFJS,
        nodes,
        function,
        _signed(signature.get("inputs"), nodes) or placeholders(nodes),
        _signed(signature.get("outputs"), nodes) or ends(nodes),
        output_specs=declared,
        weights=read_weights(document["weightsManifest"], read_shard),
        setup=setup,
    )
    return to_network(file, options)


def _signed(entries: Mapping[str, Any] | None, nodes: Mapping[str, NodeDef]) -> dict[str, Port]:
    """Resources, such as tables, are made by the model and not passed to it."""
    ports = {
        key: parse_port(x.get("name", key)) for key, x in (entries or {}).items() if "resourceId" not in x
    }
    for port in ports.values():
        if port.node not in nodes:
            raise damaged(f"its signature names node {port.node!r}, which is missing")
    return ports


def _tables(
    document: Mapping[str, Any], signature: Mapping[str, Any], filling: Mapping[str, NodeDef]
) -> dict[str, NodeDef]:
    """From TensorFlow 2, the model has an input for each table of its initializer, with the same id."""
    made, tables = _resources((document.get("initializerSignature") or {}).get("outputs")), {}
    for resource, name in _resources(signature.get("inputs")).items():
        if made.get(resource) in filling:
            table = passed_on(filling, Port(made[resource]))
            tables[name] = replace(
                table,
                name=name,
                controls=(),
                attributes=table.attributes | {"shared_name": resource_name(table)},
            )
    return tables


def _resources(entries: Mapping[str, Any] | None) -> dict[Any, str]:
    """The nodes' names, by their ids."""
    return {
        x["resourceId"]: parse_port(x.get("name", key)).node
        for key, x in (entries or {}).items()
        if "resourceId" in x
    }
