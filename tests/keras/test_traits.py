"""A layer is one function with its traits, and only versions.py compares releases."""

import ast
import json
from pathlib import Path

import pytest

import kernlet.formats.keras
from kernlet.formats.keras import registry
from kernlet.formats.keras.registry import BoundLayer, all_definitions, layer
from kernlet.support.errors import UnsupportedError
from tests.keras.files import Altered, assert_predicts, load

SOURCE = Path(kernlet.formats.keras.__file__).parent


@pytest.fixture
def layers(monkeypatch):
    """A copy of the table, to add to."""
    monkeypatch.setattr(registry, "LAYERS", dict(all_definitions()))
    return registry.LAYERS


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.parametrize("kind", ["Embedding", "TimeDistributed", "GRU"])
def test_a_layer_needs_nothing_but_its_registration(layers, version, kind):
    altered = Altered("masked_words", version)
    with altered.config() as model:
        model.update(json.loads(json.dumps(model).replace(f'"class_name": "{kind}"', '"class_name": "New"')))
    with pytest.raises(UnsupportedError, match="New is not implemented"):
        load(altered.data)
    layers["New"] = layers[kind]
    assert_predicts(load(altered.data), version, "masked_words")


def test_a_wrapped_layer_may_be_under_any_setting(layers):
    @layer("Distributed")
    def distributed(inputs, mask=None, *, version, inner: BoundLayer):
        return layers["TimeDistributed"].function(inputs, mask, version=version, layer=inner)

    altered = Altered("masked_words")
    with altered.config() as model:
        wrappers = [entry for entry in model["config"]["layers"] if entry["class_name"] == "TimeDistributed"]
        assert wrappers
        for entry in wrappers:
            entry["class_name"], entry["config"]["inner"] = "Distributed", entry["config"].pop("layer")
    assert_predicts(load(altered.data), "2", "masked_words")


def nodes_outside(*parts):
    for path in SOURCE.rglob("*.py"):
        if path.relative_to(SOURCE).parts[0] not in parts:
            yield from ((path.name, node) for node in ast.walk(ast.parse(path.read_text("utf-8"))))


def test_no_other_file_names_a_layer():
    """`source/` stands in for Keras's classes themselves, as `namespace/` does for its functions.

    `writing/` writes those of Keras 3.
    """
    kinds = all_definitions().keys()
    named = {
        (name, node.value)
        for name, node in nodes_outside(
            "layers", "ops", "lambdas", "namespace", "source", "writing", "versions.py"
        )
        if isinstance(node, ast.Constant) and node.value in kinds
    }
    assert named == {
        *(
            ("feature_space.py", kind) for kind in ("CategoryEncoding", "HashedCrossing", "TFDConcat")
        ),  # its parts
        ("parsing.py", "Dropout"),  # which the efficientnet package's subclass becomes
        ("parsing.py", "Merge"),  # which holds the branches of an old Sequential
        ("registry.py", "TensorFlowOpLayer"),  # which is imported with the operations
        # Its settings are the values of its code, and it is imported apart.
        *((name, "Lambda") for name in ("compatibility.py", "keras1.py", "parsing.py", "registry.py")),
        ("custom_objects.py", "Lambda"),  # whose `arguments` and mask a user's function takes over
    }


def test_no_other_file_reads_the_numbers_of_a_release():
    readers = [
        name
        for name, node in nodes_outside("versions.py")
        if isinstance(node, ast.Attribute) and node.attr in ("_minor", "_numbers")
    ]
    assert readers == []
