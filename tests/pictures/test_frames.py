"""Animations and pages: each frame has a result, or the call is refused."""

import io
import json
import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, features
from PIL.TiffImagePlugin import AppendingTiffWriter

from kernlet import InputError, tasks
from kernlet.pictures.reading import image_of
from tests.tasks import stand_ins
from tests.tasks.stand_ins import BLUE, GREEN, RED
from tests.tfjs.writing import placeholder

COLOURS = [RED, GREEN, BLUE]
ANIMATIONS = ["gif", "png", "webp", "tiff", *(["avif"] if "avif" in features.get_supported_modules() else [])]


def saved(path, sizes=((8, 8),) * 3, **options):
    first, *others = (Image.new("RGB", size, colour) for size, colour in zip(sizes, COLOURS, strict=False))
    first.save(path, save_all=True, append_images=others, **options)
    return path


def colours(picture):
    return [int(np.argmax(frame.convert("RGB").getpixel((0, 0)))) for frame in tasks.frames(picture)]


@pytest.mark.parametrize("ending", ANIMATIONS)
def test_an_animation_is_never_cut_to_its_first_frame(tmp_path, ready, ending):
    path = saved(tmp_path / f"moving.{ending}")
    classifier = ready["classes"]
    with Image.open(path) as opened:
        for call in (*ready.values(), classifier.embed, classifier.activation_map, tasks.draw):
            for picture in path, path.read_bytes(), opened:
                with pytest.raises(InputError, match=r"3 frames or pages.*kernlet\.tasks\.frames"):
                    call(picture)
        assert colours(path) == colours(opened) == [0, 1, 2]
        assert opened.tell() == 0


@pytest.mark.parametrize("ending", ANIMATIONS)
def test_a_frame_that_the_caller_chose_is_taken(tmp_path, ending):
    with Image.open(saved(tmp_path / f"moving.{ending}")) as opened:
        assert np.argmax(image_of(opened.copy(), 3).getpixel((0, 0))) == 0
        opened.seek(2)
        assert np.argmax(image_of(opened, 3).getpixel((0, 0))) == 2


def tiff(*pages):
    """Each page is a colour and its NewSubfileType."""
    with AppendingTiffWriter(stream := io.BytesIO()) as writer:
        for colour, kind in pages:
            Image.new("RGB", (4, 4) if kind & 1 else (8, 8), colour).save(
                writer, "TIFF", tiffinfo={254: kind}
            )
            writer.newFrame()
    return stream.getvalue()


def test_previews_and_icon_sizes_are_no_frames(tmp_path):
    Image.new("RGB", (32, 32), RED).save(icon := tmp_path / "icon.ico", sizes=[(16, 16), (32, 32)])
    phone = saved(tmp_path / "phone.mpo", [(8, 8), (4, 4)])
    for picture in (
        icon.read_bytes(),
        phone.read_bytes(),
        tiff((RED, 0), (BLUE, 1)),
        tiff((BLUE, 1), (RED, 0)),
    ):
        for given in picture, Image.open(io.BytesIO(picture)):
            assert np.argmax(image_of(given, 3).getpixel((0, 0))) == 0
            assert colours(given) == [0]
    assert colours(tiff((RED, 2), (BLUE, 1), (GREEN, 2), (BLUE, 4))) == [0, 1]


def test_the_views_of_a_stereo_camera_are_frames(tmp_path):
    content = bytearray(saved(tmp_path / "stereo.mpo", [(8, 8), (8, 8)]).read_bytes())
    first_entry = content.index(struct.pack("<L", 0x030000), content.index(b"MPF\0") + 50)
    struct.pack_into("<L", content, first_entry + 16, 0x020002)  # "disparity"
    assert colours(content) == [0, 1]


def test_the_preview_of_a_raw_file_is_not_the_picture():
    Image.new("RGB", (4, 4)).save(stream := io.BytesIO(), "TIFF", tiffinfo={254: 1, 330: 8})
    with pytest.raises(InputError, match="only its preview"):
        image_of(stream.getvalue(), 3)


@pytest.mark.parametrize("ending", ["gif", "png", "tiff"])
def test_an_animation_that_is_cut_off_is_an_error(tmp_path, ending):
    first, *others = (Image.effect_noise((64, 64), 50 + number) for number in range(3))
    first.save(path := tmp_path / f"moving.{ending}", save_all=True, append_images=others)
    with pytest.raises(InputError, match="cannot read"):
        colours(path.read_bytes()[:-1000])


def test_a_task_command_answers_and_draws_each_frame(tmp_path, kernlet, models):
    path, drawn = saved(tmp_path / "pages.tiff", [(8, 8), (9, 5), (4, 12)]), tmp_path / "drawn"
    command = "classify", models["classifier"], path, "--scale", "0..1"
    records = json.loads(kernlet(*command, "--json", "--draw", drawn).out)
    found = [(x["frame"], x["width"], x["results"][0]["index"]) for x in records]
    assert found == [(0, 8, 0), (1, 9, 1), (2, 4, 2)]
    assert [frame.size for frame in tasks.frames(drawn / "pages.png")] == [(9, 12)] * 3
    assert "pages.tiff, frame 2\n" in kernlet(*command).out
    assert "cannot hold 3 frames" in kernlet(*command, "--draw", tmp_path / "drawn.jpg", status=1).err


def test_the_frames_of_a_drawn_copy_count_towards_one_limit(tmp_path, kernlet, models, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    command = "faces", models["face_detector"], saved(tmp_path / "moving.gif", [(100, 100)] * 3)
    kernlet(*command)
    assert "more than 20,000 pixels" in kernlet(*command, "--draw", "out.png", status=1).err


def test_run_gives_a_sample_for_each_frame(tmp_path, kernlet):
    model = stand_ins.classifier(tmp_path / "model", lambda graph, x: x)
    command = "run", model, saved(tmp_path / "moving.gif"), "--scale", "0..255"
    assert "frame 2" in kernlet(*command[:-1], "0..1", "-o", tmp_path / "out.npy").out
    assert_allclose(np.load(tmp_path / "out.npy"), np.eye(3))
    assert_array_equal(json.loads(kernlet(*command, "--json").out)[0]["outputs"][0]["values"], COLOURS)


def test_a_gif_that_was_read_and_closed(tmp_path):
    with (
        Image.open(saved(tmp_path / "still.gif", [(8, 8)])) as still,
        Image.open(saved(tmp_path / "moving.gif")) as moving,
    ):
        still.load()
        moving.load()
    assert image_of(still, 3).getpixel((0, 0)) == RED
    with pytest.raises(InputError, match="it is closed"):
        image_of(moving, 3)


def test_frames_that_run_cannot_pair_or_join_are_refused(tmp_path, kernlet):
    graph = stand_ins.Writer(None, None)
    graph.nodes.append(placeholder("other", (1, None, None, 3)))
    command = "run", graph.save(tmp_path, graph("AddV2", "image", "other")), "--scale=0..255"
    moving, still = saved(tmp_path / "moving.gif"), saved(tmp_path / "still.gif", [(8, 8)])
    (run,) = json.loads(kernlet(*command, moving, moving, "--json").out)
    assert_array_equal(np.array(run["outputs"][0]["values"])[:, 0, 0], 2 * np.array(COLOURS))
    assert "moving.gif has more frames" in kernlet(*command, still, moving, status=1).err
    assert "several frames" in kernlet("check", *command[1:], moving, moving, status=1).err
    pages = saved(tmp_path / "pages.tiff", [(8, 8), (4, 4)])
    assert "different shapes" in kernlet(*command, pages, pages, status=1).err
