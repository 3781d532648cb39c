"""From a process's start to a model's first answer: the time and the peak memory, on all cores."""

import argparse
import os
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from benchmarks.__main__ import model_among, positive_integer
from benchmarks.cases import Array, Case
from benchmarks.engines import Predict, load_litert, load_onnxruntime
from benchmarks.fresh import Run, interleave, load_kernlet, median_and_ratio, run_fresh, run_python
from benchmarks.processes import prepare
from benchmarks.report import machine, table

MODELS = ("small_cnn", "mobilenet_v2", "resnet50")
THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
TITLES = {
    "litert": "LiteRT",
    "onnxruntime": "ONNX Runtime",
    "empty": "Kernlet, empty cache",
    "warm": "Kernlet, warm cache",
    "native": "Kernlet, native export",
    "keras": "Keras",
}
PEER_FORMS = {"litert": "tflite", "onnxruntime": "onnx"}


def load_native(path: Path, x: Array, threads: int) -> Predict:
    folder, name = os.path.split(path)
    sys.path.insert(0, folder)
    return __import__(name).load().predict  # On all cores by default.


def load_keras(path: Path, x: Array, threads: int) -> Predict:
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="-1")
    os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)
    import keras

    return keras.saving.load_model(path)


def export_native(case: Case, package: Path) -> str:
    """Gives a note on the package's size."""
    arguments = ["-m", "kernlet", "export", case.keras_file, package, "--target", "native"]
    run_python(arguments, package.with_name("export_cache"), f"The export of {case.name}")
    files = [path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    size = sum(file.stat().st_size for file in files)
    added = size - 4 * count_parameters(case)
    return f"- The native export of {case.name} is {size:,} bytes: 4 for each parameter, and {added:+,}."


def count_parameters(case: Case) -> int:
    sizes = []
    with zipfile.ZipFile(case.keras_file) as archive, h5py.File(archive.open("model.weights.h5")) as weights:
        weights.visititems(lambda _, item: sizes.append(item.size if isinstance(item, h5py.Dataset) else 0))
    return sum(sizes)


def race(case: Case, names: Sequence[str], rounds: int, package: Path, cache: Path) -> dict[str, list[Run]]:
    run = partial(run_fresh, calls=case.calls(), threads=THREADS)
    contenders = {
        "litert": partial(run, load_litert, case.converted_file("tflite")),
        "onnxruntime": partial(run, load_onnxruntime, case.converted_file("onnx")),
        "empty": partial(run, load_kernlet, case.keras_file),
        "warm": partial(run, load_kernlet, case.keras_file, cache=cache),
        "native": partial(run, load_native, package),
        "keras": partial(run, load_keras, case.keras_file),
    }
    chosen = {name: contender for name, contender in contenders.items() if name in names}
    interleave(chosen, 1)  # Fills the warm cache, Python's of bytecode and the system's of files.
    return interleave(chosen, rounds)


def rows_of(case: Case, runs: dict[str, list[Run]]) -> Iterator[list[str]]:
    seconds = {name: [run.first_answer for run in runs[name]] for name in runs}
    memory = {name: [run.mebibytes for run in runs[name]] for name in runs}
    peer = min(PEER_FORMS.keys() & runs, key=lambda name: np.median(seconds[name]), default=None)
    for name in runs:
        cells = median_and_ratio(seconds[name], seconds.get(peer))
        yield [case.name, TITLES[name], *cells, *median_and_ratio(memory[name], memory.get(peer))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.startup", description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=model_among(MODELS), metavar="MODEL", help=", ".join(MODELS)
    )
    parser.add_argument("--rounds", type=positive_integer, default=5, help="default: %(default)s")
    usual = [name for name in TITLES if name != "keras"]
    parser.add_argument("--contenders", nargs="+", choices=usual, default=usual, help="default: all")
    parser.add_argument("--keras", action="store_true", help="race Keras too")
    arguments = parser.parse_args()
    names = [*arguments.contenders, "keras"] if arguments.keras else arguments.contenders

    rows, notes = [], []
    for case in arguments.models or map(Case, MODELS):
        prepare(case, (form for name, form in PEER_FORMS.items() if name in names))
        print(f"Racing {case.name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            package = Path(folder, case.name)
            if "native" in names:
                notes.append(export_native(case, package))
            rows += rows_of(case, race(case, names, arguments.rounds, package, Path(folder, "cache")))
    legend = (
        f"The median of {arguments.rounds} rounds, at threads={THREADS}. "
        "The ratios are to the faster of LiteRT and ONNX Runtime, so lower is better."
    )
    header = ["Model", "Engine", "Seconds", "Ratio", "Peak MiB", "Ratio"]
    print(table(header, rows), "\n".join([legend, *notes]), machine(), sep="\n\n")


if __name__ == "__main__":
    main()
