"""State, masks and training modes."""

import numpy as np
import pytest

import kernlet
from tests.keras.files import ARCHIVES, Altered, assert_predicts, recorded, recorded_arrays


def arrays(version, case, prefix):
    return list(recorded_arrays(version, case, prefix).values())


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("version", ARCHIVES)
def test_state_carries_over_until_it_is_reset(version, backend):
    model = kernlet.load(recorded(version, "stateful.keras"), backend=backend)
    assert not any(state.any() for state in model.state.values())
    assert_predicts(model, version, "stateful")
    again = model.predict(arrays(version, "stateful", "in:"))
    for got, want in zip(again, arrays(version, "stateful", "again:"), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-5)
    model.reset_state()
    assert_predicts(model, version, "stateful")


def test_two_short_calls_equal_one_long_one():
    model = kernlet.load(recorded("3", "stateful.keras"), outputs="lstm_alone")
    assert {name: state.shape for name, state in model.state.items()} == {
        "lstm_alone:0": (3, 2),
        "lstm_alone:1": (3, 2),
    }
    x, *_ = arrays("3", "stateful", "in:")
    whole = model.predict(x[:, :2])
    model.reset_state()
    first, second = (model.predict(x[:, step : step + 1]) for step in range(2))
    np.testing.assert_allclose(second, whole, atol=1e-6)
    assert abs(first - whole).max() > 0.01


@pytest.mark.parametrize("version", ARCHIVES)
def test_padding_may_lie_anywhere(version):
    model = kernlet.load(recorded(version, "masked_bilstm.h5"))
    after, before, between, only = model.predict([[1, 2, 0, 0], [0, 0, 1, 2], [1, 0, 2, 0], [0, 0, 0, 0]])
    np.testing.assert_allclose([before, between], [after, after], atol=1e-6)
    assert after.all()
    assert not only.any()


def test_a_gru_from_before_reset_after_resets_first():
    altered = Altered("recurrent")
    with altered.config() as model:
        settings = [layer["config"] for layer in model["config"]["layers"]]
        assert [item.pop("reset_after") for item in settings if item.get("reset_after") is False]
    assert_predicts(kernlet.load(altered.data, backend="reference"), "2", "recurrent")


@pytest.mark.parametrize(("version", "is_refused"), [("3.15.0", False), ("3.16.0", True)])
def test_training_true_counts_where_keras_heeds_it(version, is_refused):
    altered = Altered("core", "3")
    with altered.layer("dropout") as layer:
        layer["inbound_nodes"][0]["kwargs"]["training"] = True
    with altered.file() as file:
        file.attrs["keras_version"] = version
    if is_refused:
        with pytest.raises(kernlet.UnsupportedError, match=r"training=True.*'dropout'"):
            kernlet.load(altered.data)
    else:
        assert_predicts(kernlet.load(altered.data, backend="reference"), "3", "core")


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
@pytest.mark.parametrize(("version", "kind"), [("2", "Policy"), ("3", "DTypePolicy")])
def test_mixed_precision_runs_in_float32(version, kind, policy):
    altered = Altered("sequential", version)
    with altered.layer("dense_3") as layer:
        layer["config"]["dtype"] = {"class_name": kind, "config": {"name": policy}}
    assert_predicts(kernlet.load(altered.data, backend="reference"), version, "sequential")
