"""Optimizers, losses and `fit`, against recordings of Keras 3."""

import io
import itertools
import json
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from tests.keras.files import members, zipped
from tests.train import cases

ARCHIVE = Path(__file__).with_name("recorded.zip")
RECORDED = json.loads(zipfile.Path(ARCHIVE, "results.json").read_text(encoding="utf-8"))
X, Y = cases.noise(0, 12, 5), np.arange(12) % 7


@pytest.fixture
def load(tmp_path):
    def loaded(name, loss=None, optimizer="adam", **options):
        with zipfile.ZipFile(ARCHIVE) as archive:
            model = kl.load(archive.extract(f"{name}.keras", tmp_path), **options)
        if loss:
            model.compile(optimizer, loss)
        return model

    return loaded


@pytest.fixture
def classifier(load):
    return lambda: load("classifier", "sparse_categorical_crossentropy")


def assert_same_weights(model, other):
    for name, weights in model.weights.items():
        assert_array_equal(weights, other.weights[name])


@pytest.mark.parametrize(
    ("case", "expected"), list(zip(cases.OPTIMIZERS, RECORDED["optimizers"], strict=True))
)
def test_an_optimizer(case, expected):
    optimizer, weights = cases.optimizer(kl, *case), cases.WEIGHTS
    state = optimizer.init(weights)
    for gradients in cases.GRADIENTS:
        weights, state = optimizer.apply(weights, gradients, state)
    for first, got, want in zip(cases.WEIGHTS, weights, expected, strict=True):
        assert_allclose(got - first, want - first, rtol=1e-4, atol=5e-7)


@pytest.mark.parametrize(("case", "expected"), list(zip(cases.LOSSES, RECORDED["losses"], strict=True)))
def test_a_loss(case, expected):
    assert_allclose(cases.loss(kl, *case), expected, rtol=1e-5)


@pytest.mark.parametrize("fit", cases.FITS)
def test_a_model_trains_as_in_keras(load, fit):
    found, expected = cases.fitted(kl, load(fit.__name__), fit), RECORDED[fit.__name__]
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        assert_allclose(found[name], values, atol=1e-3 * np.abs(values).max(), err_msg=name)


def test_two_fits_are_one_of_two_epochs_and_batches_are_arrays(classifier):
    once, twice, endless = classifier(), classifier(), classifier()
    before = once.predict(X)
    once.fit(X, Y, 6, epochs=2, shuffle=False, verbose=0)
    for _ in range(2):
        twice.fit([(X[:6], Y[:6]), (X[6:], Y[6:])], verbose=0)
    endless.fit(itertools.cycle([(X[:6], Y[:6]), (X[6:], Y[6:])]), epochs=4, steps_per_epoch=1, verbose=0)
    assert_same_weights(once, twice)
    assert_same_weights(once, endless)
    assert np.abs(once.predict(X) - before).max() > 1e-3


def test_ctrl_c_leaves_the_weights_of_a_whole_step(classifier):
    def interrupted():
        yield X, Y
        raise KeyboardInterrupt

    model, other = classifier(), classifier()
    with pytest.raises(KeyboardInterrupt):
        model.fit(interrupted(), verbose=0)
    other.fit(X, Y, shuffle=False, verbose=0)
    assert_same_weights(model, other)


def test_dropout_acts_only_in_training_and_follows_the_seed(load):
    model, x = load("noisy", "mse", kl.optimizers.SGD(0.0)), np.ones((200, 50, 1))
    first, again, other = (
        model.fit(x, x, 200, 2, verbose=0, seed=seed).history["loss"] for seed in (1, 1, 2)
    )
    assert_allclose(first, 0.25 / 0.75, atol=0.015)
    assert first == again != other and first[0] != first[1]
    assert model.evaluate(x, x, verbose=0) == 0


def test_a_new_rate_takes_effect(load):
    model, x = load("noisy", "mae", kl.optimizers.SGD(0.0)), np.ones((8, 50, 1))
    for model.optimizer.learning_rate, weight in (0.0, 1), (0.5, 0.5):
        model.fit(x, 0 * x, verbose=0, seed=0)
        assert_allclose(*model.weights.values(), [[weight]], atol=0.06)


