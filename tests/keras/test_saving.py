"""Saving for Keras 3, against what real Keras predicted and wrote. converted.py runs Keras itself."""

import io
import json

import h5py
import numpy as np
import pytest

import kernlet as kl
from kernlet import keras
from kernlet.formats.keras.writing import upgrading
from tests.formats import test_keras_1 as keras_1
from tests.formats import test_versions as early
from tests.formats.writing import functional, hdf5, layer
from tests.keras.files import assert_predicts, load, members, recorded, recorded_arrays

KERNEL, BIAS = np.array([[1, -2], [3, 0.5], [-1, 4]], "float32"), np.array([0.25, -1], "float32")
X = np.array([[1, 0.5, -0.25], [-2, 0, 0.125]], "float32")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new.keras"


def config_of(path):
    return json.loads(members(path.read_bytes())["config.json"])


def layers_of(path):
    return {entry["config"]["name"]: entry for entry in config_of(path)["config"]["layers"]}


def arrays_of(data):
    arrays = {}
    with h5py.File(io.BytesIO(members(data)["model.weights.h5"])) as file:
        file.visititems(lambda name, x: arrays.update({name: x[()]}) if isinstance(x, h5py.Dataset) else None)
    return arrays


def two_dense(activation="linear", **settings):
    """Of Keras 2."""
    calls = [
        (layer("Dense", "first", units=2, activation=activation, **settings), ["x"]),
        (layer("Dense", "second", units=2, activation="linear"), ["first"]),
    ]
    weights = {
        "first": {"first/kernel:0": KERNEL, "first/bias:0": BIAS},
        "second": {"second/kernel:0": np.eye(2, dtype="float32"), "second/bias:0": 0 * BIAS},
    }
    return hdf5(
        weights, functional({"x": [3]}, calls, ["second"]), keras_version="2.2.4", backend="tensorflow"
    )


@pytest.mark.parametrize(
    ("version", "name"),
    [
        *(("2", f"{x}.h5") for x in ("masked_bilstm", "masked_words", "nested", "named", "cudnn", "slashes")),
        *(("2", f"{x}.h5") for x in ("lambda_masks", "up_sampling", "weighted_terms")),
        *(("3", f"{x}.keras") for x in ("adapted_text", "wrapped_models", "masked_words_3_15")),
    ],
)
def test_the_new_file_gives_what_keras_gave_for_the_old(version, name, path):
    load(recorded(version, name)).save(path)
    assert_predicts(load(path), version, name.partition(".")[0])
    assert b"__lambda__" not in path.read_bytes()


@pytest.mark.parametrize(
    "case", ["ordered", "cells", "bidirectional", "grouped_heads", "masked_bilstm", "spectral"]
)
def test_each_weight_lies_where_keras_3_put_it(case, path):
    """Kernlet's own reader follows the config's order, so only Keras's files can show a wrong one."""
    load(source := recorded("3", f"{case}.keras")).save(path)
    np.testing.assert_equal(arrays_of(path.read_bytes()), arrays_of(source))


def test_masked_steps_of_an_early_keras(path):
    load(early.recorded(early.EARLY, "masked_starts.h5")).save(path)
    early.check(load(path), early.EARLY, "masked_starts.h5")


def test_the_hard_sigmoid_of_keras_2(path):
    load(two_dense("hard_sigmoid")).save(path)
    np.testing.assert_allclose(
        load(path).predict(X), np.clip(0.2 * (X @ KERNEL + BIAS) + 0.5, 0, 1), atol=1e-6
    )
    assert [entry["class_name"] for entry in layers_of(path).values()] == ["InputLayer", "Dense", "Dense"]


@pytest.mark.parametrize("size", [(7, 8), (None, None)])
def test_theanos_flipped_kernels_and_padding(size, path):
    random = np.random.default_rng(0)
    x, kernel = (random.uniform(-1, 1, shape).astype("float32") for shape in [(2, 7, 8, 2), (3, 3, 2, 4)])
    settings = {"filters": 4, "kernel_size": [3, 3], "strides": [2, 2], "padding": "same", "use_bias": False}
    config = functional(
        {"x": [*size, 2]}, [(layer("Conv2D", "it", activation="linear", **settings), ["x"])], ["it"]
    )
    load(hdf5({"it": {"kernel": kernel}}, config, keras_version="2.0.8", backend="theano")).save(path)
    expected = keras_1.correlate(x, kernel, "theano", margin=1, stride=2)
    np.testing.assert_allclose(load(path).predict(x), expected, atol=1e-5)


def test_a_layer_that_keras_3_lacks_keeps_its_weights_as_weights(path):
    square = KERNEL[:2]
    config = keras_1.sequential([2], layer("Highway", "it", activation="linear", bias=True))
    with pytest.warns(UserWarning, match="'it' .Highway. is saved as the operations of its prediction"):
        load(keras_1.saved(config, {"it": [square, square.T, BIAS, -BIAS]})).save(path)
    x = X[:, :2]
    gate = keras_1.sigmoid(x @ square.T - BIAS)
    np.testing.assert_allclose(load(path).predict(x), gate * (x @ square + BIAS) + (1 - gate) * x, atol=1e-6)
    assert sum(array.size for array in load(path).weights.values()) == 12


