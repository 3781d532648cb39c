"""`kernlet.random`, against Random123's known answers and the distributions' own laws."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.backends.reference import ReferenceBackend
from tests.compiler.harness import TARGETS, elementwise, graph_of, run, steps

COUNT = 20_000
KNOWN = [  # key, counter, first word
    (0, 0, 0, 0, 0x6B200159),
    (0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0xFFFFFFFF, 0x1CB996FC),
    (0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3, 0xC4923A9C),
]


def draws(seed):
    return [
        kl.random.uniform((3, 7), seed=seed),
        kl.random.integers(9, -5, 2**30, seed=seed),
        kl.random.permutation(9, seed=seed),
        kl.random.dropout(kl.ones(19), 0.5, seed=seed),
        kl.random.categorical(kl.zeros((2, 5)), 4, seed=seed),
        kl.random.normal(11, seed=kl.random.split(seed)[1]),
        kl.random.truncated_normal(11, seed=seed),
    ]


@pytest.mark.parametrize("target", TARGETS)
def test_the_bits_are_threefrys(target):
    *operands, expected = np.array(KNOWN, np.uint32).T.copy().view(np.int32)
    assert_array_equal(run(target, lambda *xs: elementwise("random_bits", *xs), *operands)[0], expected)


@pytest.mark.parametrize("target", [x for x in TARGETS if x not in ("sse", "neon", "tiny-caches", "avx512")])
def test_every_backend_draws_the_same(target):
    key = np.asarray(kl.random.key(2**40 + 5))
    expected = ReferenceBackend().compile(graph_of(draws, key)).run([key])
    for place, (got, want) in enumerate(zip(run(target, draws, key), expected, strict=True)):
        assert_allclose(got, want, rtol=0, atol=1e-5 * (place > 4), strict=True)
    assert not any(step.on_host for step in steps(draws, key, target=target))


def normal_law(x):
    return (1 + np.vectorize(math.erf)(np.divide(x, 2**0.5))) / 2


@pytest.mark.parametrize(
    ("draw", "law"),
    [
        (lambda seed: kl.random.uniform(COUNT, -1, 3, seed=seed), lambda x: (x + 1) / 4),
        (lambda seed: kl.random.normal(COUNT, 1, 2, seed=seed), lambda x: normal_law((x - 1) / 2)),
        (
            lambda seed: kl.random.truncated_normal(COUNT, seed=seed),
            lambda x: (normal_law(x) - normal_law(-2)) / (1 - 2 * normal_law(-2)),
        ),
        (lambda seed: kl.random.integers(COUNT, 0, 3 << 29, seed=seed), lambda x: x / (3 << 29)),
    ],
)
def test_a_distribution(draw, law):
    """Kolmogorov's distance passes 1.95 / sqrt(n) once in a thousand."""
    first, second = (np.asarray(draw(key), np.float64) for key in kl.random.split(0))
    assert np.abs(law(np.sort(first)) - np.arange(COUNT) / COUNT).max() < 1.95 / COUNT**0.5
    for other in second, np.roll(first, 1):
        assert abs(np.corrcoef(first, other)[0, 1]) < 3.3 / COUNT**0.5


def test_classes_come_by_their_probabilities():
    shares = np.float32([0.1, 0, 0.6, 0.3])
    with np.errstate(divide="ignore"):
        counts = np.bincount(kl.random.categorical(np.log(shares) + 1e4, COUNT, seed=1))
    assert_allclose(counts / COUNT, shares, atol=0.012)
    assert counts[1] == 0


def test_a_permutation_and_dropout():
    rows = np.asarray(kl.random.permutation(np.arange(100).reshape(50, 2), seed=3))
    assert sorted(rows[:, 0]) == list(range(0, 100, 2)) != rows[:, 0].tolist()
    kept = np.asarray(kl.random.dropout(np.ones((COUNT, 3), np.float32), 0.2, (None, 1), seed=0))
    assert set(kept.sum(1)) == {0, 3.75}
    assert_allclose(kept.mean(), 1, atol=0.012)


def test_bad_seeds_and_ranges():
    for call in lambda: kl.random.uniform(2, seed=None), lambda: kl.random.integers(2, 3, 3, seed=0):
        with pytest.raises(kl.InputError):
            call()
