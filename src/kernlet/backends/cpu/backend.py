"""The `cpu` backend's way from a graph to something that runs."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakValueDictionary

from kernlet.backends.contract import HostBackend
from kernlet.backends.cpu.building import build
from kernlet.backends.cpu.machine_code import runner_code
from kernlet.backends.cpu.machines import Machine, choose_machine
from kernlet.backends.stages import compile_stages
from kernlet.graph.core import Array, Graph
from kernlet.runtime.cpu.executable import CpuExecutable, pack_weights
from kernlet.runtime.cpu.library import Library
from kernlet.runtime.cpu.pool import Pool
from kernlet.runtime.executable import Executable
from kernlet.support.debug import timed
from kernlet.support.resources import allowed_cores, check_memory, default_threads


class CpuBackend(HostBackend):
    small_work = 8192  # below this, a call into NumPy costs about what a call of a kernel does

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or choose_machine()
        default_threads()  # imports now: a child that is forked during another thread's import would hang
        self._pool = Pool(Library(runner_code(self.machine), self.machine.dialect.triple))
        self._packed: WeakValueDictionary[str, Array] = WeakValueDictionary()

    def describe(self) -> str:
        target = self.machine.target
        registers = f"{target.registers} registers of {target.lanes} floats"
        return f"{self.machine.name}: {registers}, {default_threads()} cores"

    def memory(self) -> Mapping[str, Any]:
        return {"packed_weight_bytes": sum(block.size for block in self._packed.values())}

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        count = min(threads or default_threads(), allowed_cores(), self._pool.capacity)
        return compile_stages(graph, self.machine.target, lambda stage: self._compile_static(stage, count))

    def _compile_static(self, graph: Graph, threads: int) -> Executable:
        artifact = build(graph, self.machine, threads)
        check_memory(artifact.memory_bytes(), "one run at this shape")
        library = Library(artifact.code, self.machine.dialect.triple)
        with timed("packing"):
            packed = pack_weights(artifact, library, self._pool, threads, self._packed)
        return CpuExecutable(artifact.after_packing(), packed, library, self._pool, threads)
