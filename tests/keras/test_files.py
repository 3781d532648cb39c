"""Sources, older layouts, and everything that must be refused."""

import io
import json
import re
import zipfile
from contextlib import suppress

import h5py
import numpy as np
import pytest

import kernlet
from kernlet import ModelFormatError, UnsupportedError
from tests.keras.files import ARCHIVES, Altered, assert_predicts, load, members, recorded, zipped

KERNEL = "model_weights/z/z/kernel:0"  # of the case "ordered"


@pytest.mark.parametrize(("name", "saved_as"), [("ordered.h5", "a.keras"), ("ordered.keras", "a.h5")])
def test_the_format_is_found_from_the_content(tmp_path, name, saved_as):
    (tmp_path / saved_as).write_bytes(recorded("3", name))
    (tmp_path / "labels.txt").touch()
    assert_predicts(load(tmp_path / saved_as), "3", "ordered")
    assert_predicts(load(tmp_path), "3", "ordered")


def test_unzipped_and_recompressed(tmp_path):
    contents = members(recorded("3", "ordered.keras"))
    assert_predicts(load(zipped(contents, zipfile.ZIP_DEFLATED)), "3", "ordered")
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert_predicts(load(tmp_path), "3", "ordered")


def test_weight_paths_written_on_windows():
    contents = members(recorded("2", "sequential.keras"))
    stream = io.BytesIO(contents["model.weights.h5"])
    with h5py.File(stream, "r+") as file:
        for name in list(file["layers"]):
            file.move(f"layers/{name}", f"layers\\{name}")
    assert_predicts(load(zipped(contents | {"model.weights.h5": stream.getvalue()})), "2", "sequential")


def test_a_sequential_as_keras_2_0_listed_it():
    altered = Altered("sequential")
    with altered.config() as model:
        source, *model["config"] = model["config"]["layers"]
        model["config"][0]["config"]["batch_input_shape"] = source["config"]["batch_input_shape"]
    assert_predicts(load(altered.data), "2", "sequential")


def test_a_long_chain_listed_backwards():
    altered = Altered("ordered")
    with altered.config() as model:
        chain = [
            {
                "class_name": "Rescaling",
                "config": {"name": f"step_{index + 1}", "scale": 1, "offset": 1},
                "inbound_nodes": [[[f"step_{index}" if index else "first", 0, 0, {}]]],
            }
            for index in range(3000)
        ]
        model["config"]["layers"] += reversed(chain)
        model["config"]["output_layers"] = [["step_3000", 0, 0]]
    assert (load(altered.data).predict([np.zeros((1, 3))] * 2) == 3000).all()


@pytest.mark.parametrize("version", ARCHIVES)
def test_one_error_lists_all_that_is_unsupported(version):
    files = members(recorded(version, "refused.keras"))
    # Its Lambdas would run, so their code is spoilt. Base64 starts every code object of Python 3 so.
    data = zipped(files | {"config.json": files["config.json"].replace(b'"4wE', b'"AAA')})
    with pytest.raises(UnsupportedError) as caught:
        load(data)
    expected = set(re.findall(r'"(bad_\w+)"', members(data)["config.json"].decode()))
    assert len(expected) >= 7
    expected.remove("bad_hashing")  # which runs, but keeps its name in the recordings
    assert set(re.findall(r"'((?:bad|good)_\w+)'", str(caught.value))) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"novelty": 1}, "novelty=1"),
        ({"activation": "mine"}, "mine"),
        ({"activation": "hard_silu"}, "hard_silu"),
    ],
)
def test_unknown_settings(settings, message):
    altered = Altered("ordered")
    with altered.layer("z") as layer:
        layer["config"] |= settings
    with pytest.raises(UnsupportedError, match=f"{message}.*'z'"):
        load(altered.data)


@pytest.mark.parametrize(
    ("case", "attribute", "value", "message"),
    [
        ("ordered", "keras_version", "4.0.0", "Keras 4.0"),
        ("activations", "keras_version", "2.2.4", "gelu"),  # it must have been the user's own
    ],
)
def test_unsupported_writers(case, attribute, value, message):
    altered = Altered(case)
    with altered.file() as file:
        file.attrs[attribute] = value
    with pytest.raises(UnsupportedError, match=message):
        load(altered.data)


@pytest.mark.parametrize(("source", "message"), [("z", "cycle"), ("nowhere", "'nowhere', which is missing")])
def test_impossible_wiring(source, message):
    altered = Altered("ordered")
    with altered.layer("subtract") as layer:
        layer["inbound_nodes"][0][0][0] = source
    with pytest.raises(ModelFormatError, match=message):
        load(altered.data)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"units": 2', '"units": 5', r"shape \(3, 5\)"),
        ('"use_bias": true', '"use_bias": false', "needs 1 weights, but the file has 2"),
        ('"units": 2,', "", "lacks its setting 'units'"),
    ],
)
def test_weights_must_fit_their_layer(suffix, old, new, message):
    if suffix == ".h5":
        altered = Altered("ordered")
        with altered.file() as file:
            file.attrs["model_config"] = file.attrs["model_config"].replace(old, new)
        data = altered.data
    else:
        contents = members(recorded("3", "ordered.keras"))
        data = zipped(contents | {"config.json": contents["config.json"].decode().replace(old, new)})
    with pytest.raises(ModelFormatError, match=message):
        load(data)


