"""A step of training with Adam: Kernlet's `fit` against Keras's on TensorFlow and on JAX, and a PyTorch loop.

Each engine has its own process, on the same cores, and they take turns at short epochs.
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.__main__ import positive_integer
from benchmarks.processes import SPAWN, confine_to_cores, log_to, wait_until_idle
from benchmarks.report import machine, table, three_digits
from benchmarks.training.engines import ENGINES, Epoch
from benchmarks.training.models import BATCHES, MAIN, build, data_of, file_of

STEPS = 12  # in a turn
TOLERANCE = 5e-3  # of the first epoch's loss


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
        firsts = [process.submit(_turn, engine, name, threads) for engine, process in processes.items()]
        losses = {engine: first.result().loss for engine, first in zip(engines, firsts, strict=True)}
        if np.ptp(list(losses.values())) > TOLERANCE:
            raise SystemExit(f"the engines do not train the same {name}. Their losses are {losses}.")
        for engine in (x for _ in range(rounds) for x in shuffler.sample(engines, len(engines))):
            turns[engine].append(processes[engine].submit(_turn, engine, name, threads).result())
    return turns


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.training", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=BATCHES, default=MAIN, help="default: %(default)s")
    parser.add_argument("--peers", nargs="+", choices=list(ENGINES)[1:], default=list(ENGINES)[1:])
    parser.add_argument("--threads", nargs="+", type=positive_integer, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=positive_integer, default=7, help="default: %(default)s")
    arguments = parser.parse_args()
    for name in (name for name in arguments.models if not file_of(name).exists()):
        with ProcessPoolExecutor(1, SPAWN) as builder:
            builder.submit(build, name).result()

    engines = ["Kernlet", *arguments.peers]
    for threads in arguments.threads:
        rows, ratios = [], []
        for name in arguments.models:
            turns = race(name, threads, engines, arguments.rounds)
            seconds = {engine: [turn.seconds for turn in turns[engine]] for engine in engines}
            by_peer = {x: np.median(np.divide(seconds[x], seconds["Kernlet"])) for x in arguments.peers}
            ratios.append(by_peer[fastest := min(by_peer, key=by_peer.__getitem__)])
            times = (three_digits(np.median(seconds[engine]) * 1e3) for engine in engines)
            peaks = (f"{turns[engine][-1].peak:,.0f}" for engine in ("Kernlet", fastest))
            rows.append([name, *times, f"{ratios[-1]:.2f}x", *peaks])
        print(table(["Model", *engines, "Ratio", "Kernlet, MiB", "Fastest peer, MiB"], rows), end="\n\n")
        mean = np.exp(np.log(ratios).mean())
        print(f"Milliseconds on {threads} thread(s). The geometric mean is {mean:.2f}x.\n", flush=True)
    print(machine())


if __name__ == "__main__":
    main()
