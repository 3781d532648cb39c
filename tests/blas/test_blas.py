"""weblas's calls and accelerator.js's, against NumPy in float64."""

import runpy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet import blas
from kernlet.blas import pipeline
from tests.compiler.harness import dot_tolerance
from tests.samples import floats
from tests.tiny_models import DIGITS


def flat(got, expected, tolerance=1e-6):
    assert_allclose(got, np.ravel(expected).astype("float32"), atol=tolerance, strict=True)


def pooled(image, size, stride):
    windows = np.lib.stride_tricks.sliding_window_view(image, (size, size), (0, 1))
    return windows[::stride, ::stride].max((-1, -2))


def on_device(matrix):
    return pipeline.Tensor(matrix.shape, matrix.ravel())


@pytest.mark.parametrize(
    ("m", "n", "k"), [(1, 1, 1), (3, 5, 17), (5, 5, 2), (65, 33, 130), (70, 40, 2100), (0, 2, 3), (2, 3, 0)]
)
def test_sgemm(anywhere, m, n, k):
    a, b, row, matrix = floats(m, k), floats(k, n), floats(n), floats(m, n)
    product, tolerance = a.astype(float) @ b, dot_tolerance(k + 1)
    flat(blas.sgemm(m, n, k, 1, a.ravel(), b.ravel(), 5, None), product, tolerance)
    flat(blas.sgemm(m, n, k, 0.5, a, b, 2, row), 0.5 * product + 2 * row, tolerance)
    flat(
        blas.sgemm(m, n, k, -1, a.ravel().tolist(), b.astype(float), 1, matrix.ravel()),
        matrix - product,
        tolerance,
    )
    flat(blas.sgemm(m, n, k, 1, np.asfortranarray(a), b, 0, matrix * np.nan), product, tolerance)
    result = pipeline.sgemm(0.5, on_device(a), on_device(b.T), 2, on_device(row[None]))
    flat(result.transfer(), 0.5 * product + 2 * row, tolerance)


def test_sgemm_sees_a_matrix_that_was_changed_in_place():
    a, b = floats(64, 200), floats(200, 64)
    first = blas.sgemm(64, 64, 200, 1, a, b, 0, None)
    b *= 2
    assert_array_equal(blas.sgemm(64, 64, 200, 1, a, b, 0, None), 2 * first)


def test_elementwise_calls(anywhere):
    x, y = floats(2, 3, 4)
    flat(blas.saxpy(12, 2, x, y.ravel()), 2 * x + y)
    flat(blas.saxpy(12, 2, x.ravel(), 3), 2 * x + 3)
    flat(blas.saxpy(12, 2, x.ravel(), y.tolist()), 2 * x + y)
    flat(blas.sscal(3, 4, 2, 1, x), 2 * x + 1)
    flat(blas.sstd(3, 4, 0.5, 2, x), (x - 0.5) / 2)
    for low, high in (-0.5, 0.25), (None, 0.25), (0, None), (None, None):
        expected = np.clip(x, -9 if low is None else low, 9 if high is None else high)
        flat(blas.sclmp(3, 4, low, high, x), expected)
        flat(pipeline.sclmp(low, high, on_device(x)).transfer(), expected)
    flat(pipeline.sscal(2, 1, on_device(x)).transfer(), 2 * x + 1)


def test_results_are_new_arrays():
    x = floats(4)
    for result in blas.sclmp(1, 4, None, None, x), blas.sdwns(2, 2, 1, 1, 1, x), blas.util.transpose(1, 4, x):
        assert result.flags.writeable and not np.shares_memory(result, x)


@pytest.mark.parametrize(("channels", "size", "stride"), [(1, 2, 2), (3, 3, 2), (8, 2, 1)])
def test_sdwns(anywhere, channels, size, stride):
    image = floats(7, 6, channels) - 1e9 * (channels == 1)  # below where weblas starts its maximum
    expected = pooled(image, size, stride)
    flat(blas.sdwns(7, 6, channels, size, stride, image.ravel()), expected)
    result = pipeline.sdwns(channels, size, stride, on_device(image.reshape(7, -1)))
    assert result.shape == (len(expected), expected[0].size)
    flat(result.transfer(), expected)


@pytest.mark.parametrize(
    ("size", "stride", "margin", "patches"), [(2, 1, 0, (4, 3)), (3, 2, 1, (3, 3)), (2, 2, 0, (3, 2))]
)
def test_slokn(anywhere, size, stride, margin, patches):
    image = floats(5, 4, 2)
    padded = np.pad(image, [(margin, 9), (margin, 9), (0, 0)])
    expected = [padded[y * stride :][:size, x * stride :][:, :size].ravel() for y, x in np.ndindex(patches)]
    result = pipeline.slokn(2, size, stride, margin, on_device(image.reshape(5, 8)))
    assert result.shape == np.shape(expected)
    flat(result.transfer(), expected)


