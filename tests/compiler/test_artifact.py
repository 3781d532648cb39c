"""An Artifact is data: it survives its file format, and runs without the compiler."""

import subprocess
import sys

import numpy as np
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.compiler.pipeline import optimized
from kernlet.engine.control import scan
from kernlet.runtime.artifact import from_bytes, source_of, to_bytes
from tests.compiler.harness import backend, dot_tolerance, floats, graph_of

RUN = """
import pathlib, sys
import numpy as np

from kernlet.runtime.artifact import from_bytes, source_of
from kernlet.runtime.cpu.executable import CpuExecutable
from kernlet.runtime.cpu.library import CODE, Library
from kernlet.runtime.cpu.weights import load_weights

folder = pathlib.Path(sys.argv[1])
artifact = from_bytes((folder / "model").read_bytes())
library = Library(artifact.code[CODE])
weights = load_weights(artifact, [source_of(np.load(folder / "weights.npy"))], library, 1)
executable = CpuExecutable(artifact, weights, library, 1)
np.save(folder / "y.npy", executable.run([np.load(folder / "x.npy")])[0])
print(*sorted({name.split(".")[1] for name in sys.modules if name.startswith("kernlet.")}))
"""


def built(function, x, target="avx2"):
    return backend(target).build(optimized(graph_of(function, x), backend(target).target).graph, 1)


def test_a_saved_artifact_runs_without_the_compiler(rng, tmp_path):
    x, weights, bias = floats(rng, 300, 40), floats(rng, 40, 32), floats(rng, 32)

    def running_sums(x):
        rows = kl.tanh(x @ weights + bias)
        return scan(lambda sums, row: ([sums[0] + row[0]],) * 2, [rows[0] * 0], [rows])[1]

    (tmp_path / "model").write_bytes(to_bytes(built(running_sums, x)))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "weights.npy", weights)
    command = [sys.executable, "-c", RUN, tmp_path]
    assert subprocess.check_output(command, text=True).split() == ["runtime", "support"]
    expected = np.tanh(x.astype(float) @ weights + bias).cumsum(0)
    assert_allclose(np.load(tmp_path / "y.npy"), expected, atol=300 * dot_tolerance(40))


def test_every_backend_runs_a_saved_artifact_on_the_weights_that_it_is_given(target, rng):
    x, first, second = floats(rng, 3, 256), floats(rng, 256, 256), floats(rng, 256, 256)
    content = to_bytes(built(lambda x: kl.tanh(x @ first), x, target))
    assert len(content) < first.nbytes / 4
    load = backend(target).link(from_bytes(content), 1)
    for weights in first, second:
        assert_allclose(load([source_of(weights)]).run([x])[0], np.tanh(x @ weights), atol=dot_tolerance(256))
