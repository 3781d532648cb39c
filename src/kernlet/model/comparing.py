"""A model on one backend against `reference`, and the search for the first layer at which they part."""

import bisect
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kernlet.backends.contract import Backend
from kernlet.backends.registry import start_backend
from kernlet.engine.compiled import compile_function
from kernlet.engine.tracing import trace
from kernlet.formats.network import Network
from kernlet.graph.bounded import Trim
from kernlet.graph.core import UNKNOWN, Array, Graph, Node
from kernlet.graph.nested import HostCall, Several
from kernlet.ops.image.nms import non_max_suppression

TOLERANCE = 2e-4
SMALLEST_SHARE = 1e-30

# A value that leaves a layer: the layer's name, and which of them it is.
Key: TypeAlias = tuple[str, int]


class Verdict(NamedTuple):
    error: float  # the largest difference in an output, over that output's largest value
    layer: str | None  # the first that differs by more than the tolerance


class End(NamedTuple):
    """The layer from which nothing can be compared."""

    layer: str
    reason: str


def difference(got: Array, want: Array) -> float:
    """Infinite where shapes, integers, NaNs or infinities disagree."""
    if got.shape != want.shape or want.dtype.kind not in "fc":
        return 0.0 if np.array_equal(got, want) else np.inf
    finite = np.isfinite(want) & np.isfinite(got)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return np.inf
    are_shares = want.ndim and want.shape[-1] > 1 and (want.real >= 0).all() and np.allclose(want.sum(-1), 1)
    got, want = (x[finite].astype(np.promote_types(x.dtype, np.float64)) for x in (got, want))
    if are_shares:  # a confident softmax would hide any error in its scores
        got, want = (np.log(np.maximum(x, SMALLEST_SHARE)) for x in (got, want))
    return float(np.abs(got - want).max(initial=0) / np.abs(want).max(initial=1e-6))


class Comparison:
    """`arrays` are the inputs, as `held` gives them, and then the state and the rulers."""

    def __init__(self, network: Network, arrays: Sequence[Array]) -> None:
        self._function, self._arrays = network.function, arrays
        self._inputs = [(array.shape, array.dtype) for array in arrays]
        nodes = [node for node in trace(self._function, self._inputs).nodes if not node.static]
        self._layers = list(dict.fromkeys(node.origin for node in reversed(nodes)))[::-1]  # as they finish
        obstacles = {node.origin: reason for node in nodes if (reason := _obstacle(node))}
        self.end = next((End(layer, obstacles[layer]) for layer in self._layers if layer in obstacles), None)
        self._count = self._layers.index(self.end.layer) if self.end else len(self._layers)
        self._expected = self._values(start_backend("reference"), self._count)

    def judge(self, backend: Backend, tolerance: float = TOLERANCE) -> Verdict:
        def error_after(count: int) -> float:
            expected = (
                self._expected if count == self._count else self._values(start_backend("reference"), count)
            )
            got = self._values(backend, count)
            return max(
                (difference(got[key], expected[key]) for key in expected.keys() & got.keys()), default=0.0
            )

        if (error := error_after(self._count)) <= tolerance:
            return Verdict(error, None)
        # The model is cut short, so that what comes before the cut is fused as it is in the whole.
        first = bisect.bisect(range(1, self._count), False, key=lambda count: error_after(count) > tolerance)
        return Verdict(error, self._layers[first])

    def _values(self, backend: Backend, count: int) -> dict[Key, Any]:
        """What the first layers give to the others, or as outputs."""
        keys: list[Key] = []

        def cut(graph: Graph) -> Graph:
            if count == len(self._layers):
                keys.extend(("", number) for number in range(len(graph.outputs)))
                return graph
            done, seen = set(self._layers[:count]), Counter[str]()
            leaving = [node for node in graph.nodes if node.origin in done and _leaves(graph, node, done)]
            for node in leaving:
                seen[node.origin] += 1
                keys.append((node.origin, seen[node.origin]))
            return Graph(graph.inputs, tuple(leaving))

        compiled = compile_function(self._function, self._inputs, backend, rewrite=cut)
        return dict(zip(keys, compiled.executable.run(self._arrays), strict=True))


def _obstacle(node: Node) -> str | None:
    # Rounding alone can change which boxes a detector keeps, or their order, and which values are equal.
    if isinstance(node.op, HostCall) and (
        node.op.label in (non_max_suppression.__name__, "unique")
        or any(dtype == UNKNOWN for _, dtype in node.op.results)
    ):
        return "starts host steps that depend on the data"
    return None if node.op.repeatable else "draws random numbers"


def _leaves(graph: Graph, node: Node, layers: set[str]) -> bool:
    if node.static or node.dtype == UNKNOWN or isinstance(node.op, Several | Trim):
        return False
    return node in graph.outputs or any(user.origin not in layers for user in graph.users[node])
