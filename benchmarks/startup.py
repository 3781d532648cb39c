"""From a process's start to MobileNetV2's first answer: the time and the memory of Kernlet and Keras."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

from benchmarks.__main__ import positive_integer
from benchmarks.cases import TOLERANCE, Case, relative_error
from benchmarks.processes import prepare
from benchmarks.report import machine, table

CASE = Case("mobilenet_v2")
PROGRAM = """
import resource, sys, numpy as np
{load}
answer = np.asarray(predict(np.load(sys.argv[2])))
print(*answer.ravel(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, flush=True)
"""
KERNLET = "import kernlet; predict = kernlet.load(sys.argv[1]).predict"
KERAS = "import keras; predict = keras.saving.load_model(sys.argv[1])"


def first_answer(load: str, cache: str) -> tuple[float, float]:
    """Seconds and MiB. The clock stops at the answer, not at the process's end."""
    command = [sys.executable, "-c", PROGRAM.format(load=load), CASE.keras_file, CASE.input_file]
    # Without bytecode on disk, both sides would mostly be timed at compiling Python.
    settings = os.environ | {"KERNLET_CACHE": cache, "PYTHONDONTWRITEBYTECODE": ""}
    start = time.perf_counter()
    with subprocess.Popen(
        command, env=settings, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        *values, kibibytes = map(float, process.stdout.readline().split())
        seconds = time.perf_counter() - start
    if not relative_error(np.array([values]), np.load(CASE.expected_file)) <= TOLERANCE:
        raise SystemExit(f"a wrong answer from: {load}")
    return seconds, kibibytes / 1024


def one_round() -> list[tuple[float, float]]:
    with tempfile.TemporaryDirectory() as cache:
        return [first_answer(load, cache) for load in (KERAS, KERNLET, KERNLET)]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument("--rounds", type=positive_integer, default=5, help="default: %(default)s")
    rounds = parser.parse_args().rounds
    prepare(CASE, [])
    one_round()  # fills the system's file cache
    seconds, memory = np.transpose([one_round() for _ in range(rounds)])
    rows = [
        [
            name,
            f"{np.median(times):.2f}",
            f"{np.median(sizes):.0f}",
            f"**{np.median(seconds[0] / times):.1f}x**",
        ]
        for name, times, sizes in zip(
            ("Keras", "Kernlet, empty cache", "Kernlet, warm cache"), seconds, memory, strict=True
        )
    ]
    print(table(["Engine", "Seconds", "MiB", "Ratio"], rows), machine(), sep="\n\n")


if __name__ == "__main__":
    main()
