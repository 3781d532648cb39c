"""The error bounds that the kernel IR's functions state, against float64."""

import math

import numpy as np
import pytest

from kernlet.ops import nn
from tests.compiler.harness import EPSILON, SPECIALS, elementwise, run

FLUSHED = 1.7e-38  # exp's results below this may be 0

BOUNDS = {
    "exp": (np.exp, 2),
    "expm1": (np.expm1, 4),
    "log": (np.log, 2),
    "log1p": (np.log1p, 4),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 3),
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
    "atan": (np.arctan, 3),
    "asin": (np.arcsin, 4),
    "acos": (np.arccos, 4),
    "log2": (np.log2, 3),
    "log10": (np.log10, 3),
    "sinh": (np.sinh, 4),
    "cosh": (np.cosh, 3),
    "asinh": (np.arcsinh, 5),
    "acosh": (np.arccosh, 5),
    "atanh": (np.arctanh, 5),
    "tanh": (np.tanh, 4),
    "erf": (np.vectorize(math.erf), 4),
}


@pytest.mark.parametrize("function", BOUNDS)
def test_error_bound(target, rng, function):
    every_magnitude = rng.integers(2**32, size=100_000, dtype=np.uint32).view(np.float32)
    dense = [rng.uniform(-limit, limit, 100_000).astype(np.float32) for limit in (1, 10, 100)]
    x = np.concatenate([every_magnitude, *dense])
    exact, bound = BOUNDS[function]
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64))
        expected = np.where(np.isinf(expected.astype(np.float32)), expected * np.inf, expected)
    (result,) = run(target, lambda x: elementwise(function, x), x)
    absolute = 1e-8 if function in ("sin", "cos") else FLUSHED
    np.testing.assert_allclose(result.astype(np.float64), expected, rtol=bound * EPSILON, atol=absolute)


def test_the_error_bound_of_gelu(target, rng):
    x = np.float32(
        [*rng.uniform(-9, 9, 50_000), *rng.normal(size=5000) * 10.0 ** rng.integers(-30, 30, 5000)]
    )
    expected = np.array([item * math.erfc(-item / 2**0.5) / 2 for item in x.tolist()])
    result, specials = run(target, lambda *xs: [elementwise("gelu", x) for x in xs], x, SPECIALS)
    assert (np.abs(result - expected) <= 3 * EPSILON * np.abs(x)).all()
    assert not result[x < -7].any()
    np.testing.assert_array_equal(specials, [np.nan, np.inf, np.nan, 0, 0])


def test_the_error_bound_of_a_tangent(target, rng):
    x = (rng.uniform(-1, 1, 200_000) * 10.0 ** rng.integers(-9, 30, 200_000)).astype(np.float32)
    expected = np.tan(x.astype(np.float64))
    error = np.abs(run(target, lambda x: elementwise("tan", x), x)[0] - expected)
    assert (error <= 5 * EPSILON * np.abs(expected) + 1e-8 * (1 + expected**2)).all()


@pytest.mark.parametrize(
    ("function", "bound"), [("atan2", 4), ("hypot", 2), ("logaddexp", 4), ("nextafter", 0)]
)
def test_error_bound_with_two_operands(target, rng, function, bound):
    every_magnitude = rng.integers(2**32, size=(2, 50_000), dtype=np.uint32).view(np.float32)
    x, y = np.concatenate([every_magnitude, rng.uniform(-9, 9, (2, 50_000)).astype(np.float32)], axis=1)
    with np.errstate(all="ignore"):
        expected = getattr(np, function)(x, y, dtype=np.float64 if bound else None).astype(np.float32)
    (result,) = run(target, lambda x, y: elementwise(function, x, y), x, y)
    absolute = bound * (EPSILON if function == "logaddexp" else FLUSHED)
    np.testing.assert_allclose(result, expected, rtol=bound * EPSILON, atol=absolute)


@pytest.mark.parametrize(("function", "base", "most"), [("log2", 2, 126), ("log10", 10, 37)])
def test_the_logarithm_of_a_whole_power_is_exact(target, function, base, most):
    exponents = np.arange(-most, most + 1)
    (result,) = run(target, lambda x: elementwise(function, x), np.float32(float(base) ** exponents))
    assert result.tolist() == exponents.tolist()


def test_a_remainder_is_exact(target, rng):
    x, y = rng.integers(2**32, size=(2, 20_000), dtype=np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        expected = np.remainder(x, y)
    np.testing.assert_allclose(run(target, lambda x, y: x % y, x, y)[0], expected, rtol=0, atol=FLUSHED)


def test_the_error_bound_of_a_power(target, rng):
    x, y = (
        np.exp(rng.uniform(-8, 8, 100_000)).astype(np.float32),
        rng.uniform(-10, 10, 100_000).astype(np.float32),
    )
    expected = x.astype(np.float64) ** y
    error = np.abs(run(target, lambda x, y: x**y, x, y)[0] / expected - 1)
    assert (error <= (2 + 3 * np.abs(np.log(expected))) * EPSILON).all()


def test_gelu_is_exactly_zero_far_to_the_left(target):
    x = np.array([-6, -1e3, -1e10], np.float32)
    for result in run(target, lambda x: [nn.gelu(x), nn.gelu(x, approximate=True)], x):
        assert result.tolist() == [0, 0, 0]
