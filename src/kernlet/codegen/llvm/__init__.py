"""Kernel IR to LLVM IR text, already in SSA form, so that it needs no optimisation pass.

Every kernel becomes `void f(ptr arguments, index unit, index step, ptr scratch)`. The arguments are words of
the index type: for each memory its address and the bytes that it moves with each step, then the extents.
"""

from collections.abc import Sequence
from typing import NamedTuple

from kernlet.codegen.llvm.dialect import Dialect
from kernlet.codegen.llvm.emitter import Emitter
from kernlet.compiler.ir.nodes import Kernel


class Function(NamedTuple):
    definition: str
    declarations: frozenset[str]  # of the intrinsics that it calls

    def renamed(self, old: str, new: str) -> "Function":
        return self._replace(definition=self.definition.replace(f"@{old}(", f"@{new}("))


def emit_function(
    kernel: Kernel, symbol: str, dialect: Dialect, linkage: str = "", attributes: str = ""
) -> Function:
    emitter = Emitter(dialect)
    emitter.body(kernel)
    parameters = f"ptr %arguments, {emitter.index} %unit, {emitter.index} %step, ptr %scratch"
    heading = f"define {linkage}{dialect.convention}void @{symbol}({parameters}) #0 {attributes}{{"
    return Function(
        "\n".join([heading, "entry:", *emitter.lines, "  ret void\n}"]), frozenset(emitter.declarations)
    )


def link_text(functions: Sequence[Function], dialect: Dialect) -> str:
    return "\n".join(
        [
            f'target triple = "{dialect.triple}"',
            *(function.definition for function in functions),
            *sorted({line for function in functions for line in function.declarations}),
            f'attributes #0 = {{ nounwind "no-builtins" {dialect.attributes} }}\n',
        ]
    )


def emit_llvm(kernel: Kernel, symbol: str, dialect: Dialect) -> str:
    return link_text([emit_function(kernel, symbol, dialect)], dialect)
