"""A graph as a Network: its ends chosen, its variables and tables filled, and its state found."""

import difflib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.cutting import check_are_read, spec_at
from kernlet.formats.damage import damaged
from kernlet.formats.network import LayerInfo, Network
from kernlet.formats.options import Options
from kernlet.formats.tensorflow.blocks import Block, build_block, sources
from kernlet.formats.tensorflow.dialect import Dialect
from kernlet.formats.tensorflow.graphdef import Function, NodeDef, Port, constant_node, weight_name
from kernlet.formats.tensorflow.inlining import Inliner, reachable, redirected
from kernlet.formats.tensorflow.interpreter import Library
from kernlet.formats.tensorflow.linking import Linker, all_nodes
from kernlet.formats.tensorflow.ops.resources import HANDLES, VARIABLES, WRITES
from kernlet.formats.tensorflow.ops.tables import MUTABLE_TABLES
from kernlet.formats.tensorflow.resources import Flow, Functions
from kernlet.formats.tensorflow.support import find_refusal
from kernlet.formats.tensorflow.tracing import trace_block
from kernlet.graph.core import FLOAT32, INT32, STRING, UNKNOWN, Array
from kernlet.ops.math import cast
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError, ModelFormatError, UnsupportedError
from kernlet.support.text import printable

NO_VALUE = ("NoOp", "Assert", "Const", "Placeholder", "TensorArrayCloseV3")  # never an output unless named
RESULT_TYPES = ("DstT", "out_type", "output_type", "dtype", "T")  # the first that a node has is its result's
PLUMBING = ("Const", "Identity", "NoOp", "ReadVariableOp")  # which a summary leaves out


@dataclass(frozen=True)
class GraphFile:
    description: str
    dialect: Dialect
    nodes: Mapping[str, NodeDef]
    function: Callable[[str], Function]
    inputs: Mapping[str, Port]
    outputs: Mapping[str, Port]
    input_specs: Mapping[str, TensorSpec] = field(default_factory=dict)  # where a signature gives them
    output_specs: Mapping[str, TensorSpec] = field(default_factory=dict)
    weights: Mapping[str, Array] = field(default_factory=dict)  # of the Consts that do not hold their own
    # The nodes that give the resources their first values, in the order in which they run.
    setup: Callable[[Inliner], Mapping[str, NodeDef]] = lambda inliner: {}


def placeholders(nodes: Mapping[str, NodeDef]) -> dict[str, Port]:
    return {name: Port(name) for name, node in nodes.items() if node.op == "Placeholder"}


def ends(nodes: Mapping[str, NodeDef]) -> dict[str, Port]:
    """Without a signature, the outputs are the nodes that nothing reads."""
    read = {source for node in nodes.values() for source in sources(node)}
    return {
        name: Port(name)
        for name, node in nodes.items()
        if name not in read and node.op not in NO_VALUE and node.op not in (*HANDLES, *WRITES)
    }


def table_fillers(nodes: Mapping[str, NodeDef]) -> list[str]:
    return [
        name
        for name, node in nodes.items()
        if node.op in WRITES and node.op.startswith(("InitializeTable", "LookupTableImport"))
    ]


def to_network(file: GraphFile, options: Options) -> Network:
    inliner = Inliner(file.function)
    functions = Functions(inliner.function)
    nodes, inputs, outputs = _cut(file, inliner, options)
    if not inputs or not outputs:
        raise damaged("its graph has no inputs or no outputs")
    specs = tuple(_input_spec(file, options, name, port, nodes) for name, port in inputs.items())
    nodes, parameters, results = _fed(nodes, inputs, outputs)

    flow, linker = Flow(functions), Linker(file.dialect, functions, file.weights, options.custom)
    nodes = flow.follow(nodes)
    results = list(map(flow.value_at, results))
    read = _resources_read(nodes, parameters, results, flow)
    first = _first_values(file, inliner, linker, read)
    state = _state(first, {key: nodes[flow.first[key]] for key in read}, flow)
    constants = {weight_name(node) for node in nodes.values() if node.op == "Const"}
    for key in first.keys() - state.keys():
        weight = f"{key}:variable" if key in constants else key
        nodes[flow.first[key]] = constant_node(flow.first[key], partial(first.__getitem__, key), weight)
    block, library = linker.link(
        nodes,
        [*parameters, *(flow.first[key] for key in state)],
        [*results, *(flow.latest[key] for key in state)],
    )
    if inner := block.results_in_loops():
        raise damaged(f"node {inner[0]!r} is used outside its loop")
    used = list(all_nodes(block, library))
    return Network(
        printable(file.description),
        _describe(used, library),
        specs,
        tuple(outputs),
        partial(_trace, block, library, specs, tuple(state)),
        library.variables,
        state=tuple(TensorSpec(key, x.shape, x.dtype) for key, x in state.items()),
        first_state=tuple(state.values()),
        independent_samples=False,
        aliases=_aliases(inputs) | _aliases(outputs),
        declared_outputs=file.output_specs,
        refusal=find_refusal(used, library, [spec.name for spec in specs if spec.dtype == UNKNOWN]),
    )


