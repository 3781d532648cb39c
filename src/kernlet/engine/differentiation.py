"""How a function says what its gradient is, where that of its steps would be wrong or unstable."""

from collections.abc import Callable, Sequence
from typing import Any

from kernlet.engine.context import CONTEXT
from kernlet.engine.tensor import Tensor, asarray
from kernlet.graph.bounded import Trim, padded, trimmed
from kernlet.graph.core import Graph, Input, Node, ancestors, next_serial
from kernlet.graph.markers import Custom, Stopped, Watched
from kernlet.graph.nested import types_of
from kernlet.support.errors import InputError

Pullback = Callable[[Tensor], Sequence[Tensor]]  # from a result's gradient to those of the arguments


def is_differentiated() -> bool:
    trace = CONTEXT.get().trace
    return trace is not None and trace.is_differentiated


def stopped(x: Tensor) -> Tensor:
    """A model's ops may pass a number or an array, which has no gradient to stop."""
    if not (isinstance(x, Tensor) and is_differentiated()) or x.dtype.kind not in "fc" or x.node.static:
        return x
    return Tensor(
        trimmed(Stopped()(padded(x.node)), x.shape) if isinstance(x.node.op, Trim) else Stopped()(x.node)
    )


def watched(x: Tensor) -> Tensor:
    return Tensor(Watched()(x.node))


def with_gradient(
    label: str, value: Tensor, arguments: Sequence[Tensor], pullback: Pullback, serial: int | None = None
) -> Tensor:
    """The value was computed from the arguments, and from `serial` on if it may read anything else."""
    if not is_differentiated() or value.node.static or value.dtype.kind != "f":
        return value
    if serial is None and (isinstance(value.node.op, Trim) or any(x.dtype != value.dtype for x in arguments)):
        return value
    nodes = [x.node for x in arguments]
    given = Input(value.shape, value.dtype)()
    first = next_serial() if serial is None else serial
    gradients = tuple(asarray(x).node for x in pullback(Tensor(given)))
    if types_of(gradients) != types_of(nodes):
        raise InputError(
            f"the gradient of {label} must give one tensor like each argument, {types_of(nodes)}, "
            f"but gives {types_of(gradients)}."
        )
    known = {*nodes, given, *([value.node] if serial is None else [])}
    reached = ancestors([value.node, *gradients], stop=_Known(known, first))
    others = [x for x in reached if x not in known and x.serial < first and not x.static]
    inputs = value.node, *nodes, *others
    return Tensor(Custom(label, Graph((*inputs, given), gradients))(*inputs))


def with_slope(label: str, value: Tensor, x: Tensor, slope: Callable[[], Tensor]) -> Tensor:
    """For an elementwise function."""
    return with_gradient(label, value, [x], lambda gradient: [gradient * slope()])


class _Known:
    def __init__(self, nodes: set[Node], serial: int) -> None:
        self.nodes, self.serial = nodes, serial

    def __contains__(self, node: Any) -> bool:
        return node in self.nodes or bool(node.serial < self.serial)
