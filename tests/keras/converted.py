"""Saves models as .keras, and has real Keras 3 predict their recorded outputs from those files.

python -m tests.keras.converted PYTHON                 # the recorded cases. PYTHON has the real libraries
python -m tests.keras.converted PYTHON SHARED/models   # released models. SHARED has check_models.py
"""

import argparse
import io
import json
import re
import runpy
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import kernlet as kl
from tests.formats import test_versions as early
from tests.keras.files import assert_predicts, load, recorded, recorded_arrays
from tests.keras.test_layers import MODELS


def recorded_cases():
    """Each with a way to load it, its inputs, and a judge of outputs that gives a verdict and a remark."""

    def judge(version, case, outputs):
        try:
            assert_predicts(
                SimpleNamespace(predict=lambda x: outputs[0] if len(outputs) == 1 else outputs), version, case
            )
        except AssertionError as problem:
            return False, " ".join(str(problem).split())[:200]
        return True, ""

    for version, case, suffix in MODELS:
        if "custom_" not in case:
            source, inputs = recorded(version, f"{case}.{suffix}"), recorded_arrays(version, case, "in:")
            yield (
                f"{version}-{case}-{suffix}",
                partial(load, source),
                [*inputs.values()],
                partial(judge, version, case),
            )


def early_cases():
    """Those of tests/formats, from Keras on Theano and on TensorFlow 1."""

    def judge(expected, outputs):
        error = max(
            np.abs(got - want).max() / np.abs(want).max() for got, want in zip(outputs, expected, strict=True)
        )
        return error <= 1e-5, f"error {error:.1e}"

    for writer, name in early.CASES:
        with np.load(io.BytesIO(early.recorded(writer, name.replace(".h5", ".npz")))) as arrays:
            inputs, expected = ([arrays[key] for key in arrays if key.startswith(x)] for x in ("in:", "out"))
        yield (
            f"{writer}-{name[:-3]}",
            partial(load, early.recorded(writer, name)),
            inputs,
            partial(judge, expected),
        )


def released_cases(models):
    rules = runpy.run_path(str(models.parent / "check_models.py"))

    def judge(meta, expected, outputs):
        triples = zip(outputs, expected, meta.get("within", [None] * len(expected)), strict=True)
        error = np.max([rules["difference"](got, want, meta, within) for got, want, within in triples])
        return error <= meta.get("tolerance", rules["TOLERANCE"]), f"error {error:.1e}"

    for path in sorted(models.glob("*/golden.npz")):
        meta = json.loads(path.with_name("meta.json").read_bytes())
        options = {key: path.parent / meta[key] for key in ("weights", "custom") if key in meta}
        with np.load(path) as golden:
            inputs, expected = (
                {key: golden[key] for key in golden if key.startswith(x)} for x in ("in:", "out:")
            )
        order = sorted if meta.get("by_name") else list
        opened = partial(load, path.parent / meta["entry"], **options, **meta.get("options", {}))
        yield (
            path.parent.name,
            opened,
            [inputs[key] for key in order(inputs)],
            partial(judge, meta, [expected[key] for key in order(expected)]),
        )


def main(python, models, pattern, folder):
    judges, counts = {}, Counter()

    def report(verdict, name, remark):
        counts[verdict] += 1
        print(f"{verdict:7} {name:36} {remark}", flush=True)

    for name, opened, inputs, judge in (
        released_cases(models) if models else [*recorded_cases(), *early_cases()]
    ):
        if re.search(pattern, name):
            try:
                with warnings.catch_warnings(action="ignore"):
                    opened().save(folder / f"{name}.keras")
            except kl.UnsupportedError as refusal:
                report("refused", name, " ".join(str(refusal).split()))
            else:
                np.savez(folder / f"{name}.in.npz", *inputs)
                judges[name] = judge
    paths = [folder / f"{name}.keras" for name in judges]
    subprocess.run([python, "-P", Path(__file__).with_name("converted_in_keras.py"), *paths], check=True)
    for path, (name, judge) in zip(paths, judges.items(), strict=True):
        with np.load(path.with_suffix(".out.npz")) as results:
            passed, remark = (False, results["error"]) if "error" in results else judge([*results.values()])
        report("ok" if passed else "FAIL", name, remark)
    print(dict(counts))
    return bool(counts["FAIL"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("models", type=Path, nargs="?")
    parser.add_argument("-k", dest="pattern", default="", help="Only the names that match it.")
    parser.add_argument("--folder", type=Path, help="Where to keep the files.")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(given.python, given.models, given.pattern, given.folder or Path(scratch)))
