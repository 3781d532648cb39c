"""What all tasks share: pictures of every sort, models of the wrong kind, and published models."""

import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import ExifTags, Image

from kernlet import InputError, tasks
from kernlet.pictures.reading import pixels_of
from kernlet.tasks import as_json
from kernlet.tasks.models import PUBLISHED
from tests.tasks.stand_ins import BLUE, RED, WHITE, painted, plain

PICTURE = painted(96, 128, (0, 0, 128, 72, (140, 140, 140)), (32, 24, 48, 36, RED), (0, 72, 128, 96, WHITE))
every_task = pytest.mark.parametrize("name", ["faces", "landmarks", "hands", "objects", "bodies", "classes"])


@every_task
def test_every_form_of_a_picture_gives_the_same(ready, name, tmp_path):
    image, exif = Image.fromarray(PICTURE), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(PICTURE)).save(tmp_path / "turned.png", exif=exif)
    image.convert("CMYK").save(tmp_path / "cmyk.tif")
    image.quantize().save(tmp_path / "palette.gif")
    clear = np.dstack([PICTURE, np.full((96, 128), 255, np.uint8)])
    clear[72:] = 0
    frozen = np.asfortranarray(PICTURE)
    frozen.flags.writeable = False

    want = as_json(ready[name](PICTURE))
    assert want
    assert want != as_json(ready[name](PICTURE[::-1] // 2))
    for form in (*tmp_path.iterdir(), image, clear, Image.fromarray(clear), frozen, PICTURE.astype(float)):
        assert as_json(ready[name](form)) == want


@every_task
def test_grey_is_three_equal_channels(ready, name):
    grey = PICTURE[..., 0]
    want = as_json(ready[name](np.dstack([grey] * 3)))
    for form in (grey, grey[..., None], Image.fromarray(grey), Image.fromarray(grey.astype(np.uint16) * 257)):
        assert as_json(ready[name](form)) == want


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2)])
def test_tiny_and_very_wide_pictures(ready, shape):
    picture, (height, width) = plain(RED, *shape), shape
    found = {name: task(picture) for name, task in ready.items()}
    assert len(found["faces"]) == 10
    assert all(0 < x < width and 0 < y < height for x, y in (face.named["nose"] for face in found["faces"]))
    assert all(np.isfinite(x.points).all() for x in found["landmarks"] + found["hands"])
    assert found["objects"][0].box == pytest.approx((0.2 * width, 0.1 * height, 0.6 * width, 0.5 * height))
    assert found["bodies"].mask.shape == found["bodies"].parts.shape == shape
    assert found["classes"][0].index == 0
    drawn = tasks.draw(picture, ready["classes"].activation_map(picture), *found.values())
    assert drawn.size == (width, height)


@every_task
def test_drawing_marks_a_copy(ready, name):
    image = Image.fromarray(PICTURE)
    assert (np.asarray(tasks.draw(image, ready[name](image))) != PICTURE).any()
    assert (np.asarray(image) == PICTURE).all()


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (PICTURE / 255, "from 0 to 255"),
        (PICTURE.astype(int) * 2, "from 0 to 255"),
        (PICTURE[None], "one picture"),
        (PICTURE.transpose(2, 0, 1), "channels last"),
        (Image.fromarray(PICTURE[..., 0].astype(np.int32)), "range is unknown"),
        (None, "got NoneType"),
        (__file__, "not a picture"),
    ],
    ids=range(7),
)
def test_what_is_no_picture(ready, picture, message):
    for task in ready.values():
        with pytest.raises(InputError, match=message):
            task(picture)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "CMYK"])
def test_a_tiff_that_is_stored_turned(tmp_path, mode):
    grey, exif = PICTURE[..., 0], Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(grey)).convert(mode).save(tmp_path / "turned.tif", exif=exif)
    assert np.array_equal(pixels_of(tmp_path / "turned.tif"), np.dstack([grey] * 3))


def test_a_truncated_file(tmp_path):
    Image.fromarray(plain(BLUE, 200, 200)).save(path := tmp_path / "cut.jpg")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match="truncated"):
        pixels_of(path)


@pytest.mark.parametrize(
    ("task", "sources", "expected"),
    [
        (tasks.FaceDetector, ["palm_detector"], "BlazeFace"),
        (tasks.FaceLandmarker, ["hand_skeleton", "face_detector"], "FaceMesh"),
        (tasks.FaceLandmarker, ["face_mesh", "face_mesh"], "BlazeFace"),
        (tasks.HandLandmarker, ["face_mesh", "palm_detector"], "HandPose's skeleton"),
        (tasks.HandLandmarker, ["hand_skeleton", "face_detector"], "HandPose's palm detector"),
        (tasks.ObjectDetector, ["body_pix"], "CocoSSD"),
        (tasks.ObjectDetector, ["classifier"], "CocoSSD"),
        (tasks.BodySegmenter, ["coco_ssd"], "BodyPix"),
        (tasks.ImageClassifier, ["face_detector"], "a model that takes one picture"),
    ],
)
def test_a_model_of_the_wrong_kind(models, task, sources, expected):
    with pytest.raises(InputError, match=f"needs {expected}.*This model takes"):
        task(*map(models.get, sources))


def test_a_source_that_is_left_out_is_downloaded_once(models, ready, monkeypatch):
    kinds = "face_detector", "face_mesh", "palm_detector", "hand_skeleton", "coco_ssd", "body_pix"
    handler = partial(SimpleHTTPRequestHandler, directory=models["coco_ssd"].parents[1])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        for name, kind in zip(list(PUBLISHED), kinds, strict=True):
            path = f"{models[kind].parent.name}/model.json?tfjs-format=file"
            monkeypatch.setitem(PUBLISHED, name, f"http://127.0.0.1:{server.server_port}/{path}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            for task in (task for name, task in ready.items() if name != "classes"):
                assert as_json(type(task)()(PICTURE)) == as_json(task(PICTURE))
        finally:
            server.shutdown()
    assert as_json(tasks.FaceDetector()(PICTURE)) == as_json(ready["faces"](PICTURE))


def test_pillow_comes_only_with_the_tasks():
    script = "import sys, kernlet; print('PIL' in sys.modules); kernlet.tasks; print('PIL' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]
