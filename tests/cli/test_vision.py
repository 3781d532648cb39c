"""The tasks' commands, on stand-in models."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from kernlet import UnsupportedError, tasks
from tests.tasks import stand_ins
from tests.tasks.stand_ins import RED, painted, plain

FACE = painted(128, 128, (32, 64, 40, 72, RED))  # its anchor is (36, 68)
HOSTILE = "[bold]\x1b[2J[/red]"


def saved(name, pixels=FACE):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name)
    return name


@pytest.fixture
def faces(kernlet, tmp_path):
    model = stand_ins.face_detector(tmp_path / "model")
    return lambda *arguments, **options: kernlet("faces", model, *arguments, **options)


def test_a_folder_goes_in_order_and_past_a_bad_picture(faces):
    saved("in/10.png")
    saved("in/2.png", FACE * 0)
    for name in ("3.jpg", "notes.txt", ".hidden.png"):
        Path("in", name).write_text("no picture")
    done = faces("in", status=1)
    want = [
        str(Path("in/2.png")),
        "  nothing found",
        str(Path("in/10.png")),
        "  face 99.3%  from (21, 54) to (53, 78)",
    ]
    assert done.out.splitlines() == want
    assert done.err.count("InputError") == done.err.count("3.jpg") == 1

    empty, bad, good, missing = json.loads(faces("in", "missing.png", "--json", status=1).out)
    assert (empty["results"], empty["width"], empty["height"]) == ([], 128, 128)
    assert bad.keys() == missing.keys() == {"file", "error"}
    assert good["results"][0]["box"] == [21, 54, 53, 78]


def test_a_picture_that_is_too_large_for_the_model_is_named_and_passed(faces, monkeypatch):
    def detect(_, image):
        if image.width > 8:
            raise UnsupportedError("a tensor is too large")
        return []

    monkeypatch.setattr(tasks.FaceDetector, "__call__", detect)
    done = faces(saved("large.png"), saved("small.png", plain(RED)), "--json", status=1)
    assert "large.png: a tensor" in done.err
    assert json.loads(done.out)[1]["results"] == []


def test_an_empty_folder(faces):
    Path("in").mkdir()
    assert "no pictures" in faces("in", status=1).err


def test_drawn_copies_of_one_name_are_kept_apart(faces):
    faces(saved("a/x.png"), saved("b/x.png", FACE * 0), "--draw", "out")
    with Image.open("out/x.png") as first, Image.open("out/x-2.png") as second:
        assert np.asarray(first)[70, 21].any()
        assert not np.asarray(second).any()


@pytest.mark.parametrize("out", ["in", "in/x.png", "in/../in", "link.png"])
def test_drawing_never_overwrites_an_input(faces, out):
    before = Path(saved("in/x.png")).read_bytes()
    Path("link.png").hardlink_to("in/x.png")
    assert "would overwrite" in faces("in", "--draw", out, status=1).err
    assert Path("in/x.png").read_bytes() == before


def test_one_drawn_file_cannot_hold_two_pictures(faces):
    assert "needs a folder" in faces(saved("a.png"), saved("b.png"), "--draw", "out.png", status=1).err


def test_a_picture_too_wide_for_the_drawn_format(faces):
    assert "cannot write" in faces(saved("a.png", plain(RED, 1, 17000)), "--draw", "out.webp", status=1).err
    assert not Path("out.webp").exists()


@pytest.mark.parametrize(
    ("command", "write"),
    [(["classify", "--scale=0..1"], stand_ins.classifier), (["objects"], stand_ins.coco_ssd)],
)
def test_hostile_labels_stay_text(kernlet, command, write):
    model, picture = write(Path("model")), saved("red.png", plain(RED))
    Path("model/labels.txt").write_text(f"{HOSTILE}\nb\nc\n")
    out = kernlet(*command, model, picture, "--draw", "out.png").out
    assert "[bold]" in out and "[/red]" in out and "\x1b" not in out
    assert json.loads(kernlet(*command, model, picture, "--json").out)[0]["results"][0]["label"] == HOSTILE


def test_a_classifier_that_takes_alpha_gets_it(kernlet):
    model, picture = stand_ins.classifier(Path("model"), channels=4), saved("a.png", plain((255, 0, 0, 51)))
    (record,) = json.loads(kernlet("classify", model, picture, "--json", "--top", 1, "--scale=0..1").out)
    (best,) = record["results"]
    assert best["score"] == pytest.approx(np.exp(2) / np.exp([2, 0, 0, 0.4]).sum(), abs=1e-5)


@pytest.mark.parametrize(
    ("command", "model", "detector", "scale", "points"),
    [
        ("landmarks", stand_ins.face_mesh, stand_ins.face_detector, 1, 468),
        ("hands", stand_ins.hand_skeleton, stand_ins.palm_detector, 2, 21),
    ],
)
def test_frames_are_tracked_only_when_asked(kernlet, command, model, detector, scale, points):
    first = np.pad(FACE, [(0, 128 * (scale - 1))] * 2 + [(0, 0)])
    frames = saved("1.png", first), saved("2.png", np.roll(first, (4, 4), (0, 1)))  # between the cells
    arguments = command, model(Path("model")), *frames, "--detector", detector(Path("detector")), "--json"
    for extra, want in (([], [[points], []]), (["--track"], [[points], [points]])):
        records = json.loads(kernlet(*arguments, *extra).out)
        assert [[len(x["points"]) for x in record["results"]] for record in records] == want


def test_masks_are_runs(kernlet):
    picture = saved("a.png", painted(17, 33, (0, 0, 8, 17, RED)))
    arguments = "segment", stand_ins.body_pix(Path("model")), picture, "--resolution", 1
    (record,) = json.loads(kernlet(*arguments, "--json").out)
    assert record["results"]["mask"] == [[1, 7], [0, 26]] * 17
    assert record["results"]["parts"] == [[12, 7], [-1, 26]] * 17
    assert "cover 21.2%" in kernlet(*arguments).out
