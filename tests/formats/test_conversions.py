"""The recorded Keras models, rewritten in every other format, still predict what Keras did."""

import io
import json

import h5py
import numpy as np
import pytest

import kernlet
from tests.formats.writing import (
    hdf5,
    joined,
    keras_js_fields,
    keras_js_files,
    layer,
    parts,
    tfjs_files,
    write,
)
from tests.keras.files import assert_predicts, load, members, recorded

CASES = ["attention", "bidirectional", "convolutions", "core", "normalization", "recurrent", "sequential"]


def architecture_and_weights(version, case, folder):
    config, groups = parts(recorded(version, f"{case}.h5"))
    return load(json.dumps(config).encode(), weights=hdf5(groups, keras_version=config["keras_version"]))


def architecture_and_whole_model(version, case, folder):
    data = recorded(version, f"{case}.h5")
    return load(json.dumps(parts(data)[0]).encode(), weights=data)


def keras_js_message(version, case, folder):
    return load(b"".join(keras_js_fields(*parts(recorded(version, f"{case}.h5")))))


def keras_js_buffer(version, case, folder):
    return load(write(folder, keras_js_files(*parts(recorded(version, f"{case}.h5")))) / "net.json")


def tfjs_from_keras_file(version, case, folder):
    contents = members(recorded(version, f"{case}.keras"))
    with h5py.File(io.BytesIO(contents["model.weights.h5"])) as file:
        paths = []
        file.visit(paths.append)
        arrays = {path: file[path][...] for path in paths if isinstance(file[path], h5py.Dataset)}
    config = json.loads(contents["config.json"]) | json.loads(contents["metadata.json"])
    return load(write(folder, tfjs_files(config, arrays)))


@pytest.mark.parametrize(
    "convert",
    [
        architecture_and_weights,
        architecture_and_whole_model,
        keras_js_message,
        keras_js_buffer,
        tfjs_from_keras_file,
    ],
)
@pytest.mark.parametrize("case", ["bidirectional", "nested", "normalization"])
@pytest.mark.parametrize("version", ["2", "3"])
def test_weights_in_order_or_by_attribute(tmp_path, version, case, convert):
    assert_predicts(convert(version, case, tmp_path), version, case)


@pytest.mark.parametrize(("version", "case"), [*((v, case) for v in "23" for case in CASES), ("3", "nested")])
def test_weights_by_name_with_the_manifest_reversed(tmp_path, version, case):
    """Keras 3 puts the model's name before each weight's, and `sequential` has dense_1 beside dense_10."""
    config, groups = parts(recorded(version, f"{case}.h5"))
    backwards = dict(reversed(joined(groups).items()))
    assert_predicts(load(write(tmp_path, tfjs_files(config, backwards))), version, case)


def test_tfjs_outputs_keep_their_order_and_names(tmp_path):
    config, groups = parts(recorded("2", "ordered.h5"))
    model = load(write(tmp_path, tfjs_files(config, dict(sorted(joined(groups).items())))))
    assert [spec.name for spec in model.outputs] == ["z", "a", "m"]
    assert_predicts(model, "2", "ordered")


def test_a_weights_file_with_other_names_is_taken_in_order():
    config, groups = parts(recorded("2", "sequential.h5"))
    renamed = {f"other_{name}": arrays for name, arrays in groups.items()}
    model = load(json.dumps(config).encode(), weights=hdf5(renamed, keras_version="2.2.4"))
    assert_predicts(model, "2", "sequential")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: arrays.pop("a/bias:0"), "no bias for layer 'a'"),
        (lambda arrays: arrays.update({"b/bias": np.ones(2)}), "no layer takes the weight 'b/bias'"),
        (lambda arrays: arrays.update({"x/a/bias": np.ones(2)}), "no layer takes the weight 'a/bias'"),
    ],
)
def test_each_name_fills_one_place(tmp_path, change, message):
    config, groups = parts(recorded("2", "ordered.h5"))
    change(arrays := joined(groups))
    with pytest.raises(kernlet.ModelFormatError, match=message):
        load(write(tmp_path, tfjs_files(config, arrays)))


def two_dense(width):
    layers = [layer("Dense", name, units=width, activation="linear") for name in ("dense", "dense_1")]
    layers[0]["config"]["batch_input_shape"] = [None, width]
    return {"class_name": "Sequential", "config": layers, "keras_version": "2.1.2"}


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16"])
def test_three_quantised_weights_and_then_a_float32(tmp_path, dtype):
    """After 9 + 3 + 9 bytes the float32 is not aligned, and shards of 5 bytes cut through numbers."""
    names = ["dense/kernel", "dense/bias", "dense_1/kernel"]
    stored = [np.arange(9).reshape(3, 3), np.array([255, 0, 7]), np.arange(9)[::-1].reshape(3, 3)]
    scale, low = (1, 0) if dtype == "float16" else (0.25, -1)
    arrays = {name: array.astype(dtype) for name, array in zip(names, stored, strict=True)}
    arrays["dense_1/bias"] = last_bias = np.float32([0.5, -3, 1e3])
    quantisations = dict.fromkeys(names, {} if dtype == "float16" else {"scale": scale, "min": low})
    model = load(write(tmp_path, tfjs_files(two_dense(3), arrays, 5, quantisations)))
    first, bias, second = (array * scale + low for array in stored)
    np.testing.assert_array_equal(model.predict(np.eye(3)), (first + bias) @ second + last_bias)


def test_quantised_keras_js():
    """These values lie on the 256 levels. A range that starts or ends at zero is left out of the message."""
    first, second = np.float32([[0, 255], [51, 102]]) / 4, np.float32([[-255, 0], [-1, -17]])
    constant, zero = np.float32([3, 3]), np.float32([0, 0])
    groups = {"dense": {"kernel": first, "bias": constant}, "dense_1": {"kernel": second, "bias": zero}}
    model = load(b"".join(keras_js_fields(two_dense(2), groups, quantise=True)))
    np.testing.assert_array_equal(model.predict(np.eye(2)), (first + constant) @ second, strict=True)


def test_the_optimizer_state_that_tfjs_saves_is_skipped(tmp_path):
    dense = {
        "name": "dense",
        "units": 1,
        "activation": "linear",
        "use_bias": False,
        "batch_input_shape": [None, 2],
    }
    config = {"name": "model", "layers": [{"class_name": "Dense", "config": dense}]}
    weights = [
        {"name": "dense/kernel", "shape": [2, 1], "dtype": "float32"},
        {"name": "iter", "shape": [], "dtype": "int32", "group": "optimizer"},
        {"name": "dense/kernel/m", "shape": [2, 1], "dtype": "float32", "group": "optimizer"},
    ]
    document = {
        "modelTopology": {
            "class_name": "Sequential",
            "config": config,
            "keras_version": "tfjs-layers 4.22.0",
        },
        "weightsManifest": [{"paths": ["weights.bin"], "weights": weights}],
    }
    (tmp_path / "model.json").write_text(json.dumps(document))
    (tmp_path / "weights.bin").write_bytes(np.array([2, 3, 0, 9, 9], "<f4").tobytes())
    assert kernlet.load(tmp_path, backend="reference").predict([[1, 10]]).tolist() == [[32]]
