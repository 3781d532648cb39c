"""Simulate the runner on many cores, from each launch's units and its time on one thread.

It follows the leader's posts, the claims and the count of finished units, each a trip between cores. It knows
nothing of shared caches or of memory's bandwidth, so its speed-ups are upper bounds. Loops that would run
side by side, as a recurrent layer's two directions do, are counted one after the other.
"""

import argparse
import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

import kernlet
from benchmarks.__main__ import model_among
from benchmarks.cases import GROUPS, MODELS, Case
from benchmarks.processes import prepare
from benchmarks.report import table
from kernlet.backends.cpu.backend import CpuBackend
from kernlet.compiler.pipeline import lower, optimized
from kernlet.compiler.simd.runner import NEIGHBOURS
from kernlet.engine.tracing import trace

CORES = (2, 16, 64)
TRIP = 80e-9  # seconds for a cache line to move between cores: an assumption
POST = TRIP / 8  # the leader's stores to the shares overlap
PROFILES = 5


class Job(NamedTuple):
    seconds: float  # of one call
    calls: int
    units: int  # 1 unless it is shared out


def launch_seconds(job: Job, cores: int) -> float:
    if (shares := min(cores, job.units)) == 1:
        return job.seconds
    left = [job.units * (owner + 1) // shares - job.units * owner // shares for owner in range(shares)]
    # The moment, the thread, which of its shares it is at, and whether it has done any of that one.
    events = [
        (POST * (thread or shares) + 2 * TRIP * bool(thread), thread, 0, False) for thread in range(shares)
    ]
    heapq.heapify(events)
    counted = finished = 0.0
    while events:
        now, thread, turn, has_worked = heapq.heappop(events)
        if left[owner := (thread + turn) % shares]:
            left[owner] -= 1
            heapq.heappush(events, (now + TRIP * bool(turn) + job.seconds / job.units, thread, turn, True))
            continue
        if has_worked:
            now = counted = max(now, counted) + TRIP
        if turn + 1 < (min(shares, NEIGHBOURS) if thread else shares):
            heapq.heappush(events, (now + TRIP, thread, turn + 1, False))
        elif not thread:
            finished = now
    return max(finished, counted + TRIP)


def row(case: Case) -> Iterator[str]:
    prepare(case, [])
    x, model, backend = np.load(case.input_file), kernlet.load(case.keras_file), CpuBackend()
    graph = trace(lambda x: [model(x)], [(x.shape, x.dtype)])
    program, executable = (
        lower(optimized(graph, backend.target).graph, backend.target),
        backend.compile(graph),
    )
    launches = [launch for launch in program.launches() if launch.units]
    profiles = zip(*(executable.profile([x]) for _ in range(PROFILES)), strict=True)
    jobs = [
        Job(
            min(step.seconds for step in steps) / steps[0].calls,
            steps[0].calls,
            launch.units if launch.parallel else 1,
        )
        for launch, steps in zip(launches, profiles, strict=True)
    ]
    alone, *together = (sum(launch_seconds(job, cores) * job.calls for job in jobs) for cores in (1, *CORES))
    scratch = max(launch.kernel.scratch_floats for launch in launches) * 4
    yield from (case.name, *(f"{alone / seconds:.1f}x" for seconds in together))
    yield from (f"{size / 2**20:.2f} MiB" for size in (program.arena_bytes, scratch))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scaling", description=__doc__)
    names = [name for group in GROUPS.values() for name in group]
    parser.add_argument("models", nargs="*", type=model_among(names), metavar="MODEL")
    rows = [list(row(case)) for case in parser.parse_args().models or map(Case, MODELS)]
    print(table(["Model", *(f"{cores} cores" for cores in CORES), "Arena", "Scratch for each thread"], rows))


if __name__ == "__main__":
    main()
