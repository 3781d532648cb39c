"""A GraphDef in its own encoding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from kernlet.formats.damage import damaged
from kernlet.formats.limits import FILLED_BYTES, NODES
from kernlet.formats.tensorflow.dialect import NUMBERS, RESOURCE, TENSORFLOW
from kernlet.formats.tensorflow.files.arrays import array_of, dtype_of, shape_of
from kernlet.formats.tensorflow.graphdef import Entry, Function, FunctionName, Nodes
from kernlet.graph.core import UNKNOWN

LAST_WITHOUT_SCALARS = 21  # until this version of graphs, a placeholder with no axes had any shape
# These pass on a variable of TensorFlow 1, which here is a value like any other.
_BY_VALUE = {f"Ref{op}": op for op in ("Enter", "Exit", "Merge", "NextIteration", "Switch")}

_HALVES = {NUMBERS["HALF"]: np.dtype(np.float16), NUMBERS["BFLOAT16"]: UNKNOWN}
_OF_BITS = ("Bitcast", "NextAfter", "StatelessRandom", "StatelessTruncated")  # float32 gives other results
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "s": lambda text: text.decode(errors="surrogateescape"),
    "i": int,
    "f": float,
    "b": bool,
    "type": dtype_of,
    "shape": shape_of,
    "func": lambda function: FunctionName(function.name),
}


class Graph:
    def __init__(self, message: Any) -> None:
        self._definitions = {function.signature.name: function for function in message.library.function}
        self._has_scalars = message.versions.producer > LAST_WITHOUT_SCALARS
        NODES.check(len(message.node), "the graph has")
        self._filled = 0
        self._parsers = _PARSERS | {"tensor": lambda tensor: partial(array_of, tensor, self._fill)}
        self.nodes = self._nodes(message.node, "")

    def function(self, name: str) -> Function:
        if name not in self._definitions:
            raise damaged(f"it calls function {name!r}, which is missing")
        definition = self._for_cpu(self._definitions[name])
        NODES.check(len(definition.node_def), f"function {name!r} has")
        nodes, signature = self._nodes(definition.node_def, f"{name}/"), definition.signature
        return Function(
            tuple(item.name for item in signature.input_arg),
            nodes,
            tuple(nodes.port(definition.ret[item.name]) for item in signature.output_arg),
            tuple(sorted(definition.control_ret.values())),
            tuple(item.name for item in signature.input_arg if item.type == RESOURCE),
        )

    def _fill(self, count: int) -> None:
        self._filled += count
        FILLED_BYTES.check(self._filled, "the graph's constants repeat an element for")

    def _for_cpu(self, definition: Any) -> Any:
        """Keras 2 saves a recurrent layer for cuDNN too, and TensorFlow chooses when it runs."""

        def role(function: Any) -> tuple[bytes, bytes]:
            return function.attr["api_implements"].s, function.attr["api_preferred_device"].s

        if (wanted := role(definition))[1] != b"GPU":
            return definition
        count = len(definition.signature.output_arg)
        twins = (x for x in self._definitions.values() if role(x) == (wanted[0], b"CPU"))
        return next((x for x in twins if len(x.signature.output_arg) == count), definition)

    def _nodes(self, messages: Any, scope: str) -> Nodes:
        def entry(node: Any) -> Entry:
            is_call = node.op in self._definitions
            return Entry(
                node.name,
                "PartitionedCall" if is_call else _BY_VALUE.get(node.op, node.op),
                node.input,
                partial(self._attributes, node, scope),
            )

        return Nodes(list(map(entry, messages)), TENSORFLOW)

    def _attributes(self, node: Any, scope: str) -> dict[str, Any]:
        if node.op in self._definitions:
            return {"f": FunctionName(node.op)}
        found = {name: _attribute(x, self._parsers) for name, x in node.attr.items() if name[:1] != "_"}
        if node.op == "Const":
            found["_weight"] = scope + node.name
        if node.op == "Placeholder" and found.get("shape") == () and not self._has_scalars:
            found["shape"] = None
        if node.op in ("DecodeRaw", "DecodePaddedRaw"):  # which read halves, though floats will hold them
            found["out_type"] = _HALVES.get(node.attr["out_type"].type, found.get("out_type"))
        if node.op.startswith(_OF_BITS) and any(value.type in _HALVES for value in node.attr.values()):
            found["half_precision"] = True  # which no op takes, so that it is refused
        return found


def _attribute(value: Any, parsers: dict[str, Callable[[Any], Any]]) -> Any:
    if (kind := value.WhichOneof("kind")) == "list":
        return [parsers[field.name](item) for field, items in value.list.ListFields() for item in items]
    return kind and parsers[kind](getattr(value, kind))
