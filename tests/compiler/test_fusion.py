"""Fused kernels give the answers of unfused ones, and the fusions that matter do happen."""

import numpy as np
import pytest

from kernlet.engine.tensor import asarray
from kernlet.ops import math as tm
from kernlet.ops import nn, reductions, shapes, windows
from tests.compiler.harness import EPSILON, SIZES, check, dot_tolerance, floats, pick, shape_of, steps


def kernel_labels(function, *arrays):
    return [step.name for step in steps(function, *arrays)]


def inverted_residual(rng, channels, wide, size=3, stride=1):
    def normalised(x):
        return x * floats(rng, x.shape[-1]) + floats(rng, x.shape[-1])

    def block(x):
        y = tm.clip(
            normalised(windows.conv2d(x, asarray(floats(rng, 1, 1, channels, wide) / channels))), 0, 6
        )
        weights = asarray(floats(rng, size, size, wide, 1) / size**2)
        y = nn.silu(
            normalised(windows.depthwise_conv2d(y, weights, strides=(stride, stride), padding="same"))
        )
        y = normalised(windows.conv2d(y, asarray(floats(rng, 1, 1, wide, channels) / wide)))
        return y + x if stride == 1 else y

    return block


@pytest.mark.parametrize("seed", range(6))
def test_inverted_residual(target, rng, seed):
    channels, wide = pick(rng, SIZES), pick(rng, (5, 17, 48, 70))
    block = inverted_residual(rng, channels, wide, pick(rng, (3, 5)), pick(rng, (1, 2)))
    image = floats(
        rng, pick(rng, (1, 3)), pick(rng, (1, 5, 17, 67)), pick(rng, SIZES), channels, specials=seed % 2
    )
    check(target, block, image, absolute=dot_tolerance(wide))


def test_an_inverted_residual_needs_no_kernel_for_its_norms_padding_or_sum(rng):
    labels = kernel_labels(inverted_residual(rng, 8, 48), floats(rng, 1, 14, 14, 8))
    assert labels == ["conv+add+maximum+minimum+pad+depthwise+sigmoid+multiply", "conv+add"]


def test_the_transposes_between_channels_first_layers_cancel(target, rng):
    weights, shift = floats(rng, 3, 3, 5, 5), floats(rng, 5, 1, 1)

    def layer(x):
        y = windows.conv2d(shapes.moveaxis(x, 1, -1), asarray(weights), padding="same")
        return nn.relu(shapes.moveaxis(y, -1, 1) + shift)

    def model(x):
        first = layer(x)
        joined = shapes.concat([first, layer(first) + first], axis=2)
        return layer(shapes.pad(joined, [(0, 0), (0, 0), (1, 0), (0, 2)]))

    image = floats(rng, 2, 5, 7, 9)
    check(target, model, image, absolute=dot_tolerance(45**2))
    assert sum(label.startswith("conv+add+maximum") for label in kernel_labels(model, image)) == 3


@pytest.mark.parametrize("columns", [*SIZES, 64, 131])
def test_row_functions(target, rng, columns):
    def functions(x, gain):
        return [nn.softmax(x), nn.log_softmax(x * gain), nn.layer_norm(x, axis=-1, epsilon=1e-3) * gain + x]

    arrays = floats(rng, *shape_of(rng, 2), columns, specials=True), floats(rng, columns)
    check(target, functions, *arrays, relative=8 * EPSILON, absolute=dot_tolerance(8 * columns))


@pytest.mark.parametrize(
    "function", [nn.softmax, nn.log_softmax, lambda x: nn.layer_norm(x, axis=-1, epsilon=1e-3)]
)
def test_a_row_function_is_one_kernel(rng, function):
    assert len(kernel_labels(function, floats(rng, 5, 17))) == 1


@pytest.mark.parametrize("rows", [1, 3])
def test_a_value_for_each_row_without_a_reduction(target, rng, rows):
    check(
        target, lambda x, y: x * tm.tanh(y), floats(rng, rows, 5), floats(rng, rows, 1), relative=5 * EPSILON
    )