def test_it_has_the_weights_and_the_frozen_layers_of_now(path):
    model = load(two_dense())
    model.set_weights({"first/bias": [5, 6]})
    model.get_layer("first").trainable = False
    model.compile(optimizer=kl.optimizers.SGD(0.1), loss="mse")
    model.fit(X, np.zeros((2, 2)), verbose=0)
    model.save(path)
    hidden = X @ KERNEL + [5, 6]
    expected = hidden @ (np.eye(2) - 0.05 * hidden.T @ hidden) - 0.05 * hidden.sum(0)
    np.testing.assert_allclose(load(path).predict(X), expected, rtol=1e-5)
    assert [x.trainable for x in load(path).layers[1:]] == [False, True]


def test_what_training_needs_is_kept(path):
    scaling = {"scale": 2.0, "mode": "fan_in", "distribution": "normal"}
    source = two_dense(
        kernel_initializer={"class_name": "VarianceScaling", "config": scaling | {"dtype": "float32"}},
        kernel_regularizer={"class_name": "L1L2", "config": {"l1": 0.5, "l2": 0.25}},
        bias_constraint={"class_name": "MaxNorm", "config": {"max_value": 3, "axis": 0}},
        bias_regularizer={"class_name": "Mine", "config": {}},
    )
    with pytest.warns(UserWarning, match="the bias_regularizer of layer 'first' is not one of Keras's"):
        load(source).save(path)
    settings = layers_of(path)["first"]["config"]
    assert {key: x["config"] for key, x in settings.items() if isinstance(x, dict)} == {
        "kernel_initializer": scaling,
        "kernel_regularizer": {"l1": 0.5, "l2": 0.25},
        "bias_constraint": {"max_value": 3, "axis": 0},
    }


def test_the_regularizers_of_keras_1_get_their_later_names(path):
    entry = keras_1.dense("it", 2)
    entry["config"] |= {"W_regularizer": {"name": "WeightRegularizer", "l1": 0, "l2": 0.5}}
    entry["config"] |= {"b_constraint": {"name": "MaxNorm", "m": 3, "axis": 0}}
    load(keras_1.saved(keras_1.sequential([3], entry), {"it": [KERNEL, BIAS]})).save(path)
    settings = layers_of(path)["it"]["config"]
    assert settings["kernel_regularizer"]["config"] == {"l1": 0, "l2": 0.5}
    assert settings["bias_constraint"]["config"] == {"max_value": 3, "axis": 0}


def test_a_part_of_a_model(path):
    load(two_dense("relu"), outputs="first").save(path)
    np.testing.assert_allclose(load(path).predict(X), np.maximum(X @ KERNEL + BIAS, 0))
    load(two_dense("relu"), inputs="first").save(path)
    assert list(layers_of(path)) == ["first", "second"]
    np.testing.assert_allclose(load(path).predict(-X[:, :2]), -X[:, :2])


def test_a_function_of_the_users_becomes_operations(path):
    load(two_dense("cube"), custom={"cube": lambda x: x * x * x}).save(path)
    np.testing.assert_allclose(load(path).predict(X), (X @ KERNEL + BIAS) ** 3, rtol=1e-6)


def test_saving_over_the_models_own_file(path):
    path.write_bytes(recorded("3", "sequential.keras"))
    kl.load(path).predict(*recorded_arrays("3", "sequential", "in:").values())
    model = kl.load(path)  # which the cache knows, so that nothing has been read yet
    model.save(path)
    for each in model, load(path):
        assert_predicts(each, "3", "sequential")


def test_a_file_with_other_answers_never_takes_the_place_of_the_old(path, monkeypatch):
    path.write_bytes(b"old")
    monkeypatch.setattr(upgrading, "HARD_SIGMOID_GAIN", 1.19)
    with pytest.raises(kl.UnsupportedError, match="its output 'second' would differ"):
        load(two_dense("hard_sigmoid")).save(path)
    assert {x.name: x.read_bytes() for x in path.parent.iterdir()} == {"new.keras": b"old"}


def test_refusals_say_why(path):
    with pytest.raises(kl.UnsupportedError, match=r"'lstm' \(LSTM\) cannot be saved .* has no time_major"):
        load(recorded("2", "time_major.h5")).save(path)
    with pytest.raises(kl.InputError, match=r"a name that ends in \.keras"):
        load(two_dense()).save(path.with_suffix(".h5"))
    assert not list(path.parent.iterdir())


