"""Rewrites that save work give the answers of the graph as it was written, and do save it."""

import numpy as np
import pytest

from kernlet.compiler.passes import optimize
from kernlet.compiler.simd.lowering import lower
from kernlet.engine.control import scan
from kernlet.engine.tensor import asarray
from kernlet.graph.counting import flops
from kernlet.ops import math as tm
from kernlet.ops import nn, reductions, windows
from tests.compiler.harness import backend, check, dot_tolerance, floats, graph_of, pick


def conv(rng, size, channels, filters):
    weights = floats(rng, size, size, channels, filters) / (size * size * channels)
    return lambda x, **settings: windows.conv2d(x, asarray(weights), padding="same", **settings)


def products(function, *arrays):
    """The arithmetic of its convs and matmuls, once it is optimised."""
    nodes = optimize(graph_of(function, *arrays)).nodes
    return sum(flops(node) for node in nodes if node.op.name in ("conv", "matmul"))


@pytest.mark.parametrize("seed", range(12))
def test_strided_pointwise_windows_after_random_layers(target, rng, seed):
    image = floats(rng, pick(rng, (1, 2)), pick(rng, (1, 7, 12)), pick(rng, (4, 9, 13)), 5, specials=seed % 2)
    narrow, wide, taps = conv(rng, 1, 5, 5), conv(rng, 3, 5, 5), floats(rng, 3, 2, 5, 1) / 6
    by_pixel, by_image = floats(rng, *image.shape), floats(rng, len(image), 1, 1, 5)
    by_column = floats(rng, image.shape[2], 1)
    layers = [
        *(lambda x, earlier, layer=layer: layer(x) for layer in (narrow, wide, nn.relu)),
        *(lambda x, earlier, scale=scale: x * scale for scale in (by_pixel, by_image, by_column)),
        lambda x, earlier: x + earlier,
        lambda x, earlier: windows.depthwise_conv2d(x, asarray(taps), padding="same"),
        # A window of NaNs gives the lowest float, and the tolerance is for values near 1.
        lambda x, earlier: nn.relu(windows.max_pool2d(x, 3, strides=1, padding="same")),
    ]
    chosen = [(pick(rng, layers), rng.integers(place + 1)) for place in range(5)]
    strides = [(pick(rng, (2, 2, 3, 4)), pick(rng, (1, 2, 2, 6))) for _ in range(3)]

    def model(x):
        values = [x]
        for layer, earlier in chosen:
            values.append(layer(values[-1], values[earlier]))
        twice = narrow(nn.relu(narrow(values[-1], strides=strides[0])), strides=strides[1])
        return twice, windows.max_pool2d(values[-1 - seed % 3], 1, strides=strides[2])

    check(target, model, image, absolute=32 * dot_tolerance(45))


def test_the_last_block_of_a_resnet_stage_does_a_quarter_of_its_work(rng):
    middle, last, reader = conv(rng, 3, 8, 8), conv(rng, 1, 8, 8), conv(rng, 1, 8, 8)
    image, shift = floats(rng, 1, 8, 8, 8), floats(rng, 8)

    def block(x):
        return nn.relu(x + (last(nn.relu(middle(x))) * 0.5 + shift))

    def stage(x):
        result = block(x)
        return reader(result, strides=2), last(result, strides=2)

    assert products(block, image) == 2 * 64 * (9 + 1) * 64
    assert products(stage, image) == 2 * 16 * (9 + 1 + 2) * 64


def test_average_pooling_goes_before_a_pointwise_conv(target, rng):
    narrow, image = conv(rng, 1, 6, 3), floats(rng, 2, 9, 8, 6)

    def transition(x):
        return windows.average_pool2d(narrow(x), 2)

    check(target, transition, image, absolute=dot_tolerance(24))
    assert products(transition, image) == 2 * (2 * 4 * 4) * 6 * 3


@pytest.mark.parametrize("images", [1, 3])
def test_an_excitation_scales_the_weights_of_a_large_image(target, rng, images):
    project, image = conv(rng, 1, 17, 5), floats(rng, images, 6, 7, 17)

    def excite(x):
        return project(nn.sigmoid(reductions.mean(x, (1, 2), keepdims=True)) * x) + 1

    check(target, excite, image, absolute=dot_tolerance(17))
    nodes = optimize(graph_of(excite, image)).nodes
    assert [node.size for node in nodes if node.op.name == "multiply"] == [images * 17 * 5]


def recurrent(rng, units):
    weights = floats(rng, units, units) / units

    def run(x, reverse=False):
        def step(carries, items):
            return ([tm.tanh(carries[0] @ weights + items[0])],) * 2

        return scan(step, [x[0]], [x * 0.5], reverse=reverse)[1][0]

    return run


@pytest.mark.parametrize("units", [5, 200])
def test_only_independent_loops_run_side_by_side(target, rng, units):
    x, layers = floats(rng, 9, 2, units), [recurrent(rng, units) for _ in range(4)]

    def model(x):
        first, second, third = layers[0](x), layers[1](x, reverse=True), layers[2](x)
        return layers[3](first + second * third)

    check(target, model, x, absolute=dot_tolerance(units))
    program = lower(optimize(graph_of(model, x)), backend("avx2").machine.target)
    loops = [section.is_concurrent for section in program.sections if section.steps > 1]
    assert loops == [False, True, True, False]


def test_loops_side_by_side_give_one_thread_s_answer_every_time(rng):
    x, (forward, backward) = floats(rng, 50, 1, 128), (recurrent(rng, 128) for _ in range(2))
    graph = graph_of(lambda x: forward(x) + backward(x, reverse=True), x)
    alone, shared = (backend("avx2").compile(graph, threads) for threads in (1, 2))
    for _ in range(200):
        np.testing.assert_array_equal(shared.run([x])[0], alone.run([x])[0])
