"""`grad` and its relatives, on functions whose derivatives are known."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.engine.control import scan
from kernlet.formats.keras.namespace.losses import sigmoid_cross_entropy
from kernlet.ops.special import lgamma
from tests.tiny_models import DIGITS

X = np.float32([1, -2, 3])


def test_nested_arguments_and_aux():
    def loss(scale, weights, power):
        return kl.sum(weights["a"] ** power * weights["b"][0]) * scale, {"seen": weights["a"] + 1}

    weights = {"a": X, "b": [2.0, X, None]}
    (value, aux), (by_weights, by_scale) = kl.value_and_grad(loss, (1, 0), has_aux=True)(
        0.5, weights, power=2
    )
    assert (value.item(), by_scale.item(), aux["seen"].tolist()) == (14, 28, [2, -1, 4])
    assert by_weights["a"].tolist() == [2, -4, 6]
    assert [x if x is None else x.tolist() for x in by_weights["b"]] == [7, [0, 0, 0], None]


def test_any_order_inside_and_outside_jit():
    third = kl.grad(kl.grad(kl.grad(kl.sin)))
    for found in third(1.0), kl.jit(lambda x: third(x * 2))(0.5), kl.jit(lambda: third(1.0))():
        assert_allclose(found, -math.cos(1), 1e-6)
    assert kl.grad(kl.grad(lambda x: kl.sqrt(x * x + 1)))(0.0).item() == 1


def test_an_inner_gradient_does_not_see_the_outer_variable():
    assert kl.grad(lambda x: x * kl.grad(lambda y: x + y)(x))(3.0).item() == 1
    assert kl.jit(lambda x: kl.grad(lambda y: x * y)(x))(3.0).item() == 3


def test_it_follows_what_the_function_reads_and_any_size():
    settings = {"gain": 2}
    gradient = kl.grad(lambda x: kl.mean(x[1:] ** 2) * settings["gain"])
    for settings["gain"], count in (2, 3), (5, 3), (5, 6), (5, 2), (5, 11):
        x = np.arange(count, dtype=np.float32)
        assert_allclose(gradient(x), 2 * x * settings["gain"] / (count - 1), 1e-6)


@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [
        (kl.nn.relu, 0, 0),
        (kl.nn.relu6, 6, 0),
        (kl.abs, 0, 0),
        (kl.nn.softplus, 0, 0.5),
        (lambda x: kl.maximum(x, 0), 0, 0.5),
        (lambda x: kl.clip(x, 0, 1), 1, 1),
        (lambda x: kl.max(kl.stack([x, x * 0 + 1])), 1, 0.5),
        (kl.nn.elu, 200, 1),
        (kl.nn.sigmoid, -200, 0),
        (lambda x: kl.where(x > 0, kl.log(x), x), 0, 1),
        (lambda x: kl.nn.log_softmax(kl.stack([x, -x]))[0], -500, 2),
        (lambda x: x**0 + x**1.5, 0, 0),
        (kl.sqrt, 0, np.inf),
        (lambda x: x * kl.stop_gradient([x])[0], 3, 3),
    ],
)
def test_corners_and_tails(function, x, slope):
    assert kl.grad(function)(float(x)).item() == slope


def test_the_first_of_equal_values_gets_a_pools_gradient():
    image = np.ones((1, 2, 2, 1), np.float32)
    assert np.ravel(kl.grad(lambda x: kl.sum(kl.nn.max_pool2d(x, 2)))(image)).tolist() == [1, 0, 0, 0]


@kl.custom_gradient
def rounded(x, scale):
    return kl.round(x) * scale, lambda gradient: (gradient * scale, gradient * x * x)


def test_a_custom_gradient_of_several_results():
    @kl.custom_gradient
    def spread(x):
        def pullback(given):
            assert given["place"] is None
            return 10 * given["parts"][0] + 100 * given["parts"][1]

        return {"parts": (2 * x, kl.sum(x)), "place": kl.argmax(x)}, pullback

    def both(x):
        (doubled, total), place = spread(x).values()
        return doubled[place] + 3 * total

    x = np.float32([1, 4, 2])
    value, gradient = kl.value_and_grad(both)(x)
    assert (value.item(), gradient.tolist()) == (8 + 21, [300, 310, 300])
    assert kl.grad(lambda x: spread(x)["parts"][1])(x).tolist() == [100] * 3


def test_a_custom_gradient():
    def looped(x):
        return scan(lambda held, items: ([rounded(held[0], x) + items[0]], []), [x], [kl.zeros(2)])[0][0]

    assert rounded(kl.asarray(1.25), kl.asarray(2.0)).item() == 2
    assert [x.item() for x in kl.grad(rounded, (0, 1))(1.5, 3.0)] == [3, 2.25]
    assert kl.grad(lambda x: rounded(x, x))(1.5).item() == 1.5 + 2.25
    assert kl.grad(kl.grad(lambda x: rounded(x, x)))(1.5).item() == 1 + 3
    assert kl.grad(looped)(2.0).item() == 2 * (2 + 4) + 16


@pytest.mark.parametrize(
    ("function", "error", "words"),
    [
        (lambda x: x, kl.InputError, "Take its sum"),
        (lambda x: (kl.sum(x), x), kl.InputError, "has_aux"),
        (lambda x: kl.sum(kl.astype(x, kl.int32)), kl.InputError, "one float"),
        (lambda x: kl.sum(lgamma(x)), kl.UnsupportedError, "lgamma has no gradient"),
        (lambda x: kl.sum(kl.abs(kl.sqrt(x * 1j))), kl.UnsupportedError, "complex numbers has no gradient"),
        (
            lambda x: kl.sum(kl.custom_gradient(lambda y: (y, lambda g: g[0]))(x)),
            kl.InputError,
            "like each argument",
        ),
        (
            lambda x: kl.sum(kl.custom_gradient(lambda y: (y * x, lambda g: g))(x)),
            kl.UnsupportedError,
            "not its argument",
        ),
        (
            lambda x: kl.sum(kl.abs(kl.custom_gradient(lambda y: (y * 1j, kl.imag))(x))),
            kl.UnsupportedError,
            "their two parts",
        ),
    ],
)
def test_what_has_no_gradient_is_an_error(function, error, words):
    with pytest.raises(error, match=words):
        kl.grad(function)(X)


def test_integers_beside_the_floats_need_no_gradient():
    picked = kl.custom_gradient(lambda x, places: (x[places], lambda gradient: x * kl.sum(gradient)))

    def function(x, places):
        return kl.sum(picked(x, places) * kl.nn.relu(places > 0) * kl.nn.softmax(places * 0))

    assert kl.grad(function)(X, np.int32([0, 2])).tolist() == (X / 2).tolist()


def test_bad_arguments():
    with pytest.raises(kl.InputError, match="by floats, got int"):
        kl.grad(kl.sin)(1)
    with pytest.raises(kl.InputError, match="argnums is 1"):
        kl.grad(kl.sin, 1)(1.0)


def test_through_a_model():
    model, (x, step) = (
        kl.load(DIGITS / "digits.keras"),
        np.random.default_rng(0).random((2, 2, 8, 8, 1), np.float32),
    )
    step *= 1e-3
    gradient = np.asarray(kl.grad(lambda x: kl.sum(kl.log(model(x)[:, 3])))(x))
    above, below = (np.log(model.predict(x + sign * step)[:, 3]).sum() for sign in (1, -1))
    assert_allclose((gradient * step).sum(), (above - below) / 2, rtol=0.05)


def test_the_slope_of_tensorflows_cross_entropy_at_zero():
    logits, labels = np.float32([-2, 0, 0, 3]), np.float32([1, 0, 1, 0])
    slopes = kl.grad(lambda x: kl.sum(sigmoid_cross_entropy(labels, x)))(logits)
    assert_allclose(slopes, 1 / (1 + np.exp(-logits)) - labels, rtol=1e-5)
