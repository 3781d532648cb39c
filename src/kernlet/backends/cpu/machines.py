"""How code is made for each instruction set. `runtime/cpu/processor.py` finds which a processor has."""

import os
from dataclasses import dataclass, replace

from kernlet.codegen.assembler import Assembler
from kernlet.codegen.llvm.dialect import Dialect
from kernlet.compiler.target import KIB, Target
from kernlet.runtime.cpu import processor


@dataclass(frozen=True)
class Machine:
    name: str
    target: Target
    dialect: Dialect
    cpu: str  # LLVM's name for the baseline that has the instruction set
    features: str = ""

    @property
    def assembler(self) -> Assembler:
        return Assembler(self.dialect.triple, self.cpu, self.features, is_movable=True)


# Every system gets ELF, for the one linker.
_X86 = Dialect("x86_64-unknown-linux-gnu", pause=("x86.sse2.pause",), saturates=False, largest_offset=2**30)
# Without these, LLVM splits 512-bit vectors in two.
_X86_WIDE = replace(_X86, attributes='"min-legal-vector-width"="512" "prefer-vector-width"="512"')
_ARM = Dialect("aarch64-unknown-linux-gnu", pause=("aarch64.hint", "i32 1"))

MACHINES = {
    machine.name: machine
    for machine in (
        Machine("avx512", Target(16, 32, True, level2_bytes=1024 * KIB), _X86_WIDE, "x86-64-v4"),
        Machine("avx2", Target(8, 16, True), replace(_X86, accumulate="vfmadd231ps $2, $1, $0"), "x86-64-v3"),
        Machine("sse", Target(4, 16, False), _X86, "x86-64-v2"),
        Machine(
            "neon", Target(4, 32, True, chains=16), _ARM, "generic", "+reserve-x18"
        ),  # macOS owns that register
    )
}


def machine_for(name: str, *, is_windows: bool) -> Machine:
    """Windows differs only in its calls on x86, and in how its stack grows."""
    machine = MACHINES[name]
    if not is_windows:
        return machine
    attributes = f'{machine.dialect.attributes} "probe-stack"="inline-asm"'
    convention = "" if machine.dialect == _ARM else "win64cc "
    return replace(machine, dialect=replace(machine.dialect, attributes=attributes, convention=convention))


def host_machine(name: str) -> Machine:
    """With this processor's own cache and adders, where those are known."""
    machine = machine_for(name, is_windows=os.name == "nt")
    target = replace(
        machine.target,
        level2_bytes=processor.level2_bytes() or machine.target.level2_bytes,
        spare_adders=name == "avx2" and processor.has_spare_adders(),  # the gain is measured only there
    )
    return replace(machine, target=target)
