"""Finds everything in a graph that Kernlet would not compute as TensorFlow does."""

import re
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.graphdef import NodeDef, weight_name
from kernlet.formats.tensorflow.interpreter import BUILT_IN, Library
from kernlet.formats.tensorflow.ops.tables import READS_ASSETS
from kernlet.support.errors import UnsupportedError
from kernlet.support.text import printable

# Attributes that are private to TensorFlow's runtime, or only repeat the types or number of the inputs.
HARMLESS = re.compile(r"_.*|N|T([a-zA-Z_][A-Za-z_]*)?|SrcT")
FORBIDDEN = {
    "PyFunc": "runs Python code, which Kernlet never does",
    r"File|Reader|^Save|^Restore|Checkpoint|^ImmutableConst$|Dataset": "uses files, which no model may do",
}
MOST_NAMES = 5  # for each problem


def find_refusal(
    nodes: Iterable[NodeDef], library: Library, unreadable_inputs: list[str]
) -> UnsupportedError | None:
    """One error that lists all problems. Nodes with the same problem share a line."""
    problems = {"an input that holds a resource": unreadable_inputs} if unreadable_inputs else {}
    for node in nodes:
        for problem in node_problems(node, library):
            problems.setdefault(f"{node.op} {problem}", []).append(node.name)
    if not problems:
        return None
    lines = []
    for problem, names in problems.items():
        listed = ", ".join(map(repr, names[:MOST_NAMES]))
        more = f" and {len(names) - MOST_NAMES} more" if len(names) > MOST_NAMES else ""
        lines.append(f"\n  {printable(problem)}: {'nodes' if len(names) > 1 else 'node'} {listed}{more}")
    return UnsupportedError(
        f"the model uses what Kernlet does not run:{''.join(lines)}\n"
        "Supply an op with load(..., custom={op name: function}), or stop before it with outputs=."
    )


def _allows(annotation: Any, value: Any) -> bool:
    if get_origin(annotation) is Sequence and isinstance(value, list):
        return all(_allows(get_args(annotation)[0], item) for item in value)
    return get_origin(annotation) is not Literal or value in get_args(annotation)


def node_problems(node: NodeDef, library: Library) -> Iterator[str]:
    if node.op == "Const" and not any(
        weight_name(node) in held for held in (library.weights, library.tables)
    ):
        raise damaged(f"it has no weights for node {node.name!r}")
    if node.op == "Placeholder":
        yield "is needed, but is not among the signature's inputs. Name it in inputs="
    if node.op in BUILT_IN or library.custom_for(node):
        return
    lacks_assets = node.op in READS_ASSETS and not callable(node.attributes.get("read_asset"))
    if node.op not in library.dialect.ops or lacks_assets:
        yield next(
            (text for pattern, text in FORBIDDEN.items() if re.search(pattern, node.op)), "is not implemented"
        )
        return
    definition = library.dialect.ops[node.op]
    for name, value in node.attributes.items():
        if parameter := definition.attributes.get(name):
            understood = _allows(parameter.annotation, value)
        else:
            understood = name in definition.ignores or HARMLESS.fullmatch(name) is not None
        if not understood:
            yield f"with {name}={reprlib.repr(value)}"
    for name, parameter in definition.attributes.items():
        if parameter.default is parameter.empty and name not in node.attributes:
            raise damaged(f"node {node.name!r} lacks its attribute {name!r}")
