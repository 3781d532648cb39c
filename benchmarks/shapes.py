"""One call at each of many growing sizes, in a fresh process, after an untimed call at another size.

The transformer and the LSTM take lengths 8 to 107, and the U-Net 20 pictures from 64x80 to 368x384.
Kernlet starts with an empty cache.
"""

import argparse
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import median

from benchmarks.__main__ import model_among, positive_integer
from benchmarks.cases import FREE_EXTENTS, Call, Case
from benchmarks.engines import ENGINES, load_onnxruntime
from benchmarks.fresh import Run, interleave, load_kernlet, median_and_ratio, run_fresh
from benchmarks.processes import prepare
from benchmarks.report import machine, table, three_digits

ROUTES = {"kernlet": (load_kernlet, "keras"), "onnxruntime": (load_onnxruntime, "onnx")}


def race(case: Case, threads: int, rounds: int) -> Iterator[list[str]]:
    """A row for each engine."""
    calls = case.calls()

    def run_engines(calls: Sequence[Call], rounds: int) -> dict[str, list[Run]]:
        contenders = {
            name: partial(run_fresh, load, case.converted_file(form), calls, threads)
            for name, (load, form) in ROUTES.items()
        }
        return interleave(contenders, rounds)

    run_engines(calls[:2], 1)  # Fills Python's cache of bytecode and the system's of files.
    runs = run_engines(calls, rounds)
    largest = run_engines(calls[-1:], rounds) if case.name == "unet" else {}
    seconds = {name: [run.later_calls for run in runs[name]] for name in runs}
    for name in runs:
        peaks = [run.mebibytes for run in runs[name]]
        alone = [run.mebibytes for run in largest[name]] if largest else None
        yield [
            *(case.name, str(threads), ENGINES[name].title),
            *median_and_ratio(seconds[name], seconds["onnxruntime"]),
            *median_and_ratio(peaks, alone),
            three_digits(median(alone)) if alone else "-",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=model_among(FREE_EXTENTS), metavar="MODEL", help=", ".join(FREE_EXTENTS)
    )
    parser.add_argument("--threads", nargs="+", type=positive_integer, default=[1, 2], help="default: 1 2")
    parser.add_argument("--rounds", type=positive_integer, default=5, help="default: %(default)s")
    arguments = parser.parse_args()

    rows = []
    for case in arguments.models or map(Case, FREE_EXTENTS):
        prepare(case, ["onnx"])
        for threads in arguments.threads:
            print(f"Racing {case.name}, threads={threads}", file=sys.stderr)
            rows += race(case, threads, arguments.rounds)
    header = ["Model", "Threads", "Engine", "Seconds", "Ratio", "Peak MiB", "Ratio", "Largest alone, MiB"]
    legend = (
        f"The median of {arguments.rounds} rounds. The time's ratio is to ONNX Runtime, and the memory's "
        "to a process that runs only the largest size, so lower is better."
    )
    print(table(header, rows), legend, machine(), sep="\n\n")


if __name__ == "__main__":
    main()
