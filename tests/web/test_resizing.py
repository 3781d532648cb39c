"""The demo page resizes as Python does, which tests/pictures holds to TensorFlow and Pillow."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kernlet.exporters.web.static_files import STATIC
from kernlet.pictures.presets import TEACHABLE_MACHINE
from kernlet.pictures.resizing import Interpolation, Resize, Resizer
from tests.web.runtimes import in_node

pytestmark = pytest.mark.javascript

RESIZE = "return data.map(([image, recipe]) => Array.from(kernlet.resized(image, recipe).data));"
SHAPES = [(37, 53, 3), (64, 32, 1), (3, 5, 4), (41, 12, 4), (8, 29, 3), (1, 1, 1), (230, 2, 1), (8, 12, 3)]
SIZES = [(12, 8), (16, 16), (7, 10)]
RESIZERS = {name: [Resizer(fit, name) for fit in Resize] for name in Interpolation}


@pytest.mark.parametrize(
    "resizers", [*RESIZERS.values(), [TEACHABLE_MACHINE.resizer]], ids=[*RESIZERS, "teachable"]
)
def test_each_filter_with_each_fit(resizers):
    random = np.random.default_rng(0)
    cases = list(
        itertools.product(resizers, [random.integers(0, 256, shape, np.uint8) for shape in SHAPES], SIZES)
    )
    jobs = [
        (
            dict(
                zip(("height", "width", "channels"), pixels.shape, strict=True), data=pixels.ravel().tolist()
            ),
            {
                "width": width,
                "height": height,
                "resize": resizer.fit,
                "interpolation": resizer.interpolation,
                "splitsPixels": resizer.splits_pixels,
            },
        )
        for resizer, pixels, (width, height) in cases
    ]
    results = in_node(STATIC / "page", RESIZE, jobs, module="resizing.mjs")
    for (resizer, pixels, size), result in zip(cases, results, strict=True):
        # A few roundings of float32 at 255.
        assert_allclose(
            result, resizer(pixels, size).ravel(), atol=2e-4, err_msg=f"{resizer} {pixels.shape} {size}"
        )