def test_progress_is_one_line_for_each_epoch(classifier, capsys):
    history = classifier().fit(X, Y, epochs=2, validation_data=(X, Y)).history
    last = capsys.readouterr().out.splitlines()[1]
    assert last.startswith("Epoch 2/2") and last.endswith(f"val_loss: {history['val_loss'][1]:.4g}")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((X, Y[:5]), "same number of samples"),
        ((X, np.eye(7)[Y]), "use categorical_crossentropy"),
        ((X, Y + 1), "index"),
        ((X, Y + 0.5), "index"),
        ((X[:, :4], Y), "needs shape"),
        ((X, Y.astype(str)), "must be numbers"),
        ((X,), "give the targets"),
        ((iter([]),), "no batches left"),
    ],
)
def test_bad_data_changes_nothing(classifier, arguments, words):
    model = classifier()
    with pytest.raises(kl.InputError, match=words):
        model.fit(*arguments, verbose=0)
    assert_same_weights(model, classifier())


def test_what_cannot_be_trained_says_so(load):
    with pytest.raises(kl.InputError, match="call compile first"):
        load("classifier").fit(X, Y)
    with pytest.raises(kl.InputError, match="Similar names"):
        load("classifier", "mean_square_error")
    with pytest.raises(kl.InputError, match="use sparse_categorical_crossentropy"):
        load("classifier", "categorical_crossentropy").fit(X, Y)
    with pytest.raises(kl.UnsupportedError, match="RandomShear does in training"):
        load("augmented", "mse").fit(*np.ones((2, 3, 4, 4, 1)))
    (frozen := load("classifier", "mse")).trainable = False
    with pytest.raises(kl.InputError, match="no trainable weights"):
        frozen.fit(X, np.eye(7)[Y])


def rebuilt(tmp_path, kind, settings):
    """The model that multiplies by one and drops, with another layer for its Dropout."""
    contents = members(zipfile.Path(ARCHIVE, "noisy.keras").read_bytes())
    config = json.loads(contents["config.json"])
    config["config"]["layers"][-1] |= {"class_name": kind, "config": {"name": "dropout_1", **settings}}
    (path := tmp_path / "rebuilt.keras").write_bytes(zipped(contents | {"config.json": json.dumps(config)}))
    (model := kl.load(path)).compile(kl.optimizers.SGD(0.0), "mse")
    return model


@pytest.mark.parametrize(
    ("kind", "settings", "variance"),
    [
        ("GaussianNoise", {"stddev": 0.5}, 0.25),
        ("GaussianDropout", {"rate": 0.2}, 0.2 / 0.8),
        ("SpatialDropout1D", {"rate": 0.2}, 0.2 / 0.8),
        (
            "TimeDistributed",
            {"layer": {"class_name": "Dropout", "config": {"name": "in", "rate": 0.2}}},
            0.25,
        ),
    ],
)
def test_noise_has_its_variance_in_training(tmp_path, kind, settings, variance):
    model, x = rebuilt(tmp_path, kind, settings), np.ones((10000, 50, 1))
    assert_allclose(model.fit(x, x, len(x), verbose=0, seed=0).history["loss"], variance, atol=0.015)
    assert model.evaluate(x, x, len(x), verbose=0) == 0


def test_alpha_dropout_keeps_the_variance(tmp_path):
    model, x = rebuilt(tmp_path, "AlphaDropout", {"rate": 0.3}), cases.noise(0, 2000, 50, 1)
    x = (x - x.mean()) / x.std()
    assert_allclose(model.fit(x, 0 * x, len(x), verbose=0, seed=0).history["loss"], 1, atol=0.015)


def test_a_penalty_inside_a_wrapper_is_refused(tmp_path):
    inner = {"class_name": "ActivityRegularization", "config": {"name": "in", "l1": 0.1, "l2": 0.0}}
    with pytest.raises(kl.UnsupportedError, match="activity regularizer of 'in'"):
        rebuilt(tmp_path, "TimeDistributed", {"layer": inner}).fit(*np.ones((2, 4, 50, 1)))


