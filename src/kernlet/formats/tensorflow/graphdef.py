"""TensorFlow's GraphDef as plain data, and its parser for the JSON that TF.js's converter writes."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.dialect import RESOURCE, Dialect

_BUILT_IN_RESULTS = {"Switch": ("output_false", "output_true"), "Merge": ("output", "value_index")}


class Port(NamedTuple):
    """One result of a node."""

    node: str
    position: int = 0


@dataclass(frozen=True)
class FunctionName:
    name: str


@dataclass(frozen=True)
class NodeDef:
    name: str
    op: str
    inputs: tuple[Port, ...]
    controls: tuple[str, ...]  # nodes that it only waits for
    attributes: dict[str, Any]


class Entry(NamedTuple):
    """A node as its file has it."""

    name: str
    op: str
    sources: Sequence[str]
    attributes: Callable[[], dict[str, Any]]


@dataclass(frozen=True)
class Function:
    parameters: tuple[str, ...]
    nodes: Mapping[str, NodeDef]
    results: tuple[Port, ...]
    effects: tuple[str, ...] = ()  # nodes that run even if no result needs them
    resources: tuple[str, ...] = ()  # the parameters that are variables or tables


def constant_node(name: str, value: Callable[[], Any], weight: str = "") -> NodeDef:
    """Its value is read only if it is needed. `weight` is its name among the model's, if not the node's."""
    return NodeDef(name, "Const", (), (), {"value": value, "_weight": weight or name})


def weight_name(node: NodeDef) -> str:
    return str(node.attributes.get("_weight", node.name))


def parse_shape(shape: Mapping[str, Any] | None) -> tuple[int | None, ...] | None:
    if shape is None or shape.get("unknownRank"):
        return None
    extents = (int(axis.get("size", 0)) for axis in shape.get("dim", ()))
    return tuple(None if extent < 0 else extent for extent in extents)


def _text(value: str | list[int]) -> str:
    return (bytes(value) if isinstance(value, list) else base64.b64decode(value)).decode(errors="replace")


_PARSERS: dict[str, Any] = {
    "s": _text,
    "i": int,
    "f": float,
    "b": bool,
    "shape": parse_shape,
    "func": lambda function: FunctionName(function["name"]),
}


def parse_attribute(value: Mapping[str, Any], dialect: Dialect) -> Any:
    """Tensors give None: a Const's value is in the weights."""
    parsers = _PARSERS | {"type": dialect.dtype}
    if "list" in value:
        return [parsers[kind](item) for kind in parsers for item in value["list"].get(kind, ())]
    return next((parse(value[kind]) for kind, parse in parsers.items() if kind in value), None)


def parse_port(text: str, result_names: Callable[[str], Sequence[str]] = lambda node: ()) -> Port:
    """`node` or `node:1`; in a function's body, `node:result_name:0`."""
    match text.split(":"):
        case [node]:
            return Port(node)
        case [node, position] if position.isdecimal():
            return Port(node, int(position))
        case [node, result, position] if position.isdecimal():
            names = result_names(node)
            if names and result not in names:
                raise damaged(f"node {node!r} has no result named {result!r}")
            return Port(node, (names.index(result) if names else 0) + int(position))
    raise damaged(f"{text!r} does not name a node's result")


class Nodes(Mapping[str, NodeDef]):
    """Each is parsed when it is first needed, as most of a SavedModel's are only for training and saving."""

    def __init__(self, entries: Sequence[Entry], dialect: Dialect) -> None:
        self._entries, self._dialect = {entry.name: entry for entry in entries}, dialect
        self._parsed: dict[str, NodeDef] = {}
        if len(self._entries) != len(entries) or not all(
            isinstance(x.name, str) and isinstance(x.op, str) for x in entries
        ):
            raise damaged("its nodes do not each have an op and a name of their own")

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __getitem__(self, name: str) -> NodeDef:
        if name not in self._parsed:
            _, op, sources, attributes = self._entries[name]
            inputs = tuple(self.port(text) for text in sources if not text.startswith("^"))
            controls = tuple(text[1:] for text in sources if text.startswith("^"))
            self._parsed[name] = NodeDef(name, op, inputs, controls, attributes())
        return self._parsed[name]

    def port(self, text: str) -> Port:
        return parse_port(text, self._result_names)

    def _result_names(self, name: str) -> Sequence[str]:
        if (entry := self._entries.get(name)) is None or entry.op not in self._dialect.ops:
            return _BUILT_IN_RESULTS.get(entry.op, ()) if entry else ()
        names = self._dialect.ops[entry.op].outputs
        return names(entry.attributes()) if callable(names) else names


def parse_nodes(entries: list[dict[str, Any]], dialect: Dialect) -> Nodes:
    def attributes(entry: dict[str, Any]) -> dict[str, Any]:
        return {name: parse_attribute(value, dialect) for name, value in (entry.get("attr") or {}).items()}

    return Nodes(
        [Entry(x["name"], x["op"], x.get("input") or (), partial(attributes, x)) for x in entries], dialect
    )


def parse_function(entry: Mapping[str, Any], dialect: Dialect) -> Function:
    nodes, signature = parse_nodes(entry.get("nodeDef", []), dialect), entry["signature"]
    parameters = signature.get("inputArg", ())
    return Function(
        tuple(item["name"] for item in parameters),
        nodes,
        tuple(nodes.port(entry["ret"][item["name"]]) for item in signature.get("outputArg", ())),
        resources=tuple(item["name"] for item in parameters if item.get("type") in ("DT_RESOURCE", RESOURCE)),
    )
