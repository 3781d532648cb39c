"""Weights have names, and changing one compiles nothing."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.backends.registry import start_backend
from tests.compiler.harness import on_gpu
from tests.tfjs.writing import node, placeholder, write_model
from tests.tiny_models import DIGITS

X = np.float32([[1, -2, 3]])


def affine(folder, **options):
    """x @ matrix * scale + shift, which the passes fold into one product."""
    nodes = [node("product", "MatMul", ["x", "matrix"]), node("scaled", "Mul", ["product", "scale"])]
    weights = {"matrix": np.eye(3), "scale": [2.0, 2, 2], "shift": [1.0, 1, 1]}
    nodes += [placeholder("x", [None, 3]), node("y", "Add", ["scaled", "shift"])]
    return kl.load(
        write_model(folder, {"node": nodes + [node(x, "Const") for x in weights]}, weights), **options
    )


@pytest.mark.parametrize("backend", ["cpu", "wasm", "reference", on_gpu("webgpu"), on_gpu("cuda")])
def test_a_change_is_packed_and_nothing_is_traced_or_compiled(tmp_path, backend):
    model = affine(tmp_path, backend=backend)
    jitted, x = kl.jit(lambda x: model(x) * 10), kl.asarray(X, device=backend)
    for _ in range(2):  # the second call takes a shortcut
        assert (model.predict(X).tolist(), jitted(x).tolist()) == ([[3, -3, 7]], [[30, -30, 70]])
    model.set_weights({"matrix": np.eye(3)[::-1], "scale": [1, 0, -1]})
    with (
        mock.patch("kernlet.backends.compiling.optimized", None),
        mock.patch("kernlet.engine.compiled.trace", None),
        mock.patch.object(start_backend(backend), "build", None, create=True),
    ):
        assert (model.predict(X).tolist(), jitted(x).tolist()) == ([[4, 1, 0]], [[40, 10, 0]])
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == [[4, 1, 0]]


def test_a_scale_that_becomes_infinite_is_no_longer_folded(tmp_path):
    model = affine(tmp_path)
    model.predict(X)
    model.set_weights({"scale": [np.inf, np.inf, 1]})
    assert model.predict(X).tolist() == [[np.inf, -np.inf, 4]]


def test_a_call_never_meets_half_of_a_change(tmp_path):
    model = affine(tmp_path)
    with ThreadPoolExecutor(2) as pool:
        results = pool.map(lambda _: model.predict(X)[0, 0], range(2000))
        for value in range(40):
            model.set_weights({"scale": [value] * 3, "shift": [3 - value] * 3})
    assert set(results) == {3}


def test_a_weight_that_python_code_reads_is_traced_again():
    def first_bias(x, *, layer):
        return kl.full((x.shape[0], 10), float(layer.weights["bias"][0]))

    model = kl.load(DIGITS / "digits.keras", custom={"digit": first_bias})
    for value in 5, 7:
        model.set_weights({"digit/bias": np.full(10, value)})
        for _ in range(2):
            assert_allclose(model.predict(np.zeros((1, 8, 8, 1), np.float32)), value)


def test_a_changed_keras_model_agrees_with_reference():
    x, rng = np.load(DIGITS / "held_out.npz")["pixels"], np.random.default_rng(0)
    model, oracle = (kl.load(DIGITS / "digits.keras", backend=name) for name in ("cpu", "reference"))
    before = model.predict(x)
    for name, array in model.weights.items():
        changed = {name: array * rng.uniform(0.8, 1.2, array.shape)}
        model.set_weights(changed), oracle.set_weights(changed)
        assert_allclose(model.predict(x), oracle.predict(x), atol=1e-5)
    assert np.abs(model.predict(x) - before).max() > 1e-2


def test_weights_change_only_by_a_whole_and_valid_assignment(tmp_path):
    model, given = affine(tmp_path), np.float32([5, 5, 5])
    for weights, message in [
        ({"shift": given, "scael": given}, r"no weight named 'scael'.*'scale'"),
        ({"shift": given, "scale": [1, 2]}, r"weight 'scale' needs shape \(3,\), got \(2,\)"),
        ([given], "takes a dict"),
    ]:
        with pytest.raises(kl.InputError, match=message):
            model.set_weights(weights)
    assert model.weights["shift"].tolist() == [1, 1, 1]
    model.set_weights({"shift": given})
    given[:] = 0
    with pytest.raises(ValueError, match="read-only"):
        model.weights["shift"][:] = 0
    assert model.predict(X).tolist() == [[7, 1, 11]]


def test_a_dask_array_from_before_a_change_is_refused(tmp_path):
    model, x = affine(tmp_path), dask.array.from_array(X)
    earlier = model.predict(x, batch_size=1)
    model.set_weights({"shift": [0, 0, 0]})
    assert model.predict(x, batch_size=1).compute().tolist() == [[2, -4, 6]]
    with pytest.raises(kl.InputError, match="weights have changed"):
        earlier.compute()
