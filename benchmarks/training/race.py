"""One model and one thread count, with the engines taking turns."""

import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.processes import SPAWN, confine_to_cores, log_to, wait_until_idle
from benchmarks.training.engines import ENGINES, Epoch
from benchmarks.training.models import data_of, file_of

STEPS = 12  # in a turn
TOLERANCE = 0.05  # of how far the loss fell from the first epoch to the second


class Turn(NamedTuple):
    loss: float
    seconds: float  # of the median step
    peak: float  # of the whole process, in MiB


@cache
def _loaded(engine: str, name: str, threads: int) -> Epoch:
    log_to(file_of(name).with_suffix(".log"))
    confine_to_cores(threads)
    return ENGINES[engine](name, threads)


def _turn(engine: str, name: str, threads: int) -> Turn:
    loss, ends = _loaded(engine, name, threads)(*data_of(name, STEPS))
    wait_until_idle()
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return Turn(loss, float(np.median(np.diff(ends))), int(peak) / 1024)


def race(name: str, threads: int, engines: list[str], rounds: int) -> dict[str, list[Turn]]:
    shuffler, turns = random.Random(0), {engine: [] for engine in engines}
    with ExitStack() as stack:
        processes = {engine: stack.enter_context(ProcessPoolExecutor(1, SPAWN)) for engine in engines}
        before, after = (
            np.array(
                [x.result().loss for x in [p.submit(_turn, e, name, threads) for e, p in processes.items()]]
            )
            for _ in range(2)
        )
        if not np.ptp(after) < TOLERANCE * (before - after).min():
            raise SystemExit(
                f"the engines do not train the same {name}: losses went from {before} to {after}."
            )
        for engine in (x for _ in range(rounds) for x in shuffler.sample(engines, len(engines))):
            turns[engine].append(processes[engine].submit(_turn, engine, name, threads).result())
    return turns
