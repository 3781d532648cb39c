"""`jit` and models compile once for many shapes, and Python code that reads a shape cannot tell."""

import copy
import functools
import gc
import json
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.engine import families
from kernlet.ops.fft import irfftn, rfftn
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


def or_zero(function):
    try:
        return function()
    except Exception:
        return 0


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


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
    lambda n: kl.sum(kl.asarray([0.5, n], dtype=kl.float32) * [n, 0.25]).item(),
    lambda n: or_zero(lambda: (n << 1) + (n | 2) + (n ^ 5) + ~n + +n + round(n) + math.floor(n) + np.sqrt(n)),
    lambda n: np.array([2, n]).itemsize + (np.ones(1, np.int16) * n).itemsize + (np.int32(2) * n).itemsize,
    lambda n: pickle.loads(pickle.dumps(n)) + copy.deepcopy([n])[0],
    lambda n: or_zero(lambda: n // 4 * 3 // (n // 4)),
    lambda n: on_another_thread(lambda: 1 / n + (n > 6)),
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


def test_an_array_of_extents_and_a_list_with_floats():
    function = kl.jit(lambda x: (np.array(x.shape), np.full(2, x.shape[0])))
    mixed = kl.jit(lambda x: kl.asarray([0.5, x.shape[0]], dtype=kl.float32))
    for length in LENGTHS:
        x = np.zeros(length, np.float32)
        assert [item.tolist() for item in (*function(x), mixed(x))] == [[length], [length] * 2, [0.5, length]]


def test_a_kept_extent_stays_its_number():
    box, log = Box(None), []

    @kl.jit
    def keeping(x):
        box.content = x.shape[0] + 1
        log.append(x.shape)
        return x * 2

    for length in 4, 6:
        keeping(np.zeros(length, np.float32))
    reading = kl.jit(lambda x: kl.sum(x + log[1][0]) + kl.sum(kl.ones(log[1])))
    assert [float(reading(np.zeros(length, np.float32))) for length in (2, 3, 10)] == [18, 24, 66]
    assert box.content == 7 and set(log) == {(4,), (6,)} and kl.asarray(log[1]).dtype == kl.int32


@pytest.mark.parametrize("make", [np.arange, kl.arange])
@pytest.mark.parametrize("idiom", ["dict", "lru_cache", "grown"])
def test_a_table_that_is_cached_by_length(idiom, make):
    memo, longest = {}, Box((0, None))

    def by_dict(n):
        if n not in memo:
            memo[n] = make(n)
        return memo[n]

    def grown(n):
        if n > longest.content[0]:
            longest.content = n, make(n)
        return longest.content[1][:n]

    table = {"dict": by_dict, "lru_cache": functools.lru_cache(make), "grown": grown}[idiom]
    function = kl.jit(lambda x: x + table(x.shape[0]))
    for length in 4, 4, 6, 6, 5, 9, 9, 3, 6:
        assert function(np.zeros(length, np.float32)).tolist() == list(range(length))


def test_a_refused_call_leaves_the_extents_free(compilations):
    @kl.jit
    def short(x):
        if x.shape[0] > 100:
            raise ValueError(f"{x.shape[0]} is too long")
        return x + 1

    short(np.zeros(4, np.float32))
    with pytest.raises(ValueError, match="200 is too long"):
        short(np.zeros(200, np.float32))
    assert [short(np.zeros(length, np.float32)).shape for length in (5, 6, 7)] == [(5,), (6,), (7,)]
    assert compilations.call_count == 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: kl.arange(x.shape[0], dtype=kl.uint8),
        lambda x: x < x.shape[0],
        lambda x: x + (10 - x.shape[0]),
        lambda x: kl.full(2, x.shape[0], dtype=kl.uint8),
    ],
)
def test_an_extent_that_its_type_cannot_hold_is_refused(function, compilations):
    jitted = kl.jit(function)
    for length in 4, 5, 6:
        x = kl.zeros(length, dtype=kl.uint8)
        assert jitted(x).tolist() == function(x).tolist()
    assert compilations.call_count == 2
    with pytest.raises(kl.InputError, match="out of bounds for uint8"):
        jitted(kl.zeros(300, dtype=kl.uint8))


def test_an_inverse_fourier_transform():
    function = kl.jit(lambda x: irfftn(rfftn(x, s=x.shape), s=x.shape))
    for length in 4, 6, 9:
        assert_allclose(function(x := np.arange(length, dtype=np.float32)), x, atol=1e-5)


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
