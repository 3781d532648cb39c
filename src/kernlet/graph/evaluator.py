"""The NumPy evaluator: the constant folder, the `reference` backend, and what runs host steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from kernlet.graph.core import UNKNOWN, Array, Graph, Node, ancestors
from kernlet.support.errors import DataDependentError, UnsupportedError

LARGEST_KNOWN = 2**27  # elements; a small file must not make tracing allocate more

_known: WeakKeyDictionary[Node, Any] = WeakKeyDictionary()
_quietly = np.errstate(all="ignore")  # NaN and infinity are results like any other


def _compute(node: Node, inputs: Sequence[Any]) -> Any:
    result = node.op.evaluate(*inputs)
    return result if type(result) is list or node.dtype is UNKNOWN else np.asarray(result, node.dtype)


evaluate_node = _quietly(_compute)


@_quietly
def evaluate(
    graph: Graph, inputs: Sequence[Array], compute: Callable[[Node, Sequence[Any]], Any] = _compute
) -> list[Array]:
    """The graph's outputs. They may be views of its inputs or constants."""
    values: dict[Node, Any] = dict(zip(graph.inputs, inputs, strict=True))
    for node, finished in graph.last_uses:
        values[node] = compute(node, [values[source] for source in node.inputs])
        for source in finished:
            del values[source]
    return [values[node] for node in graph.outputs]


def was_read(node: Node) -> bool:
    """Whether `static_value` has needed it."""
    return node in _known


def static_value(last: Node) -> Array:
    """Of a node that depends on constants alone. It is not to be changed."""
    if not last.static:
        raise DataDependentError(
            "the value of a traced tensor is needed, to branch on or as a shape, but there is none until the "
            "function runs. Choose with `where`, join with `stack`, or do this step outside `jit`."
        )
    for node in ancestors([last], stop=_known):
        if node not in _known:
            if node.inputs and node.size > LARGEST_KNOWN:
                raise UnsupportedError(
                    f"a constant of shape {node.shape} is too large to compute: the limit is "
                    f"{LARGEST_KNOWN:,} elements, and is fixed. Store it as a weight."
                )
            plain = replace(node, op=op) if (op := node.op.with_extents(int)) is not node.op else node
            _known[node] = evaluate_node(plain, [_known[source] for source in node.inputs])
    value: Array = _known[last]
    return value
