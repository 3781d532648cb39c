"""Whole Artifacts in the disk cache, by the graphs that they were built from."""

from collections.abc import Callable, Iterator, Mapping

from kernlet.codegen.formulas import extents_from
from kernlet.graph.assumptions import assume_again, assumed_values
from kernlet.graph.core import Constant, Graph, distinct
from kernlet.graph.nested import Control
from kernlet.graph.parameters import Weight, weights_in
from kernlet.graph.printer import settings_of
from kernlet.runtime.artifact import Artifact, content_key, from_bytes, to_bytes
from kernlet.support.cache import cached
from kernlet.support.debug import Level, is_shown
from kernlet.support.fingerprint import fingerprint

FEWEST_CACHED_NODES = 64  # a smaller graph is scheduled in about the time that its entry would save


def cached_artifact(graph: Graph, code_key: str, build: Callable[[], Artifact]) -> Artifact:
    """The key is the graph itself, so it holds whatever custom layers and registered kernels did to it."""
    if len(graph.nodes) < FEWEST_CACHED_NODES or is_shown(Level.LAUNCHES):
        return build()
    parts = (
        fingerprint(),
        code_key,
        str(sorted(assumed_values().items())),
        *_description(graph, weights_in(graph)),
    )
    artifact = from_bytes(cached("\n".join(parts), lambda: to_bytes(build())))
    assume_again(extents_from(artifact.formulas, artifact.conditions))
    return artifact


def _description(graph: Graph, weights: Mapping[Weight, int]) -> Iterator[str]:
    """A line for each node. What a weight holds plays no part."""
    numbers = {node: number for number, node in enumerate((*graph.inputs, *graph.nodes))}
    yield f"{[(x.shape, x.dtype.str) for x in graph.inputs]} to {[numbers[x] for x in graph.outputs]}"
    for node in graph.nodes:
        match node.op:
            case Constant(value):
                op = content_key(distinct(value))
            case Weight() as weight:
                op = f"weight {weights[weight]} {node.dtype.str}"
            case Control() as control:
                for body in control.bodies:
                    yield from _description(body, weights)
                op = f"{control.name} {settings_of(node)}"
            case _:
                op = repr(node.op)
        yield f"{op} {[numbers[x] for x in node.inputs]} {node.shape} {node.origin!r}"
