"""Each recorded model gives what TensorFlow gave, in the same dtypes."""

import re

import numpy as np
import pytest

import kernlet as kl
from kernlet.formats.tensorflow.dialect import TENSORFLOW
from kernlet.formats.tensorflow.files.messages import parse
from kernlet.formats.tensorflow.interpreter import BUILT_IN
from kernlet.formats.tensorflow.ops.picture_files import DECODE_AND_RESIZE
from kernlet.formats.tensorflow.ops.resources import HIDDEN_WRITE
from kernlet.runtime.model.strings import encoded
from tests.tensorflow.recording import recorded_cases, unpack
from tests.tfjs.test_ops import CASES as TFJS_CASES
from tests.tfjs.test_unrecorded_ops import RANDOM_OPS


def check(model, calls):
    for inputs, expected in calls:
        results = model.predict(inputs)
        results = results if isinstance(results, tuple) else {next(iter(expected)): results}
        for name, want in expected.items():
            if want.dtype.kind in "fc":
                scale = np.abs(want[np.isfinite(want)]).max(initial=0)
                np.testing.assert_allclose(results[name], want, 1e-4, 2e-6 * scale, err_msg=name, strict=True)
            else:
                got = encoded(results[name]) if want.dtype == object else results[name]
                np.testing.assert_array_equal(got, want, name, strict=True)


@pytest.mark.parametrize("case", list(recorded_cases()))
def test_it_gives_what_tensorflow_gave(tmp_path, case):
    folder, calls = unpack(case, tmp_path)
    check(kl.load(folder), calls)


def test_every_op_is_recorded(tmp_path):
    """By TensorFlow, or by TF.js."""
    texts = "".join((case / "model.json").read_text(encoding="utf-8") for case in TFJS_CASES.values())
    found = set(re.findall(r'"op": "(\w+)"', texts))
    for path in (path for case in recorded_cases() for path in unpack(case, tmp_path)[0].rglob("*.pb")):
        content = path.read_bytes()
        is_saved = path.name == "saved_model.pb"
        graph = parse("SavedModel", content).meta_graphs[0].graph_def if is_saved else parse("Graph", content)
        found |= {
            x.op for nodes in (graph.node, *(f.node_def for f in graph.library.function)) for x in nodes
        }
    assert {*TENSORFLOW.ops, *BUILT_IN} - found <= {*RANDOM_OPS, HIDDEN_WRITE, DECODE_AND_RESIZE}
