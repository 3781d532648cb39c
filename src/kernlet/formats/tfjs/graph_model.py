"""A TF.js graph model: its inputs and outputs, under TF.js's names and in its order."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from kernlet.formats.cutting import check_are_read, spec_at
from kernlet.formats.damage import damaged
from kernlet.formats.limits import DEEPEST_NESTING, NODES, past_limit
from kernlet.formats.network import LayerInfo, Network
from kernlet.formats.options import Options
from kernlet.formats.tensorflow.blocks import Block, build_block, functions_of, in_order, nodes_in, sources
from kernlet.formats.tensorflow.graphdef import (
    NodeDef,
    Port,
    parse_nodes,
    parse_port,
    parse_shape,
)
from kernlet.formats.tensorflow.interpreter import Library, trace_block
from kernlet.formats.tensorflow.support import find_refusal
from kernlet.formats.tfjs.dialect import TFJS
from kernlet.formats.tfjs.tables import with_tables
from kernlet.formats.tfjs.weights import read_weights
from kernlet.graph.core import FLOAT32, UNKNOWN
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError
from kernlet.support.text import printable

NO_VALUE = ("NoOp", "Assert", "Const", "Placeholder", "TensorArrayCloseV3")  # never an output unless named
RESULT_TYPES = ("DstT", "out_type", "output_type", "dtype", "T")  # the first that a node has is its result's


def read(document: Mapping[str, Any], read_shard: Callable[[str], bytes], options: Options) -> Network:
    topology = document["modelTopology"]
    definitions = {
        entry["signature"]["name"]: entry for entry in (topology.get("library") or {}).get("function", ())
    }
    in_functions = sum(len(entry.get("nodeDef", ())) for entry in definitions.values())
    NODES.check(len(topology["node"]) + in_functions, "the graph has")
    nodes = parse_nodes(topology["node"], TFJS)
    metadata = document.get("userDefinedMetadata") or {}
    signature = metadata.get("signature") or document.get("signature") or {}
    nodes = with_tables(nodes, document, signature)

    inputs = _signed(signature.get("inputs"), nodes) or _placeholders(nodes)
    outputs = _signed(signature.get("outputs"), nodes) or _ends(nodes)
    starts = {name: _chosen(name, outputs | inputs, nodes) for name in options.inputs or ()}
    inner = {name for name, port in starts.items() if port not in inputs.values()}
    if options.outputs is not None:
        outputs = {name: _chosen(name, outputs, nodes) for name in options.outputs}
    if options.inputs or options.outputs:
        inputs = _inputs_read(starts, inputs, nodes, list(outputs.values())) or inputs
    if not inputs or not outputs:
        raise damaged("its graph has no inputs or no outputs")
    block = build_block(nodes, [port.node for port in inputs.values()], list(outputs.values()))
    functions = _functions(block, definitions)
    library = Library(TFJS, read_weights(document["weightsManifest"], read_shard), functions, options.custom)

    def inner_spec(name: str, node: NodeDef) -> TensorSpec:
        before = replace(options, inputs=None, outputs=(name,))
        dtype = next((node.attributes[key] for key in RESULT_TYPES if key in node.attributes), FLOAT32)
        return spec_at(name, partial(read, document, read_shard, before), dtype)

    specs = [
        (inner_spec if name in inner else _input_spec)(name, nodes[x.node]) for name, x in inputs.items()
    ]
    unreadable = [spec.name for spec in specs if spec.dtype == UNKNOWN]
    used = [node for body in (block, *functions.values()) for node in nodes_in(body.steps)]
    declared = {
        name: TensorSpec(name, parse_shape(entry.get("tensorShape")), TFJS.dtype(entry.get("dtype", "")))
        for name, entry in (signature.get("outputs") or {}).items()
    }
    version = document.get("generatedBy") or "of unknown version"
    return Network(
        printable(f"TF.js graph model, from TensorFlow {version}"),
        _describe(used, library),
        tuple(specs),
        tuple(outputs),
        partial(trace_block, block, library),
        library.variables,
        independent_samples=False,
        aliases=_aliases(inputs) | _aliases(outputs),
        declared_outputs=declared,
        refusal=find_refusal(used, library, unreadable),
    )


def _signed(entries: Mapping[str, Any] | None, nodes: Mapping[str, NodeDef]) -> dict[str, Port]:
    """Resources, such as tables, are made by the model and not passed to it."""
    ports = {
        key: parse_port(entry.get("name", key), {}, TFJS)
        for key, entry in (entries or {}).items()
        if "resourceId" not in entry
    }
    for port in ports.values():
        if port.node not in nodes:
            raise damaged(f"its signature names node {port.node!r}, which is missing")
    return ports


def _placeholders(nodes: Mapping[str, NodeDef]) -> dict[str, Port]:
    return {name: Port(name) for name, node in nodes.items() if node.op == "Placeholder"}


def _ends(nodes: Mapping[str, NodeDef]) -> dict[str, Port]:
    """Without a signature, the outputs are the nodes that nothing reads."""
    read = {source for node in nodes.values() for source in sources(node)}
    return {name: Port(name) for name, node in nodes.items() if name not in read and node.op not in NO_VALUE}


def _chosen(name: str, outputs: Mapping[str, Port], nodes: Mapping[str, NodeDef]) -> Port:
    if name in outputs:
        return outputs[name]
    node, _, position = name.partition(":")
    if node in nodes and (position or "0").isdecimal():
        return Port(node, int(position or 0))
    similar = difflib.get_close_matches(name, [*outputs, *nodes])
    advice = f"Similar names: {similar}." if similar else "`kernlet info` lists them."
    raise InputError(f"the model has no output or node named {name!r}. {advice}")


def _inputs_read(
    starts: Mapping[str, Port], own: Mapping[str, Port], nodes: Mapping[str, NodeDef], results: list[Port]
) -> dict[str, Port]:
    """Those that the caller named, and then those of the model's own that are still needed."""
    inputs = {**starts, **{name: port for name, port in own.items() if port not in starts.values()}}
    block = build_block(nodes, [port.node for port in inputs.values()], results)
    ports = {*results, *(port for step in block.steps for port in step.inputs)}
    read = {*(port.node for port in results), *(source for step in block.steps for source in sources(step))}
    for name, start in starts.items():
        if any(port.position for port in (start, *ports) if port.node == start.node):
            raise InputError(f"node {name!r} has several outputs. Start at the nodes that read them.")
    if len(set(starts.values())) < len(starts):
        raise InputError(f"the inputs {list(starts)} name one tensor twice.")
    check_are_read([name for name, port in starts.items() if port.node not in read])
    return {name: port for name, port in inputs.items() if port.node in read}


