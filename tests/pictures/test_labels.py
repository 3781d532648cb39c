"""Label files as people save them, and counts that do not fit the model."""

import json

import numpy as np
import pytest

import kernlet as kl
from kernlet.pictures.labels import read_labels
from tests.tasks import stand_ins

NAMES = ("cat", "sea lion", "café")
PICTURE = np.full((8, 8, 3), 255, np.uint8)


def saved(folder, content, name="labels.txt"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    "content",
    [
        "cat\nsea lion\ncafé".encode("utf-16"),
        "cat\rsea lion\rcafé\r\x1a",
        "\ufeffcat\n\ufeffsea lion\ncafé",  # files that were joined
        '"cat"\r\n"sea lion"\r\n"café"\r\n',
        "0. cat\n1) sea lion\n2 = café",
        '2;café\n0;cat\n1;"sea lion"',
        "index,name\n0,cat\n1,sea lion\n2,café",
        'sep=,\nindex,mid,display_name\n"0",/m/a,cat\n1.0,/m/b,sea lion\n2,/m/c,café\n,,',
        "0;cat;\n1;sea lion;\n2;café;",
        "café: 2\ncat: 0\nsea lion: 1",
        "cat\t0\nsea lion\t1\ncafé\t2",
        "cat, sea lion, café\n",
        repr(list(NAMES)),
        json.dumps(NAMES, indent=1),
        "{0: 'cat',\n 2: 'café',\n 1: 'sea lion'}",
        json.dumps({"sea lion": 1, "cat": 0, "café": 2}),  # Keras's class_indices
    ],
)
def test_forms_of_one_list(tmp_path, content):
    assert read_labels(saved(tmp_path, content)).by_class(3) == NAMES


@pytest.mark.parametrize(
    "names", [("Class 1", "Class 0"), ("1 star", "2 stars"), ("0.5", "1.5"), ("tench, Tinca", "[UNK]"), "[]"]
)
def test_names_that_only_look_like_another_form(tmp_path, names):
    assert read_labels(saved(tmp_path, "\n".join([*names, "x"]))).by_class(3) == (*names, "x")


@pytest.mark.parametrize("labels", [NAMES, dict(enumerate(NAMES)), {"café": 2, "cat": 0, "sea lion": 1}])
def test_metadata(tmp_path, labels):
    assert read_labels(saved(tmp_path, json.dumps({"labels": labels}), "metadata.json")).names == NAMES


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("labels.txt", "cat\ncafé".encode("cp1252"), "line 2 .* UTF-8"),
        ("labels.TXT", "<!DOCTYPE html>", "web page"),
        ("labels.txt", "{1: 'cat', 5: 'dog'}", "each index from 0"),
        ("metadata.json", '{"packageName": "@teachablemachine/image", "lab', "not valid JSON"),
        ("metadata.json", "", "not valid JSON"),
    ],
)
def test_a_file_that_cannot_be_read_is_not_passed_over(tmp_path, name, content, message):
    model = stand_ins.coco_ssd(tmp_path)
    saved(tmp_path, content, name)
    with pytest.raises(kl.ModelFormatError, match=message):
        kl.tasks.ObjectDetector(model)


def detected(folder, content, **options):
    model = stand_ins.coco_ssd(folder, ids=(1, 2, 3), classes=3)
    saved(folder, content)
    return {x.id: x.label for x in kl.tasks.ObjectDetector(model, backend="reference", **options)(PICTURE)}


@pytest.mark.parametrize(
    "content",
    [
        "???\none\ntwo\nthree",
        "0 __background__\n1 one\n2 two\n3 three",
        'item {\n  id: 3\n  name: \'three\'\n}\nitem { name: "/m/01" id: 1 display_name: "one" }',
    ],
)
def test_a_detector_s_names_start_at_id_1(tmp_path, content):
    assert detected(tmp_path, content) == {1: "one", 3: "three"}


@pytest.mark.parametrize("content", ["one\nthree", "names\none\ntwo\nthree"])
def test_a_count_that_would_shift_a_detector_s_names(tmp_path, content):
    with pytest.raises(kl.InputError, match="labels for the model's 3 classes"):
        detected(tmp_path, content)


@pytest.mark.parametrize("labels", [list(map(str, range(80))), {"one", "two"}, {1: "one"}])
def test_given_labels_that_would_be_shifted(tmp_path, labels):
    with pytest.raises(kl.InputError, match=r"80 labels for the model's 90|a list of names"):
        kl.tasks.ObjectDetector(stand_ins.coco_ssd(tmp_path), labels=labels)
