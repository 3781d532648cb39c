"""Kernels to PTX, through the disk cache."""

from kernlet.codegen.assembler import Assembler
from kernlet.codegen.nvvm import DIALECT, emit_nvvm
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.target import KIB, GpuTarget
from kernlet.support.debug import Level, report

# The kernels use nothing newer, and a driver compiles old PTX for any later GPU.
_ASSEMBLER = Assembler(DIALECT.triple, "sm_52")


def cuda_target(multiprocessors: int) -> GpuTarget:
    return GpuTarget(multiprocessors, local_bytes=48 * KIB, registers=64)


def ptx_of(kernel: Kernel) -> bytes:
    source = emit_nvvm(kernel)
    report(Level.KERNEL_IR, lambda: format_kernel(kernel))
    report(Level.SOURCE, lambda: source)
    report(Level.ASSEMBLY, lambda: _ASSEMBLER.assembly(source).decode())
    return _ASSEMBLER.assembly(source)
