"""What a model takes, where `inputs=` starts it at an inner layer or node."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from kernlet.engine.tracing import trace
from kernlet.formats.network import Network
from kernlet.graph.core import UNKNOWN, DType, Node
from kernlet.graph.extents import is_same, is_symbolic
from kernlet.runtime.model.interface import TensorSpec, sized, state_shape
from kernlet.support.errors import InputError, KernletError

SIZES = (2, 384), (3, 768)  # a batch and an extent. What differs between the two is free


def spec_at(name: str, up_to_it: Callable[[], Network], dtype: DType) -> TensorSpec:
    """From the part that is left out. If that cannot run, any shape is tried, in this dtype."""
    with suppress(KernletError):
        network = up_to_it()
        if network.refusal is None and all(spec.shape is not None for spec in network.inputs):
            one, other = (_result(network, *size) for size in SIZES)
            if one.dtype != UNKNOWN and len(one.shape) == len(other.shape):
                pairs = zip(one.shape, other.shape, strict=True)
                shape = tuple(x if is_same(x, y) and not is_symbolic(x) else None for x, y in pairs)
                return TensorSpec(name, shape, one.dtype)
    return TensorSpec(name, None, dtype)


def _result(network: Network, batch: int, extent: int) -> Node:
    inputs = [(sized(spec.shape or (), batch, extent), spec.dtype) for spec in network.inputs]
    return trace(network.function, [*inputs, *((state_shape(x), x.dtype) for x in network.state)]).outputs[0]


def check_are_read(unread: Sequence[str]) -> None:
    if unread:
        raise InputError(
            f"the outputs do not depend on {unread[0]!r}, once the other inputs are given. Leave it out."
        )
