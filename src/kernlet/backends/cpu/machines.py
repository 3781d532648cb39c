"""The instruction sets that the `cpu` backend knows. Nothing else in Kernlet names one."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import llvmlite.binding as llvm

from kernlet.codegen.assembler import Assembler
from kernlet.codegen.llvm.dialect import Dialect
from kernlet.compiler.target import KIB, Target
from kernlet.support.errors import BackendUnavailableError
from kernlet.support.interrupts import uninterrupted


@dataclass(frozen=True)
class Machine:
    name: str
    target: Target
    dialect: Dialect
    cpu: str  # LLVM's name for the baseline that has the instruction set
    needs: tuple[str, ...]  # LLVM's names for the features of that baseline that kernels may use

    @property
    def assembler(self) -> Assembler:
        return Assembler(self.dialect.triple, self.cpu, is_for_jit=True)


_X86 = Dialect("x86_64-unknown-linux-gnu", pause=("x86.sse2.pause",), saturates=False)
# Without these, LLVM splits 512-bit vectors in two.
_X86_WIDE = replace(_X86, attributes='"min-legal-vector-width"="512" "prefer-vector-width"="512"')
_ARM = Dialect("aarch64-unknown-linux-gnu", pause=("aarch64.hint", "i32 1"))

_SSE = ("sse4.2", "popcnt")
_AVX2 = (*_SSE, "avx2", "fma", "bmi", "bmi2", "lzcnt", "movbe", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512vl", "avx512bw", "avx512dq", "avx512cd")

# The best first.
MACHINES = {
    machine.name: machine
    for machine in (
        Machine("avx512", Target(16, 32, True, level2_bytes=1024 * KIB), _X86_WIDE, "x86-64-v4", _AVX512),
        Machine("avx2", Target(8, 16, True), _X86, "x86-64-v3", _AVX2),
        Machine("sse", Target(4, 16, False), _X86, "x86-64-v2", _SSE),
        Machine("neon", Target(4, 32, True, chains=16), _ARM, "generic", ()),  # every AArch64 core has NEON
    )
}


@uninterrupted()
def host_machines() -> dict[str, Machine]:
    """Those that this processor runs, with its own operating system and caches."""
    # LLVM's older linker, which is the one on Windows, loads ELF more reliably than that system's own format.
    triple = llvm.get_process_triple() + ("-elf" if os.name == "nt" else "")
    architecture = triple.split("-")[0].replace("arm64", "aarch64")
    return {
        name: replace(
            machine, target=_with_host_cache(machine.target), dialect=replace(machine.dialect, triple=triple)
        )
        for name, machine in MACHINES.items()
        if machine.dialect.triple.startswith(f"{architecture}-")
        and all(llvm.get_host_cpu_features().get(feature) for feature in machine.needs)
    }


def choose_machine() -> Machine:
    """The best that this processor runs, or the one that KERNLET_CPU names."""
    available = host_machines()
    if not available:
        raise BackendUnavailableError("it needs x86-64 with SSE4.2, or AArch64. Use another backend.")
    name = os.environ.get("KERNLET_CPU") or next(iter(available))
    if name not in available:
        raise BackendUnavailableError(
            f"KERNLET_CPU is {name!r}, but this processor runs: {', '.join(available)}."
        )
    return available[name]


def _with_host_cache(target: Target) -> Target:
    with suppress(OSError, ValueError):  # only Linux says; elsewhere the typical size stands
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return replace(target, level2_bytes=int(size.strip().removesuffix("K")) * KIB)
    return target