def test_pipeline_tensors(anywhere):
    x = np.arange(16.0).reshape(2, 8)
    tensor = on_device(x)
    flat(tensor.transpose(keep=True).transfer(), x.T)
    assert tensor.reshape([4, 4], keep=True).shape == (4, 4)
    even, odd = tensor.split(2)
    flat(even.transfer(keep=True), x[:, [0, 1, 4, 5]])
    flat(pipeline.Tensor.combine(even, odd, 2).transfer(), x)
    assert tensor.shape is even.shape is odd.shape is None
    with pytest.raises(kl.InputError, match="keep=True"):
        tensor.transfer()
    flat(pipeline.Tensor([1, 2], None).transfer(), [0, 0])


def test_util():
    flat(blas.util.fromArray([[1, 2, 3], [4, 5, 6]], transpose=True), [1, 4, 2, 5, 3, 6])
    assert_array_equal(blas.util.transpose(2, 2, np.uint8([1, 2, 3, 4])), np.uint8([1, 3, 2, 4]), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: blas.sgemm(2, 2, 2, 1, x, x, 0, None),
        lambda x: blas.sgemm(3, 3, 2, 1, x, x, 0, None),  # the right size, in the wrong shape
        lambda x: blas.sgemm(2, 2, 3, 1, x, x.T, 1, x[0]),
        lambda x: blas.saxpy(6, 1, x, x[0]),
        lambda x: blas.sscal(2, -3, 1, 1, x),
        lambda x: blas.sdwns(2, 3, 1, 3, 1, x),
        lambda x: blas.util.transpose(2, 2, x),
        lambda x: pipeline.Tensor([1, 2, 3], x),
        lambda x: on_device(x).reshape([4, 2]),
        lambda x: on_device(x).split(1),
        lambda x: pipeline.sgemm(1, on_device(x), on_device(x.T), 0, None),
        lambda x: pipeline.sdwns(2, 1, 1, on_device(x)),
    ],
)
def test_sizes_that_do_not_agree(call):
    with pytest.raises(kl.InputError):
        call(floats(2, 3))


@pytest.mark.parametrize(("library", "device"), [("tf", "cpu"), ("reference", "reference")])
def test_accelerator(library, device):
    accelerator, util = kl.Accelerator({"use_lib": library}), kl.Util({"use_lib": library})
    a, b = accelerator.define_array([[1, -2], [3, 4]]), accelerator.two_arr
    x = np.array([[1, -2], [3, 4.0]])
    expected = {"add": x + 2, "sub": x - 2, "linear_mul": x * 2, "linear_div": x / 2, "pow": x**2}
    for name, values in (expected | {"linear_max": np.maximum(x, 2)}).items():
        assert accelerator.get_array(getattr(util, name)(a, b)) == values.tolist()
    assert_allclose(accelerator.get_array(util.exp(util.abs(util.transpose(a)))), np.exp(abs(x.T)), rtol=1e-6)
    assert util.linear_max_boolean(accelerator.zero_one, accelerator.zero_zero_one) is True
    assert list(map(accelerator.get_array, accelerator.get_tensors(a.obj[0]))) == [[1], [-2]]
    assert accelerator.copy_obj(a.obj).obj is a.obj
    assert util.add(a, b).obj.device == device


def test_tidy_and_keep_know_boxes():
    accelerator = kl.Accelerator({"use_lib": "tf"})
    with kl.tidy():
        matrix = kl.keep(pipeline.Tensor([1, 1], [3]))
    total = kl.tidy(lambda: accelerator.add(accelerator.one_arr, 1))
    assert (matrix.transfer().tolist(), accelerator.get_array(total)) == ([3], [2])


def test_a_zero_beta_inside_jit_leaves_c_unread():
    product = kl.jit(lambda beta, c: blas.sgemm(1, 1, 1, 1, [2], [3], beta, c))
    assert product(0.0, np.float32([np.nan])).tolist() == [6]


def test_accelerator_settings():
    for settings in {}, "tf":
        with pytest.raises(kl.InputError, match="use_lib"):
            kl.Accelerator(settings)


def test_the_example_learns_xor():
    outputs = runpy.run_path(str(DIGITS.with_name("xor.py")))["train"]()
    assert_allclose(outputs, [0, 1, 1, 0], atol=0.05)
