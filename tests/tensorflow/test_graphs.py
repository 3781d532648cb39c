"""Graphs that are large, cut in odd places, or given large batches."""

import struct

import numpy as np
import pytest

import kernlet as kl
from kernlet.formats.containers.sorted_table import MAGIC, masked_checksum, read_table
from kernlet.formats.tensorflow.files.messages import parse
from kernlet.runtime.model import batching
from tests.support.download.conftest import server  # noqa: F401
from tests.tensorflow.cases.files import X
from tests.tensorflow.recording import unpack
from tests.tensorflow.test_recordings import check
from tests.tensorflow.writing import constant, frozen, text_node


def test_a_write_in_a_branch_is_refused_when_it_is_reached(tmp_path):
    model = kl.load(unpack("graphs/training_branch", tmp_path)[0])
    with pytest.raises(kl.UnsupportedError, match="written in a loop or branch"):
        model.predict(X + 200)


def test_repeated_constants_count_together(monkeypatch):
    graph = frozen(
        constant("a", 1.0, 3, 101),
        constant("b", 2.0, 101, 3),
        text_node("h", "MatMul", "x", "a"),
        text_node("y", "MatMul", "h", "b"),
    )
    np.testing.assert_allclose(kl.load(graph).predict(np.ones((1, 3))), [[606] * 3])
    monkeypatch.setenv("KERNLET_MAX_FILLED_BYTES", "2000")
    with pytest.raises(kl.UnsupportedError, match="KERNLET_MAX_FILLED_BYTES"):
        kl.load(graph)


def test_an_index_that_lists_a_block_twice():
    def sealed(entries):
        block = entries + struct.pack("<IIB", 0, 1, 0)
        return block + struct.pack("<I", masked_checksum(block))

    def table(count):
        data, index = sealed(b"\0\1\1kv"), sealed(b"\0\0\2\0\x0d" * count)
        return data + index + bytes([0, 0, len(data), len(index) - 5]).ljust(40, b"\0") + MAGIC

    assert read_table(table(1)) == {b"k": b"v"}
    with pytest.raises(kl.ModelFormatError, match="overlap"):
        read_table(table(2))


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_node_in_a_loop_is_no_end(tmp_path, side):
    with pytest.raises(kl.InputError, match="'while/Tanh' is inside a loop"):
        kl.load(unpack("files/frozen", tmp_path)[0], **{side: "while/Tanh"})


def test_an_output_in_a_loop_is_damage(tmp_path):
    graph = parse("Graph", (unpack("files/frozen", tmp_path)[0] / "frozen.pb").read_bytes())
    graph.node.add(name="stray", op="Identity", input=["while/Tanh"])
    with pytest.raises(kl.ModelFormatError, match="'stray' is used outside its loop"):
        kl.load(graph.SerializeToString())


@pytest.mark.parametrize(("axis", "batches"), [(1, [16, 16, 16]), (0, [40])])
def test_a_large_batch_is_split_if_no_sample_affects_another(monkeypatch, axis, batches):
    mean = text_node("mean", "Mean", "x", "axis") + " attr { key: 'keep_dims' value { b: true } }"
    model, seen = kl.load(frozen(constant("axis", axis), mean, text_node("y", "Sub", "x", "mean"))), []
    run = kl.Model._run_held
    monkeypatch.setattr(batching, "BATCH_ELEMENTS", 48)
    monkeypatch.setattr(kl.Model, "_run_held", lambda self, xs: seen.append(len(xs[0])) or run(self, xs))
    x = np.arange(120, dtype=np.float32).reshape(40, 3)
    np.testing.assert_allclose(model.predict(x), x - x.mean(axis, keepdims=True), atol=1e-5)
    assert seen == batches


def test_a_batch_is_never_split_into_single_samples(monkeypatch):
    monkeypatch.setattr(batching, "BATCH_ELEMENTS", 1)
    x = np.arange(99, dtype=np.float32).reshape(33, 3)
    assert np.array_equal(kl.load(frozen(text_node("y", "Squeeze", "x"))).predict(x), x)


def test_a_folder_on_a_server(server, tmp_path):  # noqa: F811
    folder, calls = unpack("files/signatures", tmp_path)
    server.files = {x.name: x.read_bytes() for x in folder.rglob("*.*")}
    for _ in "cold", "warm":
        check(kl.load(f"{server.url}/"), calls)
    server.stop()
    check(kl.load(f"{server.url}/"), calls)