def test_a_file_without_its_inputs_shape_must_be_told_it(path):
    layers = [layer("Flatten", "flat"), layer("Dense", "it", units=2, activation="linear")]
    weights = {"it": {"it/kernel:0": KERNEL, "it/bias:0": BIAS}}
    model = load(hdf5(weights, layer("Sequential", "model", layers=layers), keras_version="2.2.4-tf"))
    with pytest.raises(kl.UnsupportedError, match=r"needs the shape of the input .* shapes="):
        model.save(path)
    model.save(path, shapes=(None, 3, 1))
    np.testing.assert_allclose(load(path).predict(X[..., None]), X @ KERNEL + BIAS)


def with_function(function):
    """A model of sequences of any length."""
    config = functional({"x": [None, 2]}, [(layer("Mine", "it"), ["x"])], ["it"])
    return load(hdf5({"it": {}}, config, keras_version="2.2.4"), custom={"Mine": function})


@pytest.mark.parametrize("key", [np.s_[:, :100], np.s_[:, -300:], np.s_[:, :5, 0]])
def test_a_slice_of_a_free_axis_holds_at_any_length(key, path):
    with_function(lambda x: x[key] * 2).save(path)
    for length in 4, 400:
        x = np.arange(length * 10, dtype="float32").reshape(5, length, 2)
        np.testing.assert_array_equal(load(path).predict(x), x[key] * 2)


@pytest.mark.parametrize("is_other", [lambda n: n > 100, lambda n: n < 8, lambda n: n % 2 > 0])
def test_steps_that_depend_on_a_free_extent_need_its_number(is_other, path):
    model = with_function(lambda x: x * (2 if is_other(x.shape[1]) else 3))
    with pytest.raises(kl.UnsupportedError, match="depend on the size of its input: name one with shapes="):
        model.save(path)
    model.save(path, shapes=(None, 32, 2))
    assert (load(path).predict(np.ones((1, 32, 2))) == 3).all()


def test_embeddings_of_tokens_and_positions_keep_the_length_free(path):
    table = np.arange(200, dtype="float32").reshape(100, 2)

    def embedded(xp, x):
        ids = xp.astype(x[..., 0] > 0, xp.int32)
        return xp.take(xp.asarray(table), ids, axis=0) + xp.asarray(table)[: x.shape[1]] + x

    with_function(lambda x: embedded(kl, x)).save(path)
    x = np.random.default_rng(0).normal(size=(5, 77, 2)).astype("float32")
    np.testing.assert_array_equal(load(path).predict(x), embedded(np, x))


def test_a_fault_in_a_function_of_the_users_is_named(path):
    with pytest.raises(kl.UnsupportedError, match="your function for 'it' raised AttributeError"):
        with_function(lambda x: x.misspelt).save(path)


def test_masked_attention_keeps_its_length_free(path):
    calls = [
        (layer("Masking", "masking", mask_value=0), ["x"]),
        (layer("Attention", "it", use_scale=False), ["masking", "masking"]),
    ]
    config = functional({"x": [None, 3]}, calls, ["it"])
    load(hdf5({"masking": {}, "it": {}}, config, keras_version="2.15.0")).save(path)
    shares = np.exp(X @ X.T)
    expected = np.pad(shares / shares.sum(1, keepdims=True) @ X, [(0, 1), (0, 0)])
    np.testing.assert_allclose(load(path).predict(np.pad(X, [(0, 1), (0, 0)])[None])[0], expected, atol=1e-6)


def test_a_discretization_has_no_integer_dtype(path):
    """Keras 2 saved that of its result, to which the `predict` of Keras 3 would truncate its input."""
    load(recorded("2", "encoding.keras")).save(path)
    assert_predicts(load(path), "2", "encoding")
    assert layers_of(path)["discretization"]["config"]["dtype"] == "float32"


def test_a_mode_that_keras_3_would_pass_on_is_kept_with_a_warning(path):
    calls = [(layer("Dropout", "base", rate=0.5), ["x"]), (layer("Dropout", "head", rate=0.25), ["base"])]
    config = functional({"x": [3]}, calls, ["head"])
    config["config"]["layers"][1]["inbound_nodes"][0][0].append({"training": False})
    with pytest.warns(UserWarning, match="'base' is called with training=False.* also reaches 'head'"):
        load(hdf5({"base": {}, "head": {}}, config, keras_version="2.4.0")).save(path)
    _, base, head = layers_of(path).values()
    assert (base["inbound_nodes"][0]["kwargs"], head["config"]["rate"]) == ({"training": False}, 0.25)


def test_a_layer_that_is_thawed_in_a_frozen_base_stays_so(path):
    inner = [keras.layers.Dense(2, name=name) for name in ("first", "second")]
    base = keras.Sequential([keras.Input((3,)), *inner], name="base")
    base.trainable, inner[1].trainable = False, True
    keras.Sequential([keras.Input((3,)), base, keras.layers.Dense(1)]).save(path)
    saved = load(path).get_layer("base")
    assert [x.trainable for x in (saved, saved.get_layer("first"), saved.get_layer("second"))] == [
        True,
        False,
        True,
    ]
