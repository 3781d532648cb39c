"""What users of other runtimes report as wrong, with the right values.

Masks, state and gates are in keras/test_sequences.py, and faults of files in formats/.
"""

import itertools
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from tests.compiler.harness import on_gpu
from tests.formats.writing import functional, hdf5, layer
from tests.tfjs.writing import node, placeholder, write_model
from tests.tiny_models import DIGITS, tiny

NINE = np.arange(1, 10).reshape(1, 3, 3, 1)
on_every_backend = pytest.mark.parametrize(
    "backend", ["reference", "cpu", "wasm", on_gpu("webgpu"), on_gpu("cuda")]
)


def one_layer(kind, shape, backend, version="2.15.0", **settings):
    config = functional({"x": shape}, [(layer(kind, "y", **settings), ["x"])], ["y"])
    return kl.load(hdf5({}, config, keras_version=version), backend=backend)


def one_op(folder, op, shape, backend, size=None, **attributes):
    nodes = [placeholder("x", shape), node("y", op, ["x", "size"] if size else ["x"], **attributes)]
    nodes.append(node("size", "Const", dtype={"type": "DT_INT32"}))
    write_model(folder, {"node": nodes}, {"size": np.int32(size or 0)})
    return kl.load(folder, backend=backend, outputs="y")


@on_every_backend
@pytest.mark.parametrize(("version", "expected"), [("2.15.0", 0.7), ("3.0.0", 2 / 3)])
def test_hard_sigmoid_has_the_slope_of_its_keras(backend, version, expected):
    model = one_layer("Activation", [1], backend, version, activation="hard_sigmoid")
    assert_allclose(model.predict([[1]]), expected, rtol=1e-6)


@on_every_backend
def test_bilinear_up_sampling(backend):
    model = one_layer("UpSampling2D", [3, 3, 1], backend, size=[2, 2], interpolation="bilinear")
    assert_allclose(model.predict(NINE)[0, 0, :, 0], [1, 1.25, 1.75, 2.25, 2.75, 3], rtol=1e-6)


@on_every_backend
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"half_pixel_centers": {"b": True}}, [1, 1.25, 1.75, 2.25, 2.75, 3]),
        ({"align_corners": {"b": True}}, [1, 1.4, 1.8, 2.2, 2.6, 3]),
        ({}, [1, 1.5, 2, 2.5, 3, 3]),
    ],
)
def test_each_bilinear_resize(tmp_path, backend, attributes, expected):
    model = one_op(tmp_path, "ResizeBilinear", NINE.shape, backend, [6, 6], **attributes)
    assert_allclose(model.predict(NINE)[0, 0, :, 0], expected, rtol=1e-6)


@on_every_backend
@pytest.mark.parametrize(
    ("op", "formula", "low", "high"),
    [
        ("Cos", np.cos, 1e9, 2e9),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), -100, 100),
        ("Tanh", np.tanh, 1e-6, 1e-5),
    ],
)
def test_extreme_arguments_keep_their_digits(tmp_path, backend, op, formula, low, high):
    model = one_op(tmp_path, op, [None], backend)
    for size in 1, 3, 5, 17:
        x = np.linspace(low, high, size, dtype="float32")
        assert_allclose(model.predict(x), formula(x.astype(float)), rtol=1e-6, atol=2e-38)


def run_python(program, *arguments):
    return subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)


def test_memory_stays_flat_over_many_calls_and_batch_sizes():
    program = """import gc, resource, sys, numpy as np, kernlet as kl
model, x = kl.load(sys.argv[1]), np.ones((1200, 3), "float32")
for sizes in range(2, 200), [1] * 100_000 + list(range(200, 1200)):
    for size in sizes:
        assert model.predict(x[:size]).sum() == 6 * size
    gc.collect()
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"""
    before, after = map(int, run_python(program, tiny("double_in_fours")).split())
    assert after < 1.05 * before


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_several_models_start_no_more_threads_than_are_allowed():
    program = """import os, sys, threading, numpy as np, kernlet as kl
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
for model in [kl.load(sys.argv[1]) for _ in range(3)]:
    model.predict(np.zeros((512, 8, 8, 1)))
print(threading.active_count())"""
    assert run_python(program, DIGITS / "digits.keras") == "1\n"


def test_a_long_chain_takes_time_in_proportion():
    def seconds(length):
        names = [f"step_{index}" for index in range(length + 1)]
        steps = [
            (layer("Dense", name, units=1, activation="relu"), [before])
            for before, name in itertools.pairwise(names)
        ]
        weights = {name: {"kernel": np.ones((1, 1)), "bias": np.ones(1)} for name in names[1:]}
        file = hdf5(weights, functional({names[0]: [1]}, steps, names[-1:]), keras_version="2.15.0")
        start = time.process_time()
        assert kl.load(file, threads=1).predict([[0]]) == length
        return time.process_time() - start

    seconds(5)  # imports
    short = seconds(500)
    assert seconds(5000) < 15 * short
