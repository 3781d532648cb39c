"""Attention as one kernel, against NumPy in float64."""

from functools import partial
from timeit import repeat

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.compiler.passes.attention import claim_attention
from kernlet.graph.evaluator import evaluate
from kernlet.graph.extents import is_symbolic
from tests.compiler.harness import CPU_TARGETS, backend, graph_of, run, steps

_rng = np.random.default_rng(0)


def tokens(queries, keys, depth=5, channels=7, batch=(2, 3)):
    shapes = (queries, depth), (keys, depth), (keys, channels)
    return [_rng.normal(size=(*batch, *shape)).astype(np.float32) for shape in shapes]


def softmax(x):
    with np.errstate(all="ignore"):
        powers = np.exp(x - x.max(-1, keepdims=True))
        return powers / powers.sum(-1, keepdims=True)


def check(target, attend, arrays, is_claimed=True):
    """`attend` takes a namespace, its softmax and the arrays."""

    def traced(*tensors):
        return attend(kl, kl.nn.softmax, *tensors)

    claimed = claim_attention(graph_of(traced, *arrays))
    assert any(node.op.name == "attention" for node in claimed.nodes) == is_claimed
    with np.errstate(all="ignore"):
        expected = attend(np, softmax, *(x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays))
        for result in (*run(target, traced, *arrays), *evaluate(claimed, arrays)):
            assert_allclose(result, expected, 1e-4, 1e-5)


def plain(xp, softmax, q, k, v):
    return softmax(q @ k.mT * 0.5) @ v


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("sizes", [(9, 8, 1, 1), (70, 301, 19, 13)], ids=str)
def test_sizes_that_no_tile_divides(target, sizes):
    check(target, plain, tokens(*sizes, batch=(2,)))


def masked(xp, softmax, q, k, v, mask):
    return xp.where(mask, softmax(xp.where(mask, q @ k.mT, -1e9)), 0.0) @ v


def by_key_then_capped(xp, softmax, q, k, v, mask):
    scores = 3 * xp.tanh(((k @ q.mT) / 3).mT) + xp.astype(mask, xp.float32)
    return xp.permute_dims(softmax(scores) * mask @ v, (0, 2, 1, 3))


@pytest.mark.parametrize("target", ["avx2", "avx512"])
@pytest.mark.parametrize("attend", [masked, by_key_then_capped])
@pytest.mark.parametrize("shape", [(2, 1, 1, 140), (11, 140), (2, 1, 11, 1)], ids=str)
def test_masks_and_what_else_surrounds_the_softmax(target, attend, shape):
    check(target, attend, [*tokens(11, 140), _rng.random(shape) < 0.7])


@pytest.mark.parametrize("target", ["avx2", "tiny-caches"])
def test_heads_that_lie_side_by_side(target):
    def attend(xp, softmax, *tensors):
        return plain(xp, softmax, *(xp.permute_dims(x, (0, 2, 1, 3)) for x in tensors))

    check(target, attend, tokens(3, 3, batch=(2, 150)))


def with_bias(xp, softmax, q, k, v, mask):
    return softmax(q @ k.mT * -0.5 + (1 - xp.astype(mask, xp.float32)) * -1e9) @ v


@pytest.mark.parametrize("target", ["avx2", "wasm"])
@pytest.mark.parametrize("attend", [masked, with_bias])
def test_blocks_that_a_mask_removes(target, attend):
    q, k, v = tokens(300, 300, batch=(4,))
    mask = np.tri(300, dtype=bool) & (np.arange(300) < np.array([300, 70, 70, 70])[:, None, None])
    mask[1, 5, 250] = True
    v[2, 200, 3], k[3, 290] = np.inf, 1e12  # neither is hidden by adding -1e9
    check(target, attend, [q, k, v, mask])


def test_a_masked_block_costs_little():
    q, k, v = tokens(64, 4096, 64, 64, batch=(1,))
    masks = [np.arange(4096) < count for count in (64, 4096)]
    graph = graph_of(lambda *xs: masked(kl, kl.nn.softmax, *xs), q, k, v, masks[0])
    executable = backend("avx2").compile(graph)
    few, many = (min(repeat(partial(executable.run, [q, k, v, x]), number=1, repeat=20)) for x in masks)
    assert few < many / 2


def test_queries_keys_and_values_come_from_one_product():
    x, kernels = tokens(20, 20, 6, batch=(2,))[0], _rng.normal(size=(4, 6, 6)).astype(np.float32) / 2

    def attend(xp, softmax, x):
        return plain(xp, softmax, x @ kernels[0] + kernels[3, 0], x @ kernels[1], x @ kernels[2, :, :4])

    check("avx2", attend, [x])
    assert [step.name for step in steps(lambda x: attend(kl, kl.nn.softmax, x), x)] == [
        "matmul+add",
        "attention",
    ]


def test_large_scores_nan_and_infinity():
    q, k, v = tokens(17, 300, batch=(2,))
    bias = np.zeros((2, 17, 300), np.float32)
    bias[0, 0, :200], bias[0, 1], bias[0, 2, 290], bias[0, 3, 7] = -np.inf, -np.inf, np.inf, np.nan
    bias[0, 4, 250], bias[0, 5, :150], v[1, 280, 2] = 120, np.finfo(np.float32).min, np.nan
    check("avx2", lambda xp, softmax, q, k, v, bias: softmax(q @ k.mT + bias) @ v, [q, k, v, bias])


@pytest.mark.parametrize(
    "attend",
    [
        lambda xp, softmax, q, k, v: (shares := softmax(q @ k.mT)) @ v + shares[..., :7],
        lambda xp, softmax, q, k, v: (softmax(q @ k.mT) + 1) @ v,
        lambda xp, softmax, q, k, v: softmax((scores := q @ k.mT) * xp.tanh(scores)) @ v,
    ],
    ids=["shares used twice", "shares shifted", "scores used twice"],
)
def test_what_is_not_attention_is_left_alone(attend):
    check("avx2", attend, tokens(9, 9), is_claimed=False)


def test_free_lengths():
    traces = []

    @kl.jit
    def attend(*tensors):
        traces.append(all(is_symbolic(x.shape[-2]) for x in tensors))
        return masked(kl, kl.nn.softmax, *tensors)

    for queries, keys in (20, 30), (33, 9), (2, 150), (50, 3), (16, 300):
        arrays = [*tokens(queries, keys), _rng.random((2, 1, queries, keys)) < 0.7]
        assert_allclose(np.asarray(attend(*arrays)), masked(np, softmax, *arrays), 1e-4, 1e-5)
    assert any(traces)
