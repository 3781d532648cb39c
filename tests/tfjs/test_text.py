"""Graph models that take strings, with their tables filled as the converter has it."""

import numpy as np
import pytest

import kernlet as kl
from tests.tfjs.cases.text import TEXTS
from tests.tfjs.test_ops import unpack
from tests.tfjs.writing import node, placeholder, write_model

WEIGHTS = {"keys": [b"cat", "bär".encode()], "values": [1.5, -2.0], "default": 0.25}
IMPORT = node("import", "LookupTableImportV2", ["table", "keys", "values"])
INITIALIZER = [node("table", "HashTableV2"), node("keys", "Const"), node("values", "Const"), IMPORT]


def lookup_model(folder, handle, initializer=INITIALIZER, **extra):
    nodes = [
        placeholder("words", [None], "O"),
        handle,
        node("default", "Const"),
        node("found", "LookupTableFind", [handle["name"], "words", "default"]),
        node("squared", "Square", ["found"]),
    ]
    return write_model(folder, {"node": nodes}, WEIGHTS, modelInitializer={"node": initializer}, **extra)


def test_a_table_from_tensorflow_1(tmp_path):
    model = kl.load(lookup_model(tmp_path, node("table", "HashTableV2")))
    assert model.predict(["bär", "dog", "cat"]).tolist() == [4, 0.0625, 2.25]
    assert not model.profile(["cat", "dog"]).steps[-1].on_host


def test_a_table_from_tensorflow_2(tmp_path):
    path = lookup_model(
        tmp_path,
        node("unknown", "Placeholder", dtype={"type": "DT_RESOURCE"}),
        signature={
            "inputs": {"text": {"name": "words:0"}, "unknown:0": {"name": "unknown:0", "resourceId": 12}},
            "outputs": {"y": {"name": "squared:0"}},
        },
        initializerSignature={"outputs": {"Identity:0": {"name": "Identity:0", "resourceId": 12}}},
        initializer=[*INITIALIZER, node("Identity", "Identity", ["table", "^import"])],
    )
    assert kl.load(path).predict({"text": [b"cat", b""]}).tolist() == [2.25, 0.0625]


@pytest.mark.parametrize(
    "initializer",
    [INITIALIZER[:-1], [*INITIALIZER, node("again", "InitializeTableV2", ["table", "values", "keys"])]],
    ids=["never", "twice"],
)
def test_a_table_that_is_not_filled_once_is_refused(tmp_path, initializer):
    with pytest.raises(kl.UnsupportedError, match=r"nothing in the model fills|filled twice"):
        kl.load(lookup_model(tmp_path, node("table", "HashTableV2"), initializer))


def test_texts_are_split_hashed_and_averaged(tmp_path):
    model = kl.load(unpack("text/bag_of_words", tmp_path))
    means, words = model.predict([text.decode() for text in TEXTS])
    with np.load(tmp_path / "arrays.npz") as expected:
        np.testing.assert_allclose(means, expected["out:0"], atol=1e-6)
        assert words.tolist() == np.strings.decode(expected["out:1"]).tolist()
