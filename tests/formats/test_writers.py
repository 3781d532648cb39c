"""Files as real Keras and TF.js wrote them: see record.py."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kernlet
from tests.formats.writing import joined, parts, tfjs_files, write

CUSTOM = {"Affine": lambda x, *, layer: x * layer.weights[0] + layer.weights[1]}


def unpack(writer, folder):
    with zipfile.ZipFile(Path(__file__).with_name("recordings") / f"{writer}.zip") as archive:
        archive.extractall(folder)


def check(folder, source, **options):
    expected = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    got = kernlet.load(source, backend="reference", **options).predict(np.array(expected["x"]))
    np.testing.assert_allclose(got, expected["y"], rtol=0, atol=1e-5 * np.abs(expected["y"]).max())


@pytest.mark.parametrize("case", ["images", "sequences", "words", "frames"])
def test_saved_by_tfjs(tmp_path, case):
    unpack("tfjs", tmp_path)
    check(tmp_path / case, tmp_path / case)


@pytest.mark.parametrize(
    ("writer", "weights"),
    [
        *(
            (writer, name)
            for writer in ("keras", "tf_keras")
            for name in ("model.weights.h5", "model.h5", "model.keras")
        ),
        ("keras", "sharded.weights.json"),
        ("tf_keras", "listed.h5"),
    ],
)
def test_an_architecture_and_its_weights(tmp_path, writer, weights):
    unpack(writer, tmp_path)
    check(tmp_path, tmp_path / "architecture.json", weights=tmp_path / weights, custom=CUSTOM)


@pytest.mark.parametrize("writer", ["keras", "tf_keras"])
def test_custom_layers_in_a_nested_model_get_their_own_weights(tmp_path, writer):
    unpack(writer, tmp_path)
    config, groups = parts((tmp_path / "model.h5").read_bytes())
    converted = write(tmp_path / "converted", tfjs_files(config, joined(groups)))
    for source in (tmp_path / "model.h5", tmp_path / "model.keras"):
        check(tmp_path, source, custom=CUSTOM)
    by_name = {"Affine": lambda x, *, layer: x * layer.weights["scale"] + layer.weights["shift"]}
    for source in (tmp_path / "model.h5", converted):
        check(tmp_path, source, custom=by_name)
    with pytest.raises(kernlet.InputError, match="does not show the order"):
        check(tmp_path, converted, custom=CUSTOM)


def test_a_folder_with_sharded_weights(tmp_path):
    unpack("keras", tmp_path)
    for path in tmp_path.glob("model.*"):
        path.unlink()
    check(tmp_path, tmp_path, custom=CUSTOM)
    (tmp_path / "sharded_00001.weights.h5").unlink()
    with pytest.raises(kernlet.ModelFormatError, match=r"'sharded_00001\.weights\.h5' is missing"):
        kernlet.load(tmp_path, custom=CUSTOM)
