"""Finding a model and its files, and telling it from what people mistake for one."""

import io
import json
import os

import numpy as np
import pytest

import kernlet
from kernlet import ModelFormatError
from tests.formats.samples import ARCHITECTURE, CASE, KERAS_SAMPLES, SAMPLES, WHOLE
from tests.formats.writing import write
from tests.keras.files import assert_predicts, load, zipped

LAYERS_MODEL = SAMPLES["tfjs layers"]
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
CLUTTER = {
    "labels.txt": b"0 cat\n",
    "notes.json": b'{"labels": []}',
    "index.html": b"<html></html>",
    "empty": b"",
}


@pytest.mark.parametrize("sample", KERAS_SAMPLES)
def test_a_folder_that_holds_one_model(tmp_path, sample):
    assert_predicts(load(write(tmp_path, SAMPLES[sample] | CLUTTER)), *CASE)


@pytest.mark.parametrize("sample", ["hdf5", "zipped", "keras-js message", "tfjs layers"])
@pytest.mark.parametrize("name", ["model", "model.onnx", "model.json"])
def test_the_name_says_nothing(tmp_path, sample, name):
    (_, content), *others = SAMPLES[sample].items()
    write(tmp_path, {name: content, **dict(others)})
    assert_predicts(load(tmp_path / name), *CASE)
    assert_predicts(load(tmp_path), *CASE)


@pytest.mark.parametrize("weights", ["net_weights.buf", "net_metadata.json"])
def test_keras_js_weights_may_be_named(tmp_path, weights):
    write(tmp_path, SAMPLES["keras-js buffer"])
    assert_predicts(load(ARCHITECTURE, weights=tmp_path / weights), *CASE)


def test_json_with_a_byte_order_mark():
    weights = SAMPLES["listed weights"]["weights.h5"]
    assert_predicts(load(b"\xef\xbb\xbf\n" + ARCHITECTURE, weights=weights), *CASE)


def test_the_only_shard_may_be_named():
    document, shard = SAMPLES["tfjs graph"].values()
    assert load(document, weights=shard).outputs[0].shape[1:] == (2,)
    with pytest.raises(ModelFormatError, match=r"'shard0\.bin' beside it, but was given as bytes"):
        load(document)


def test_weights_for_a_whole_model_are_not_ignored():
    with pytest.raises(kernlet.InputError, match="weights= is for an architecture"):
        load(WHOLE, weights=WHOLE)


@pytest.mark.parametrize("sample", KERAS_SAMPLES)
def test_a_folder_of_links_into_one_store(tmp_path, sample):
    """As in a Hugging Face cache."""
    snapshot = write(tmp_path / "snapshots" / "main", {})
    for number, (name, content) in enumerate(SAMPLES[sample].items()):
        write(tmp_path / "blobs", {str(number): content})
        (snapshot / name).symlink_to(f"../../blobs/{number}")
    assert_predicts(load(snapshot), *CASE)


@pytest.mark.parametrize(
    "path", ["../shard0.bin", "..\\shard0.bin", "a/../../shard0.bin", "ABSOLUTE", "link", "up/shard0.bin"]
)
def test_a_shard_outside_the_folder_is_never_read(tmp_path, path):
    path = str(tmp_path / "shard0.bin") if path == "ABSOLUTE" else path
    document = LAYERS_MODEL["model.json"].replace(b'"shard0.bin"', json.dumps(path).encode())
    folder = write(write(tmp_path, LAYERS_MODEL) / "model", LAYERS_MODEL | {"model.json": document})
    (folder / "link").symlink_to(tmp_path / "shard0.bin")
    (folder / "up").symlink_to(tmp_path)
    with pytest.raises(ModelFormatError, match="outside its folder"):
        load(folder / "model.json")


@pytest.mark.parametrize("shard", ["shard0.bin", "shard1.bin", "shard2.bin"])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-1]), "is shorter"),
        (lambda path: path.write_bytes(path.read_bytes() + b"\0"), "is longer"),
        (lambda path: path.write_bytes(POINTER), "Git LFS"),
        (lambda path: path.write_bytes(b"<!DOCTYPE html>"), "web page"),
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.unlink() or os.mkfifo(path), "is not a file"),
    ],
)
def test_a_faulty_shard_is_named(tmp_path, shard, change, message):
    change(write(tmp_path, LAYERS_MODEL) / shard)
    with pytest.raises(ModelFormatError, match=f"{shard}' .*{message}"):
        load(tmp_path)


def numpy_archive():
    np.savez(stream := io.BytesIO(), x=np.ones(2))
    return stream.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (POINTER, "Git LFS pointer.*git lfs pull"),
        (b"\n\n<!DOCTYPE html>\n<html>", "HTML web page.*raw file"),
        (b"\x1c\0\0\0TFL3\x14\0 \0", "TensorFlow Lite.*LiteRT"),
        (b"\x08\x07\x12\x07pytorch\x1a\x032.1:", "ONNX model.*ONNX Runtime"),
        (b'\x40\0\0\0\0\0\0\0{"weight":', "safetensors"),
        (numpy_archive(), "NumPy archive"),
        (zipped({"keras_model.h5": b""}), "unzip it"),
        (SAMPLES["listed weights"]["weights.h5"], "only weights.*weights="),
        (SAMPLES["filed weights"]["weights.h5"], "only weights.*weights="),
        (SAMPLES["keras-js buffer"]["net_metadata.json"], "only weights"),
        (ARCHITECTURE, "only a model's architecture.*weights="),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_lookalike_is_named_with_what_to_do(tmp_path, content, message):
    for source in (content, write(tmp_path, {"model": content})):
        with pytest.raises(ModelFormatError, match=message):
            load(source)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\xff\xd8\xff\xe0", "not a Keras, keras-js, TensorFlow or TensorFlow.js model"),
        (b'{"labels": []}', "is JSON, but not"),
        (zipped({"config.json": b"{}", "metadata.json": b"{}"}), "lacks model.weights.h5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_not_a_model(content, message):
    with pytest.raises(ModelFormatError, match=message):
        load(content)


def test_a_pointer_in_place_of_the_weights():
    with pytest.raises(ModelFormatError, match=r"weights file.*Git LFS"):
        load(ARCHITECTURE, weights=POINTER)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"labels.txt": b"cat"}, "holds no model"),
        ({"a": WHOLE, "b": WHOLE}, "several models: 'a', 'b'"),
        (
            SAMPLES["listed weights"] | {"other.h5": SAMPLES["filed weights"]["weights.h5"]},
            "several sets of weights",
        ),
        ({"saved_model.pb": b"\x08\x01\x12", "fingerprint.pb": b"\x08\x05\x12"}, "cut off.*saved_model.pb"),
        ({"index.html": b"<html></html>", "model.h5": WHOLE[:-9]}, "cut off"),
        ({"index.html": b"<html></html>", "model.h5": POINTER}, "Git LFS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_folders_without_one_model(tmp_path, files, message):
    with pytest.raises(ModelFormatError, match=message):
        load(write(tmp_path, files))


def test_a_path_that_does_not_exist(tmp_path):
    with pytest.raises(ModelFormatError, match="does not exist"):
        load(tmp_path / "a.h5")
