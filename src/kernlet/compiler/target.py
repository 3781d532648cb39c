"""All that a schedule may know about a processor."""

from dataclasses import dataclass
from typing import ClassVar

from kernlet.compiler.ir.nodes import SCALARS, WORDS
from kernlet.graph.core import DType

KIB = 1024
MIB = 1024 * KIB


@dataclass(frozen=True)
class Target:
    jumps: ClassVar[bool] = True  # whether its Programs can choose what to run next
    lanes: int  # float32 values in a vector
    registers: int  # vector registers
    fused_multiply_add: bool  # without it, products need registers of their own
    level1_bytes: int = 32 * KIB  # data caches of one core
    level2_bytes: int = 512 * KIB
    level1_ways: int = 8
    line_bytes: int = 64
    chains: int = 8  # independent sums that keep the multipliers busy: 2 units, each 4 cycles deep
    spare_adders: bool = False  # whether additions run beside multiply-adds, on units of their own
    in_place: bool = True  # whether kernels can reach the caller's own arrays
    larger_weights: bool = True  # whether they may take up to four times the memory, to save multiplications
    only_words: bool = False  # whether its kernels lack every type but float32, int32 and bool


@dataclass(frozen=True)
class GpuTarget:
    jumps: ClassVar[bool] = False
    multiprocessors: int  # each runs whole workgroups
    local_bytes: int  # of a workgroup's own memory
    registers: int  # floats that a thread may keep as sums
    threads: int = 256  # in a workgroup, at most
    # Where a kernel reaches memory through bindings: how many it has, and how many elements each one spans.
    bindings: int | None = None
    binding_elements: int = 2**31
    only_words: bool = False


def has_dtype(target: Target | GpuTarget, dtype: DType) -> bool:
    return dtype in (WORDS if target.only_words else SCALARS)
