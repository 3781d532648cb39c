"""Resizing, against Keras's own loaders."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

from kernlet import tasks
from kernlet.pictures.presets import TEACHABLE_MACHINE
from kernlet.pictures.resizing import Interpolation, Resize, Resizer
from tests.pictures.record import HEIGHT, PICTURES, RECORDED, WIDTH
from tests.tasks.stand_ins import Writer

with np.load(RECORDED / "resizing.npz") as archive:
    LOADED = dict(archive)


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    """A classifier whose embedding is its input."""
    graph = Writer(HEIGHT, WIDTH)
    scores = graph.dense(graph("Reshape", "image", [1, -1]), np.ones((HEIGHT * WIDTH * 3, 2)))
    return graph.save(tmp_path_factory.mktemp("mirror"), scores)


@pytest.mark.parametrize("interpolation", Interpolation)
def test_each_filter_gives_what_its_loader_gives(interpolation):
    cases = [case for case in LOADED if case.split()[2] == interpolation]
    assert cases
    # Pillow rounds to bytes after each axis, and its versions take the axes in different orders.
    tolerance = 1 if interpolation.startswith("pillow") else 2e-3
    for case in cases:
        name, fit, _ = case.split()
        got = Resizer(Resize(fit), interpolation)(PICTURES[name], (WIDTH, HEIGHT))
        assert_allclose(got, LOADED[case], atol=tolerance, err_msg=case)


@pytest.mark.parametrize(
    ("options", "case"),
    [
        ({}, "wide stretch bilinear"),
        ({"resize": "crop"}, "wide crop bilinear"),
        ({"resize": "pad", "interpolation": "area"}, "wide pad area"),
        ({"interpolation": "pillow-nearest"}, "wide stretch pillow-nearest"),
    ],
)
def test_a_classifier_sees_what_keras_would_load(mirror, options, case):
    seen = tasks.ImageClassifier(mirror, scale="0..255", **options).embed(PICTURES["wide"])
    assert_allclose(seen, LOADED[case].ravel(), atol=2e-3)


def test_floats_from_a_loader_are_not_rounded(mirror):
    loaded = LOADED["tall stretch bilinear"]
    assert_array_equal(tasks.ImageClassifier(mirror, scale="0..255").embed(loaded), loaded.ravel())


@pytest.mark.parametrize("name", PICTURES)
def test_teachable_machines_crop_is_that_of_its_own_code(name):
    want = ImageOps.fit(Image.fromarray(PICTURES[name]), (WIDTH, HEIGHT), Image.Resampling.LANCZOS)
    assert_array_equal(TEACHABLE_MACHINE.resizer(PICTURES[name], (WIDTH, HEIGHT)), want)


@pytest.mark.parametrize("fit", Resize)
@pytest.mark.parametrize("interpolation", [Interpolation.BILINEAR, Interpolation.PILLOW_BICUBIC])
@pytest.mark.parametrize("shape", [(1, 900, 1), (900, 1, 4)])
def test_a_thin_picture_is_still_seen(fit, interpolation, shape):
    resized = Resizer(fit, interpolation)(np.full(shape, 255, np.uint8), (WIDTH, HEIGHT))
    assert resized.shape == (HEIGHT, WIDTH, shape[2])
    assert resized.max() == pytest.approx(255)
