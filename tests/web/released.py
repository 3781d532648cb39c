"""Exports released models, and compares them in Node, and some in Chromium, with their recorded outputs.

python -m tests.web.released SHARED    # a folder with models/ and check_models.py
"""

import json
import runpy
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import kernlet as kl
from tests.web.runtimes import chromium, in_node, in_page, predictions

IN_CHROMIUM = ("teachable_tfjs", "blazeface", "k2_bilstm_flight")
WITH_HOST_STEPS = ("handtrack_ssd",)


def check(folder, rules, browser, bundle):
    """A line for each run, with whether it passed."""
    meta = json.loads((folder / "meta.json").read_bytes())
    with np.load(folder / "golden.npz") as golden:
        inputs, expected = (
            [golden[key] for key in golden if key.startswith(role)] for role in ("in:", "out:")
        )
    model = kl.load(folder / meta["entry"], weights=folder / meta["weights"] if "weights" in meta else None)
    pairs = zip(model.inputs, inputs, strict=True)
    try:
        kl.export(
            model, bundle, {spec.name: x for spec, x in pairs if spec.shape is None or None in spec.shape[1:]}
        )
    except kl.UnsupportedError as refusal:
        yield folder.name in WITH_HOST_STEPS, "refused:" + " ".join(str(refusal).splitlines()[1:2])
        return
    runs = [("Node", in_node, {"threads": threads}) for threads in (1, 2)]
    if folder.name in IN_CHROMIUM:
        choices = {"threads": 1}, {"threads": 2}, {"backend": "webgpu"}
        runs += [("Chromium", partial(in_page, browser), options) for options in choices]
    for name, run, options in runs:
        results, facts = predictions(run, bundle, inputs, inputs, **options)
        error = np.max(
            [
                rules["difference"](got.astype(want.dtype), want, meta, None)
                for outputs in results
                for got, want in zip(outputs.values(), expected, strict=True)
            ]
        )
        passed = error <= meta.get("tolerance", rules["TOLERANCE"]) and options.items() <= facts.items()
        yield passed, f"{name}, {facts['variant']}: error {error:.1e}"


def main(shared):
    rules, failures = runpy.run_path(str(shared / "check_models.py")), 0
    with chromium() as browser, tempfile.TemporaryDirectory() as bundle:
        for golden in sorted(shared.glob("models/*/golden.npz")):
            for passed, text in check(golden.parent, rules, browser, Path(bundle)):
                print(f"{'ok  ' if passed else 'FAIL'} {golden.parent.name:26} {text}", flush=True)
                failures += not passed
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
