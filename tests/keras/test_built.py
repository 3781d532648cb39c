"""An architecture in code, with a file of weights alone, gives what it gave in Keras."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet import keras
from tests.keras.built import CASES, X, archive
from tests.tiny_models import DIGITS

FORMS = [("2", ".h5"), ("2", ".weights.h5"), ("3", ".weights.h5")]
RELEASES = {"2": "keras 2.15", "3": "keras 3.16"}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for major in "23":
        with zipfile.ZipFile(archive(major)) as files:
            files.extractall(folder / major)
    return folder


def check(results, path):
    for got, want in zip(results, np.load(path).values(), strict=True):
        assert_allclose(got, want, 1e-4, 2e-5 * abs(want).max())


@pytest.mark.parametrize(("major", "suffix"), FORMS)
@pytest.mark.parametrize("name", CASES)
def test_it_gives_what_keras_gave(saved, name, major, suffix):
    model, results = CASES[name](keras)
    told = (
        RELEASES[major] if name in ("recurrent", "subclass") and suffix != ".h5" else None
    )  # masks changed in Keras 3
    model.load_weights(saved / major / f"{name}{suffix}", trained_with=told)
    check(results(), saved / major / f"{name}.npz")


def test_a_result_that_depends_on_the_release_is_refused(saved):
    model, path = CASES["unshaped"](keras)[0], saved / "2/unshaped.weights.h5"
    model.add(keras.layers.Activation("hard_sigmoid"))
    model.load_weights(path)
    with pytest.raises(kl.UnsupportedError, match="trained_with='keras "):
        model.predict(X)
    model.load_weights(path, trained_with="keras 2.15")
    expected = np.clip(0.2 * np.load(saved / "2/unshaped.npz")["arr_0"] + 0.5, 0, 1)
    assert_allclose(model.predict(X), expected, 1e-4, 1e-5)


def test_weights_may_come_before_the_first_call(saved):
    model = keras.Sequential(CASES["unshaped"](keras)[0].layers)
    model.load_weights(saved / "2/unshaped.h5")
    check([model.predict(X)], saved / "2/unshaped.npz")


def test_there_are_no_values_without_weights():
    model = keras.Sequential([keras.layers.Dense(2, name="last")])
    assert model(X).shape == (None, 2)
    with pytest.raises(kl.InputError, match="Call load_weights"):
        np.asarray(model(X))
    with pytest.raises(kl.InputError, match="no weights have been loaded for layer 'last'"):
        model.predict(X)


@pytest.mark.parametrize(("major", "suffix"), FORMS)
def test_the_weights_of_another_model_are_refused(saved, major, suffix):
    model, _ = CASES["branches"](keras)
    with pytest.raises(kl.ModelFormatError, match="weights"):
        model.load_weights(saved / major / f"sequential{suffix}")


def test_a_change_after_a_prediction_counts():
    class Times(keras.layers.Layer):
        factor = 2

        def call(self, x):
            return x * self.factor

    model = keras.Sequential([keras.Input((4,)), times := Times()])
    assert_allclose(model.predict(X), 2 * X)
    times.factor = 3
    model.add(Times())
    assert_allclose(model.predict(X), 6 * X, 1e-6)


def test_layers_on_a_loaded_model():
    loaded = keras.models.load_model(DIGITS / "digits.keras")
    pixels = np.load(DIGITS / "held_out.npz")["pixels"][:5]
    squares = keras.Sequential([loaded, keras.layers.Lambda(lambda x: x * x)])
    assert_allclose(squares.predict(pixels), loaded.predict(pixels) ** 2, 1e-4, 1e-9)
    flat = keras.Model(loaded.input, keras.layers.Flatten()(loaded.get_layer("rescaling").output) + 1)
    assert_allclose(flat.predict(pixels), pixels.reshape(5, 64) / 255 + 1, 1e-6)


def test_layers_are_named_as_in_keras():
    keras.backend.clear_session()
    kinds = "Dense", "Dense", "PReLU", "LSTM", "MaxPooling2D", "BatchNormalization"
    made = [getattr(keras.layers, kind)(*[2][: kind in ("Dense", "LSTM")]).name for kind in kinds]
    assert made == ["dense", "dense_1", "p_re_lu", "lstm", "max_pooling2d", "batch_normalization"]
