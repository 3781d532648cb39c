"""A graph to an Artifact of machine code. A launch's symbol is where its kernel lies in that."""

import functools
import hashlib

from kernlet.backends.cpu.machines import Machine
from kernlet.codegen.artifacts import artifact_of
from kernlet.codegen.assembler import Batch
from kernlet.codegen.linker import link
from kernlet.codegen.llvm import emit_llvm
from kernlet.codegen.llvm.dialect import Dialect
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.pipeline import lower
from kernlet.compiler.simd.runner import helper, leader, single_file
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Artifact
from kernlet.runtime.cpu.library import CODE, RUNNER
from kernlet.support.debug import Level, report, timed


class MachineCode:
    """Each Artifact that it builds adds the kernels that earlier ones lack, and has all the code so far."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self.code = machine, bytearray(RUNNER.size)
        self._places: dict[str, int] = {}  # by symbol

    def artifact(self, graph: Graph, threads: int) -> Artifact:
        machine, places = self._machine, self._places
        symbols: dict[Kernel, str] = {}  # equal kernels share one

        def add(kernel: Kernel) -> None:
            if kernel not in symbols:
                symbols[kernel], source = _source(kernel, machine.dialect)
                if symbols[kernel] not in batch and symbols[kernel] not in places:
                    _show(kernel, source, machine)
                    batch.add(symbols[kernel], source)

        with timed("schedules and machine code"), Batch(machine.assembler, threads) as batch:
            for symbol, source in (runner := _runner(machine.dialect)).items():
                batch.add(symbol, source)
            program = lower(graph, machine.target, on_kernel=add)
        for symbol in (*runner, *symbols.values()):
            if symbol not in places:
                places[symbol] = link(self.code, batch.objects[symbol])
        RUNNER.pack_into(self.code, 0, *map(places.get, runner))
        return artifact_of(graph, program, {CODE: bytes(self.code)}, lambda x: str(places[symbols[x.kernel]]))


def _source(kernel: Kernel, dialect: Dialect) -> tuple[str, str]:
    """After its symbol."""
    source = emit_llvm(kernel, "kernel", dialect)
    symbol = f"{kernel.name}_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
    return symbol, source.replace("@kernel(", f"@{symbol}(")


@functools.cache
def _runner(dialect: Dialect) -> dict[str, str]:
    return dict(_source(kernel, dialect) for kernel in (leader(), helper(), single_file()))


def _show(kernel: Kernel, source: str, machine: Machine) -> None:
    report(Level.KERNEL_IR, lambda: format_kernel(kernel))
    report(Level.SOURCE, lambda: source)
    report(Level.ASSEMBLY, lambda: machine.assembler.assembly(source).decode())
