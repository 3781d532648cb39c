"""Rewrites that leave out zeros, repeats and linear layers keep the answers."""

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.reference import ReferenceBackend
from kernlet.compiler.passes import optimize
from kernlet.engine.tracing import parameter
from kernlet.graph.counting import flops
from kernlet.graph.parameters import Variable, assign
from tests.compiler.harness import backend, check, dot_tolerance, floats, graph_of, pick


def multiplications(function, *arrays):
    nodes = optimize(graph_of(function, *arrays), may_fail=True).nodes
    return sum(flops(node) for node in nodes if node.op.name in ("conv", "matmul")) // 2


def check_with_infinity(function, x, depth):
    check("avx2", function, x, absolute=dot_tolerance(depth))
    for value in np.nan, np.inf:
        x.flat[x.size // 2] = value
        check("avx2", function, x, absolute=dot_tolerance(depth))


def variables(rng, *shapes):
    return [Variable(f"weights{place}", floats(rng, *shape)) for place, shape in enumerate(shapes)]


def test_linear_layers_in_a_row_are_one(rng):
    x, stored = floats(rng, 2, 9, 5), variables(rng, (3, 5, 16), (16,), (16, 12), (12,), (12, 3))

    def layers(x):
        kernel, first_bias, middle, bias, last = map(parameter, stored)
        return ((kl.nn.conv1d(x, kernel) + first_bias) @ middle / 4 + bias) @ last / 4

    assert multiplications(layers, x) == 2 * 7 * 15 * 3
    check_with_infinity(layers, x, 43)


def test_a_bottleneck_and_a_shared_layer_stay(rng):
    x, down, up = floats(rng, 4, 16), floats(rng, 16, 2), floats(rng, 2, 16)
    assert multiplications(lambda x: x @ down @ up, x) == 4 * 2 * 32
    assert multiplications(lambda x: [(y := x[:, :2] @ up) @ down, y], x) == 4 * 2 * 32


def test_a_bias_that_cancels_a_mean_stays_in_its_place(rng):
    x, last = floats(rng, 4, 16) + 2**20, floats(rng, 32, 3)
    first, bias = np.eye(16, 32, dtype=np.float32), np.repeat(np.float32([-(2**20), 0]), 16)
    check("avx2", lambda x: (x @ first + bias) @ last, x, absolute=dot_tolerance(32))


def test_a_nan_in_a_pruned_channel_survives(rng):
    stored = variables(rng, (4, 16), (16, 3))
    assign({stored[1]: stored[1].saved * (np.arange(16) < 1)[:, None]})
    check(
        "avx2",
        lambda x: kl.sqrt(x @ parameter(stored[0])) @ parameter(stored[1]),
        floats(rng, 9, 4),
        absolute=1e-5,
    )


def test_a_batch_norm_after_a_relu_joins_the_next_layer(rng):
    x, stored = floats(rng, 6, 9), variables(rng, (9,), (9,), (9, 4))

    def layers(x):
        scale, shift, kernel = map(parameter, stored)
        return (kl.nn.relu(x) * scale + shift) @ kernel

    assert "multiply" not in [node.op.name for node in optimize(graph_of(layers, x)).nodes]
    check_with_infinity(layers, x, 18)


@pytest.mark.parametrize("seed", range(12))
def test_a_conv_after_upsampling(rng, seed):
    size, factors = (
        pick(rng, [(3, 3), (5, 3), (4, 1), (2, 3)]),
        pick(rng, [(2, 2), (2, 2), (1, 2), (3, 1), (3, 3)]),
    )
    x = floats(rng, pick(rng, (1, 2)), 5, pick(rng, (3, 4)), pick(rng, (1, 3)))
    weights, padding = floats(rng, *size, x.shape[-1], 2), pick(rng, ("same", "valid", [(3, 0), (1, 4)]))

    def layers(x):
        larger = kl.repeat(kl.repeat(x, factors[0], axis=1), factors[1], axis=2)
        return kl.nn.relu(kl.nn.conv2d(larger, weights, padding=padding) + 0.5)

    check_with_infinity(layers, x, 45)


def test_upsampling_before_a_conv_saves_its_repeats(rng):
    image, square, row = floats(rng, 1, 20, 30, 4), floats(rng, 3, 3, 4, 5), floats(rng, 5, 4, 5)

    def picture(x):
        return kl.nn.conv2d(kl.repeat(kl.repeat(x, 2, axis=1), 2, axis=2), square, padding="same")

    def sequence(x):
        return kl.nn.conv1d(kl.repeat(x, 4, axis=1), row, padding="causal")

    assert multiplications(picture, image) == 21 * 31 * (2 * 2 * 4) * (4 * 5)
    assert multiplications(sequence, image[0]) == 20 * 30 * (2 * 4) * (4 * 5)
    check_with_infinity(sequence, image[0], 20)


@pytest.mark.parametrize(
    ("shape", "options", "taps"),
    [((1, 1), {}, 1), ((2, 5), {"strides": 2}, 6), ((4, 9), {"dilations": 4}, 3), ((2, 2), {}, 9)],
)
def test_taps_that_meet_only_padding_are_skipped(target, rng, shape, options, taps):
    x, weights = floats(rng, 2, *shape, 3, specials=True), floats(rng, 3, 3, 3, 5)

    def conv(x):
        return kl.nn.conv2d(x, weights, padding="same", **options)

    assert multiplications(conv, x) == graph_of(conv, x).outputs[0].size * taps * 3
    check(target, conv, x, absolute=dot_tolerance(27))


def test_pruned_channels_are_skipped_for_as_long_as_they_stay_pruned(rng):
    x, arrays = (
        floats(rng, 1, 8, 8, 3),
        [floats(rng, *shape) for shape in ((3, 3, 3, 16), (16,), (3, 3, 16, 4))],
    )
    arrays[0][..., :5], arrays[1][:5], arrays[2][:, :, 13:] = 0, [-1, 0, -2, 0, 1], 0  # the fifth gives ones
    stored = [Variable(f"weights{place}", array) for place, array in enumerate(arrays)]

    def layers(x):
        first, bias, second = map(parameter, stored)
        pooled = kl.nn.max_pool2d(kl.nn.relu(kl.nn.conv2d(x, first) + bias), 2)
        return kl.nn.conv2d(pooled, second, padding="same") / 8

    assert multiplications(layers, x) == (36 * 27 + 9 * 36) * 9
    graph = graph_of(layers, x)
    executable = backend("avx2").compile(graph)
    for change in {stored[1]: np.roll(arrays[1], 1)}, {stored[2]: floats(rng, 3, 3, 16, 4)}:
        assign(change)
        (expected,) = ReferenceBackend().compile(graph).run([x])
        np.testing.assert_allclose(executable.run([x])[0], expected, atol=dot_tolerance(144))
    check_with_infinity(layers, x, 144)
