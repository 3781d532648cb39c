"""The demo page in Chromium: its answers, its errors and its camera."""

import io
import itertools
from contextlib import contextmanager

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image, PngImagePlugin

import kernlet as kl
from kernlet.exporters.networks import function_network
from kernlet.pictures.labels import Labels
from kernlet.pictures.recipe import PictureOptions, choose_recipe
from kernlet.pictures.scaling import Scaling
from tests.tiny_models import DIGITS, tiny
from tests.web.runtimes import served

pytestmark = pytest.mark.javascript

# Keeps every stream, and holds each back until `grant` is called, as a browser's question to its user does.
WATCH_CAMERA = """
const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices), waiting = [];
window.streams = [];
navigator.mediaDevices.getUserMedia = (constraints) => new Promise((resolve) => waiting.push(async () => {
  const stream = await open(constraints);
  streams.push(stream);
  resolve(stream);
}));
window.grant = async () => {
  await Promise.all(waiting.splice(0).map((go) => go()));
  await new Promise(setTimeout);
  return streams.filter((stream) => stream.active).length;
};"""
SETTLED = "#results article, #choice:visible, #error:visible"
NOISE = np.random.default_rng(0).integers(0, 256, (11, 14, 4), np.uint8)
COLOURED, TRANSPARENT = Image.fromarray(NOISE[..., :3]), Image.fromarray(NOISE)


@contextmanager
def opened(browser, folder, script=""):
    with served(folder) as url, browser.new_page() as page:
        faults = []
        page.on("pageerror", lambda error: faults.append(error))
        page.add_init_script(script)
        page.goto(url)
        page.wait_for_selector("main")
        yield page
        assert not faults


def saved(picture, kind, **options):
    picture.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def give(page, content):
    page.set_input_files("#file", {"name": "given", "mimeType": "image/png", "buffer": content})
    page.wait_for_selector(SETTLED)


def paste(page, *texts):
    for field, text in zip(page.locator("textarea").all(), texts, strict=True):
        field.fill(text)
    page.click("#run")
    page.wait_for_selector(SETTLED)


def shown_numbers(page):
    return [float(word) for text in page.locator("pre").all_inner_texts() for word in text.split()]


def unchanged(x):
    return x[::-1]


# Pictures


def test_without_a_known_scaling_the_user_chooses(browser, tmp_path):
    kl.export(
        lambda x: kl.nn.softmax(kl.mean(x, axis=(1, 2))), tmp_path, [(None, 4, 4, 3)], labels=list("rgb")
    )
    with opened(browser, tmp_path) as page:
        give(page, saved(Image.new("RGB", (9, 7), (255, 0, 0)), "PNG"))
        answers = page.locator("#candidates td:last-child").all_inner_texts()
        # e / (e + 2), e / (e + 2 / e), and so on. Caffe's order of channels is BGR.
        assert answers == ["57.6% r", "78.7% r", "100.0% r", "100.0% b", "97.0% r"]
        assert page.inner_text("#results") == ""
        page.click("#candidates >> text=-1..1")
        assert page.locator(".score").first.text_content() == "r78.7%"
        assert page.is_hidden("#choice") and page.input_value("#scaling") == "-1..1"


