"""A TensorFlow checkpoint gives a model the weights that it had in Keras."""

import shutil
import tarfile

import numpy as np
import pytest

import kernlet as kl
from kernlet import keras
from kernlet.formats.tensorflow.files.checkpoint import Checkpoint
from tests.keras.built import STEPS, X
from tests.keras.checkpoints import ARCHIVE, IN_CODE, WORDS, small
from tests.keras.test_built import check


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder := tmp_path_factory.mktemp("checkpoints"), filter="data")
    return folder


def check_small(saved, weights):
    check(
        [kl.load(saved / "small.json", weights=weights, backend="reference").predict(X)], saved / "small.npz"
    )


@pytest.mark.parametrize("name", IN_CODE)
def test_a_model_in_code(saved, name):
    model, results = IN_CODE[name](keras)
    model.load_weights(saved / name, trained_with=None if name == "weightless" else "keras 2.15")
    check(results(), saved / f"{name}.npz")


@pytest.mark.parametrize(("name", "x"), [("kinds", STEPS), ("shared", X), ("words", WORDS)])
def test_a_model_in_json(saved, name, x):
    check(
        [kl.load(saved / f"{name}.json", weights=saved / name, backend="reference").predict(x)],
        saved / f"{name}.npz",
    )


def test_a_function_gets_its_weights_by_their_attributes(saved):
    def scale(x, *, layer):
        return (x @ layer.weights["inner/kernel"] + layer.weights["inner/bias"]) * layer.weights["gain"]

    custom = {"Scale": scale, "Double": lambda x: 2 * x}
    model = kl.load(saved / "weightless.json", weights=saved / "weightless", custom=custom)
    check([model.predict(X)], saved / "weightless.npz")


def test_an_adapted_vocabulary_is_not_in_a_checkpoint(saved):
    with pytest.raises(kl.UnsupportedError, match="its vocabulary was adapted"):
        kl.load(saved / "adapted.json", weights=saved / "adapted").predict(WORDS)


NAMES = [
    "training/cp-0002.ckpt",
    "training/cp-0002.ckpt.index",
    "training/cp-0002.ckpt.data-00000-of-00001",
    "training/checkpoint",
    "training",
    "held",
]


@pytest.mark.parametrize("name", [*NAMES, "untraced", "untraced/variables/variables", "twins#net"])
def test_its_names(saved, name):
    check_small(saved, saved / name)


@pytest.mark.parametrize("name", NAMES)
def test_alone_it_says_what_it_is(saved, name):
    with pytest.raises(kl.ModelFormatError, match=r"is a TensorFlow checkpoint.* as weights="):
        kl.load(saved / name)


def test_the_latest_is_looked_up_each_time_and_only_in_its_folder(saved, tmp_path):
    folder = shutil.copytree(saved / "training", tmp_path / "run")

    def predicted(latest):
        (folder / "checkpoint").write_text(f'model_checkpoint_path: "{latest}"\n', "utf-8")
        return kl.load(saved / "small.json", weights=folder).predict(X)

    check([predicted("/elsewhere/cp-0002.ckpt")], saved / "small.npz")
    assert not np.array_equal(predicted(r"C:\\runs\\cp-0001.ckpt"), predicted("cp-0002.ckpt"))
    shutil.copytree(folder, tmp_path / "other")
    with pytest.raises(kl.ModelFormatError, match="outside its folder"):
        predicted("../other/cp-0002.ckpt")
    (folder / "checkpoint").unlink()
    with pytest.raises(kl.ModelFormatError, match=r"several checkpoints: \['cp-0001.ckpt', 'cp-0002.ckpt'\]"):
        kl.load(saved / "small.json", weights=folder)


def test_the_optimizer_is_not_read(saved, monkeypatch):
    read, names = Checkpoint.read, []
    monkeypatch.setattr(Checkpoint, "read", lambda self, name: names.append(name) or read(self, name))
    small(keras).load_weights(saved / "training")
    assert sorted(name.partition("-")[0] for name in names[1:]) == ["layer_with_weights"] * 4


def test_a_subclass_among_other_things(saved):
    model, results = IN_CODE["attributes"](keras)
    model.load_weights(saved / "held_attributes")
    check(results(), saved / "attributes.npz")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("twins", r"several models that may be this one: \['net', 'rival'\]"),
        ("twins#nett", "has no 'nett'"),
        ("held/ckpt-1#other", "2 layers of 'sequential.*' need weights, and it has them for 1"),
        ("attributes", "holds no Sequential or functional model"),
        ("keras_3", "of a Keras 3 model"),
        ("named", "from TensorFlow 1's Saver"),
    ],
)
def test_what_does_not_fit_is_refused(saved, name, message):
    with pytest.raises(kl.KernletError, match=message):
        kl.load(saved / "small.json", weights=saved / name)


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (lambda: keras.layers.Dense(2, use_bias=False), "has a bias that layer"),
        (lambda: keras.layers.LayerNormalization(), "has no gamma"),
        (lambda: keras.layers.Conv1D(2, 1), "where the model has the Conv1D"),
    ],
)
def test_other_layers_are_refused(saved, last, message):
    model = keras.Sequential([keras.Input((5, 4)), keras.layers.Dense(4), last()])
    with pytest.raises(kl.ModelFormatError, match=message):
        model.load_weights(saved / "training")


def test_a_saved_model_without_traces_opens_as_a_keras_model(saved):
    check([kl.load(saved / "untraced").predict(X)], saved / "small.npz")
    check([keras.models.load_model(saved / "untraced").predict(X)], saved / "small.npz")
