"""Recorded models, altered as people and their tools alter them, still predict what Keras did."""

import json
import re

import numpy as np
import pytest

import kernlet
from kernlet import ModelFormatError, UnsupportedError
from kernlet.model.loading import open_model
from tests.formats.samples import ARCHITECTURE, CASE, SAMPLES
from tests.formats.writing import hdf5, joined, parts, tfjs_files, write
from tests.keras.files import Altered, assert_predicts, load, recorded

LISTED, FILED = (SAMPLES[f"{kind} weights"]["weights.h5"] for kind in ("listed", "filed"))
OTHER_ACTIVATION = ARCHITECTURE.replace(b'"linear"', b'"relu"')
OTHER_WIDTH = ARCHITECTURE.replace(b'"units": 2', b'"units": 5')


def test_the_swish_of_efficientnet_is_older_than_that_of_keras():
    altered = Altered("efficientnet_block")
    with altered.file() as file:
        file.attrs["keras_version"] = "2.2.4"
    assert_predicts(load(altered.data), "2", "efficientnet_block")


def test_a_fixed_dropout_with_other_settings_is_another_class():
    altered = Altered("efficientnet_block")
    with altered.layer("fixed_dropout") as layer:
        layer["config"]["always"] = True
    with pytest.raises(UnsupportedError, match="FixedDropout"):
        load(altered.data)


def without_input(case):
    altered = Altered(case)
    with altered.config() as model:
        del model["config"]["layers"][0]
    return altered.data


@pytest.mark.parametrize(
    ("case", "shape"),
    [("picture_chain", (None, None, None, 3)), ("word_chain", (None, None)), ("flat_chain", None)],
)
def test_a_sequential_without_its_input(case, shape):
    model = load(without_input(case))
    assert model.inputs[0].shape == shape
    assert_predicts(model, "2", case)


def test_an_input_that_does_not_fit_is_not_blamed_on_the_file():
    with pytest.raises(kernlet.InputError, match=r"do not fit an input of shape \(1, 5\)"):
        load(without_input("flat_chain")).predict(np.zeros((1, 5)))


@pytest.mark.parametrize("times", [1, 2])
def test_quoted_json(tmp_path, times):
    text = ARCHITECTURE.decode()
    for _ in range(times):
        text = json.dumps(text)
    assert_predicts(load(text.encode(), weights=LISTED), *CASE)
    assert_predicts(load(write(tmp_path, {"a.json": text.encode(), "b.h5": LISTED})), *CASE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"batch_shape"', '"batchInputShape"'),
        ('"batch_shape"', '"batch_input_shape"'),
        ('"batch_shape": [null, ', '"inputShape": ['),
        ('"use_bias"', '"useBias"'),
        ('"Functional"', '"Model"'),
    ],
)
def test_a_tfjs_model_that_was_repaired_by_hand(tmp_path, old, new):
    config, groups = parts(recorded("3", "nested.h5"))
    text = json.dumps(config)
    assert old in text
    files = tfjs_files(json.loads(text.replace(old, new)), joined(groups))
    assert_predicts(load(write(tmp_path, files)), "3", "nested")


def as_tfjs(folder, case, rename):
    """With the manifest reversed, so that only the names can tell."""
    config, groups = parts(recorded("2", f"{case}.h5"))
    arrays = {rename(name): array for name, array in reversed(joined(groups).items())}
    return write(folder, tfjs_files(config, arrays))


def suffixed(name):
    return "_1/".join(name.rsplit("/", 1))


def counted_on(name):
    return re.sub(r"dense(?:_(\d))?", lambda match: f"dense_{int(match[1] or 0) + 9}", name)


@pytest.mark.parametrize(
    ("case", "rename"),
    [("slashes", str), ("slashes", suffixed), ("flat_chain", suffixed), ("flat_chain", counted_on)],
)
def test_tfjs_names_with_slashes_and_other_numbers(tmp_path, case, rename):
    assert_predicts(load(as_tfjs(tmp_path, case, rename)), "2", case)


