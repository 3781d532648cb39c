"""Kernlet against itself: two threads beside a busy process, and ten times the work."""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import kernlet
from benchmarks.__main__ import positive_integer
from benchmarks.cases import MODELS, Case
from benchmarks.processes import SPAWN, prepare, wait_until_idle
from benchmarks.report import duel, machine, table

TURN_SECONDS = 0.3  # many of the scheduler's slices, so that a turn includes the stalls that they cause
GROWTH = (
    ("batch", "pictures", (2, 224, 224, 3), (20, 224, 224, 3)),
    ("pixels", "pictures", (1, 224, 224, 3), (1, 708, 708, 3)),
    ("steps", "sequences", (1, 100, 64), (1, 1000, 64)),
)


def mean_seconds(call: Callable[[], object]) -> float:
    call()
    start, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < TURN_SECONDS:
        call()
        calls += 1
    wait_until_idle()
    return seconds / calls


def race(calls: list[Callable[[], object]], rounds: int) -> list[str]:
    return duel(lambda side: mean_seconds(calls[side]), rounds)[0]


def beside_a_busy_process(rounds: int) -> str:
    rows = []
    for case in map(Case, MODELS):
        prepare(case, [])
        x = np.load(case.input_file)
        calls = [partial(kernlet.load(case.keras_file, threads=threads).predict, x) for threads in (1, 2)]
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                rows.append([case.name, *race(calls, rounds)])
            finally:
                busy.kill()
    return table(["Model", "1 thread", "2 threads", "Time on 2 over time on 1"], rows)


def save_models_of_any_size(folder: Path) -> None:
    import keras

    from benchmarks.models import lstm

    keras.applications.MobileNetV2(weights=None, include_top=False).save(folder / "pictures.keras")
    keras.Sequential([keras.Input((None, 64)), *lstm().layers]).save(folder / "sequences.keras")


def ten_times_the_work(rounds: int) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        builder = SPAWN.Process(target=save_models_of_any_size, args=[Path(folder)])
        builder.start()
        builder.join()
        for name, model, *shapes in GROWTH:
            for threads in 1, 2:
                path = Path(folder, f"{model}.keras")
                calls, sizes = zip(*(warmed_up(path, shape, threads) for shape in shapes), strict=True)
                rows.append([name, str(threads), *race(list(calls), rounds), f"{sizes[1] / sizes[0]:.1f}x"])
    return table(["Ten times the", "Threads", "Small", "Large", "Time", "Memory"], rows)


def warmed_up(path: Path, shape: tuple[int, ...], threads: int) -> tuple[Callable[[], object], int]:
    """A call on one batch of that shape, and the bytes that the model holds for it, beside its weights."""
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    first, model = (kernlet.load(path, threads=threads) for _ in range(2))
    first.predict(x, len(x))  # the second model shares the weights that this one packs
    tracemalloc.start()
    result = model.predict(x, len(x))
    size = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    del result
    return partial(model.predict, x, len(x)), size


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.strain", description=__doc__)
    parser.add_argument("--rounds", type=positive_integer, default=6, help="default: %(default)s")
    rounds = parser.parse_args().rounds
    print(beside_a_busy_process(rounds), ten_times_the_work(rounds), machine(), sep="\n\n")


if __name__ == "__main__":
    main()
