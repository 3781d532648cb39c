"""Models that take strings or Examples: what is compiled, what is refused, and what bad data gives."""

import numpy as np
import pytest

import kernlet as kl
from kernlet.ops.strings.numbers import reader
from kernlet.ops.strings.patterns import replacer
from tests.tensorflow.recording import unpack
from tests.tensorflow.test_files import edit


def nodes_of(graph):
    return (x for body in (graph.node, *(f.node_def for f in graph.library.function)) for x in body)


def test_dense_features_are_a_host_step_of_their_own(tmp_path):
    folder, calls = unpack("examples/dense", tmp_path)
    names = " ".join(step.name for step in kl.load(folder).profile(calls[0][0]).steps)
    assert "ParseExample" in names and "depend on the data" not in names


def test_a_signature_that_changes_a_table_is_refused(tmp_path):
    with pytest.raises(kl.UnsupportedError, match="changes from call to call"):
        kl.load(unpack("tables/mutable", tmp_path)[0], signature="count")


def test_a_vocabulary_comes_only_from_the_assets(tmp_path):
    folder, _ = unpack("tables/tensorflow_1", tmp_path)
    for content, message in (b"a\n\nb\n", "line 2 of its vocabulary is empty"), (None, "is missing"):
        path = folder / "assets/words.txt"
        path.unlink() if content is None else path.write_bytes(content)
        with pytest.raises(kl.KernletError, match=message):
            kl.load(folder)

    edit(
        folder,
        lambda graph: graph.collection_def.pop("saved_model_assets") and graph.ClearField("asset_file_def"),
    )
    with pytest.raises(kl.UnsupportedError, match="not among the model's assets"):
        kl.load(folder)

    def fill_when_called(graph):
        nodes = {node.op: node for node in nodes_of(graph.graph_def)}
        nodes["LookupTableExport"].input.append(f"^{nodes['InitializeTableFromTextFile'].name}")
        del graph.collection_def["saved_model_main_op"].node_list.value[:]

    edit(folder, fill_when_called)
    with pytest.raises(kl.UnsupportedError, match="InitializeTableFromTextFile uses files"):
        kl.load(folder, outputs="keys")


def feature(name, kind, content):
    """A serialized Example with one."""

    def field(number, inner):
        return bytes([number << 3 | 2, len(inner)]) + inner

    return field(1, field(1, field(1, name) + field(2, field(kind, field(1, content)))))


@pytest.mark.parametrize(
    ("case", "name", "value", "message"),
    [
        ("examples/dense", "x0", b"\xff", "is not a serialized tf.train.Example"),
        ("examples/dense", "x0", b"", "feature 'age' is required"),
        ("examples/dense", "x0", feature(b"age", 1, b"old"), "'age' must be a float_list, got a bytes_list"),
        ("examples/dense", "x0", feature(b"age", 2, bytes(8)), "'age' must have 1 values, got 2"),
        (
            "examples/of_any_length",
            "x0",
            feature(b"age", 2, bytes(4)) + feature(b"ids", 3, b"\1"),
            "multiple of 2",
        ),
        ("strings/each_string", "x2", 99, "cannot start at 99"),
        ("strings/patterns", "x1", b"(?<=a)", "RE2 cannot read the pattern"),
        ("strings/unicode", "x0", b"\xff", "is not valid utf-8"),
        ("strings/parsing", "x2", b"abc", "must have one length"),
        ("strings/parsing", "x3", b"1,2", "has 2 fields, not 3"),
        ("strings/parsing", "x3", b",2,a", "field 0 of a CSV record is missing"),
        ("strings/parsing", "x3", b'1,2,a"b', "stray quote"),
        ("sparse/segments", "x1", 1, "must be in order"),
        ("sparse/ragged", "x1", 1, "splits must rise from 0"),
    ],
)
def test_bad_data_is_an_input_error(tmp_path, case, name, value, message):
    folder, calls = unpack(case, tmp_path)
    inputs = {key: x.copy() for key, x in calls[0][0].items()}
    inputs[name].flat[0] = value
    with pytest.raises(kl.InputError, match=message):
        kl.load(folder, backend="reference").predict(inputs)


@pytest.mark.parametrize(
    ("text", "dtype"),
    [(b"", "f4"), (b"1_0", "f4"), (b"1f", "f8"), (b"+-1", "i4"), (b"1e3", "i8"), (b"2147483648", "i4")],
)
def test_what_tensorflow_takes_for_no_number(text, dtype):
    with pytest.raises(kl.InputError, match="is not a number"):
        reader(np.dtype(dtype))(text)


def test_a_pattern_does_not_backtrack():
    assert replacer(b"(a+)+b", b"")(b"a" * 10_000) == b"a" * 10_000
