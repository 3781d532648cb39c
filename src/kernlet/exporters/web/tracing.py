"""What a bundle holds, as one graph at fixed shapes."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from kernlet.backends.wasm import module
from kernlet.compiler import pipeline
from kernlet.engine.tracing import trace
from kernlet.exporters.host_steps import refuse_host_steps
from kernlet.exporters.networks import with_shapes
from kernlet.formats.network import Network
from kernlet.graph.core import Graph
from kernlet.graph.samples import large_batch, treats_samples_alone
from kernlet.model.probing import traced_inputs
from kernlet.runtime.model.interface import TensorSpec, sized
from kernlet.support.errors import InputError

TARGET = replace(module.TARGET, only_words=True)  # as WebGPU runs the same graph


class Traced(NamedTuple):
    network: Network
    graph: Graph
    optimized: Graph
    free_batch: bool  # the graph takes one sample, and JavaScript runs it for each


def trace_for_export(network: Network, shapes: Any) -> Traced:
    network = with_shapes(network, shapes)
    for spec in network.inputs:
        _check_is_settled(spec)
    patterns = [spec.shape or () for spec in network.inputs]

    def traced(batch: int) -> Graph:
        return trace(network.function, traced_inputs(network, [sized(shape, batch, 1) for shape in patterns]))

    graph = traced(1)
    optimized = _without_host_steps(graph)
    are_free = [shape[:1] == (None,) for shape in patterns]
    with suppress(InputError):
        if all(are_free) and not network.state and treats_samples_alone(graph, traced(large_batch(graph))):
            return Traced(network, graph, optimized, free_batch=True)
    if any(are_free):
        warnings.warn(
            "the batch is fixed at 1, as the samples cannot be shown to run each alone. "
            "Choose another size with shapes=.",
            stacklevel=3,
        )
    return Traced(network, graph, optimized, free_batch=False)


def _without_host_steps(graph: Graph) -> Graph:
    graph.check_size()
    graph = pipeline.optimized(graph, TARGET, int32_outputs=True, is_portable=True).graph
    refuse_host_steps(graph, TARGET, "a bundle", "JavaScript")
    return graph


def _check_is_settled(spec: TensorSpec) -> None:
    """Only the batch may be free."""
    if spec.shape is None or None in spec.shape[1:]:
        example = sized(spec.shape or (1, None, None, 3), 1, 224)
        raise InputError(
            f"input {spec.name!r} has shape {spec.shape}, and a bundle is compiled for one size. "
            f"Choose it, as in shapes={{{spec.name!r}: {example}}}."
        )
