"""Ops that no recording can check: random ones, and layouts that neither oracle runs on a CPU."""

import math

import numpy as np
import pytest

import kernlet
from tests.tfjs.writing import node, placeholder, write_model

RANDOM_OPS = ("RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal", "Multinomial")
COUNT = 40_000
SEED = {"seed": {"i": "-7"}, "seed2": {"i": "3"}}


@pytest.fixture(params=["reference", "cpu"])
def single(request, tmp_path):
    """Loads a model that applies one op to its input, "x", and to constants."""

    def load(op, inputs, x, attributes):
        constants = {name: value for name, value in inputs.items() if value is not None}
        nodes = [placeholder("x", x.shape), *(node(name, "Const") for name in constants)]
        nodes.append(node("result", op, inputs, **attributes))
        path = write_model(tmp_path, {"node": nodes}, constants)
        model = kernlet.load(path, backend=request.param)
        return lambda: model.predict(x)

    return load


def sampler(single, op, attributes=SEED, **constants):
    return single(op, {"shape": np.int32([2, COUNT // 2]), **constants}, np.float32([0]), attributes)


def assert_distributed(values, points, probabilities):
    """By the Dvoretzky-Kiefer-Wolfowitz inequality, a fair sample fails less than once in 1e10."""
    observed = (values.reshape(-1, 1) <= points).mean(0)
    np.testing.assert_allclose(observed, probabilities, rtol=0, atol=(12 / values.size) ** 0.5)


def normal_probabilities(points):
    return np.array([0.5 * math.erfc(-point / 2**0.5) for point in points])


def test_uniform(single):
    values = sampler(single, "RandomUniform", {"minval": {"f": 2}, "maxval": {"f": 6}})()
    assert (values.shape, values.dtype) == ((2, COUNT // 2), "float32")
    assert_distributed(values, np.linspace(2, 6, 9), np.linspace(0, 1, 9))


def test_uniform_integers(single):
    values = sampler(single, "RandomUniformInt", low=np.int32(-2), high=np.int32(3))()
    assert (values.dtype, values.min(), values.max()) == ("int32", -2, 2)
    assert_distributed(values, np.arange(-2, 3), np.arange(1, 6) / 5)


def test_normal(single):
    points = np.linspace(-3, 3, 13)
    assert_distributed(sampler(single, "RandomStandardNormal")(), points, normal_probabilities(points))


def test_truncated_normal(single):
    values, points = sampler(single, "TruncatedNormal")(), np.linspace(-2, 2, 9)
    below = normal_probabilities(points)
    assert 1.99 < np.abs(values).max() <= 2
    assert_distributed(values, points, (below - below[0]) / (below[-1] - below[0]))


def test_multinomial(single):
    logits = np.float32([[np.log(1), np.log(3), -np.inf, np.log(4)], [-np.inf, 500, 500, -np.inf]])
    first, second = single("Multinomial", {"x": None, "count": np.int32(COUNT)}, logits, SEED)()
    assert (set(first), set(second)) == ({0, 1, 3}, {1, 2})
    assert_distributed(first, np.arange(4), [1 / 8, 1 / 2, 1 / 2, 1])
    assert_distributed(second, np.arange(4), [0, 1 / 2, 1, 1])


@pytest.mark.parametrize("attributes", [{}, SEED])
def test_each_run_draws_anew_and_seeds_repeat_the_sequence(single, attributes):
    draw, again = (sampler(single, "RandomStandardNormal", attributes) for _ in range(2))
    first = draw()
    assert not np.array_equal(first, draw())
    assert np.array_equal(first, again()) == bool(attributes)


def test_blocks_with_channels_first(single):
    """Channel (2 * row + column) * 2 + c of a pixel is channel c at that row and column of its square."""
    deep = np.arange(16, dtype="float32").reshape(1, 8, 1, 2)
    wide = np.float32([[[[0, 4, 1, 5], [8, 12, 9, 13]], [[2, 6, 3, 7], [10, 14, 11, 15]]]])
    attributes = {"block_size": {"i": "2"}, "data_format": {"s": list(b"NCHW")}}
    np.testing.assert_array_equal(single("DepthToSpace", {"x": None}, deep, attributes)(), wide)
    np.testing.assert_array_equal(single("SpaceToDepth", {"x": None}, wide, attributes)(), deep)


@pytest.mark.parametrize("op", ["Bincount", "DenseBincount"])
def test_a_negative_value_has_no_bin(op, tmp_path):
    constants = {"size": np.int32(3), "weights": np.float32([])}
    nodes = [placeholder("x", (4,)), *(node(name, "Const") for name in constants)]
    nodes += [node("ids", "Cast", ["x"], DstT={"type": "DT_INT32"}), node("counts", op, ["ids", *constants])]
    model = kernlet.load(write_model(tmp_path, {"node": nodes}, constants))
    assert model.predict([0, 2, 2, 7]).tolist() == [1, 0, 2]
    with pytest.raises(kernlet.InputError, match="out of range"):
        model.predict([0, 2, -1, 7])
