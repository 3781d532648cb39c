"""Samples that affect each other are never padded or split."""

import dask.array
import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.engine.tracing import trace
from kernlet.graph.samples import treats_samples_alone
from kernlet.runtime.model import batching
from tests.formats.writing import functional, hdf5, layer
from tests.keras.files import load, recorded
from tests.tiny_models import tiny

ROWS = np.random.default_rng(0).normal(size=(11, 3)).astype("float32")
WEIGHTS = np.arange(9, dtype="float32").reshape(3, 3)

# Each takes the namespace, so that NumPy gives the expected values.
MIXING = {
    "centred": lambda xp, x: x - xp.mean(x, axis=0),
    "running total": lambda xp, x: xp.cumulative_sum(x, axis=0),
    "similarities": lambda xp, x: (x @ x.mT) @ x,
    "neighbour": lambda xp, x: xp.roll(x, 1, axis=0),
    "sixth neighbour": lambda xp, x: xp.roll(x, 6, axis=0),
    "a week before": lambda xp, x: x - xp.concat([xp.zeros((7, 3), dtype=x.dtype), x])[: x.shape[0]],
    "first": lambda xp, x: x - x[:1],
    "sorted": lambda xp, x: xp.sort(x, axis=0),
    "counted": lambda xp, x: x / x.shape[0],
    "numbered": lambda xp, x: x + xp.arange(x.shape[0], dtype=x.dtype)[:, None],
    "diagonal": lambda xp, x: xp.sum(x * xp.eye(x.shape[0], 3, dtype=x.dtype), axis=1, keepdims=True) + x,
    "regrouped": lambda xp, x: xp.reshape(x.mT, x.shape),
    "only for large values": lambda xp, x: x / xp.maximum(xp.max(x), 1.5),
    "chosen by value": lambda xp, x: xp.take(x, xp.astype(x[:, 0] > 0, xp.int32), axis=0),
}
APART = {
    "centred": lambda x: x - kl.mean(x, axis=1, keepdims=True),
    "through the first axis": lambda x: (WEIGHTS @ x.mT).mT,
    "flattened": lambda x: kl.reshape(kl.exp(kl.reshape(x, (-1,))), x.shape),
    "there and back": lambda x: kl.tanh(x[::-1])[::-1],
    "sorted": lambda x: kl.argsort(x, axis=1),
    "sorted values": lambda x: kl.sort(x, axis=1),
    "picked": lambda x: kl.nn.gather(x, kl.argmax(x, axis=1), axis=1, batch_axes=1),
    "embedded": lambda x: kl.nn.gather(WEIGHTS, kl.argmax(x, axis=1)),
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batching, "BATCH_ELEMENTS", 16)


def doubling(name):
    return load(tiny("lambda_then_double"), custom={"mine": lambda x: MIXING[name](kl, x)})


@pytest.mark.parametrize("name", MIXING)
def test_by_default_they_run_as_one_batch(name):
    assert_allclose(doubling(name).predict(ROWS), 2 * MIXING[name](np, ROWS), atol=1e-5)


@pytest.mark.parametrize("name", MIXING)
def test_a_short_last_batch_is_not_filled_up(name):
    expected = np.concatenate([2 * MIXING[name](np, part) for part in (ROWS[:8], ROWS[8:])])
    assert_allclose(doubling(name).predict(ROWS, batch_size=8), expected, atol=1e-5)


def test_a_built_in_layer_that_works_along_the_batch():
    config = functional({"x": [3]}, [(layer("Softmax", "y", axis=0), ["x"])], ["y"])
    model = load(hdf5({}, config, keras_version="2.15.0"))
    assert_allclose(model.predict(ROWS), np.exp(ROWS) / np.exp(ROWS).sum(0), rtol=1e-5)


def test_dask_must_be_told_which_go_together():
    model, x = doubling("centred"), dask.array.from_array(ROWS, (5, 3))
    with pytest.raises(kl.InputError, match="may affect each other"):
        model.predict(x)
    expected = np.concatenate([2 * (part - part.mean(0)) for part in (ROWS[:8], ROWS[8:])])
    assert_allclose(model.predict(x, batch_size=8).compute(scheduler="sync"), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["centred", "sixth neighbour", "a week before"])
def test_a_bundle_does_not_run_them_one_by_one(name, tmp_path):
    with pytest.warns(UserWarning, match="batch is fixed at 1"):
        kl.export(doubling(name), tmp_path)


@pytest.mark.parametrize("name", APART)
def test_samples_that_only_seem_to_meet_are_independent(name):
    graphs = [trace(lambda x: [APART[name](x)], [((batch, 3), ROWS.dtype)]) for batch in (2, 3)]
    assert treats_samples_alone(*graphs)


@pytest.mark.parametrize("case", ["masked_attention", "masked_recurrence", "convolutional", "resizing"])
def test_ordinary_layers_are_independent(case):
    assert load(recorded("3", f"{case}.keras"))._probe.independent
