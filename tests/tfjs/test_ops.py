"""Every graph op, against what TensorFlow or TF.js computed."""

import zipfile
from pathlib import Path

import numpy as np
import pytest

from kernlet import formats
from kernlet.backends.registry import start_backend
from kernlet.engine.tracing import trace

RECORDINGS = {
    path.stem: zipfile.Path(path) for path in sorted(Path(__file__).with_name("recordings").glob("*.zip"))
}
CASES = {
    f"{family}/{case.name}": case for family, archive in RECORDINGS.items() for case in archive.iterdir()
}
TOLERANCE = 1e-5  # of each value, and of the largest


def with_objects(array):
    return array.astype(object) if array.dtype.kind == "S" else array


def unpack(case, folder):
    for member in CASES[case].iterdir():
        (folder / member.name).write_bytes(member.read_bytes())
    return folder / "model.json"


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("case", CASES)
def test_matches_tensorflow(case, backend, tmp_path):
    network = formats.read(unpack(case, tmp_path))
    assert network.refusal is None, network.refusal
    with np.load(tmp_path / "arrays.npz") as arrays:
        inputs, expected = (
            [with_objects(arrays[key]) for key in arrays if key.startswith(role)] for role in ("in:", "out:")
        )
        on_host = arrays["on_host"]
    executable = start_backend(backend).compile(trace(network.function, [(x.shape, x.dtype) for x in inputs]))
    for name, got, want in zip(network.output_names, executable.run(inputs), expected, strict=True):
        if want.dtype.kind in "fc":
            largest = np.abs(want[np.isfinite(want)]).max(initial=0)
            np.testing.assert_allclose(got, want, TOLERANCE, TOLERANCE * largest, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(got, want, err_msg=name, strict=True)
    if backend == "cpu" and not on_host:
        assert [step.name for step in executable.profile(inputs) if step.on_host] == []
