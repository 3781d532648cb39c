"""A step of training with Adam: Kernlet's `fit` against Keras's on TensorFlow and on JAX, and a PyTorch loop.

Each engine has its own process, on the same cores, and they take turns at short epochs.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.__main__ import positive_integer
from benchmarks.processes import SPAWN
from benchmarks.report import machine, table, three_digits
from benchmarks.training.engines import ENGINES
from benchmarks.training.models import BATCHES, MAIN, build, file_of
from benchmarks.training.race import race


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
