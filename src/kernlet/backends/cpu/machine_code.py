"""Kernels to machine code, through the disk cache."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kernlet.backends.cpu.machines import Machine
from kernlet.codegen.assembler import Batch
from kernlet.codegen.llvm import emit_llvm
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.simd.runner import helper, leader, single_file
from kernlet.support.debug import Level, report


class Code(NamedTuple):
    symbols: dict[Kernel, str]  # equal kernels share one
    objects: dict[str, bytes]


@contextmanager
def compiling(machine: Machine, threads: int) -> Iterator[tuple[Code, Callable[[Kernel], None]]]:
    """The code, which is whole after the block, and the function that adds a kernel to it."""
    symbols: dict[Kernel, str] = {}

    def add(kernel: Kernel) -> None:
        source = emit_llvm(kernel, "kernel", machine.dialect)
        symbols[kernel] = symbol = f"{kernel.name}_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
        if symbol not in batch:
            source = source.replace("@kernel(", f"@{symbol}(")
            _show(kernel, source, machine)
            batch.add(symbol, source)

    with Batch(machine.assembler, threads) as batch:
        yield Code(symbols, batch.objects), add


def runner_code(machine: Machine) -> dict[str, bytes]:
    """The leader, the helper and the loop for one thread, in that order."""
    with compiling(machine, threads=1) as (code, add):
        for kernel in leader(), helper(), single_file():
            add(kernel)
    return {symbol: code.objects[symbol] for symbol in code.symbols.values()}


def _show(kernel: Kernel, source: str, machine: Machine) -> None:
    report(Level.KERNEL_IR, lambda: format_kernel(kernel))
    report(Level.SOURCE, lambda: source)
    report(Level.ASSEMBLY, lambda: machine.assembler.assembly(source).decode())
