"""`from kernlet import keras`."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet import keras
from tests.keras.script import RECORDING, results
from tests.tiny_models import DIGITS


def test_a_script_gives_what_it_gave_on_keras(tmp_path):
    with zipfile.ZipFile(RECORDING) as archive:
        archive.extractall(tmp_path)
    found, expected = dict(results(keras, tmp_path)), dict(np.load(tmp_path / "results.npz"))
    assert list(found) == list(expected)
    for name, want in expected.items():
        if want.dtype.kind == "U":
            assert found[name] == want.tolist()
        else:
            assert_allclose(np.asarray(found[name]), want, 1e-4, 1e-4, err_msg=name, strict=True)


def test_what_is_missing_is_named():
    from kernlet.keras.models import load_model

    model = load_model(DIGITS / "digits.keras")
    with pytest.raises(kl.UnsupportedError, match=r"does not have keras\.utils\.plot_model"):
        keras.utils.plot_model(model)
    with pytest.raises(ImportError, match="Tokenizer"):
        from kernlet.keras.preprocessing import Tokenizer  # noqa: F401
    with pytest.raises(AttributeError, match="does not have the attribute 'quantize'"):
        model.quantize("int8")
    with pytest.raises(kl.InputError, match="not among its inputs"):
        keras.Model(keras.Input((3,)), model.output)
    with pytest.raises(kl.UnsupportedError, match="takes arrays only inside a model"):
        keras.layers.Dense(3)(np.zeros((1, 3)))
