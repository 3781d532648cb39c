"""Before TensorFlow 2.4, Keras saved an operator as the graph node that it made."""

from collections.abc import Iterator, Mapping
from typing import Any

from kernlet.formats.keras.operations.calling import as_plain, as_tensor, cast
from kernlet.formats.keras.operations.images import old_resize
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.structure import flatten
from kernlet.formats.tfjs.definitions import FunctionName, NodeDef, parse_attribute
from kernlet.formats.tfjs.interpreter import Library
from kernlet.formats.tfjs.ops import OPS
from kernlet.formats.tfjs.support import node_problems
from kernlet.tensor.resizing import Method

# Kernlet's graph ops do what TF.js does, and a Keras model ran in TensorFlow. So these are refused.
DIFFERENT = ("FakeQuantWithMinMaxVars", "NonMaxSuppressionV5")
# TensorFlow finds their pixels in float32, and TF.js in float64.
RESIZES: dict[str, Method] = {"ResizeBilinear": "bilinear", "ResizeNearestNeighbor": "nearest"}
# In TensorFlow, a cast to one of these wraps.
NARROW = {"DT_INT8": "int8", "DT_INT16": "int16", "DT_UINT8": "uint8", "DT_UINT16": "uint16"}


def _parse(node_def: Mapping[str, Any]) -> NodeDef:
    attributes = {name: parse_attribute(value) for name, value in node_def.get("attr", {}).items()}
    return NodeDef(node_def["name"], node_def["op"], (), (), attributes)


def _problems(settings: dict[str, Any]) -> Iterator[str]:
    node = _parse(settings["node_def"])
    calls = any(isinstance(item, FunctionName) for item in flatten(node.attributes))
    if node.op not in OPS or node.op in DIFFERENT or calls:
        yield f"holds the op {node.op}, which is not implemented"
    else:
        yield from (f"holds the op {node.op} {item}" for item in node_problems(node, Library({}, {}, {})))


@layer("TensorFlowOpLayer", problems=_problems)
def node_layer(
    inputs: Any, *, node_def: Mapping[str, Any], constants: Mapping[str, Any] | None = None
) -> Any:
    """`constants` are the node's other inputs, by their positions."""
    node, tensors = _parse(node_def), flatten(inputs)
    for position in sorted(constants := constants or {}, key=int):
        tensors.insert(int(position), as_tensor(constants[position]))
    definition = OPS[node.op]
    given = {name: value for name, value in node.attributes.items() if name in definition.attributes}
    if node.op in RESIZES:
        x, size = tensors
        return old_resize(RESIZES[node.op], x, as_plain(size), **given)
    if node.op == "Cast" and (target := node_def["attr"]["DstT"]["type"]) in NARROW:
        return cast(tensors[0], NARROW[target])
    return definition.function(*tensors, **given)
