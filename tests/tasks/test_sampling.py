"""The sampler, against the image operations that are checked against TensorFlow."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.tasks.geometry import Box, Region, rotation
from kernlet.tasks.sampling import RAW, SYMMETRIC, Frame, Sampler
from tests.tiny_models import tiny

# A position below 512 is within a few float32 steps, of 3e-5, and neighbours differ by up to 255.
TOLERANCE = 0.03


@pytest.fixture(scope="module")
def model():
    return kl.load(tiny("mean_colour"))


def noise(height, width):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def batch(pixels):
    return kl.asarray(pixels[None].astype(np.float32))


@pytest.mark.parametrize(
    ("shape", "margins"),
    [((1, 1), (0, 0)), ((5, 7), (0, 0)), ((256, 256), (0, 0)), ((2, 300), (3, 0)), ((30, 9), (0, 4))],
)
def test_stretch_pads_and_resizes(model, shape, margins):
    pixels = noise(*shape)
    padded = np.pad(pixels, [*((x, x) for x in margins), (0, 0)])

    want = np.asarray(kl.nn.resize(batch(padded), (12, 10), coordinates="legacy"))
    got = Sampler(SYMMETRIC, model).stretch(Frame(pixels, model), (12, 10), margins)
    assert_allclose((np.asarray(got) + 1) * 127.5, want, atol=TOLERANCE)


@pytest.mark.parametrize("angle", [0, 0.4, -2.1])
@pytest.mark.parametrize("box", [Box(8, 5, 28, 25), Box(-9, 11, 46, 66)])
def test_crop_turns_and_cuts(model, angle, box):
    pixels = noise(32, 40)
    turned = kl.nn.rotate(batch(pixels), kl.asarray(np.float32(angle)), centre=(18 / 40, 15 / 32))
    shares = np.float32([[box.top / 32, box.left / 40, box.bottom / 32, box.right / 40]])
    want = kl.nn.crop_and_resize(turned, kl.asarray(shares), kl.asarray(np.int32([0])), (9, 9))
    got = Sampler(RAW, model).crop(Frame(pixels, model), 9, Region(box, rotation(angle, (18, 15))))
    assert np.asarray(want).any()
    assert_allclose(np.asarray(got), np.asarray(want), atol=TOLERANCE)