def turned(orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    return exif


def rotations_in_text():
    """As ImageMagick and Photoshop keep them in a PNG."""
    exif = turned(8).tobytes()
    profile = f"\nexif\n{len(exif):8}\n{exif.hex(chr(10), -36)}\n"
    infos = [PngImagePlugin.PngInfo() for _ in range(4)]
    infos[0].add_text("Raw profile type exif", profile)
    infos[1].add_text("Raw profile type exif", profile, zip=True)
    infos[2].add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="6"/>')
    infos[3].add_itxt("XML:com.adobe.xmp", "<tiff:Orientation>3</tiff:Orientation>", "en", "x", zip=True)
    return infos


def stored_pictures():
    gamma = PngImagePlugin.PngInfo()
    gamma.add(b"gAMA", (100_000).to_bytes(4))
    for kind in "JPEG", "PNG", "WEBP", "GIF", "BMP":
        yield saved(COLOURED, kind)
    for kind, picture in ("JPEG", COLOURED), ("PNG", TRANSPARENT), ("WEBP", TRANSPARENT):
        yield saved(picture, kind, exif=turned(6))
    yield from (saved(COLOURED, "PNG", exif=turned(orientation)) for orientation in range(1, 9))
    yield from (saved(TRANSPARENT.convert(mode), "PNG") for mode in ("1", "L", "LA", "P"))
    yield from (saved(COLOURED, "PNG", pnginfo=info) for info in (gamma, *rotations_in_text()))
    yield saved(COLOURED.convert("CMYK"), "JPEG")
    yield saved(COLOURED, "MPO", save_all=True, append_images=[COLOURED.rotate(90)])


@pytest.mark.parametrize(
    ("shape", "scale"),
    [((3, 4, 3), "caffe"), ((3, 4, 1), "-1..1"), ((3, 4, 4), "0..255"), ((3, 2, 5), "torch")],
)
def test_the_model_gets_the_pixels_that_it_gets_in_python(browser, tmp_path, shape, scale):
    kl.export(unchanged, tmp_path, [(1, *shape)], scale=scale)
    network = function_network(unchanged, [(1, *shape)])
    recipe = choose_recipe(network, network.inputs[0], Labels(), PictureOptions(scaling=Scaling(scale)))
    with opened(browser, tmp_path) as page:
        for number, content in enumerate(stored_pictures()):
            give(page, content)
            expected = recipe.scaled(recipe.pixels(content)[0], recipe.scaling)
            assert_allclose(shown_numbers(page), expected.ravel(), atol=1e-3, err_msg=f"picture {number}")


def stereo_pair():
    content = bytearray(saved(COLOURED, "MPO", save_all=True, append_images=[COLOURED.rotate(90)]))
    second_entry = content.index((0x030000).to_bytes(4, "little"), content.index(b"MPF\0") + 50) + 16
    content[second_entry : second_entry + 4] = (0x020002).to_bytes(4, "little")
    assert "Disparity" in Image.open(io.BytesIO(content)).mpinfo[0xB002][1]["Attribute"]["MPType"]
    return bytes(content)


def test_a_picture_that_cannot_be_read_whole_is_an_error_without_an_answer(browser, digits):
    two = {"save_all": True, "append_images": [COLOURED.rotate(90)]}
    white = Image.merge("LA", [Image.new("L", COLOURED.size, 255), COLOURED.convert("L")])
    refusals = [
        *((saved(COLOURED, kind, **two), "several frames") for kind in ("GIF", "PNG", "WEBP")),
        (saved(COLOURED, "PNG", default_image=True, **two), "several frames"),
        (stereo_pair(), "several frames"),
        (saved(COLOURED, "TIFF", **two), "is not a JPEG"),
        (b'<svg xmlns="http://www.w3.org/2000/svg" width="8" height="8"/>', "is not a JPEG"),
        (b"", "is not a JPEG"),
        *((saved(COLOURED, kind)[:-99], "is damaged") for kind in ("GIF", "PNG", "WEBP", "JPEG")),
        (saved(Image.fromarray(NOISE[..., 0].astype("uint16")), "PNG"), "has 16 bits"),
        (saved(white, "PNG"), "white on a transparent ground"),
    ]
    with opened(browser, digits) as page:
        for content, message in refusals:
            give(page, (DIGITS / "digit.png").read_bytes())
            assert page.is_hidden("#error") and "seven" in page.inner_text("#results")
            give(page, content)
            assert message in page.inner_text("#error")
            assert page.inner_text("#results") == "" and page.is_hidden("#canvas")


def test_a_slow_picture_does_not_answer_after_a_later_input(browser, digits):
    slow = """const decode = createImageBitmap;
    createImageBitmap = (...given) => new Promise((resolve) => (window.finish = async () => {
      resolve(await decode(...given));
      await new Promise((resolve) => setTimeout(resolve, 200));
    }));"""
    with opened(browser, digits, slow) as page:
        page.set_input_files("#file", DIGITS / "digit.png")
        page.click("summary")
        paste(page, "1, 2")
        page.evaluate("finish()")
        assert page.inner_text("#results") == "" and page.is_visible("#error")


# Numbers


def test_an_answer_goes_when_its_input_does(browser, tmp_path):
    kl.export(lambda x: 2 * x, tmp_path, [(None, 2)])
    with opened(browser, tmp_path) as page:
        changes = [
            lambda: paste(page, "1, two"),
            lambda: paste(page, "1, 1e39"),
            lambda: page.type("textarea", "5"),
            lambda: page.click("#fill"),
        ]
        for change in changes:
            paste(page, ",a,b\n0,1.5,2\n,,\n1,3,4")
            assert shown_numbers(page) == [3, 4, 6, 8] and page.is_hidden("#error")
            assert page.locator("article > small").all_inner_texts() == ["Line 2", "Line 4"]
            change()
            assert page.inner_text("#results") == ""
        page.click("#run")
        assert len(shown_numbers(page)) == 2


def test_several_inputs_take_their_own_columns_and_rows(browser, tmp_path):
    kl.export(lambda age, fare: age - fare, tmp_path, [(None, 1)] * 2)
    with opened(browser, tmp_path) as page:
        paste(page, *["Name,Fare,Age\nAda,3,36"] * 2)
        assert shown_numbers(page) == [33]
        paste(page, "Fare\n3", "Age\n36")
        assert "named for the input fare" in page.inner_text("#error")
        paste(page, "5\n\n7\n9", "5\n7\n\n9")
        assert "may not belong together" in page.inner_text("#error")


def test_integers_are_shown_whole(browser, tmp_path):
    kl.export(unchanged, tmp_path, [np.int32([0])])
    with opened(browser, tmp_path) as page:
        paste(page, "123456789")
        assert shown_numbers(page) == [123456789]


def test_each_run_of_a_stateful_model_starts_from_zero(browser, tmp_path):
    kl.export(kl.load(tiny("running_total")), tmp_path, (2, 2, 1))
    with opened(browser, tmp_path) as page:
        for _ in range(2):
            paste(page, "1,2\n3,4")
            assert shown_numbers(page) == [3, 7]


# The camera


def test_the_camera_is_off_after_a_double_click_on_start_and_then_stop(browser, digits):
    with opened(browser, digits, WATCH_CAMERA) as page:
        page.dblclick("#camera")
        assert page.evaluate("grant()") >= 1
        page.wait_for_selector(".score")
        page.click("text=Stop the camera")
        assert page.evaluate("grant()") == 0


def test_the_camera_is_on_only_while_its_button_says_stop(browser, digits):
    script = """async (sequences) => {
      const button = document.querySelector("#camera"), seen = [];
      const steps = { click: () => button.click(), run: () => document.querySelector("#run").click(), grant };
      for (const sequence of sequences) {
        for (const step of sequence) await steps[step]();
        const live = await grant(), saysStop = button.textContent.startsWith("Stop");
        if (saysStop) button.click();
        seen.push([live - saysStop, await grant()]);
      }
      return seen;
    }"""
    sequences = [["click", *steps] for steps in itertools.product(["click", "grant", "run"], repeat=3)]
    with opened(browser, digits, WATCH_CAMERA) as page:
        assert page.evaluate(script, sequences) == [[0, 0]] * len(sequences)


def test_a_camera_that_goes_away_leaves_an_error_and_no_answer(browser, digits):
    with opened(browser, digits, WATCH_CAMERA) as page:
        page.click("#camera")
        page.evaluate("grant()")
        page.wait_for_selector(".score")
        page.evaluate("streams[0].getTracks()[0].stop()")
        page.wait_for_selector("#error")
        assert (page.inner_text("#results"), page.inner_text("#camera")) == ("", "Use the camera")