def external_link(file, other):
    file[KERNEL] = h5py.ExternalLink(other, "kernel")


def external_storage(file, other):
    file.create_dataset(KERNEL, (3, 2), "float32", external=[(other, 0, 24)])


def virtual_dataset(file, other):
    layout = h5py.VirtualLayout((3, 2), "float32")
    layout[:] = h5py.VirtualSource(other, "kernel", (3, 2))
    file.create_virtual_dataset(KERNEL, layout)


@pytest.mark.parametrize("point", [external_link, external_storage, virtual_dataset])
def test_data_outside_the_file_is_never_read(tmp_path, point):
    with h5py.File(tmp_path / "other.h5", "w") as other:
        other["kernel"] = np.ones((3, 2), "float32")
    (tmp_path / "model.h5").write_bytes(recorded("2", "ordered.h5"))
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        del file[KERNEL]
        point(file, str(tmp_path / "other.h5"))
    with pytest.raises(ModelFormatError, match="never follows"):
        load(tmp_path / "model.h5")


@pytest.mark.parametrize("shape", [(3, 2), (10**6, 10**6)])
def test_an_array_that_is_only_declared(shape):
    altered = Altered("ordered")
    with altered.file() as file:
        del file[KERNEL]
        file.create_dataset(KERNEL, shape, "float32")
    with pytest.raises(ModelFormatError, match="more than the file holds"):
        load(altered.data)


def test_a_tiny_file_that_repeats_each_position_very_often():
    altered = Altered("shaping_operations", "3")
    with altered.file() as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace("[1, 0, 3]", f"[1, 0, {2**27}]")
    with pytest.raises(UnsupportedError, match="repeats to more than"):
        load(altered.data)


@pytest.mark.parametrize("version", ARCHIVES)
def test_only_weights(version):
    with pytest.raises(ModelFormatError, match="only weights"):
        load(recorded(version, "only.weights.h5"))


@pytest.mark.parametrize("name", ["ordered.h5", "ordered.keras"])
def test_cut_off(name):
    data = recorded("3", name)
    for length in np.linspace(8, len(data) - 1, 50, dtype=int):
        with pytest.raises(ModelFormatError, match="cut off"):
            load(data[:length])


def test_changed_settings_give_a_model_or_a_kernlet_error():
    contents = members(recorded("3", "trained.keras"))
    text = contents["config.json"].decode()
    values = list(re.finditer(r'(?<=": )("[^"]*"|[\w.]+|\[[\w, ]*\])', text))
    assert len(values) > 50
    replacements = ["null", "-1", "0", '"x"', "[]", "{}", "1.5", "[[2]]"]
    for index, value in enumerate(values):
        changed = text[: value.start()] + replacements[index % len(replacements)] + text[value.end() :]
        with suppress(kernlet.KernletError):
            load(zipped(contents | {"config.json": changed}))


def test_a_class_that_only_shares_its_name_with_one_of_keras_applications():
    altered = Altered("application_layers")
    with altered.layer("layer_scale") as layer:
        del layer["config"]["projection_dim"]
    with pytest.raises(UnsupportedError, match="LayerScale is a custom class"):
        load(altered.data)


@pytest.mark.parametrize("name", [name for name in ARCHIVES["3"] if re.search(r"_3_\d+\.keras", name)])
def test_an_architecture_without_a_version_has_the_masks_of_its_keras(name):
    contents, case = members(recorded("3", name)), name.removesuffix(".keras")
    source = {"source": contents["config.json"], "weights": contents["model.weights.h5"]}
    assert_predicts(load(**source, trained_with=f"keras 3.{case.rpartition('_')[2]}"), "3", case)
    try:
        assert_predicts(load(**source), "3", case)
    except UnsupportedError as refusal:
        assert case.endswith("_15")  # the keys of the JSON tell 3.3 from every Keras with other masks
        assert "trained_with='keras 3.16'" in str(refusal)


def test_an_architecture_is_refused_where_its_version_matters():
    contents = members(recorded("3", "masked_recurrence.keras"))
    with pytest.raises(UnsupportedError, match=r"between Keras 3\.15 and 3\.16"):
        load(contents["config.json"], weights=contents["model.weights.h5"])


def test_an_architecture_needs_no_version_where_it_makes_no_difference():
    contents = members(recorded("3", "custom_passing.keras"))
    custom = {"Double": lambda x, *, layer: layer.with_mask(2 * x, layer.masks[0])}
    model = load(contents["config.json"], weights=contents["model.weights.h5"], custom=custom)
    assert_predicts(model, "3", "custom_passing")


def test_the_file_of_the_weights_may_give_the_version():
    whole = recorded("3", "masked_recurrence.keras")
    assert_predicts(load(members(whole)["config.json"], weights=whole), "3", "masked_recurrence")


def test_an_architecture_may_be_told_its_version():
    contents = members(recorded("3", "masked_attention.keras"))
    told = json.dumps(json.loads(contents["config.json"]) | {"keras_version": "3.16.0"}).encode()
    assert_predicts(kernlet.load(told, weights=contents["model.weights.h5"]), "3", "masked_attention")
