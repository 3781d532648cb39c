"""A network, traced and compiled. A model that starts from the cache never imports this."""

from collections.abc import Sequence
from functools import partial

from kernlet.backends.contract import Backend
from kernlet.engine.compiled import Compiled
from kernlet.engine.context import changed
from kernlet.engine.families import Family, General
from kernlet.engine.tensor import Tensor
from kernlet.engine.tracing import trace
from kernlet.formats.network import Network
from kernlet.graph.core import DType, Graph, Shape
from kernlet.graph.nested import expand_composites
from kernlet.model.probing import traced_inputs
from kernlet.support.errors import InputError


def network_family(network: Network, backend: Backend, threads: int | None) -> Family:
    specs = enumerate(network.inputs)
    free = {(number, axis) for number, spec in specs for axis, x in enumerate(spec.shape or ()) if x is None}
    first_ruler = len(network.inputs) + len(network.state)
    free |= {(first_ruler + number, 0) for number in range(len(network.measures))}
    return Family(backend, threads, free)


def compile_network(
    network: Network, family: Family, inputs: Sequence[tuple[Shape, DType]]
) -> tuple[Compiled, General | None]:
    """With the code for many shapes that it is from, if that is new."""
    with changed(suspended=frozenset()):  # what is cached must not depend on who called first
        return family.compiled(partial(call_network, network), inputs)


def trace_network(network: Network, shapes: Sequence[Shape]) -> Graph:
    return expand_composites(trace(partial(call_network, network), traced_inputs(network, shapes)))


def call_network(network: Network, *tensors: Tensor) -> Sequence[Tensor]:
    try:
        return network.function(*tensors)
    except InputError as problem:
        given = " and ".join(str(x.shape) for x in tensors[: len(network.inputs)])
        raise InputError(f"the model cannot take shape {given}: {problem}") from problem
