"""A Program as WebGPU dispatches, for wgpu and for JavaScript alike."""

from collections.abc import Iterator
from typing import NamedTuple

from kernlet.codegen.wgsl import Binding, emit_wgsl
from kernlet.compiler.ir.printer import format_kernel
from kernlet.compiler.launch import divide_up
from kernlet.compiler.program import Launch, Program
from kernlet.compiler.target import KIB, MIB, GpuTarget
from kernlet.support.debug import Level, report
from kernlet.support.errors import UnsupportedError

WORD_BYTES = 4

# What every browser allows, unless it is asked for more.
BINDINGS, PAGE_BYTES, GRID_SIDE, UNIFORM_BYTES = 8, 128 * MIB, 65535, 256
# WebGPU does not tell a GPU's size. These suit a laptop's.
TARGET = GpuTarget(
    multiprocessors=16,
    local_bytes=16 * KIB,
    registers=32,
    bindings=BINDINGS,
    binding_elements=PAGE_BYTES // WORD_BYTES,
)


class Dispatch(NamedTuple):
    code: str
    bindings: list[Binding]
    grid: tuple[int, int]
    words: list[int]  # of its uniform, after the zero and the step


def dispatches(program: Program, target: GpuTarget) -> Iterator[Dispatch]:
    for launch in program.launches():
        code, bindings = emit_wgsl(launch, target.binding_elements)
        _show(launch, code)
        if len(bindings) > BINDINGS:
            maker = f"layer {launch.layers[0]!r}" if launch.layers else launch.label
            raise UnsupportedError(
                f"the tensors of {maker} are too large for WebGPU: they need {len(bindings)} bindings of "
                f"{PAGE_BYTES // MIB} MiB, and it has {BINDINGS}. Use a smaller batch, or another backend."
            )
        rows = divide_up(launch.units, GRID_SIDE)
        yield Dispatch(code, bindings, (divide_up(launch.units, rows), rows), [launch.units, *launch.extents])


def _show(launch: Launch, code: str) -> None:
    report(Level.KERNEL_IR, lambda: format_kernel(launch.kernel))
    report(Level.SOURCE, lambda: code)
