"""Kernels to machine code, through the disk cache, and machine code into this process."""

import hashlib
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from kernlet.backends.cpu.machines import Machine
from kernlet.codegen.assembler import target_machine
from kernlet.codegen.llvm import emit_llvm
from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.ir.printer import format_kernel
from kernlet.debug import Level, report


class Code(NamedTuple):
    symbols: dict[Kernel, str]  # equal kernels share one
    objects: dict[str, bytes]


def machine_code(kernels: Iterable[Kernel], machine: Machine) -> Code:
    code = Code({}, {})
    for kernel in kernels:
        source = emit_llvm(kernel, "kernel", machine.dialect)
        code.symbols[kernel] = symbol = f"{kernel.name}_{hashlib.sha256(source.encode()).hexdigest()[:24]}"
        if symbol not in code.objects:
            source = source.replace("@kernel(", f"@{symbol}(")
            _show(kernel, source, machine)
            code.objects[symbol] = machine.assembler.object_code(source)
    return code


class Library:
    """Kernels that stay loaded for as long as this object lives."""

    def __init__(self, code: Code, machine: Machine) -> None:
        builder = llvm.JITLibraryBuilder()
        for symbol, content in code.objects.items():
            builder.add_object_img(content).export_symbol(symbol)

        # A JIT of its own, because one that is shared keeps some memory of every library that it has held.
        # JITLink keeps a kernel's code and constants together, within reach of 32-bit offsets.
        jit = llvm.create_lljit_compiler(target_machine(machine.assembler), use_jit_link=True)
        linked = builder.link(jit, "kernels")
        self.addresses: dict[Kernel, int] = {kernel: linked[name] for kernel, name in code.symbols.items()}
        weakref.finalize(self, _unload, linked, jit).atexit = False


def _unload(code: Any, jit: Any) -> None:
    """In this order: the garbage collector might free the JIT first, which the code's tracker still needs."""
    code.close()
    jit.close()


def _show(kernel: Kernel, source: str, machine: Machine) -> None:
    report(Level.KERNEL_IR, lambda: format_kernel(kernel))
    report(Level.SOURCE, lambda: source)
    report(Level.ASSEMBLY, lambda: machine.assembler.assembly(source).decode())
