"""`activation_map` against Grad-CAM as Keras on TensorFlow computes it."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from kernlet import tasks


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    shutil.unpack_archive(Path(__file__).with_name("grad_cam.zip"), path := tmp_path_factory.mktemp("maps"))
    return path


def check(folder, model, recording, margins=((0, 0), (0, 0))):
    with np.load(folder / "maps.npz") as arrays:
        picture, maps = arrays["picture"], arrays[recording]
    assert sum(x.any() for x in maps) > 1
    classifier = tasks.ImageClassifier(folder / model)
    assert classifier.has_activation_map
    height, width = np.subtract(picture.shape[:2], np.sum(margins, 1))
    for index, coarse in enumerate(maps):
        scaled = Image.fromarray((coarse - coarse.min()) / (np.ptp(coarse) or 1))
        wanted = np.pad(scaled.resize((width, height), Image.Resampling.BILINEAR), margins)
        assert_allclose(classifier.activation_map(picture, index), wanted, atol=1e-4)


@pytest.mark.parametrize("name", ["flattened", "nested", "two_pools", "channels_first"])
def test_a_keras_model(folder, name):
    check(folder, f"{name}.keras", name)


def test_a_graph_model(folder):
    check(folder, "saved_model", "flattened")


def test_what_the_model_crops_off_is_zero(folder):
    check(folder, "cropped.keras", "cropped", ((2, 6), (8, 4)))
    check(folder, "any_size.keras", "any_size", ((0, 0), (4, 4)))
