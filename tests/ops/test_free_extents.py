"""Ops and layers with free extents: one compilation on `cpu`, against `reference` traced at each size."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet import formats, nn
from kernlet.backends.registry import start_backend
from kernlet.engine.families import Family
from kernlet.engine.tracing import trace
from kernlet.formats.tensorflow.ops import creation, image, slicing, transformation
from kernlet.ops.rearranging import mirror_pad
from tests.keras.files import recorded, recorded_arrays
from tests.tfjs.test_ops import unpack

_weights = np.random.default_rng(0)
KERNEL, VOLUME = (_weights.normal(size=shape).astype("float32") for shape in [(3, 3, 2, 2), (3, 1, 1, 2, 2)])
SIZES = [(3, 9, 14), (2, 1, 1), (4, 2, 3), (2, 7, 5), (2, 14, 6), (3, 5, 7), (2, 46, 21), (2, 3, 41)]
COORDINATES = "half_pixel", "align_corners", "legacy"


@pytest.fixture
def rng():
    return np.random.default_rng(16)


def compilations(function, trials, on_host=False):
    """Each trial is a list of inputs."""
    first, count = trials[0], 0
    free = {
        (number, axis)
        for trial in trials
        for number, x in enumerate(trial)
        for axis, extent in enumerate(x.shape)
        if extent != first[number].shape[axis]
    }
    family = Family(start_backend("cpu"), free=free)
    for arrays in trials:
        types = [(x.shape, x.dtype) for x in arrays]
        compiled, general = family.compiled(function, types)
        count += general is not None
        assert on_host or not compiled.executable.host_steps()
        expected = start_backend("reference").compile(trace(function, types)).run(arrays)
        for place, (got, want) in enumerate(zip(compiled.executable.run(arrays), expected, strict=True)):
            assert_allclose(got, want, 1e-5, 2e-5, strict=True, err_msg=f"output {place} for {types}")
    return count


def pictures(rng, sizes=SIZES):
    return [[rng.normal(size=(*size, 2)).astype("float32")] for size in sizes]


def resized(size, x, **options):
    return [nn.resize(x, size(*x.shape[1:3]), coordinates=way, **options) for way in COORDINATES]


def fixed(height, width):
    return 7, 6


def swapped(height, width):
    return width, height


def tripled(height, width):
    return 3 * height, 3 * width


def halved_in_floats(x):
    size = kl.astype(transformation.shape_(x)[0][1:3], "float32")
    sizes = kl.ceil(size / 2), (size - 1) * 0.75 + 1
    return [image.resize_op("bilinear")(x, kl.astype(size, "int32")) for size in sizes]


def shape_chains(x):
    (shape,) = transformation.shape_(x)
    flat = transformation.reshape(x, slicing.pack(shape[0], kl.asarray(-1), shape[3]))
    steps = creation.range_(kl.asarray(0), shape[1] * shape[2], kl.asarray(1))
    tiled = slicing.tile(steps[None], slicing.pack(shape[0], kl.asarray(1)))
    return [flat + tiled[..., None], creation.fill(shape[:3], x[0, 0, 0, 0]), slicing.pack(x, -x)]


def dilated_by_blocks(x):
    extra = -transformation.shape_(x)[0][1:3] % 2
    block, crops = kl.asarray([2, 2]), kl.stack([extra * 0, extra], 1)
    spread = transformation.space_to_batch(x, block, crops + 2)
    return [transformation.batch_to_space(nn.conv2d(spread, KERNEL), block, crops)]


CASES = {
    "bilinear_to_fixed": partial(resized, fixed),
    "bilinear_to_free": partial(resized, swapped),
    "bilinear_of_tfjs": lambda x: [
        y for size in (fixed, swapped) for y in resized(size, x, precision=np.float64)
    ],
    "nearest_to_fixed": partial(resized, fixed, method="nearest"),
    "nearest_to_free": partial(resized, swapped, method="nearest"),
    "by_a_factor": lambda x: resized(tripled, x) + resized(tripled, x, method="nearest"),
    "halved_in_floats": halved_in_floats,
    "shape_chains": shape_chains,
    "dilated_by_blocks": dilated_by_blocks,
    "transposed_conv": lambda x: [
        nn.conv2d_transpose(x, KERNEL, strides=2, padding=padding) for padding in ("same", "valid")
    ],
    "strided_volume": lambda x: [nn.conv3d(x[:, :, :, None], VOLUME, strides=2, padding="same")],
    "norms": lambda x: [nn.group_norm(x, 1), nn.layer_norm(x, axis=(1, 2, 3))],
    "einsum": lambda x: [kl.einsum("bii->bi", kl.einsum("bmnc,bknc->bmk", x, x))],
    "subscripts": lambda x: [
        x[:, -1],
        x[:, 1:, ::2],
        x[:, kl.asarray(x.shape[1]) - 1],
        kl.roll(x, 1, axis=2),
    ],
    "padding": lambda x: [mirror_pad(x, [(0, 0), (1, 1), (0, 1), (0, 0)], repeat_edge=True)],
    "repeat": lambda x: [kl.repeat(x[:, :1], x.shape[1], axis=1) + x],
    "rules": lambda x: [
        kl.tril(x[..., 0]) + kl.eye(*x.shape[1:3]),
        nn.one_hot(kl.arange(x.shape[1]), x.shape[2]),
        kl.linspace(-1, 1, x.shape[2]),
    ],
}


@pytest.mark.parametrize("case", CASES)
def test_an_op_compiles_once(case, rng):
    assert compilations(CASES[case], pictures(rng)) == 1


def test_a_reshape_asks_only_that_the_size_divides(rng):
    trials = pictures(rng, [(3, 4, 6), (2, 2, 2), (5, 8, 10)])
    assert compilations(lambda x: [kl.reshape(x, (x.shape[0], -1, 4))], trials) == 1


def test_a_resize_to_the_same_size_keeps_an_infinity(rng):
    trials = pictures(rng, [(2, 9, 14), (2, 7, 6)])
    trials[1][0][0, 3, 3] = np.inf
    assert compilations(partial(resized, fixed), trials) == 1


@pytest.mark.parametrize(
    "function",
    [
        partial(resized, fixed, method="nearest", precision=np.float64),
        lambda x: [nn.resize(x, (7, 6), method="lanczos3")],
        lambda x: [kl.zeros(kl.astype(kl.asarray(x.shape[1], "float32") * 0.7, "int32")) + x[0, 0, 0, 0]],
    ],
)
def test_what_needs_the_number_is_right_at_each(function, rng):
    assert compilations(function, pictures(rng, [(2, 9, 14), (2, 10, 6)])) == 2


@pytest.mark.parametrize("case", ["recurrence_frames", "recurrence_functions"])
def test_tensorflow_loops_at_each_length(case, rng, tmp_path):
    network = formats.read(unpack(f"control/{case}", tmp_path))
    trials = [[rng.normal(size=(n, 3)).astype("float32")] for n in (6, 3, 40, 9)]
    assert compilations(network.function, trials) <= 2


def grown(x, samples, more):
    """Along all but a last axis of floats, by starting again."""
    axes = max(x.ndim - (x.dtype.kind == "f"), 1)
    return np.pad(x, [(0, samples), *[(0, more)] * (axes - 1), *[(0, 0)] * (x.ndim - axes)], "wrap")


@pytest.mark.parametrize("case", ["masked_bilstm", "masked_words", "attention", "pooling", "doubled"])
def test_a_keras_model_compiles_once(case):
    network, inputs = formats.read(recorded("3", f"{case}.keras")), recorded_arrays("3", case, "in:").values()
    trials = [[grown(x, *amounts) for x in inputs] for amounts in [(1, 0), (2, 4), (3, 1), (1, 11)]]
    assert compilations(network.function, trials) == 1
