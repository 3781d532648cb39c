"""TensorFlow's GraphDef, as the converter writes it in JSON, parsed into plain data."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.dialect import Dialect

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


def parse_port(text: str, ops: Mapping[str, str], dialect: Dialect) -> Port:
    """`node` or `node:1`; in a function's body, `node:result_name:0`. `ops` gives each node's op."""
    match text.split(":"):
        case [node]:
            return Port(node)
        case [node, position] if position.isdecimal():
            return Port(node, int(position))
        case [node, result, position] if position.isdecimal():
            op = ops.get(node, "")
            names = list(dialect.ops[op].outputs if op in dialect.ops else _BUILT_IN_RESULTS.get(op, ()))
            if names and result not in names:
                raise damaged(f"node {node!r} has no result named {result!r}")
            return Port(node, (names.index(result) if names else 0) + int(position))
    raise damaged(f"{text!r} does not name a node's result")


def parse_nodes(entries: list[dict[str, Any]], dialect: Dialect) -> dict[str, NodeDef]:
    ops = {entry["name"]: entry["op"] for entry in entries}
    if len(ops) != len(entries) or not all(isinstance(text, str) for pair in ops.items() for text in pair):
        raise damaged("its nodes do not each have an op and a name of their own")
    nodes = {}
    for entry in entries:
        sources = entry.get("input") or ()
        nodes[entry["name"]] = NodeDef(
            entry["name"],
            entry["op"],
            tuple(parse_port(text, ops, dialect) for text in sources if not text.startswith("^")),
            tuple(text[1:] for text in sources if text.startswith("^")),
            {name: parse_attribute(value, dialect) for name, value in (entry.get("attr") or {}).items()},
        )
    return nodes
