"""Reading and scaling pictures."""

import io

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

from kernlet import InputError
from kernlet.pictures.layout import Layout
from kernlet.pictures.reading import image_of
from kernlet.pictures.scaling import Scaling, scale
from kernlet.runtime.model.interface import TensorSpec


def layout(*shape):
    return Layout.of(TensorSpec("image", (None, *shape), np.dtype(np.float32)))


def palette_picture():
    picture = Image.new("P", (1, 1), 1)
    picture.putpalette([0, 0, 0, 10, 20, 30])
    return picture


@pytest.mark.parametrize(
    ("picture", "options", "channels", "expected"),
    [
        (Image.new("L", (1, 1), 7), {}, 3, (7, 7, 7)),
        (Image.new("1", (1, 1), 1), {}, 1, 255),
        (Image.new("RGB", (1, 1), (200, 0, 0)), {}, 1, round(200 * 0.299)),
        (palette_picture(), {}, 3, (10, 20, 30)),
        (palette_picture(), {"transparency": 1}, 3, (255, 255, 255)),
        (Image.new("RGBA", (1, 1), (0, 255, 0, 51)), {}, 3, (204, 255, 204)),
        (Image.new("RGBA", (1, 1), (0, 255, 0, 51)), {}, 4, (0, 255, 0, 51)),
        (Image.new("LA", (1, 1), (0, 0)), {}, 1, 255),
        (Image.new("I;16", (1, 1), 100 * 257), {}, 1, 100),
        (Image.new("I;16", (1, 1), 65535), {}, 3, (255, 255, 255)),
    ],
)
def test_kinds_of_pixel(tmp_path, picture, options, channels, expected):
    picture.save(tmp_path / "picture.png", **options)
    assert image_of(tmp_path / "picture.png", channels).getpixel((0, 0)) == expected


def test_deep_grey_with_a_transparent_level():
    picture = Image.fromarray(np.uint16([[0, 100 * 257]]))
    picture.info["transparency"] = 0  # as a PNG's tRNS chunk sets it
    assert_array_equal(image_of(picture, 1), [[255, 100]])


def test_a_pgm_is_scaled_by_its_own_largest_level():
    assert_array_equal(image_of(b"P2 3 1 1020 0 204 1020", 1), [[0, 51, 255]])


@pytest.mark.parametrize(
    ("picture", "message"),
    [
        (Image.fromarray(np.uint16([[0, 4095]])), "uses fewer bits"),
        (Image.fromarray(np.int32([[0, 40000]])), "range is unknown"),
        (np.float32([[0, 1.03]]), "from 0 to 255"),
        (np.uint8([[[255, 255, 255, 255], [0, 0, 0, 0]]]), "white on a transparent ground"),
    ],
)
def test_pixels_that_would_come_out_blank_or_wrong_are_refused(picture, message):
    with pytest.raises(InputError, match=message):
        image_of(picture, 3)


def test_a_turned_tiff_that_pillow_opened_by_name(tmp_path):
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save(tmp_path / "turned.tiff", tiffinfo={274: 6})
    with Image.open(tmp_path / "turned.tiff") as opened:
        for _ in range(2):
            assert_array_equal(image_of(opened, 1), [[4, 1], [5, 2], [6, 3]])


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # shown after a quarter turn clockwise
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save(tmp_path / "turned.png", exif=exif)
    assert_array_equal(image_of(tmp_path / "turned.png", 1), [[4, 1], [5, 2], [6, 3]])


def test_files_that_are_no_picture(tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1000])
    (tmp_path / "text.jpg").write_text("<html>")
    Image.new("F", (1, 1)).save(tmp_path / "floats.tiff")
    for name in "cut.jpg", "text.jpg", "floats.tiff", "absent.jpg":
        with pytest.raises(InputError, match=name):
            image_of(tmp_path / name, 3)


def test_an_upload_is_read_as_its_file_is():
    exif = Image.Exif()
    exif[0x0112] = 6  # a quarter turn
    Image.fromarray(np.uint8([[1, 2, 3], [4, 5, 6]])).save(stream := io.BytesIO(), "PNG", exif=exif)
    for upload in stream.getvalue(), bytearray(stream.getvalue()), io.BytesIO(stream.getvalue()):
        assert_array_equal(image_of(upload, 1), [[4, 1], [5, 2], [6, 3]])


def test_every_bad_upload_is_an_input_error():
    picture, files = Image.effect_noise((64, 64), 50), {"JPEG": io.BytesIO(), "EPS": io.BytesIO()}
    for kind, stream in files.items():
        picture.save(stream, kind)
    for upload, message in [
        (b"", "not a picture"),
        (files["JPEG"].getvalue()[:100], "cannot read the file"),
        (b"P5 20000 20000 255\n", "more than 178,956,970 pixels.*MAX_IMAGE_PIXELS"),
        (files["EPS"].getvalue(), "PostScript is a program"),
        (io.StringIO("text"), "got StringIO"),
    ]:
        with pytest.raises(InputError, match=message):
            image_of(upload, 3)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((4, 6, 3), (1, 4, 6, 3)),
        ((4, 6, 1), (1, 4, 6, 1)),
        ((3, 5, 6), (1, 3, 5, 6)),
        ((5, 5), (1, 5, 5)),
        ((None, None, 3), (1, 10, 20, 3)),
    ],
)
def test_layouts(shape, expected):
    wanted = layout(*shape)
    pixels = np.zeros((wanted.height or 10, wanted.width or 20, wanted.channels))
    assert wanted.batch(pixels).shape == expected


@pytest.mark.parametrize("shape", [(784,), (12, 1), (1, 1), (8, 8, 8)])
def test_inputs_that_take_no_picture(shape):
    with pytest.raises(InputError, match="not that of a picture"):
        layout(*shape)


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("0..255", [255, 51, 0]),
        ("0..1", [1, 0.2, 0]),
        ("-1..1", [1, -0.6, -1]),
        ("caffe", [0 - 103.939, 51 - 116.779, 255 - 123.68]),
        ("torch", [(1 - 0.485) / 0.229, (0.2 - 0.456) / 0.224, (0 - 0.406) / 0.225]),
    ],
)
@pytest.mark.parametrize(("shape", "axis"), [((1, 1, 1, 3), 3), ((1, 3, 1, 1), 1)])
def test_scalings(scaling, expected, shape, axis):
    pixels = np.uint8([255, 51, 0]).reshape(shape)
    assert_allclose(scale(pixels, Scaling(scaling), axis), np.reshape(expected, shape), rtol=1e-6)


def test_imagenet_scalings_need_colour():
    with pytest.raises(InputError, match="3 colour channels"):
        scale(np.zeros((1, 2, 2, 1)), Scaling.CAFFE, 3)
