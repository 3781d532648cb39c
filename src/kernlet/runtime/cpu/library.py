"""Object files, linked into this process."""

import functools
import weakref
from collections.abc import Mapping
from typing import Any

import llvmlite.binding as llvm

from kernlet.support.interrupts import uninterrupted


def has_jit_link(triple: str) -> bool:
    """Whether llvmlite offers LLVM's newer linker for this system."""
    return "windows" not in triple


@functools.cache
def llvm_target(triple: str) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(triple)


def linkable(triple: str) -> dict[str, Any]:
    """The options of a target machine whose code a Library can load."""
    if has_jit_link(triple):  # it keeps a kernel's code and constants within reach of 32-bit offsets
        return {"reloc": "pic", "codemodel": "small", "jit": True}
    return {"reloc": "static", "codemodel": "large", "jit": True}  # the older linker may put them anywhere


class Library:
    """Kernels that stay loaded for as long as this object lives."""

    @uninterrupted()
    def __init__(self, code: Mapping[str, bytes], triple: str) -> None:
        builder = llvm.JITLibraryBuilder()
        for symbol, content in code.items():
            builder.add_object_img(content).export_symbol(symbol)

        # A JIT of its own, because one that is shared keeps some memory of every library that it has held.
        machine = llvm_target(triple).create_target_machine(**linkable(triple))
        jit = llvm.create_lljit_compiler(machine, use_jit_link=has_jit_link(triple))
        linked = builder.link(jit, "kernels")
        self.addresses: dict[str, int] = {symbol: linked[symbol] for symbol in code}
        weakref.finalize(self, _unload, linked, jit).atexit = False


@uninterrupted()
def _unload(code: Any, jit: Any) -> None:
    """In this order: the garbage collector might free the JIT first, which the code's tracker still needs."""
    code.close()
    jit.close()
