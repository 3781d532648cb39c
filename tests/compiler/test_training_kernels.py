"""The kernels that a step of training adds: weights' gradients, and groups that store several results."""

import numpy as np
import pytest

import kernlet as kl
from kernlet.engine.control import Turn, scan
from kernlet.gradients.products import weight_gradient
from kernlet.graph.products import Window
from tests.compiler.harness import check, dot_tolerance, floats, run, steps

WEIGHT_GRADIENTS = {  # an image's shape, the gradient's channels, and the window
    "dense": ((1, 1, 37, 19), 21, Window((1, 1))),
    "one value": ((1, 1, 5, 1), 1, Window((1, 1))),
    "uneven blocks": ((1, 2, 3, 401), 515, Window((1, 1))),
    "uneven parts": ((7, 15, 13, 9), 17, Window((3, 2))),
    "strided and dilated": ((2, 11, 12, 5), 3, Window((2, 3), (2, 1), (1, 2))),
    "winograd": ((5, 21, 24, 35), 102, Window((3, 3))),
    "winograd, dilated in one row": ((3, 1, 100, 98), 32, Window((1, 5), dilations=(1, 2))),
    "depthwise": ((5, 25, 23, 43), None, Window((3, 3))),
    "large depthwise": ((2, 11, 16, 5), None, Window((5, 5), (2, 1), (1, 2))),
}


def launches(function, *arrays):
    return [step.name for step in steps(function, *arrays)]


@pytest.mark.parametrize("name", WEIGHT_GRADIENTS)
def test_a_weight_gradient_is_the_product_of_the_unfolded_patches(target, name):
    rng, (shape, channels, window) = np.random.default_rng(0), WEIGHT_GRADIENTS[name]
    image, gradient = floats(rng, *shape), floats(rng, *window.output_shape(shape, channels or shape[-1]))

    def function(image, gradient):
        return weight_gradient(image, gradient, window, channels is None)

    check(target, function, image, gradient, absolute=dot_tolerance(np.prod(gradient.shape[:-1])))
    assert launches(function, image, gradient)[0].startswith("winograd") == name.startswith("winograd")


@pytest.mark.parametrize("fill", [-9999e3, 1e30, np.nan])
def test_a_fill_value_that_has_no_gradient_drowns_no_other(fill):
    rng = np.random.default_rng(0)
    image, gradient = floats(rng, 2, 19, 18, 32), floats(rng, 2, 17, 16, 32)
    image[0, 0, 7, 5], gradient[0, 0, 5:8] = fill, 0

    def function(image, gradient):
        return weight_gradient(image, gradient, Window((3, 3)), False)

    check("avx2", function, image, gradient, absolute=dot_tolerance(2 * 17 * 16))
    assert launches(function, image, gradient)[0].startswith("winograd")


def test_an_update_is_made_with_its_gradient(target):
    def step(x, weights, mean):
        gradient = kl.grad(lambda w: kl.sum(kl.tanh(x @ w)))(weights)
        mean = mean * 0.5 + gradient
        return weights - mean * gradient, mean, gradient

    rng = np.random.default_rng(0)
    arrays = floats(rng, 9, 17), floats(rng, 17, 19), floats(rng, 17, 19)
    check(target, step, *arrays, absolute=dot_tolerance(17 * 9))
    assert [name.partition("+")[0] for name in launches(step, *arrays)] == [
        "pack",
        "matmul",
        "weight_gradient",
    ]


def test_a_value_is_stored_before_any_other_kernel_reads_it(target):
    def function(x):
        shared = x * 2
        return shared + 1, shared - kl.flip(shared * shared, axis=0), shared.mT

    check(target, function, floats(np.random.default_rng(0), 5, 17))


def test_the_terms_of_a_long_sum_are_never_stored(target):
    def function(x, y):
        return kl.sum(x * y, axis=(0, 1))

    x, y = floats(np.random.default_rng(0), 2, 15, 300, 11)
    check(target, function, x, y, absolute=dot_tolerance(4500))
    assert all("reduce_add" in name for name in launches(function, x, y))


def test_a_scan_and_its_gradient_each_multiply_once_in_a_step():
    def loss(weights, x):
        (last,), _ = scan(lambda state, item: ([kl.tanh(state[0] @ weights + item[0])], []), [x[0]], [x])
        return kl.sum(last * last)

    rng = np.random.default_rng(0)
    found = steps(kl.value_and_grad(loss), floats(rng, 16, 16), floats(rng, 7, 4, 16))
    calls = {
        x: [s.calls for s in found if x in s.name] for x in ("matmul", "tanh", "pack", "weight_gradient")
    }
    assert calls == {"matmul": [7, 7], "tanh": [7], "pack": [1, 1], "weight_gradient": [1]}


def test_what_a_sum_reads_is_stored_before_it():
    def function(x, scales):
        total = kl.sum(x * (scales := kl.tanh(scales)), axis=0, keepdims=True)
        return total, total + scales, scales

    rng = np.random.default_rng(0)
    check("avx2", function, floats(rng, 5, 16), floats(rng, 1, 16), absolute=dot_tolerance(5))


def test_a_sum_of_what_the_host_computed():
    def function(x):
        return kl.sum(kl.astype(x * x, kl.float32), axis=0)

    assert run("avx2", function, np.full((20, 3), 2.0))[0].tolist() == [80] * 3


def test_loops_that_differ_only_in_length_stay_apart():
    def function(x, factor):
        first, one = kl.asarray(0), kl.asarray(1)
        turns = (Turn.of(lambda i, x, n=n: [i + one < n, i + one, x * factor], [first, x]) for n in (3, 5))
        return [turn.counted()[1] for turn in turns]

    assert [x.item() for x in run("avx2", function, np.float32([1]), np.float32([2]))] == [8, 32]


def test_no_rows_give_no_gradient():
    gradient = kl.grad(lambda weights, x: kl.sum(kl.sin(x @ weights)))
    for shape in (2, 3), (3, 4), (0, 5), (4, 0):
        got = gradient(np.zeros((5, 2), np.float32), np.ones((*shape, 5), np.float32))
        assert got.tolist() == [[shape[0] * shape[1]] * 2] * 5


def test_an_empty_gradient_keeps_its_free_extents():
    gradient = kl.grad(lambda x: kl.sum(kl.sin(x)))
    for shape in (2, 3, 4), (3, 4, 4), (0, 5, 4):
        assert gradient(np.zeros(shape, np.float32)).shape == shape


def test_a_sum_over_no_pictures_of_a_free_size():
    total = kl.jit(lambda x: kl.sum(x * x[:, :1, :1], axis=0))
    for shape in (2, 9, 10, 9), (3, 12, 11, 9), (0, 5, 4, 9):
        np.testing.assert_array_equal(total(np.ones(shape, np.float32)), np.full(shape[1:], shape[0]))
