"""Graphs that are large, cut in odd places, or given large batches."""

import struct

import numpy as np
import pytest

import kernlet as kl
from kernlet.formats.containers.sorted_table import MAGIC, masked_checksum, read_table
from tests.tensorflow.cases.files import X
from tests.tensorflow.recording import unpack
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
