"""A fresh process that imports only NumPy and one engine, loads a model and answers some calls.

Its program is the source of two functions, the engine's loader and `answer_calls`, since importing this
package would add to its time and its memory. They may use no global but `os`, `sys`, `time` and `np`.
"""

import inspect
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.cases import TOLERANCE, Array, Call, load_arrays, relative_error, save_arrays
from benchmarks.engines import Predict
from benchmarks.report import three_digits

Loader = Callable[[Path, Array, int], Predict]

PROGRAM = """
from __future__ import annotations
import os, sys, time
import numpy as np
{sources}
answer_calls({loader}, *sys.argv[1:])
"""


def load_kernlet(path: Path, x: Array, threads: int) -> Predict:
    """Unlike the races' loader, it makes no call of its own to look for host steps."""
    import kernlet

    return kernlet.load(path, backend="cpu", threads=threads).predict


def answer_calls(load: Loader, model: str, threads: str, inputs: str, answers: str) -> None:
    """Print when each call began and ended, then the peak KiB. It holds one input and answer at a time."""
    predict, moments = None, []
    with open(inputs, "rb") as source, open(answers, "wb") as sink:  # noqa: PTH123
        while source.peek(1):
            x = np.load(source)
            predict = predict or load(model, x, int(threads))
            start = time.perf_counter()
            answer = np.asarray(predict(x))
            moments += start, time.perf_counter()
            np.save(sink, answer)
    # Not ru_maxrss, which starts from the parent's. Only Linux has this file.
    try:
        with open("/proc/self/status") as status:  # noqa: PTH123
            peak = status.read().partition("VmHWM:")[2].split()[0]
    except FileNotFoundError:
        peak = "nan"
    print(*moments, peak)


@dataclass(frozen=True)
class Run:
    first_answer: float  # Seconds from the process's start.
    later_calls: float  # Seconds, all together.
    mebibytes: float  # The most that was resident.


def run_fresh(
    load: Loader, model: Path, calls: Sequence[Call], threads: int, cache: Path | None = None
) -> Run:
    """Wait for the process to end, and check its answers. Kernlet's cache is empty unless one is given."""
    sources = inspect.getsource(load) + inspect.getsource(answer_calls)
    program = PROGRAM.format(sources=sources, loader=load.__name__)
    with tempfile.TemporaryDirectory() as folder:
        inputs, answers = Path(folder, "inputs"), Path(folder, "answers")
        save_arrays(inputs, (x for x, _ in calls))
        arguments = ["-c", program, model, threads, inputs, answers]
        start = time.perf_counter()  # All processes share this clock.
        output = run_python(arguments, cache or Path(folder, "cache"), f"{load.__name__} on {model.name}")
        for answer, (x, expected) in zip(load_arrays(answers), calls, strict=True):
            if (error := relative_error(answer, expected)) > TOLERANCE:
                raise SystemExit(f"{load.__name__} on {model.name} is off by {error:.1e} at shape {x.shape}")
    *moments, kibibytes = map(float, output.splitlines()[-1].split())
    begun, ended = np.reshape(moments, (-1, 2)).T
    return Run(ended[0] - start, (ended - begun)[1:].sum(), kibibytes / 1024)


def run_python(arguments: Sequence[object], cache: Path, purpose: str) -> str:
    # Without bytecode on disk, every engine would mostly be timed at compiling Python.
    settings = os.environ | {"KERNLET_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    process = subprocess.run(command, env=settings, capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{purpose} ended with status {process.returncode}:\n{process.stderr}")
    return process.stdout


def interleave(contenders: Mapping[str, Callable[[], Run]], rounds: int) -> dict[str, list[Run]]:
    """Shuffled, so that no contender always follows the same one."""
    runs: dict[str, list[Run]] = {name: [] for name in contenders}
    shuffler = random.Random(0)
    for _ in range(rounds):
        for name in shuffler.sample(list(runs), len(runs)):
            runs[name].append(contenders[name]())
    return runs


def median_and_ratio(own: Sequence[float], peer: Sequence[float] | None) -> list[str]:
    """Two cells. Figures are compared within a round, so drift cancels."""
    ratio = "-" if peer is None else f"{np.median(np.divide(own, peer)):.2f}x"
    return [three_digits(np.median(own)), ratio]
