"""Products with fewer multiplications or less traffic, against `reference` or float64."""

from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.cpu.backend import CpuBackend
from kernlet.backends.reference import ReferenceBackend
from kernlet.compiler.passes import balancing
from kernlet.compiler.pipeline import optimized
from kernlet.engine.tracing import parameter
from kernlet.graph.parameters import Variable, assign
from tests.compiler.harness import (
    CPU_TARGETS,
    EPSILON,
    backend,
    canaries,
    check,
    dot_tolerance,
    floats,
    graph_of,
    pick,
    steps,
    uncached,
)

STRASSEN, PAIRS, BOTH = (2, False), (1, True), (2, True)
WAYS = pytest.mark.parametrize("way", [STRASSEN, PAIRS, BOTH], ids=["Strassen", "pairs", "both"])


def normal(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)


def forced(way):
    return mock.patch.object(balancing, "_best_way", lambda *_: way)


def dense(weights, rows, target="avx2"):
    """Compiled, with its variable and its graph."""
    variable = Variable("kernel", weights)
    graph = graph_of(lambda x: x @ parameter(variable), np.zeros((rows, len(weights)), np.float32))
    return backend(target).compile(graph), variable, graph


def is_balanced(executable, x):
    return "balance" in [step.name for step in executable.profile([x])]


def assert_is_product(executable, x, weights):
    """As for a plain sum, the error is relative to the sizes of each output's own terms."""
    (result,), exact = executable.run([x]), x.astype(np.float64) @ weights
    assert (np.abs(result - exact) <= 8 * EPSILON * (np.abs(x).astype(np.float64) @ np.abs(weights))).all()


@pytest.mark.parametrize(
    ("way", "target"),
    [(STRASSEN, "avx512"), (STRASSEN, "neon"), (STRASSEN, "tiny-caches"), (PAIRS, "avx2"), (BOTH, "avx2")],
    ids=str,
)
def test_rows_columns_and_steps_of_any_scale_keep_their_digits(rng, way, target):
    rows, depth, columns = pick(rng, (13, 40, 51)), pick(rng, (100, 160, 172)), pick(rng, (34, 70))
    by_row, by_step, by_column = (
        10 ** rng.uniform(-4, 4, n).astype(np.float32) for n in (rows, depth, columns)
    )
    x = normal(rng, rows, depth) * by_row[:, None] * by_step
    weights = normal(rng, depth, columns) / by_step[:, None] * by_column
    x[3] = 0
    with forced(way):
        with uncached(), canaries():
            assert_is_product(dense(weights, rows, target)[0], x, weights)
        executable, _, graph = dense(weights, rows, target)
        rewritten = optimized(graph, backend(target).target).graph
    assert is_balanced(executable, x)
    assert_is_product(ReferenceBackend().compile(rewritten), x, weights)


@WAYS
def test_an_extreme_value_stays_in_its_row(rng, way):
    x, weights = normal(rng, 12, 64), normal(rng, 64, 32)
    with forced(way):
        executable, *_ = dense(weights, 12)
    for value in np.nan, np.inf, -1e30, 1e9:
        x[5, 7] = value
        np.testing.assert_allclose(executable.run([x])[0], x.astype(np.float64) @ weights, 1e-3, 1e-4)


@WAYS
def test_values_whose_squares_underflow(rng, way):
    x, weights = normal(rng, 12, 64) * 1e-25, normal(rng, 64, 32)
    with forced(way):
        assert_is_product(dense(weights, 12)[0], x, weights)


@WAYS
def test_weights_that_keep_an_input_out_of_an_output_are_multiplied_plainly(rng, way):
    x, weights = normal(rng, 12, 64), normal(rng, 64, 32)
    with forced(way):
        executable, variable, _ = dense(weights, 12)
        assign({variable: weights * 3})
        assert_is_product(executable, x, weights * 3)
        assert is_balanced(executable, x)
        x[:, 7], weights[7, :16] = 1e9, 0
        assign({variable: weights.copy()})
        assert_is_product(executable, x, weights)
        assert not is_balanced(executable, x)


@cache
def with_adders(has_spare):
    machine = backend("avx2").machine
    return CpuBackend(replace(machine, target=replace(machine.target, spare_adders=has_spare)))


@pytest.mark.parametrize(
    ("has_spare", "rows", "side", "names"),
    [
        (False, 97, 384, ["balance", "matmul", "strassen_out"]),
        (True, 97, 384, ["balance", "paired_matmul", "strassen_out"]),
        (True, 97, 256, ["balance", "paired_matmul"]),
        (False, 97, 256, ["matmul"]),
        (True, 8, 384, ["matmul"]),
    ],
)
def test_only_large_products_are_balanced(rng, has_spare, rows, side, names):
    x, variable = normal(rng, rows, side), Variable("kernel", normal(rng, side, side))
    executable = with_adders(has_spare).compile(graph_of(lambda x: x @ parameter(variable), x))
    assert_is_product(executable, x, variable.saved)
    assert [step.name.partition("+")[0] for step in executable.profile([x]) if step.name != "copy"] == names


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_few_columns(target, rng, columns):
    image, weights = floats(rng, 2, 9, 19, 32, specials=True), floats(rng, 2, 3, 32, columns)
    left, right, bias = (
        floats(rng, 2, pick(rng, (1, 7, 29)), 64),
        floats(rng, 2, 64, columns),
        floats(rng, columns),
    )

    def products(image, left, right):
        conv = kl.nn.conv2d(image, weights, strides=(2, 1), padding="same")
        return kl.tanh(conv + bias), left @ right, kl.nn.relu(left @ weights[0, :2].reshape(64, -1) + bias)

    check(target, products, image, left, right, absolute=dot_tolerance(192))


@pytest.mark.parametrize("target", [x for x in CPU_TARGETS if x != "tiny-caches"])
def test_a_block_of_rows_goes_through_a_chain_of_layers(target, rng):
    x = floats(rng, 3, 143, 7, specials=True)
    extra, kernels = floats(rng, 143, 32), [floats(rng, *shape) / 4 for shape in ((7, 19), (19, 32), (32, 1))]

    def layers(x):
        hidden = kl.nn.relu(kl.tanh(x @ kernels[0] + x[..., :1]) @ kernels[1] + extra)
        return kl.concat([x, hidden @ kernels[2]], axis=2)

    check(target, layers, x, absolute=dot_tolerance(58))
    assert sum("matmul" in step.name for step in steps(layers, x, target=target)) == 1