@pytest.mark.parametrize("shape", [(1, 5003), (3, 10_000)])
def test_row_functions_of_long_rows(target, rng, shape):
    x = floats(rng, *shape)
    check(target, nn.softmax, x, relative=32 * EPSILON)
    check(target, lambda x: nn.layer_norm(x, axis=-1, epsilon=1e-3), x, absolute=32 * EPSILON)


def test_a_producer_writes_straight_into_a_concat(rng):
    weights = floats(rng, 5, 3)
    labels = kernel_labels(lambda x: shapes.concat([x @ weights, tm.tanh(x)], -1), floats(rng, 17, 5))
    assert labels == ["matmul", "tanh"]


def test_constants_fold_and_dead_code_goes(rng):
    def function(x):
        tm.tanh(x)
        return x + tm.exp(asarray(floats(rng, 3, 5)) @ floats(rng, 5, 3))

    assert kernel_labels(function, floats(rng, 3, 3)) == ["add"]


def test_an_infinite_scale_is_not_folded(target):
    weights, scale = np.array([[2, 2], [-1, -1]], np.float32), np.array([np.inf, 1], np.float32)
    check(target, lambda x: (x @ weights) * scale, np.ones((1, 2), np.float32))


def test_a_long_chain(rng):
    def chain(x):
        for _ in range(1500):
            x = -x
        return x

    check("avx2", chain, floats(rng, 5))


def random_op(rng, x, earlier):
    """Each keeps values near 1 in size, and passes errors on without growing them much."""
    *_, channels = x.shape
    axis = int(rng.integers(4))
    partners = [y for y in earlier if all(b in (1, a) for a, b in zip(x.shape, y.shape, strict=True))]
    strides = pick(rng, [(1, 1), (1, 1), (2, 1)])
    size = pick(rng, (1, 3))
    options = [
        lambda: (x + pick(rng, partners)) * 0.5,
        lambda: tm.maximum(pick(rng, partners), x),
        lambda: x * floats(rng, *(pick(rng, (1, extent)) for extent in x.shape)),
        lambda: x - floats(rng, channels),
        lambda: tm.tanh(x),
        lambda: x * tm.tanh(x[tuple(slice(pick(rng, (1, None))) for _ in x.shape)]),
        lambda: x * nn.sigmoid(x @ floats(rng, channels, 1) / channels),
        lambda: tm.where(x[..., :1] > 2, 0.0, x),
        lambda: nn.silu(x),
        lambda: x @ (floats(rng, channels, pick(rng, (channels, *SIZES))) / channels**0.5),
        lambda: x @ shapes.moveaxis(x, -1, -2) / channels,
        lambda: reductions.mean(x, axis, keepdims=True),
        lambda: x - reductions.max(x, pick(rng, (axis, -1)), keepdims=True),
        lambda: nn.softmax(x, axis=pick(rng, (axis, -1))),
        lambda: shapes.permute_dims(x, rng.permutation(4).tolist()),
        lambda: shapes.reshape(x, (*rng.permutation(x.shape[:3]).tolist(), channels)),
        lambda: shapes.reshape(x, rng.permutation(x.shape).tolist()),
        lambda: shapes.concat([x, tm.tanh(x)], axis),
        lambda: shapes.pad(x, rng.integers(0, 2, (4, 2)).tolist()),
        lambda: shapes.flip(x, axis)[..., :: pick(rng, (1, 2))],
        lambda: windows.max_pool2d(x, (2, size), strides=strides, padding="same"),
        lambda: windows.depthwise_conv2d(
            x, asarray(floats(rng, size, size, channels, 1) / size), strides=strides, padding="same"
        ),
        lambda: windows.conv2d(
            x,
            asarray(floats(rng, size, size, channels, pick(rng, (channels, 17))) / (size * channels**0.5)),
            strides=strides,
            padding="same",
        ),
    ]
    return pick(rng, options)()


@pytest.mark.parametrize("seed", range(20))
def test_random_graphs(target, rng, seed):
    def network(x):
        made = [x]
        for _ in range(12):
            made.append(random_op(rng, pick(rng, made[-2:]), made))
        return [made[-1], made[-2], pick(rng, made)]

    image = floats(rng, pick(rng, (1, 3)), *shape_of(rng, 3))
    check(target, network, image, relative=2e-5, absolute=2e-5)
