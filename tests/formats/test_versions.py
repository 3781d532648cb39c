"""Masks and frozen layers, as the versions and backends of Keras saved them: see record_versions.py."""

import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kernlet
from tests.formats.writing import hdf5, joined, keras_js_fields, keras_js_files, parts, tfjs_files, write
from tests.keras.files import load

ARCHIVES = {
    path.stem: zipfile.Path(path) for path in sorted(Path(__file__).parent.glob("recordings/versions/*.zip"))
}
CASES = [
    (writer, file.name) for writer in ARCHIVES for file in ARCHIVES[writer].iterdir() if file.suffix == ".h5"
]
EARLY = "2.2.4_tensorflow"


def recorded(writer, name):
    return (ARCHIVES[writer] / name).read_bytes()


def check(model, writer, case):
    arrays = np.load(io.BytesIO(recorded(writer, f"{Path(case).stem}.npz")))
    inputs = [arrays[key] for key in arrays if key.startswith("in:")]
    for call in ("out", "again"):
        results = model.predict(inputs if len(inputs) > 1 else inputs[0])
        expected = [arrays[key] for key in arrays if key.startswith(call)]
        for index, (got, want) in enumerate(
            zip(results if len(expected) > 1 else [results], expected, strict=True)
        ):
            np.testing.assert_allclose(
                got, want, rtol=0, atol=1e-5 * np.abs(want).max(), err_msg=f"{call} {index}"
            )


@pytest.mark.parametrize(("writer", "case"), CASES)
def test_whole_models(writer, case):
    if (writer, case) == ("2.1.6-tf_tensorflow", "masked_stack.h5"):
        with pytest.raises(kernlet.UnsupportedError, match="different orders"):
            load(recorded(writer, case))
    else:
        check(load(recorded(writer, case)), writer, case)


@pytest.mark.parametrize("case", ["masked_starts.h5", "masked_stack.h5"])
def test_masked_starts_when_compiled(case):
    check(kernlet.load(recorded(EARLY, case), backend="cpu"), EARLY, case)


@pytest.mark.parametrize(
    "writer", [name for name in ARCHIVES if (ARCHIVES[name] / "frozen_later.json").exists()]
)
def test_weights_from_a_second_copy_that_was_frozen(writer):
    model = load(recorded(writer, "frozen_later.json"), weights=recorded(writer, "frozen_later.hdf5"))
    check(model, writer, "frozen_later")


@pytest.mark.parametrize("case", ["frozen_inside.h5", "frozen_in_a_wrapper.h5"])
def test_frozen_models_in_the_formats_of_javascript(tmp_path, case):
    config, groups = parts(recorded(EARLY, case))
    check(load(b"".join(keras_js_fields(config, groups))), EARLY, case)
    check(load(write(tmp_path / "buffer", keras_js_files(config, groups))), EARLY, case)
    check(load(write(tmp_path / "tfjs", tfjs_files(config, joined(groups)))), EARLY, case)


@pytest.mark.parametrize("case", ["frozen_inside.h5", "frozen_in_a_wrapper.h5"])
def test_twins_without_telling_names_are_refused(case):
    config, groups = parts(recorded(EARLY, case))
    numbered = {
        layer: {f"param_{index}": array for index, array in enumerate(arrays.values())}
        for layer, arrays in groups.items()
    }
    with pytest.raises(kernlet.UnsupportedError, match="neither the names nor the shapes"):
        load(hdf5(numbered, config, keras_version="2.2.4", backend="tensorflow"))


@pytest.mark.parametrize("backend", ["tensorflow", "theano"])
def test_an_architecture_without_its_version_and_backend(tmp_path, backend):
    writer = f"2.2.4_{backend}"
    config, groups = parts(recorded(writer, "masked_starts.h5"))
    del config["keras_version"]
    folder = write(tmp_path, keras_js_files(config, groups))
    with pytest.raises(kernlet.UnsupportedError, match=r"which Keras saved.*trained_with='keras 2"):
        load(folder)
    check(load(folder, trained_with=f"Keras 2.2.4 on {backend}"), writer, "masked_starts")
    weights = hdf5(groups, keras_version="2.2.4", backend=backend)
    check(load(json.dumps(config).encode(), weights=weights), writer, "masked_starts")


@pytest.mark.parametrize(
    ("told", "message"),
    [
        ("keras 2.3", "saved by Keras 2.2.4"),
        ("theano", "saved on 'tensorflow'"),
        *((text, "must name a backend") for text in ("", "caffe", "3", "tensorflow 1.12", 3.16)),
    ],
)
def test_trained_with_must_make_sense(told, message):
    with pytest.raises(kernlet.InputError, match=message):
        load(recorded(EARLY, "masked_memory.h5"), trained_with=told)
