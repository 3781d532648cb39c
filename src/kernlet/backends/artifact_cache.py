"""Whole Artifacts in the disk cache, by the graphs that they were built from."""

import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from kernlet.graph.core import Constant, Graph, distinct
from kernlet.graph.nested import Control
from kernlet.graph.parameters import Weight, weights_in
from kernlet.graph.printer import settings_of
from kernlet.runtime.artifact import Artifact, content_key, from_bytes, to_bytes
from kernlet.support.cache import cached
from kernlet.support.debug import Level, is_shown

FEWEST_CACHED_NODES = 64  # a smaller graph is scheduled in about the time that its entry would save


def cached_artifact(graph: Graph, code_key: str, build: Callable[[], Artifact]) -> Artifact:
    """The key is the graph itself, so it holds whatever custom layers and registered kernels did to it."""
    if len(graph.nodes) < FEWEST_CACHED_NODES or is_shown(Level.LAUNCHES):
        return build()
    key = "\n".join([_compiler_version(), code_key, *_description(graph, weights_in(graph))])
    return from_bytes(cached(key, lambda: to_bytes(build())))


@functools.cache
def _compiler_version() -> str:
    """Of the source itself, as a checkout changes without its version number."""
    root, digest = Path(__file__).parents[1], hashlib.sha256(np.__version__.encode())
    for folder in ("graph", "compiler", "codegen", "backends", "runtime"):
        for path in sorted((root / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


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
