"""Files of every format, cut short or changed, and files that ask for too much."""

import json
import re
import struct
import time
from contextlib import suppress

import numpy as np
import pytest

import kernlet
from kernlet import ModelFormatError, UnsupportedError
from kernlet.formats import limits, read
from tests.formats.samples import CONFIG, GROUPS, SAMPLES, WHOLE
from tests.formats.writing import (
    functional,
    hdf5,
    joined,
    keras_js_fields,
    keras_js_files,
    layer,
    tfjs_files,
    write,
)
from tests.keras.files import load

FILES = [(sample, name) for sample, files in SAMPLES.items() for name in files]


@pytest.mark.parametrize(("sample", "name"), FILES)
def test_a_file_cut_short_is_an_error(tmp_path, sample, name):
    load(write(tmp_path, SAMPLES[sample]))
    content = SAMPLES[sample][name]
    for length in np.unique(np.linspace(0, len(content) - 1, 20, dtype=int)):
        with pytest.raises(ModelFormatError):
            load(write(tmp_path, {name: content[:length]}))


def test_a_protobuf_cut_between_fields_is_an_error():
    fields = keras_js_fields(CONFIG, GROUPS)
    for count in range(len(fields)):
        with pytest.raises(ModelFormatError):
            load(b"".join(fields[:count]))


@pytest.mark.parametrize(("sample", "name"), FILES)
def test_changed_bytes_give_a_model_or_a_kernlet_error(tmp_path, sample, name):
    write(tmp_path, SAMPLES[sample])
    for seed in range(40):
        random = np.random.default_rng(seed)
        content = np.frombuffer(SAMPLES[sample][name], np.uint8).copy()
        places = random.choice(np.flatnonzero(content), 1 + seed % 4)  # most of an HDF5 file is unused zeros
        content[places] = random.integers(0, 256, len(places))
        print("seed", seed)
        with suppress(kernlet.KernletError):
            load(write(tmp_path, {name: content.tobytes()}))


@pytest.mark.parametrize(
    ("sample", "name"),
    [("tfjs graph", "model.json"), ("tfjs layers", "model.json"), ("keras-js buffer", "net_metadata.json")],
)
def test_changed_values_give_a_model_or_a_kernlet_error(tmp_path, sample, name):
    text = write(tmp_path, SAMPLES[sample]).joinpath(name).read_text(encoding="utf-8")
    replacements = ["null", "-1", "0", '"x"', "[]", "{}", "1.5", "[[2]]", "1e999", "99999999999"]
    values = list(re.finditer(r'(?<=": )("[^"]*"|[\w.]+|\[[\w, "/.]*\])', text))
    assert len(values) > len(replacements)
    for index, value in enumerate(values):
        changed = text[: value.start()] + replacements[index % len(replacements)] + text[value.end() :]
        with suppress(kernlet.KernletError):
            load(write(tmp_path, {name: changed.encode()}))


def patched(data, position, replacement):
    return data[:position] + replacement + data[position + len(replacement) :]


def test_hdf5_strings_that_would_crash_or_stall_the_library():
    string_type = WHOLE.index(b"model_config\0") + 16
    heap = WHOLE.index(b"GCOL")
    length = WHOLE.index(struct.pack("<Q", heap), string_type) - 4
    for data, message in [
        (patched(WHOLE, string_type + 1, b"\x09"), "impossible type|invalid VL datatype"),  # HDF5 2.2 sees it
        (patched(WHOLE, length + 3, b"\xff"), "impossible length"),
        (patched(WHOLE, heap + 16, bytes(16)), "impossible size"),
    ]:
        with pytest.raises(ModelFormatError, match=message):
            load(data)


@pytest.mark.parametrize("convert", [keras_js_files, lambda config, groups: tfjs_files(config, groups["z"])])
def test_a_tiny_file_that_declares_a_huge_array(tmp_path, convert):
    def enlarged(content):
        content = content.replace(b"[3, 2]", b"[1000000, 1000000]")
        return content.replace(b'"length": 6', b'"length": 1000000000000')

    files = {name: enlarged(content) for name, content in convert(CONFIG, GROUPS).items()}
    with pytest.raises(ModelFormatError, match="is shorter than"):
        load(write(tmp_path, files))


def whole(config):
    return hdf5({}, config, keras_version="2.2.4")


def chain(length):
    steps = [
        (layer("Dense", f"step_{index + 1}", units=1, activation="linear"), [f"step_{index}"])
        for index in range(length)
    ]
    config = functional({"step_0": [1]}, steps, [f"step_{length}"]) | {"keras_version": "2.2.4"}
    ones = {
        f"step_{index + 1}": {
            f"step_{index + 1}/{name}": np.ones(shape) for name, shape in [("kernel", (1, 1)), ("bias", 1)]
        }
        for index in range(length)
    }
    return config, ones


def nest(depth, calls):
    """Each level calls the one inside it `calls` times."""
    model = layer("Activation", "inner", activation="relu")
    for _ in range(depth):
        model = functional({"x": [1]}, [(model, ["x"])], ["inner"], name="inner")
        model["config"]["layers"][1]["inbound_nodes"] *= calls
    return model


def test_nesting_up_to_the_limit():
    assert load(whole(nest(limits.DEEPEST_LAYERS, 1))).predict(np.float32([[-1], [2]])).tolist() == [[0], [2]]


def test_reading_takes_time_in_proportion_to_the_layers(tmp_path):
    """Weights by name are the ones that need a search."""

    def seconds(length):
        config, groups = chain(length)
        folder = write(tmp_path / str(length), tfjs_files(config, joined(groups), shard_size=2**22))
        start = time.process_time()
        assert read(folder / "model.json").root.parameters == 2 * length
        return time.process_time() - start

    assert seconds(5000) < 30 * seconds(500)  # it would be 100 times if it went by the square


def test_a_lambda_without_bytecode_is_refused():
    code = layer("Lambda", "code", function=["bm90IGJ5dGVjb2Rl", None, None], function_type="lambda")
    with pytest.raises(UnsupportedError, match=r"not the bytecode.*'code'"):
        load(whole(functional({"x": [1]}, [(code, ["x"])], ["code"])))


@pytest.mark.parametrize(("source", "message"), [("y", "cycle"), ("nowhere", "'nowhere'.* missing")])
def test_impossible_wiring_in_a_graph_model(tmp_path, source, message):
    document = json.loads(SAMPLES["tfjs graph"]["model.json"])
    document["modelTopology"]["node"][3]["input"][0] = source
    document["signature"] = {"outputs": {"y": {"name": "y:0"}}}
    with pytest.raises(ModelFormatError, match=message):
        load(write(tmp_path, SAMPLES["tfjs graph"] | {"model.json": json.dumps(document).encode()}))


def test_json_up_to_the_limit():
    assert limits.parse_json("[" * 200 + '"[[", 1' + "]" * 200, "it")
