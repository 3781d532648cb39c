"""Doubles keep their digits and integers their width. test_layers.py compares the recorded outputs."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from tests.formats.writing import functional, hdf5, layer
from tests.keras.files import load, members, recorded, zipped


@pytest.mark.parametrize(
    ("case", "dtype"),
    [("bytes_arithmetic", "uint8"), ("long_ids", "int64"), ("double_precision", "float64")],
)
def test_an_input_has_its_own_type(case, dtype):
    assert load(recorded("3", f"{case}.keras")).inputs[0].dtype == dtype


def test_a_value_that_the_input_cannot_hold_is_refused():
    with pytest.raises(kl.InputError, match="needs uint8, which cannot hold the int32 value 256"):
        load(recorded("3", "bytes_arithmetic.keras")).predict(np.int32([[1, 2, 256]]))


def test_a_large_id_does_not_wrap_into_a_valid_one():
    model = kl.load(recorded("3", "long_ids.keras"))
    model.predict(np.int64([[1, 2, 3, 4]]))  # after which this shape takes the shortcut
    for large in 2**32 + 4, 2**31 - 1:
        with pytest.raises(kl.InputError, match="out of range"):
            model.predict(np.int64([[1, 2, 3, large]]))


@pytest.mark.parametrize(
    ("case", "x"), [("long_ids", [[1, 2, 3, 4]]), ("doubles_before_floats", [[1, 2, 3]])]
)
def test_wide_inputs_before_ordinary_layers_need_no_host(tmp_path, case, x):
    model = kl.load(recorded("3", f"{case}.keras"))
    assert not model.profile(x).host_steps
    kl.export(model, tmp_path)


def test_a_constant_that_keras_would_wrap_is_refused():
    contents = members(recorded("3", "bytes_arithmetic.keras"))
    config = json.dumps(json.loads(contents["config.json"])).replace(", 100]", ", 300]")
    with pytest.raises(kl.UnsupportedError, match="300 does not fit uint8"):
        load(zipped(contents | {"config.json": config}))


def test_an_old_layer_without_a_dtype_follows_its_weights():
    kernel, x = np.array([[0.1], [1 / 3]]), np.array([[1 + 1e-9, 3e-9]])
    dense = layer("Dense", "y", units=1, activation="linear", use_bias=False)
    config = functional({"x": [2]}, [(dense, ["x"])], ["y"])
    config["config"]["layers"][0]["config"]["dtype"] = "float64"
    model = kl.load(hdf5({"y": {"y/kernel:0": kernel}}, config, keras_version="2.1.6"))
    assert_allclose(model.predict(x), x @ kernel, rtol=1e-15, strict=True)
