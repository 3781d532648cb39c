"""An architecture in code, with a file of weights alone, gives what it gave in Keras."""

import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet import keras
from kernlet.formats.keras.source.built import load_weights
from kernlet.formats.keras.weights.by_attribute import WeightsByAttribute
from kernlet.formats.keras.weights.by_order import WeightsByOrder
from kernlet.formats.options import parse_trained_with
from tests.keras.built import CASES, PICTURES, STEPS, X, archive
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
    with pytest.raises(kl.ModelFormatError, match="weights do not fit the model"):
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


def load_groups(model, release, by_name=False, **groups):
    """As from an HDF5 file. Each group is a dict of its arrays."""
    listed = {name: [(f"{name}/{key}:0", x) for key, x in group.items()] for name, group in groups.items()}
    load_weights(model, WeightsByOrder(listed, release, "tensorflow"), parse_trained_with(None), by_name)


@pytest.mark.parametrize(("release", "side"), [("2.2.4", 6), ("2.15.0", 2)])
def test_a_third_number_was_once_the_width_of_the_kernel(release, side):
    model = keras.Sequential([keras.layers.Conv2D(1, 3, 3, use_bias=False, input_shape=(8, 8, 2))])
    load_groups(model, release, conv={"kernel": np.ones((3, 3, 2, 1), np.float32)})
    assert model.predict(PICTURES).shape == (2, side, side, 1)


def test_a_script_for_an_old_keras():
    names = {}
    exec("from kernlet.keras.layers.core import *\nfrom kernlet.keras.models import *", names)

    class Listed(keras.layers.Layer):
        def build(self, shape):
            self.b = keras.backend.variable(keras.initializers.get("normal")((2,)))
            self.a = keras.backend.variable(np.ones(2))
            self.unsaved = keras.backend.variable(5)
            self.trainable_weights = [self.a, self.b]

        def call(self, x):
            return x * self.a + self.b + self.unsaved

    first = names["Dense"](output_dim=2, init="normal", bias=False, input_dim=4)
    model = names["Sequential"]([first, Listed()])
    load_groups(
        model, "2.1.6", dense_1={"kernel": X.T[:, :2]}, listed={"Variable": X[0, :2], "Variable_1": X[1, :2]}
    )
    assert_allclose(model.predict(X), X @ X.T[:, :2] * X[0, :2] + X[1, :2] + 5, 1e-5)


def test_weights_by_name():
    model = keras.Sequential(
        [keras.Input((4,)), *(keras.layers.Dense(4, use_bias=False, name=x) for x in "ab")]
    )
    eye = np.eye(4, dtype=np.float32)
    load_groups(model, "2.15.0", True, other={"kernel": eye}, b={"kernel": 2 * eye})
    with pytest.raises(kl.InputError, match="no weights have been loaded for layer 'a'"):
        model.predict(X)
    load_groups(model, "2.15.0", True, a={"kernel": eye[::-1]})
    assert_allclose(model.predict(X), 2 * X[:, ::-1])


def test_set_weights():
    class Gain(keras.layers.Layer):
        def __init__(self, inner):
            super().__init__()
            self.inner, self.gain = inner, self.add_weight(shape=(), trainable=False)

        def call(self, x):
            return self.inner(x) * self.gain

    first, inner = keras.layers.Dense(3), keras.layers.Dense(3, use_bias=False)
    model = keras.Sequential([keras.Input((4,)), first, Gain(inner)])
    model.set_weights([X.T, X[:, 0], 2, np.eye(3)])
    assert_allclose(model.predict(X), 2 * (X @ X.T + X[:, 0]), 1e-5)
    first.set_weights([X.T, np.zeros(3)])
    assert_allclose(model.predict(X), 2 * X @ X.T, 1e-5)
    with pytest.raises(kl.InputError, match="has 2 weights, and is given 1"):
        first.set_weights([X.T])
    inner.set_weights([3 * np.eye(3)])
    assert_allclose(model.predict(X), 6 * X @ X.T, 1e-5)


def test_a_layer_resets_its_state():
    cells = [keras.layers.SimpleRNNCell(4, activation=None, use_bias=False)]
    model = keras.Sequential([keras.Input(batch_shape=(2, 5, 4)), keras.layers.RNN(cells, stateful=True)])
    model.set_weights([np.eye(4)] * 2)
    model.predict(STEPS)
    assert_allclose(model.predict(STEPS), 2 * STEPS.sum(1), 1e-5)
    model.layers[0].reset_states()
    assert_allclose(model.predict(STEPS), STEPS.sum(1), 1e-5)


def test_a_subclass_of_sequential_is_filed_under_its_name():
    class Block(keras.Sequential):
        pass

    model = keras.Sequential([keras.Input((4,)), Block([keras.layers.Dense(3, use_bias=False)])])
    weights = WeightsByAttribute({"layers/block/layers/dense/vars/0": X.T}, "3.16")
    load_weights(model, weights, parse_trained_with(None))
    assert_allclose(model.predict(X), X @ X.T, 1e-5)