def _trace(
    block: Block, library: Library, specs: Sequence[TensorSpec], state: Sequence[str], *tensors: Tensor
) -> list[Tensor]:
    # A model holds all integers as int32, but what an op does with them depends on their width.
    inputs = [cast(x, spec.dtype) if x.dtype == INT32 else x for x, spec in zip(tensors, specs, strict=False)]
    results = trace_block(block, library, *inputs, *tensors[len(specs) :])
    for name, before, after in zip(state[::-1], tensors[::-1], results[::-1], strict=False):
        if after.dtype != UNKNOWN and before.shape != after.shape:
            raise InputError(f"variable {name!r} has shape {before.shape}, and would get {after.shape}.")
    return results


def _cut(
    file: GraphFile, inliner: Inliner, options: Options
) -> tuple[dict[str, NodeDef], dict[str, Port], dict[str, Port]]:
    """A name may be that of a node inside a function."""
    asked = (name.partition(":")[0] for name in (*(options.inputs or ()), *(options.outputs or ())))
    roots = [
        *(x.node for x in (*file.inputs.values(), *file.outputs.values())),
        *filter(file.nodes.__contains__, asked),
    ]
    nodes, port_for = inliner.inlined(reachable(file.nodes, roots), file.nodes)
    inputs, outputs = (
        {name: port_for(x) for name, x in side.items()} for side in (file.inputs, file.outputs)
    )

    def chosen(name: str, named: Mapping[str, Port]) -> Port:
        node, _, position = name.partition(":")
        if name in named:
            return named[name]
        if node in nodes and (position or "0").isdecimal():
            return _outside_loops(nodes, port_for(Port(node, int(position or 0))))
        similar = difflib.get_close_matches(name, {*named, *nodes, *file.nodes})
        advice = f"Similar names: {similar}." if similar else "`kernlet info` lists them."
        raise InputError(f"the model has no output or node named {name!r}. {advice}")

    starts = {name: chosen(name, outputs | inputs) for name in options.inputs or ()}
    if len(set(starts.values())) < len(starts):
        raise InputError(f"the inputs {list(starts)} name one tensor twice.")
    if options.outputs is not None:
        outputs = {name: chosen(name, outputs) for name in options.outputs}
    if options.inputs or options.outputs:  # the named ones, and then those of its own that are still needed
        offered = {**starts, **{name: port for name, port in inputs.items() if port not in starts.values()}}
        needed, parameters, results = _fed(nodes, offered, outputs)
        read = {*(port.node for port in results), *(x for node in needed.values() for x in sources(node))}
        kept = {name: offered[name] for name, node in zip(offered, parameters, strict=True) if node in read}
        check_are_read([name for name in starts if name not in kept])
        inputs = kept or inputs
    return nodes, inputs, outputs


def _outside_loops(nodes: Mapping[str, NodeDef], port: Port) -> Port:
    has_loops = any(node.op == "Enter" for node in nodes.values())
    if has_loops and build_block(nodes, (), [port]).results_in_loops():
        raise InputError(
            f"node {port.node!r} is inside a loop, with a value for each turn. Name one outside it."
        )
    return port


