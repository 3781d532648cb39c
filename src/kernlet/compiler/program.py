"""A Program: a graph as launches of kernels that are still IR, with its memory plan."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from kernlet.compiler.ir.nodes import Kernel
from kernlet.compiler.views import Buffer, View
from kernlet.graph.extents import least, typical
from kernlet.runtime.artifact import Span, Summary
from kernlet.support.text import printable


@dataclass(frozen=True, eq=False)
class Launch:
    """A kernel with its arguments. Its units may run in any order, and at once."""

    kernel: Kernel
    views: tuple[View, ...]  # where each of the kernel's memories starts
    extents: tuple[int, ...]
    units: int
    parallel: int  # 1 if there is enough work to pay for other threads
    label: str
    layers: tuple[str, ...]
    flops: int

    def summary(self) -> Summary:
        touched: dict[Buffer, int] = defaultdict(int)
        for view in set(self.views):
            touched[view.buffer] += math.prod(x.extent for x in view.axes if x.stride) * view.dtype.itemsize
        return Summary(
            self.label, self.layers, self.flops, sum(least(x.size, size) for x, size in touched.items())
        )


@dataclass(frozen=True)
class Section:
    """Launches that run in order, `steps` times over."""

    launches: list[Launch]
    steps: int = 1
    is_concurrent: bool = False  # it may run at the same time as the section before it
    is_looped: bool = False  # a jump may lead back to it

    @property
    def repeats(self) -> bool:
        return self.steps != 1


@dataclass(frozen=True)
class Program:
    packing: dict[Buffer, Launch]  # what fills each buffer of packed weights, once
    sections: list[Section]
    inputs: list[View]  # contiguous, like the outputs
    outputs: list[View]
    error: View | None  # an int32 in which a kernel reports a Failure
    jump: View | None  # an int32 that a section may set, to skip that many sections after it, or go back
    offsets: dict[Buffer, int]  # in the arena
    arena_bytes: int

    def launches(self) -> Iterator[Launch]:
        for section in self.sections:
            yield from section.launches

    def spans(self) -> list[Span]:
        """One for each section."""
        ends = itertools.pairwise(itertools.accumulate((len(x.launches) for x in self.sections), initial=0))
        return [(*pair, 0, section.steps) for pair, section in zip(ends, self.sections, strict=True)]


def format_program(program: Program) -> str:
    packed = sum(buffer.size for buffer in program.packing)
    lines = [f"program: {typical(program.arena_bytes):,} bytes of arena, {packed:,} of packed weights"]
    for section in program.sections:
        if section.repeats:
            lines.append(f"  {section.steps} times{', beside that' * section.is_concurrent}:")
        for launch in section.launches:
            units = f"{typical(launch.units)} {'parallel' if typical(launch.parallel) else 'serial'} units"
            text = f"{launch.kernel.name} [{launch.label}] {units} {printable(', '.join(launch.layers))}"
            lines.append(("  " if section.steps == 1 else "    ") + text)
    return "\n".join(lines)
