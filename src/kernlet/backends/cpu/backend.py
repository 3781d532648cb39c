"""The `cpu` backend's way from a graph to something that runs."""

from collections.abc import Mapping, Sequence
from typing import Any

from kernlet.backends.compiling import CompilingBackend, Loader
from kernlet.backends.contract import HostBackend
from kernlet.backends.cpu.machine_code import MachineCode
from kernlet.backends.cpu.machines import Machine, host_machine
from kernlet.compiler.target import Target
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Artifact, Source
from kernlet.runtime.cpu.executable import CpuExecutable
from kernlet.runtime.cpu.library import CODE, Library
from kernlet.runtime.cpu.pool import usable_threads
from kernlet.runtime.cpu.processor import chosen_instruction_set
from kernlet.runtime.cpu.weight_cache import through_disk
from kernlet.runtime.cpu.weights import PACKED, load_weights
from kernlet.runtime.executable import Executable
from kernlet.support.debug import timed
from kernlet.support.resources import default_threads


class CpuBackend(CompilingBackend, HostBackend):
    target: Target
    small_work = 8192  # below this, a call into NumPy costs about what a call of a kernel does

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or host_machine(chosen_instruction_set())
        self.target, self.code_key = self.machine.target, f"{self.machine.assembler.key} {self.machine}"

    def describe(self) -> str:
        registers = f"{self.target.registers} registers of {self.target.lanes} floats"
        return f"{self.machine.name}: {registers}, {default_threads()} cores"

    def memory(self) -> Mapping[str, Any]:
        return {"packed_weight_bytes": sum(block.array.nbytes for block in PACKED.values())}

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        return super().compile(graph, usable_threads(threads))

    def build(self, graph: Graph, threads: int) -> Artifact:
        return MachineCode(self.machine).artifact(graph, threads)

    def link(self, artifact: Artifact, threads: int) -> Loader:
        library = Library(artifact.code[CODE])

        def load(weights: Sequence[Source]) -> Executable:
            is_lasting = any(x.is_saved for x in weights) and not any(x.is_transient for x in weights)
            with timed("packing"):
                blocks = load_weights(
                    artifact, weights, library, threads, through_disk if is_lasting else None
                )
            return CpuExecutable(artifact, blocks, library, threads)

        return load