def test_tfjs_names_that_can_be_read_in_two_ways(tmp_path):
    """dense_3 may be the last of three that count from 1, or the first with a suffix."""
    numbers = {"dense": "dense_1", "dense_1": "dense_2", "dense_2": "dense_3"}
    folder = as_tfjs(tmp_path, "flat_chain", lambda name: re.sub(r"^\w+", lambda m: numbers[m[0]], name))
    with pytest.raises(UnsupportedError, match="neither the names nor the shapes"):
        load(folder).predict(np.zeros((1, 2, 2)))


def test_tfjs_weights_of_one_name_are_not_taken_for_one(tmp_path):
    path = as_tfjs(tmp_path, "flat_chain", str) / "model.json"
    path.write_bytes(path.read_bytes().replace(b"dense_2", b"dense_1"))
    with pytest.raises(UnsupportedError, match="several weights named 'dense_1/"):
        load(path)


@pytest.mark.parametrize("is_whole", [True, False])
def test_shapes_decide_where_names_do_not(is_whole):
    config, groups = parts(recorded("2", "frozen_funnel.h5"))
    config = json.loads(json.dumps(config).replace('"trainable": false', '"trainable": true'))
    numbered = {key: dict(zip("abcdef", arrays.values(), strict=False)) for key, arrays in groups.items()}
    data = hdf5(numbered, config if is_whole else None, keras_version="2.4.0")
    model = load(data) if is_whole else load(json.dumps(config).encode(), weights=data)
    assert_predicts(model, "2", "frozen_funnel")


@pytest.mark.parametrize(
    "files",
    [
        {"model.h5": LISTED, "model.json": ARCHITECTURE},
        {"best.weights.h5": FILED, "net.json": ARCHITECTURE, "history.json": b'{"loss": [1]}'},
        {"best.h5": LISTED, "last.h5": FILED, "last.json": ARCHITECTURE, "copy.json": ARCHITECTURE},
        {"w.h5": LISTED, "a.json": OTHER_WIDTH, "b.json": ARCHITECTURE, "cut.json": ARCHITECTURE[:99]},
        {"a_weights.h5": LISTED, "a.json": ARCHITECTURE, "b_weights.h5": LISTED, "b.json": OTHER_ACTIVATION},
        {"model.json": ARCHITECTURE, "weights.h5": LISTED},
        {"a.json": ARCHITECTURE, "a.weights.h5": FILED, "b.json": OTHER_WIDTH, "b.h5": LISTED},
    ],
    ids=" ".join,
)
def test_weights_and_architecture_find_each_other(tmp_path, files):
    assert_predicts(load(write(tmp_path, files) / next(iter(files))), *CASE)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.h5": LISTED, "a.json": ARCHITECTURE, "b.json": OTHER_ACTIVATION}, "several.*'a.json', 'b.json'"),
        ({"w.h5": LISTED, "a.json": OTHER_WIDTH, "b.json": OTHER_WIDTH.replace(b"5", b"6")}, "none of"),
        ({"w.h5": LISTED, "a.json": OTHER_WIDTH}, "none of.*'a.json'"),
        ({"a.json": ARCHITECTURE, "best.h5": LISTED, "last.h5": LISTED}, "only a model's architecture"),
        ({"a.json": ARCHITECTURE, "b.json": OTHER_ACTIVATION, "w.h5": LISTED}, "only a model's architecture"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_they_are_not_paired_by_a_guess(tmp_path, files, message):
    with pytest.raises(ModelFormatError, match=f"{message}.*weights="):
        load(write(tmp_path, files) / next(iter(files)))


@pytest.mark.parametrize(
    ("saved", "loss"),
    [
        ('{"loss": "mse"}', "mse"),
        ('{"loss": {"class_name": "Huber"}}', "Huber"),
        ('{"loss": ["a", "b"]}', None),
        ("{", None),
    ],
)
def test_the_loss_is_noted_if_there_is_one(saved, loss):
    altered = Altered("ordered")
    with altered.file() as file:
        file.attrs["training_config"] = saved
    assert open_model(altered.data).network.loss == loss
