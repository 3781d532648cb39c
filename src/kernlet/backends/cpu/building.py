"""A graph to its Artifact. For a large graph, the disk cache holds that whole."""

import functools
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from kernlet.backends.cpu.machine_code import compiling
from kernlet.backends.cpu.machines import Machine
from kernlet.codegen.artifacts import artifact_of
from kernlet.compiler.pipeline import lower
from kernlet.compiler.views import View, content_key
from kernlet.graph.core import Array, Constant, Graph
from kernlet.graph.nested import Control
from kernlet.graph.printer import settings_of
from kernlet.runtime.artifact import Artifact, from_bytes, to_bytes
from kernlet.support.cache import cached
from kernlet.support.debug import Level, is_shown, timed

FEWEST_CACHED_NODES = 64  # a smaller graph is scheduled in about the time that its entry would save


def build(graph: Graph, machine: Machine, threads: int) -> Artifact:
    """The key is the graph itself, so it holds whatever custom layers and registered kernels did to it."""
    if len(graph.nodes) < FEWEST_CACHED_NODES or is_shown(Level.LAUNCHES):
        return _build(graph, machine, threads)
    constants: dict[str, Array] = {}
    key = "\n".join(
        [_compiler_version(), machine.assembler.key, repr(machine), *_description(graph, constants)]
    )

    def name_if_shared(data: Array) -> str | None:
        """Whoever reads the entry has the graph's constants too."""
        return name if (name := _name(data)) in constants else None

    return from_bytes(
        cached(key, lambda: to_bytes(_build(graph, machine, threads), name_if_shared)), constants
    )


def _build(graph: Graph, machine: Machine, threads: int) -> Artifact:
    with timed("schedules and machine code"), compiling(machine, threads) as (code, add):
        program = lower(graph, machine.target, on_kernel=add)
    return artifact_of(program, code.symbols, code.objects)


@functools.cache
def _compiler_version() -> str:
    """Of the source itself, as a checkout changes without its version number."""
    root, digest = Path(__file__).parents[2], hashlib.sha256(np.__version__.encode())
    for folder in ("graph", "compiler", "codegen", "backends/cpu", "runtime"):
        for path in sorted((root / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def _description(graph: Graph, constants: dict[str, Array]) -> Iterator[str]:
    """A line for each node. `constants` gets the arrays, by their content."""
    numbers = {node: number for number, node in enumerate((*graph.inputs, *graph.nodes))}
    yield f"{[(x.shape, x.dtype) for x in graph.inputs]} to {[numbers[x] for x in graph.outputs]}"
    for node in graph.nodes:
        match node.op:
            case Constant(value):
                data = View.of_constant(value).buffer.data
                assert data is not None
                constants[op := _name(data)] = data
            case Control() as control:
                for body in control.bodies:
                    yield from _description(body, constants)
                op = f"{control.name} {settings_of(node)}"
            case _:
                op = repr(node.op)
        yield f"{op} {[numbers[x] for x in node.inputs]} {node.shape} {node.origin!r}"


def _name(data: Array) -> str:
    return f"{content_key(data)} {data.shape}"
