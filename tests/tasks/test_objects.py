import pytest
from numpy.testing import assert_allclose

from kernlet import InputError, tasks
from tests.tasks import stand_ins
from tests.tasks.stand_ins import plain

PICTURE = plain((204, 153, 255), 20, 40)  # scores of 0.8, 0.6 and 1


def labels(detector):
    return [x.label for x in detector(PICTURE)]


@pytest.mark.parametrize("size", [None, 6])
def test_coco_ssd_is_suppressed_across_classes(models, size):
    found = tasks.ObjectDetector(models["coco_ssd"], size=size)(PICTURE)
    assert [(x.label, x.id) for x in found] == [("toothbrush", 90), ("person", 1)]
    assert_allclose([x.score for x in found], [1, 0.8], atol=1e-5)
    assert_allclose([x.box for x in found], [(0, 12, 10, 20), (8, 2, 24, 10)], atol=1e-4)


@pytest.mark.parametrize(
    ("options", "want"),
    [
        ({"max_overlap": 0.81}, ["toothbrush", "person", "dog"]),
        ({"max_objects": 1}, ["toothbrush"]),
        ({"min_score": 0.81}, ["toothbrush"]),
        ({"labels": ["mine"]}, ["90", "mine"]),
    ],
)
def test_options(models, options, want):
    assert labels(tasks.ObjectDetector(models["coco_ssd"], **options)) == want


def test_other_classes_are_not_coco_s_and_may_be_named_beside_the_model(tmp_path):
    path = stand_ins.coco_ssd(tmp_path, ids=(1, 2, 3), classes=3)
    assert labels(tasks.ObjectDetector(path)) == ["3", "1"]
    (tmp_path / "labels.txt").write_text("one\ntwo\nthree\n")
    assert labels(tasks.ObjectDetector(path)) == ["three", "one"]


@pytest.mark.parametrize(
    ("text", "classes", "want"),
    [
        ("one\n\nthree\nfour\n", 4, ["three", "one"]),
        ("\ntwo\nthree\n\n", 4, ["three", "1"]),
        ("one\n\ntwo\n\nthree\n", 3, ["three", "one"]),  # as many names as classes: only spaced out
    ],
)
def test_a_blank_line_is_a_class_without_a_name(tmp_path, text, classes, want):
    path = stand_ins.coco_ssd(tmp_path, ids=(1, 2, 3), classes=classes)
    (tmp_path / "labels.txt").write_text(text)
    assert labels(tasks.ObjectDetector(path)) == want
    assert labels(tasks.ObjectDetector(path, labels=["a", "b", "c"])) == ["c", "a"]


def test_a_blank_line_counts_where_an_export_does_not_say_how_many_classes_it_has(tmp_path):
    path = stand_ins.exported_ssd(tmp_path, ("detection_scores", "detection_boxes", "detection_classes"))
    (tmp_path / "labels.txt").write_text("one\n\nthree\n\n\n\nseven\n")
    assert labels(tasks.ObjectDetector(path)) == ["seven", "one", "2"]


@pytest.mark.parametrize(
    "names",
    [("detection_scores", "detection_boxes", "detection_classes"), ("Identity_10", "Identity", "Identity_2")],
)
def test_an_export_is_ranked_and_not_suppressed_again(tmp_path, names):
    path = stand_ins.exported_ssd(tmp_path, names)
    found = tasks.ObjectDetector(path, labels=["open", "closed"])(PICTURE)
    assert [(x.label, x.id) for x in found] == [("7", 7), ("open", 1), ("closed", 2)]
    assert_allclose(found[2].box, (8, 2, 28, 10), atol=1e-4)
    assert labels(tasks.ObjectDetector(path, min_score=0.7)) == ["7", "1"]
    assert labels(tasks.ObjectDetector(path, max_objects=1)) == ["7"]


def test_scores_and_classes_in_another_order_are_refused(tmp_path):
    path = stand_ins.exported_ssd(tmp_path, ("Identity_1", "Identity", "Identity_2"))
    with pytest.raises(InputError, match="not ids and scores"):
        tasks.ObjectDetector(path)(PICTURE)


def test_an_export_with_coco_s_count_of_classes_may_have_others(tmp_path, monkeypatch):
    monkeypatch.setattr("kernlet.tasks.objects._class_count", lambda model, is_export: 90)
    assert labels(tasks.ObjectDetector(stand_ins.exported_ssd(tmp_path, ids=(1, 2, 7)))) == ["7", "1", "2"]