def _aliases(ports: Mapping[str, Port]) -> dict[str, str]:
    names = {f"{port.node}:{port.position}": name for name, port in ports.items()}
    return names | {port.node: name for name, port in ports.items() if port.position == 0}


def _input_spec(name: str, node: NodeDef) -> TensorSpec:
    shape = node.attributes.get("shape")
    return TensorSpec(
        name, shape if isinstance(shape, tuple) else None, node.attributes.get("dtype", FLOAT32)
    )


def _functions(block: Block, definitions: Mapping[str, Any]) -> dict[str, Block]:
    """The bodies that a block calls, directly or not."""
    functions: dict[str, Block] = {}
    calls: dict[str, list[str]] = {}
    wanted = _called(block)
    while wanted:
        if (name := wanted.pop()) in functions:
            continue
        if name not in definitions:
            raise damaged(f"it calls function {name!r}, which is missing")
        entry = definitions[name]
        nodes = parse_nodes(entry.get("nodeDef", []), TFJS)
        ops = {node.name: node.op for node in nodes.values()}
        parameters, results = (
            [item["name"] for item in entry["signature"].get(key, ())] for key in ("inputArg", "outputArg")
        )
        functions[name] = build_block(
            nodes, parameters, [parse_port(entry["ret"][result], ops, TFJS) for result in results]
        )
        calls[name] = _called(functions[name])
        wanted += calls[name]

    depths: dict[str, int] = {}
    for name in in_order(calls, "functions"):
        depths[name] = 1 + max((depths[callee] for callee in calls[name]), default=0)
        if depths[name] > DEEPEST_NESTING:
            raise past_limit("the graph nests", DEEPEST_NESTING, "levels of functions")
    return functions


def _called(block: Block) -> list[str]:
    return [name for node in nodes_in(block.steps) for name in functions_of(node)]


def _describe(nodes: Iterable[NodeDef], library: Library) -> LayerInfo:
    def parameters(node: NodeDef) -> int:
        return sum(library.weights[port.node].size for port in node.inputs if port.node in library.weights)

    layers = tuple(LayerInfo(node.name, node.op, parameters(node)) for node in nodes if node.op != "Const")
    return LayerInfo("graph", "GraphModel", sum(array.size for array in library.weights.values()), layers)
