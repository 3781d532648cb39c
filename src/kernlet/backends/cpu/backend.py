"""The `cpu` backend's way from a graph to something that runs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from kernlet.backends.contract import HostBackend
from kernlet.backends.cpu.building import build
from kernlet.backends.cpu.executable import CpuExecutable, pack_weights
from kernlet.backends.cpu.library import Library
from kernlet.backends.cpu.machines import Machine, choose_machine
from kernlet.backends.cpu.pool import Pool
from kernlet.backends.executable import Executable
from kernlet.backends.retrying import Retrying
from kernlet.backends.stages import compile_stages
from kernlet.compiler.program import format_program
from kernlet.compiler.simd.winograd import use_winograd
from kernlet.graph.core import Array, Graph
from kernlet.support.debug import Level, report, timed
from kernlet.support.resources import allowed_cores, check_memory, default_threads


class CpuBackend(HostBackend):
    small_work = 8192  # below this, a call into NumPy costs about what a call of a kernel does

    def __init__(self, machine: Machine | None = None) -> None:
        self.machine = machine or choose_machine()
        default_threads()  # imports now: a child that is forked during another thread's import would hang
        self._pool = Pool(self.machine)
        self._packed: WeakValueDictionary[str | None, Array] = WeakValueDictionary()

    def describe(self) -> str:
        target = self.machine.target
        registers = f"{target.registers} registers of {target.lanes} floats"
        return f"{self.machine.name}: {registers}, {default_threads()} cores"

    def memory(self) -> Mapping[str, Any]:
        return {"packed_weight_bytes": sum(block.size for block in self._packed.values())}

    def compile(self, graph: Graph, threads: int | None = None) -> Executable:
        count = min(threads or default_threads(), allowed_cores(), self._pool.capacity)
        uses_winograd = False

        def with_winograd(stage: Graph) -> Executable:
            nonlocal uses_winograd
            rewritten = use_winograd(stage, self.machine.target)
            uses_winograd |= rewritten.outputs != stage.outputs
            return self._compile_static(rewritten, count)

        def direct() -> Executable:
            return compile_stages(graph, lambda stage: self._compile_static(stage, count))

        executable = compile_stages(graph, with_winograd)
        return Retrying(executable, direct) if uses_winograd else executable

    def _compile_static(self, graph: Graph, threads: int) -> Executable:
        program, code = build(graph, self.machine, threads)
        report(Level.LAUNCHES, lambda: format_program(program))
        check_memory(program.memory_bytes(), "one run at this shape")
        library = Library(code, self.machine)
        with timed("packing"):
            packed = pack_weights(program, library, self._pool, threads, self._packed)
        # Without its packing table, the Program lets go of the folded weights that it packed from.
        return CpuExecutable(replace(program, packing={}), packed, library, self._pool, threads)
