import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from kernlet import InputError, ModelFormatError
from kernlet.tasks import KNNClassifier

SAVED = Path(__file__).with_name("formats") / "1.knn"


def taught(*examples):
    classifier = KNNClassifier()
    for example, label in examples:
        classifier.add(example, label)
    return classifier


@pytest.fixture
def known():
    """What formats/1.knn holds."""
    return taught(([3, 4, 0], "café"), ([0, 0, 2], 7), ([1, 0, 0], "café"), ([0, -5, 0], "7"))


def assert_is_known(classifier):
    assert list(classifier.count().items()) == [("café", 2), (7, 1), ("7", 1)]
    queries = [0, 1, 0.79], [0, 1, 0.81], [1, -0.99, 0], [1, -1.01, 0]
    assert [classifier.predict(x, 1).label for x in queries] == ["café", 7, "café", "7"]
    with pytest.raises(InputError, match=r"shape \(3,\)"):
        classifier.add([1, 2], 7)


def test_version_1_still_opens():
    """Never write this file again: add another for a new version."""
    assert_is_known(KNNClassifier.load(SAVED))


def test_the_nearest_by_angle_vote():
    classifier = taught(([1e300, 0], "a"), ([1, 1], "b"), ([1e-300, 2e-300], "b"), ([-1, 0], "c"))
    assert classifier.predict([1, 0.1], 1) == ("a", {"a": 1, "b": 0, "c": 0})
    assert classifier.predict([1, 0.1]) == ("b", {"a": 1 / 3, "b": 2 / 3, "c": 0})
    assert classifier.predict([1, 0.1], 99).confidences == {"a": 0.25, "b": 0.5, "c": 0.25}


@pytest.mark.parametrize(("labels", "winner"), [("ba", "b"), ((10, 9), 9), (("a", np.int64(3)), 3)])
def test_ties(labels, winner):
    assert taught(*zip(np.eye(2), labels, strict=True)).predict([1, 2], 2).label == winner


def test_a_vector_of_zeros_is_at_right_angles_to_all():
    classifier = taught(([1, 0], "a"), ([0, 0], "zero"))
    assert [classifier.predict(x, 1).label for x in ([1, 0], [-1, 0], [0, 0])] == ["a", "zero", "a"]


def test_clearing():
    classifier = taught(([1, 0], 0), ([0, 1], 1))
    assert classifier.predict([1, 0], 1).label == 0
    classifier.clear(0)
    assert classifier.predict([1, 0], 1) == (1, {1: 1})
    classifier.clear()
    with pytest.raises(InputError, match="no examples"):
        classifier.predict([1, 0])
    classifier.add([1, 2, 3], "other shape")
    assert classifier.count() == {"other shape": 1}


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("add", ([1, 2], "new"), "shape"),
        ("add", ([1, 2, np.nan], "new"), "NaN"),
        ("add", ("text", "new"), "numbers"),
        ("add", ([1, 2, 3], 1.5), "label"),
        ("predict", ([1, 2, 3], 0), "k must"),
        ("clear", ("new",), "no examples of 'new'"),
    ],
)
def test_a_mistake_changes_nothing(known, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(known, method)(*arguments)
    assert_is_known(known)


def test_saving_replaces_a_file_and_keeps_its_permissions(known, tmp_path):
    KNNClassifier().save(path := tmp_path / "saved")
    assert KNNClassifier.load(path).count() == {}
    path.chmod(0o600)
    mode = path.stat().st_mode
    known.save(path)
    assert_is_known(KNNClassifier.load(path))
    assert path.stat().st_mode == mode


def test_a_failed_save_leaves_the_earlier_file(known, tmp_path, monkeypatch):
    def fail(_):
        raise OSError("the disk is full")

    known.save(path := tmp_path / "saved")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(InputError, match="disk is full"):
        KNNClassifier().save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert_is_known(KNNClassifier.load(path))


def test_damage_to_any_byte_is_reported_or_harmless(tmp_path):
    whole, path = SAVED.read_bytes(), tmp_path / "damaged"
    for place in range(len(whole)):
        path.write_bytes(whole[:place])
        with pytest.raises(ModelFormatError):
            KNNClassifier.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            classifier = KNNClassifier.load(path)
        except ModelFormatError:
            continue
        assert_is_known(classifier)


@pytest.mark.parametrize(
    ("change", "value", "message"),
    [
        ({"version": 2}, 0, "Upgrade"),
        ({"format": "other"}, 0, "damaged"),
        ({"shape": [4]}, 0, "damaged"),
        ({"shape": [-1]}, 0, "damaged"),
        ({"counts": []}, 0, "damaged"),
        ({"counts": [["a", 5], ["b", -1]]}, 0, "damaged"),
        ({"counts": [[None, 4]]}, 0, "damaged"),
        ({}, np.nan, "damaged"),
    ],
)
def test_contents_that_make_no_sense(tmp_path, change, value, message):
    with zipfile.ZipFile(SAVED) as source, zipfile.ZipFile(tmp_path / "edited", "w") as target:
        target.writestr("header.json", json.dumps(json.loads(source.read("header.json")) | change))
        target.writestr("examples.float32", np.full(12, value, "<f4").tobytes())
    with pytest.raises(ModelFormatError, match=message):
        KNNClassifier.load(tmp_path / "edited")
