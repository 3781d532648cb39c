"""The `cpu` backend's way from a graph to something that runs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from kernlet.backends.compiling import CompilingBackend, Loader
from kernlet.backends.contract import HostBackend
from kernlet.backends.cpu.machine_code import compiling, runner_code
from kernlet.backends.cpu.machines import Machine, choose_machine
from kernlet.codegen.artifacts import artifact_of
from kernlet.compiler.pipeline import lower
from kernlet.compiler.target import Target
from kernlet.graph.core import Array, Graph
from kernlet.runtime.artifact import Artifact, Source
from kernlet.runtime.cpu.executable import CpuExecutable
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import Pool
from kernlet.runtime.cpu.weights import load_weights
from kernlet.runtime.executable import Executable
from kernlet.support.debug import timed
from kernlet.support.resources import allowed_cores, check_memory, default_threads


class CpuBackend(CompilingBackend, HostBackend):
    target: Target
    small_work = 8192  # below this, a call into NumPy costs about what a call of a kernel does

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or choose_machine()
        self.target, self.code_key = self.machine.target, f"{self.machine.assembler.key} {self.machine}"
        default_threads()  # imports now: a child that is forked during another thread's import would hang
        self._pool = Pool(Library(runner_code(self.machine), self.machine.dialect.triple))
        self._packed: WeakValueDictionary[str, Array] = WeakValueDictionary()

    def describe(self) -> str:
        registers = f"{self.target.registers} registers of {self.target.lanes} floats"
        return f"{self.machine.name}: {registers}, {default_threads()} cores"

    def memory(self) -> Mapping[str, Any]:
        return {"packed_weight_bytes": sum(block.size for block in self._packed.values())}

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        return super().compile(graph, min(threads or default_threads(), allowed_cores(), self._pool.capacity))

    def build(self, graph: Graph, threads: int) -> Artifact:
        with timed("schedules and machine code"), compiling(self.machine, threads) as (code, add):
            program = lower(graph, self.target, on_kernel=add)
        return artifact_of(graph, program, code.objects, lambda launch: code.symbols[launch.kernel])

    def link(self, artifact: Artifact, threads: int) -> Loader:
        check_memory(artifact.memory_bytes(), "one run at this shape")
        library, artifact = Library(artifact.code, self.machine.dialect.triple), replace(artifact, code={})

        def load(weights: Sequence[Source]) -> Executable:
            with timed("packing"):
                loaded = load_weights(artifact, weights, library, self._pool, threads, self._packed)
            return CpuExecutable(artifact, loaded, library, self._pool, threads)

        return load
