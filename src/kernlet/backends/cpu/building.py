"""A graph to its Program and machine code. For a large graph, the disk cache holds both in one entry."""

import functools
import hashlib
import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kernlet.backends.cpu.library import Code, compiling
from kernlet.backends.cpu.machines import Machine
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.program import Program
from kernlet.compiler.simd.lowering import lower
from kernlet.compiler.views import View, content_key
from kernlet.graph.core import Array, Constant, Graph
from kernlet.graph.nested import Scan
from kernlet.support.cache import cached
from kernlet.support.debug import Level, is_shown, timed

FEWEST_CACHED_NODES = 64  # a smaller graph is scheduled in about the time that its entry would save


def build(graph: Graph, machine: Machine, threads: int) -> tuple[Program, Code]:
    """The key is the graph itself, so it holds whatever custom layers and registered kernels did to it."""
    if len(graph.nodes) < FEWEST_CACHED_NODES or is_shown(Level.KERNEL_IR):
        return _build(graph, machine, threads)
    constants: dict[str, Array] = {}
    key = "\n".join(
        [_compiler_version(), machine.assembler.key, repr(machine), *_description(graph, constants)]
    )

    def entry() -> bytes:
        program, code = _build(graph, machine, threads)
        _Writer(stream := io.BytesIO(), constants).dump((program, code))
        return stream.getvalue()

    # An entry is machine code that will be run, so pickle asks for no more trust than it has already.
    built: tuple[Program, Code] = _Reader(io.BytesIO(cached(key, entry)), constants).load()
    return built


def _build(graph: Graph, machine: Machine, threads: int) -> tuple[Program, Code]:
    with timed("schedules and machine code"), compiling(machine, threads) as (code, add):
        program = lower(graph, machine.target, on_kernel=add)
    return program, code


@functools.cache
def _compiler_version() -> str:
    """Of the source itself, as a checkout changes without its version number."""
    root, digest = Path(__file__).parents[2], hashlib.sha256(np.__version__.encode())
    for folder in ("graph", "compiler", "codegen", "backends/cpu"):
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
            case Scan(body) as scan:
                yield from _description(body, constants)
                op = f"scan {scan.carries} {scan.sequences} {scan.steps} {scan.reverse}"
            case _:
                op = repr(node.op)
        yield f"{op} {[numbers[x] for x in node.inputs]} {node.shape} {node.origin!r}"


def _name(data: Array) -> str:
    return f"{content_key(data)} {data.shape}"


class _Writer(pickle.Pickler):
    """Leaves out the kernel IR, and the graph's constants, which whoever reads the entry has too."""

    def __init__(self, stream: io.BytesIO, constants: dict[str, Array]) -> None:
        super().__init__(stream)
        self._constants = constants

    def persistent_id(self, item: Any) -> str | None:
        return name if isinstance(item, np.ndarray) and (name := _name(item)) in self._constants else None

    def reducer_override(self, item: Any) -> Any:
        """Once a kernel is machine code, only its name and its need of scratch memory matter."""
        if isinstance(item, Kernel):
            return Kernel, (item.name, [], [], None, item.scratch, item.scratch_floats, [])
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, constants: dict[str, Array]) -> None:
        super().__init__(stream)
        self._constants = constants

    def persistent_load(self, name: str) -> Array:
        return self._constants[name]
