"""Kernels to machine code, through the disk cache, and machine code into this process."""

import hashlib
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from kernlet.backends.cpu.machines import Machine
from kernlet.codegen.assembler import Batch
from kernlet.codegen.llvm import emit_llvm
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.ir.printer import format_kernel
from kernlet.support.debug import Level, report
from kernlet.support.interrupts import uninterrupted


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


def machine_code(kernels: Iterable[Kernel], machine: Machine) -> Code:
    with compiling(machine, threads=1) as (code, add):
        for kernel in kernels:
            add(kernel)
    return code


class Library:
    """Kernels that stay loaded for as long as this object lives."""

    @uninterrupted()
    def __init__(self, code: Code, machine: Machine) -> None:
        builder = llvm.JITLibraryBuilder()
        for symbol, content in code.objects.items():
            builder.add_object_img(content).export_symbol(symbol)

        # A JIT of its own, because one that is shared keeps some memory of every library that it has held.
        assembler = machine.assembler
        jit = llvm.create_lljit_compiler(assembler.target_machine(), use_jit_link=assembler.has_jit_link)
        linked = builder.link(jit, "kernels")
        self.addresses: dict[Kernel, int] = {kernel: linked[name] for kernel, name in code.symbols.items()}
        weakref.finalize(self, _unload, linked, jit).atexit = False


@uninterrupted()
def _unload(code: Any, jit: Any) -> None:
    """In this order: the garbage collector might free the JIT first, which the code's tracker still needs."""
    code.close()
    jit.close()


def _show(kernel: Kernel, source: str, machine: Machine) -> None:
    report(Level.KERNEL_IR, lambda: format_kernel(kernel))
    report(Level.SOURCE, lambda: source)
    report(Level.ASSEMBLY, lambda: machine.assembler.assembly(source).decode())
