"""The memory plan: buffers that are never alive together share bytes of one arena."""

import graphlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from kernlet.compiler.parallel_loops import side_by_side
from kernlet.compiler.program import Section
from kernlet.compiler.views import Buffer, View
from kernlet.graph.extents import is_symbolic, most, typical
from kernlet.runtime.artifact import ALIGNMENT, aligned


class Lifetime(NamedTuple):
    buffer: Buffer
    first: int  # moments, both included
    last: int


def lifetimes(sections: Sequence[Section], inputs: Iterable[View], outputs: Iterable[View]) -> list[Lifetime]:
    """Of the arena's buffers, in the order of their first use."""
    moments = [list(inputs)]
    for is_looped, run in itertools.groupby(sections, lambda section: section.is_looped):
        for group in [list(run)] if is_looped else side_by_side(run):
            uses = [list(launch.views) for section in group for launch in section.launches]
            # What a loop touches may be wanted again by its next step.
            is_loop = is_looped or group[0].repeats
            moments += [[view for views in uses for view in views]] if is_loop else uses
    moments.append(list(outputs))
    first: dict[Buffer, int] = {}
    last: dict[Buffer, int] = {}
    for moment, views in enumerate(moments):
        for view in views:
            first.setdefault(view.buffer, moment)
            last[view.buffer] = moment
    return [Lifetime(buffer, first[buffer], last[buffer]) for buffer in first if buffer.in_arena]


def share_bytes(lives: Sequence[Lifetime]) -> tuple[dict[Buffer, int], int]:
    """Each buffer takes the lowest gap that it fits, which is also the likeliest to be in cache.

    With free extents, that settles which of two buffers lies above the other. Each then rests on those below.
    """
    sizes = {life.buffer: typical(life.buffer.size) for life in lives}
    offsets: dict[Buffer, int] = {}
    below: dict[Buffer, list[Buffer]] = {buffer: [] for buffer in sizes}
    alive: list[Lifetime] = []  # by offset
    for life in lives:
        alive, start, place = [other for other in alive if other.last >= life.first], 0, 0
        for other, _, _ in alive:
            if start + sizes[life.buffer] <= offsets[other]:
                break
            start, place = max(start, aligned(offsets[other] + sizes[other])), place + 1
        offsets[life.buffer] = start
        alive.insert(place, life)
        for lower, upper in itertools.pairwise(alive[max(place - 1, 0) : place + 2]):
            below[upper.buffer].append(lower.buffer)
    if is_symbolic(*(buffer.size for buffer in sizes)):
        for buffer in graphlib.TopologicalSorter(below).static_order():
            offsets[buffer] = _top(below[buffer], offsets)
        under = {lower for buffers in below.values() for lower in buffers}
        return offsets, _top((buffer for buffer in sizes if buffer not in under), offsets)
    return offsets, _top(sizes, offsets)


def _top(buffers: Iterable[Buffer], offsets: Mapping[Buffer, int]) -> int:
    return most(0, *dict.fromkeys(offsets[buffer] + aligned(buffer.size) for buffer in buffers))


def share_blocks(lives: Sequence[Lifetime]) -> tuple[dict[Buffer, int], int]:
    """Buffers either have the same offset or do not overlap, so each offset can be an allocation of its own.

    WebGPU needs that, to let a kernel write one buffer while it binds the others as read-only.
    """
    sizes: list[int] = []
    busy_until: list[int] = []
    blocks: dict[Buffer, int] = {}
    for buffer, first, last in lives:
        free = [block for block, moment in enumerate(busy_until) if moment < first]
        if not free:
            free = [len(sizes)]
            sizes.append(ALIGNMENT)
            busy_until.append(last)
        blocks[buffer] = block = min(
            (abs(typical(sizes[block]) - typical(buffer.size)), block) for block in free
        )[1]
        sizes[block], busy_until[block] = most(sizes[block], aligned(buffer.size)), last
    starts = [0, *itertools.accumulate(sizes)]
    return {buffer: starts[block] for buffer, block in blocks.items()}, starts[-1]
