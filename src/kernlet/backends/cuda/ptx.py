"""Kernels to PTX, through the disk cache."""

from kernlet.codegen.artifacts import artifact_of
from kernlet.codegen.assembler import Assembler
from kernlet.codegen.nvvm import DIALECT, emit_nvvm
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.pipeline import lower
from kernlet.compiler.target import KIB, GpuTarget
from kernlet.graph.core import Graph
from kernlet.runtime.artifact import Artifact
from kernlet.support.debug import Level, report, timed

# The kernels use nothing newer, and a driver compiles old PTX for any later GPU.
ASSEMBLER = Assembler(DIALECT.triple, "sm_52")


def cuda_target(multiprocessors: int) -> GpuTarget:
    return GpuTarget(multiprocessors, local_bytes=48 * KIB, registers=64)


def ptx_of(kernel: Kernel) -> bytes:
    source = emit_nvvm(kernel)
    report(Level.KERNEL_IR, lambda: format_kernel(kernel))
    report(Level.SOURCE, lambda: source)
    report(Level.ASSEMBLY, lambda: ASSEMBLER.assembly(source).decode())
    return ASSEMBLER.assembly(source)


def cuda_artifact(graph: Graph, target: GpuTarget) -> Artifact:
    """A launch's symbol is the name of its kernel, an underscore and a number."""
    with timed("schedules and PTX"):
        program = lower(graph, target)
        texts = {launch: ptx_of(launch.kernel) for launch in program.launches()}
    symbols = {ptx: f"{launch.kernel.name}_{number}" for number, (launch, ptx) in enumerate(texts.items())}
    return artifact_of(
        graph, program, {symbol: ptx for ptx, symbol in symbols.items()}, lambda x: symbols[texts[x]]
    )
