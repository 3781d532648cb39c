"""Before TensorFlow 2.4, Keras saved an operator as the graph node that it made."""

from collections.abc import Iterator, Mapping
from typing import Any

from kernlet.formats.keras.ops.arguments import as_tensor, cast, promote
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.structure import flatten
from kernlet.formats.tensorflow.dialect import TENSORFLOW
from kernlet.formats.tensorflow.graphdef import FunctionName, NodeDef, parse_attribute
from kernlet.formats.tensorflow.interpreter import Library
from kernlet.formats.tensorflow.ops import OPS
from kernlet.formats.tensorflow.ops.arithmetic import BINARY
from kernlet.formats.tensorflow.support import node_problems

# By op, the attribute that names the type of its result. The graph ops give indices in 32 bits.
RESULT_TYPES = {"Cast": "DstT", "ArgMax": "output_type", "ArgMin": "output_type", "Shape": "out_type"}
TYPE_NAMES = {"DT_HALF": "float16", "DT_FLOAT": "float32", "DT_DOUBLE": "float64"}


def _parse(node_def: Mapping[str, Any]) -> NodeDef:
    attributes = {
        name: parse_attribute(value, TENSORFLOW) for name, value in node_def.get("attr", {}).items()
    }
    return NodeDef(node_def["name"], node_def["op"], (), (), attributes)


def _problems(settings: dict[str, Any]) -> Iterator[str]:
    node = _parse(settings["node_def"])
    calls = any(isinstance(item, FunctionName) for item in flatten(node.attributes))
    if node.op not in OPS or calls:
        yield f"holds the op {node.op}, which is not implemented"
    else:
        yield from (
            f"holds the op {node.op} {item}" for item in node_problems(node, Library(TENSORFLOW, {}, {}, {}))
        )


@layer("TensorFlowOpLayer", problems=_problems, autocast=False)
def node_layer(
    inputs: Any, *, node_def: Mapping[str, Any], constants: Mapping[str, Any] | None = None
) -> Any:
    """`constants` are the node's other inputs, by their positions."""
    node, tensors = _parse(node_def), flatten(inputs)
    for position in sorted(constants := constants or {}, key=int):
        tensors.insert(int(position), as_tensor(constants[position]))
    tensors = promote(*tensors) if node.op in BINARY else tensors
    definition = OPS[node.op]
    given = {name: value for name, value in node.attributes.items() if name in definition.attributes}
    result = tensors[0] if node.op == "Cast" else definition.function(*tensors, **given)
    if stated := node_def.get("attr", {}).get(RESULT_TYPES.get(node.op)):
        return cast(result, TYPE_NAMES.get(name := stated["type"]) or name.removeprefix("DT_").lower())
    return result