def test_the_dropout_of_an_embedding_in_keras_1_is_refused():
    settings = {"name": "words", "input_dim": 3, "output_dim": 2, "dropout": 0.2, "init": "uniform"}
    layer = {"class_name": "Embedding", "config": settings | {"batch_input_shape": [None, 4]}}
    config = {"class_name": "Sequential", "config": [layer], "keras_version": "1.2.2"}
    with h5py.File(stream := io.BytesIO(), "w") as file:
        file.attrs.update(model_config=json.dumps(config), keras_version="1.2.2")
        (weights := file.create_group("model_weights")).attrs["layer_names"] = [b"words"]
        weights["words/words_W"] = np.ones((3, 2), np.float32)
        weights["words"].attrs["weight_names"] = [b"words_W"]
    (model := kl.load(stream.getvalue())).compile("sgd", "mse")
    assert_array_equal(model.predict(words := np.zeros((1, 4), np.int32)), np.ones((1, 4, 2)))
    with pytest.raises(kl.UnsupportedError, match="Embedding does in training"):
        model.fit(words, np.ones((1, 4, 2)))


def test_batches_by_index_as_a_keras_sequence_gives_them(classifier):
    class Halves:
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return X[6 * index :][:6], Y[6 * index :][:6]

    model, other = classifier(), classifier()
    model.fit(Halves(), shuffle=False, verbose=0)
    other.fit(X, Y, 6, shuffle=False, verbose=0)
    assert_same_weights(model, other)


def test_a_call_in_training_mode_drops_anew_each_time(load):
    model, x = load("noisy"), np.ones((200, 50, 1), np.float32)
    slope = kl.grad(lambda x: kl.sum(model(x, training=True)))
    first, second, third = map(np.asarray, (model(x, training=True), model(x, training=True), slope(x)))
    for y in first, second, third:
        assert_allclose(np.unique(y), [0, 4 / 3], 1e-6)
        assert_allclose(y.mean(), 1, atol=0.04)
    assert (first != second).any()
    with pytest.raises(kl.UnsupportedError, match="Freeze the batch norms"):
        kl.jit(lambda x: load("transfer")(x, training=True))(np.ones((2, 6, 6, 2), np.float32))


def test_a_function_for_a_layer_is_trained_and_knows_its_mode(load):
    def dense(x, *, layer):
        layer.add_loss(layer.weights[0] ** 2)
        return x @ layer.weights[0]

    def dropout(x, *, layer):
        return x * (2 + 0 * kl.random.normal(x.shape, seed=layer.key())) if layer.training else x

    x = np.ones((4, 50, 1))
    model = load("noisy", "mse", kl.optimizers.SGD(0.125), custom={"Dense": dense, "Dropout": dropout})
    assert model.evaluate(x, x, verbose=0) == 1
    assert model.train_on_batch(x, x) == 2  # (2 w - 1)² + w², whose slope at 1 is 6
    assert_allclose(*model.weights.values(), [[0.25]], 1e-5)
    with pytest.raises(kl.UnsupportedError, match=r"heed `layer\.training`"):
        load("noisy", "mse", custom={"Dropout": lambda x: x}).fit(x, x)


def test_a_loss_that_keras_2_saved_as_a_layer(tmp_path):
    """The first layer's output is added to the loss."""
    contents = members(zipfile.Path(ARCHIVE, "noisy.keras").read_bytes())
    listed = (config := json.loads(contents["config.json"]))["config"]["layers"]
    added = {"class_name": "AddLoss", "name": "added", "config": {"name": "added", "trainable": True}}
    listed.append(listed[-1] | added)
    (path := tmp_path / "added.keras").write_bytes(zipped(contents | {"config.json": json.dumps(config)}))
    (model := kl.load(path)).compile("sgd", "mse")
    x = np.ones((2, 50, 1))
    assert model.evaluate(x, x, verbose=0) == x.sum()
