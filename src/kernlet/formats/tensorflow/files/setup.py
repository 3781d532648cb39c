"""What TensorFlow runs when it loads a SavedModel: the saver's restore op, and then the initialisers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from kernlet.formats.damage import damaged
from kernlet.formats.files import File
from kernlet.formats.tensorflow.files.checkpoint import Checkpoint
from kernlet.formats.tensorflow.files.messages import parse
from kernlet.formats.tensorflow.files.signatures import INIT_OP
from kernlet.formats.tensorflow.graphdef import NodeDef, Port, constant_node, parse_port
from kernlet.formats.tensorflow.inlining import Inliner, reachable, redirected
from kernlet.formats.tensorflow.linking import passed_on
from kernlet.formats.tensorflow.ops.resources import VARIABLES
from kernlet.formats.tensorflow.ops.tables import READS_ASSETS
from kernlet.formats.tensorflow.resources import resource_name
from kernlet.graph.core import STRING
from kernlet.support.errors import UnsupportedError

INITIALIZERS = ("saved_model_main_op", "legacy_init_op", "table_initializer")  # the first that it has counts


def setup_nodes(
    meta_graph: Any, nodes: Mapping[str, NodeDef], file_named: Callable[[str], File], inliner: Inliner
) -> dict[str, NodeDef]:
    """No file is opened until a value from it is needed."""
    checkpoint = cache(partial(Checkpoint, file_named, "variables/variables"))
    assets = {parse_port(x.tensor_info.name).node: x.filename for x in _assets(meta_graph)}

    def read_asset(name: bytes) -> bytes:
        if (text := name.decode(errors="replace")) not in assets.values():
            raise UnsupportedError(f"it reads the file {text!r}, which is not among the model's assets.")
        return file_named(f"assets/{text}").read()

    restore = meta_graph.saver_def.restore_op_name
    restoring = reachable(nodes, [parse_port(restore).node]) if restore else _by_name(nodes, checkpoint)
    found, _ = inliner.inlined({**restoring, **reachable(nodes, _initializers(meta_graph))})
    for name, node in found.items():
        if name in assets:
            found[name] = constant_node(name, partial(np.array, assets[name].encode(), STRING))
        elif node.op in READS_ASSETS:
            found[name] = replace(node, attributes=node.attributes | {"read_asset": read_asset})
    return _with_restored(found, checkpoint)


def _assets(meta_graph: Any) -> list[Any]:
    listed = meta_graph.collection_def["saved_model_assets"].any_list.value
    return list(meta_graph.asset_file_def) or [parse("Asset", item.value) for item in listed]


def _initializers(meta_graph: Any) -> list[str]:
    if INIT_OP in meta_graph.signature_def:
        return [parse_port(meta_graph.signature_def[INIT_OP].outputs[INIT_OP].name).node]
    listed = (meta_graph.collection_def[key].node_list.value for key in INITIALIZERS)
    return [parse_port(name.decode()).node for name in next(filter(None, listed), ())]


def _by_name(nodes: Mapping[str, NodeDef], checkpoint: Callable[[], Checkpoint]) -> dict[str, NodeDef]:
    """A module of TF Hub has no saver."""
    found: list[NodeDef] = []
    for variable in (node for node in nodes.values() if node.op in VARIABLES):
        value = constant_node(
            f"{variable.name}:saved", partial(_read, checkpoint, resource_name(variable), "")
        )
        found += (
            variable,
            value,
            NodeDef(f"{variable.name}:restore", "Assign", (Port(variable.name), Port(value.name)), (), {}),
        )
    return {node.name: node for node in found}


def _read(checkpoint: Callable[[], Checkpoint], name: str, part: str) -> Any:
    return checkpoint().read(name, part)


def _with_restored(nodes: Mapping[str, NodeDef], checkpoint: Callable[[], Checkpoint]) -> dict[str, NodeDef]:
    """Each result of a RestoreV2 becomes a constant, so that an optimizer's are never read."""

    def constants(node: NodeDef) -> Iterator[NodeDef]:
        listed = [passed_on(nodes, port) for port in node.inputs[1:]]
        if any(x.op != "Const" for x in listed):
            raise damaged(f"node {node.name!r} does not list what it restores")
        for place, texts in enumerate(zip(*(x.attributes["value"]().tolist() for x in listed), strict=True)):
            yield constant_node(f"{node.name}:{place}", partial(_read, checkpoint, *map(bytes.decode, texts)))

    restores = {name for name, node in nodes.items() if node.op == "RestoreV2"}

    def port_for(port: Port) -> Port:
        return Port(f"{port.node}:{port.position}") if port.node in restores else port

    found = [x for name in restores for x in (*constants(nodes[name]), NodeDef(name, "NoOp", (), (), {}))]
    found += [redirected(node, port_for) for name, node in nodes.items() if name not in restores]
    return {node.name: node for node in found}
