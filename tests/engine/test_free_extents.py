"""`jit` and models compile once for many shapes, and Python code that reads a shape cannot tell."""

import gc
import json
import math
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.engine import families
from kernlet.runtime.cpu import arenas
from tests.tiny_models import tiny

LENGTHS = 5, 6, 7, 2, 3, 1, 4, 12, 8, 9, 64, 7


@pytest.fixture
def compilations():
    with mock.patch.object(families, "compile_traced", wraps=families.compile_traced) as counted:
        yield counted


def test_jit_frees_the_extents_that_change(anywhere, compilations):
    @kl.jit
    def centred(x):
        batch, length, width = x.shape
        return kl.reshape(x - kl.sum(x, axis=1, keepdims=True) / length, (batch, length * width)), length + 1

    for length in LENGTHS:
        x = np.arange(2 * length * 3, dtype=np.float32).reshape(2, length, 3)
        result, count = centred(x)
        assert_allclose(result, (x - x.mean(1, keepdims=True)).reshape(2, -1), atol=1e-4)
        assert type(count) is int and count == length + 1 and result.shape == (2, 3 * length)
    assert compilations.call_count == (len(set(LENGTHS)) if anywhere == "reference" else 2)


@dataclass
class Box:
    content: int


# Each gives a number from the length.
READINGS = [
    lambda n: 1 if n > 6 else 2,
    lambda n: 1 if n == 8 else 2,
    lambda n: 1 if n != 6 else 2,
    lambda n: 1 if n % 2 else 2,
    lambda n: n in {3, 8},
    lambda n: {6: 10, 9: 20}.get(n, 0),
    lambda n: isinstance(n, int) + 2 * isinstance(n, np.integer | float),
    lambda n: int(f"{n}1") + len(str(n)) + len("%d" % n),  # noqa: UP031
    lambda n: len(json.dumps([n])),
    lambda n: sum(range(n)) + len([0] * n),
    lambda n: n**-0.5 + math.sqrt(n) + 1 / n,
    lambda n: float(np.sqrt(n) + np.arange(n).sum() + np.prod([n, 2])),
    lambda n: n.bit_length() + (n >> 1) + (n & 3),
    lambda n: min(n, 6) + max(n, 4) + abs(n - 7) + divmod(n, 4)[1] + -n // 3,
    lambda n: 100 // n + 100 % n + round(n / 3),
    lambda n: sorted([n, 7, 3])[1],
]


@pytest.mark.parametrize("number", range(len(READINGS)))
def test_python_reads_a_free_extent_as_its_number(number):
    reading = READINGS[number]
    function = kl.jit(lambda x: x + reading(x.shape[1]))
    for length in LENGTHS:
        assert_allclose(
            function(np.zeros((2, length), np.float32)), np.full((2, length), reading(length)), 1e-6
        )


def test_an_extent_inside_a_returned_object():
    function = kl.jit(lambda x: (x + 1, Box(x.shape[0])))
    assert [function(np.zeros(length, np.float32))[1].content for length in LENGTHS] == list(LENGTHS)


def test_extents_that_had_to_agree_still_have_to():
    function = kl.jit(lambda x, y: x + y)
    for length in 3, 4, 5:
        function(np.ones((2, length), np.float32), np.ones((2, length), np.float32))
    assert_array_equal(function(np.ones((2, 6), np.float32), np.ones((2, 1), np.float32)), np.full((2, 6), 2))
    with pytest.raises(kl.InputError, match=r"cannot broadcast shapes \(2, 6\) and \(2, 7\)"):
        function(np.ones((2, 6), np.float32), np.ones((2, 7), np.float32))


def test_a_change_to_what_it_reads_reaches_every_shape():
    settings = {"gain": 2}
    function = kl.jit(lambda x: x * settings["gain"])
    for gain in 2, 3, 2:
        settings["gain"] = gain
        assert [float(function(np.ones(length, np.float32))[0]) for length in (4, 5, 6, gain + 9)] == [
            gain
        ] * 4


def test_host_steps_between_free_shapes(anywhere, compilations):
    function = kl.jit(lambda x: kl.astype(kl.astype(x + 1, kl.float64) ** 2, kl.float32)[::-1] * 2)
    for length in 4, 5, 9, 2:
        x = np.arange(length, dtype=np.float32)
        assert_array_equal(function(x), 2 * (x[::-1] + 1) ** 2)
    assert anywhere == "reference" or compilations.call_count == 2


def test_a_model_compiles_once_and_follows_its_weights(anywhere, compilations):
    model = kl.load(tiny("running_total"))
    for gain in 1, 3, 1:
        model.set_weights({next(iter(model.weights)): [[gain]]})
        for length in 9, 1, 30, 2:
            model.reset_state()
            assert model.predict(np.ones((2, length, 1)))[0, 0] == gain * length
    assert anywhere == "reference" or compilations.call_count == 1


def test_one_arena_serves_every_shape_and_goes_with_its_model(monkeypatch):
    monkeypatch.setattr(arenas, "SHARED", arenas.Arenas())
    function = kl.jit(lambda x: kl.cumulative_sum(kl.cumulative_sum(x, axis=0), axis=0))

    def held():
        gc.collect()
        return [x.memory.size for x in gc.get_objects() if type(x) is arenas.Arena and x.memory.size > 2**20]

    before = held()
    for rows in 1100, 1500, 1200, 4000, 2000:
        assert function(np.ones((rows, 256), np.float32))[-1, 0] == rows * (rows + 1) / 2
    (size,) = [size for size in held() if size not in before]
    assert 4000 * 1024 <= size < 2 * 4000 * 1024
    del function
    assert size not in held()
