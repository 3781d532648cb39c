"""A process imports the layers and ops that its model needs, and no others."""

import subprocess
import sys

import pytest

from tests.formats.samples import SAMPLES
from tests.formats.writing import write
from tests.keras.files import recorded

PACKAGES = ["keras.layers", "keras.ops", "tensorflow.ops"]
SCRIPT = f"""
import sys, kernlet
kernlet.load(sys.argv[1], backend="reference")
print(*(name for name in {PACKAGES} if "kernlet.formats." + name in sys.modules))
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        pytest.param({"model.h5": recorded("3", "ordered.h5")}, ["keras.layers"], id="layers"),
        pytest.param(SAMPLES["tfjs layers"], ["keras.layers"], id="layers for TF.js"),
        pytest.param(SAMPLES["tfjs graph"], ["tensorflow.ops"], id="graph"),
        pytest.param({"model.h5": recorded("2", "graph_nodes.h5")}, PACKAGES, id="graph nodes as layers"),
        pytest.param({"model.h5": recorded("3", "operations.h5")}, PACKAGES, id="operations"),
    ],
)
def test_a_model_imports_only_what_it_needs(tmp_path, files, expected):
    command = [sys.executable, "-c", SCRIPT, write(tmp_path, files)]
    assert subprocess.check_output(command, text=True).split() == expected