def _fed(
    nodes: Mapping[str, NodeDef], inputs: Mapping[str, Port], outputs: Mapping[str, Port]
) -> tuple[dict[str, NodeDef], list[str], list[Port]]:
    """The nodes that the outputs need, with the names under which they read the inputs, and the outputs."""
    parameters = [
        x.node if nodes[x.node].op == "Placeholder" else f"{x.node}:{x.position}" for x in inputs.values()
    ]
    moved = {
        port: Port(name) for port, name in zip(inputs.values(), parameters, strict=True) if name != port.node
    }
    if moved:
        nodes = {name: redirected(node, lambda port: moved.get(port, port)) for name, node in nodes.items()}
    results = [moved.get(port, port) for port in outputs.values()]
    return reachable(nodes, [port.node for port in results], parameters), parameters, results


def _input_spec(
    file: GraphFile, options: Options, name: str, port: Port, nodes: Mapping[str, NodeDef]
) -> TensorSpec:
    node = nodes[port.node]
    if name in file.input_specs:
        return file.input_specs[name]
    dtype = next((node.attributes[key] for key in RESULT_TYPES if key in node.attributes), FLOAT32)
    if node.op in ("Placeholder", "PlaceholderWithDefault") or port in file.inputs.values():
        shape = node.attributes.get("shape")
        return TensorSpec(name, shape if isinstance(shape, tuple) else None, dtype)
    if node.op == "Const":  # any value may take its place
        return TensorSpec(name, None, dtype)
    return spec_at(name, partial(to_network, file, replace(options, inputs=None, outputs=(name,))), dtype)


def _resources_read(
    nodes: Mapping[str, NodeDef], parameters: list[str], results: list[Port], flow: Flow
) -> list[str]:
    """Those whose first values matter to the outputs, of this call or of a later one."""
    last = {node: flow.latest[key].node for key, node in flow.first.items()}
    needed, waiting = set(parameters), [port.node for port in results if last]
    while waiting:
        if (name := waiting.pop()) not in needed:
            needed.add(name)
            waiting += [*sources(nodes[name]), last.get(name, name)]
    return [key for key, node in flow.first.items() if node in needed]


def _first_values(file: GraphFile, inliner: Inliner, linker: Linker, keys: list[str]) -> dict[str, Any]:
    """Without the tables that only the model's own nodes fill."""
    if not keys:
        return {}
    flow = Flow(linker.functions)
    nodes = flow.follow(file.setup(inliner))
    given = [key for key in keys if key in flow.written]
    return dict(zip(given, linker.values(nodes, [flow.latest[key] for key in given]), strict=True))


def _state(first: Mapping[str, Any], handles: Mapping[str, NodeDef], flow: Flow) -> dict[str, Array]:
    """The first values of the variables that change from call to call."""
    variables = [key for key, node in handles.items() if node.op in VARIABLES]
    if unset := [key for key in variables if first.get(key) is None]:
        raise ModelFormatError(
            f"the file has no value for variable {unset[0]!r}. Load its SavedModel, or freeze the graph."
        )
    if tables := [key for key, node in handles.items() if node.op in MUTABLE_TABLES and key in flow.written]:
        raise UnsupportedError(f"table {tables[0]!r} changes from call to call, and only variables may.")
    state = {key: first[key] for key in variables if key in flow.written}
    if texts := [key for key, array in state.items() if array.dtype == STRING]:
        raise UnsupportedError(f"variable {texts[0]!r} holds strings that change from call to call.")
    return state


def _aliases(ports: Mapping[str, Port]) -> dict[str, str]:
    names = {f"{port.node}:{port.position}": name for name, port in ports.items()}
    return names | {port.node: name for name, port in ports.items() if port.position == 0}


def _describe(nodes: Sequence[NodeDef], library: Library) -> LayerInfo:
    sizes: dict[str, int] = {}
    layers = []
    for node in nodes:
        size = sum(sizes.get(port.node, 0) for port in node.inputs)
        if node.op == "Const":
            sizes[node.name] = np.size(library.weights.get(weight_name(node), ()))
        elif node.op in PLUMBING:
            sizes[node.name] = size
        else:
            layers.append(LayerInfo(node.name, node.op, size))
    return LayerInfo(
        "graph", "GraphModel", sum(array.size for array in library.weights.values()), tuple(layers)
    )
