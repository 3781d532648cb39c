"""LLVM IR text to a target's code, through the disk cache."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from kernlet.cache import cached


@dataclass(frozen=True)
class Assembler:
    triple: str
    cpu: str
    features: str = ""
    is_for_jit: bool = False

    @property
    def key(self) -> str:
        """All that its output depends on, beside the source."""
        return f"{llvm.llvm_version_info} {self}"

    def assembly(self, source: str) -> bytes:
        return self._cached(
            "assembly", source, lambda module: target_machine(self).emit_assembly(module).encode()
        )

    def object_code(self, source: str) -> bytes:
        return self._cached("object", source, lambda module: target_machine(self).emit_object(module))

    def _cached(self, kind: str, source: str, emit: Callable[[Any], bytes]) -> bytes:
        def build() -> bytes:
            module = llvm.parse_assembly(source, llvm.create_context())
            module.verify()
            return bytes(emit(module))

        return cached(f"{kind} {self.key}\n{source}", build)


@functools.cache
def target_machine(assembler: Assembler) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # Only position-independent code loads again in another process.
    jit = {"reloc": "pic", "codemodel": "small", "jit": True}
    options = jit if assembler.is_for_jit else {"reloc": "static", "codemodel": "default"}
    target = llvm.Target.from_triple(assembler.triple)
    return target.create_target_machine(assembler.cpu, assembler.features, opt=2, **options)
