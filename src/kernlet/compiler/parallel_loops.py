"""Loops that do not depend on each other, such as the two directions of a recurrent layer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kernlet.compiler.program import Section
from kernlet.compiler.views import Buffer


def gather_loops(sections: Iterable[Section]) -> list[Section]:
    """Each such loop moves up to the one before it, and what lay between them goes first."""
    gathered: list[Section] = []
    for section in sections:
        loops = [group for group in side_by_side(gathered) if group[0].repeats] if section.repeats else []
        if loops:
            start = max(place for place, other in enumerate(gathered) if other is loops[-1][0])
            between = gathered[start + len(loops[-1]) :]
            if _are_independent(loops[-1], [*between, section]):
                gathered[start:] = [*between, *loops[-1], replace(section, is_concurrent=True)]
                continue
        gathered.append(section)
    return gathered


def side_by_side(sections: Iterable[Section]) -> list[list[Section]]:
    """In groups that may each run at once."""
    groups: list[list[Section]] = []
    for section in sections:
        if not section.is_concurrent:
            groups.append([])
        groups[-1].append(section)
    return groups


def _are_independent(some: Sequence[Section], others: Sequence[Section]) -> bool:
    (touched, written), (others_touched, others_written) = _uses(some), _uses(others)
    return written.isdisjoint(others_touched) and others_written.isdisjoint(touched)


def _uses(sections: Sequence[Section]) -> tuple[set[Buffer], set[Buffer]]:
    """The buffers that they touch, and those that they write."""
    uses = [
        (view.buffer, memory.access)
        for section in sections
        for launch in section.launches
        for view, memory in zip(launch.views, launch.kernel.memories, strict=True)
    ]
    return {buffer for buffer, _ in uses}, {buffer for buffer, access in uses if access != "read"}
