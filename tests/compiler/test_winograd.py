"""Winograd convs against the plain ones of `reference`."""

from unittest import mock

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.cpu.machines import MACHINES
from kernlet.backends.reference import ReferenceBackend
from kernlet.compiler.passes import optimize
from kernlet.compiler.simd.winograd import choice as winograd
from tests.compiler.harness import (
    CPU_TARGETS,
    SIZES,
    WASM,
    backend,
    check,
    dot_tolerance,
    floats,
    graph_of,
    pick,
    steps,
    uncached,
)

WAYS = pytest.mark.parametrize("is_fused", [True, False], ids=["fused", "apart"])


@pytest.fixture(autouse=True)
def _no_cached_artifacts():
    with uncached():
        yield


def forced(is_fused, choice):
    """The choice is among the tilings that are allowed, of which the last is the largest."""

    def way(target, conv, may_fail):
        tilings = winograd._tilings(conv.op.window)
        return winograd._Way(tilings[choice % len(tilings)], is_fused)

    return mock.patch.object(winograd, "_best_way", way)


def names(function, *arrays, **options):
    return {step.name.partition("+")[0] for step in steps(function, *arrays, **options)}


@pytest.mark.parametrize(
    ("target", "is_fused"), [(x, y) for x in CPU_TARGETS for y in (True, False) if y or x != WASM]
)
@pytest.mark.parametrize("seed", range(3))
def test_any_image_and_window(target, rng, is_fused, seed):
    size, dilations = (
        pick(rng, [(3, 3), (3, 3), (1, 3), (5, 5), (2, 4), (7, 1)]),
        rng.integers(1, 4, 2).tolist(),
    )
    image = floats(rng, pick(rng, (1, 3)), *(pick(rng, (4, 5, 9, 23)) for _ in size), pick(rng, (*SIZES, 40)))
    weights = floats(rng, *size, image.shape[-1], pick(rng, (*SIZES, 40)))

    def convs(x):
        turned = kl.flip(kl.moveaxis(x, 1, 2), axis=3)
        same, other = (kl.nn.conv2d(y, weights, padding="same", dilations=dilations) for y in (x, turned))
        return [kl.concat([x, kl.nn.relu(same + x[..., :1])], axis=3), other]

    with forced(is_fused, rng.integers(24)):
        check(target, convs, image, absolute=dot_tolerance(weights[..., 0].size))
        assert "conv" not in names(convs, image, target=target)


@pytest.mark.parametrize("target", CPU_TARGETS)
@pytest.mark.parametrize(("choice", "size"), [(4, (2, 2)), (-1, (3, 2)), (0, (1, 2))], ids=str)
def test_a_pool_joins_the_tiles_that_hold_its_windows(target, rng, choice, size):
    image, weights = (
        floats(rng, 2, 17, pick(rng, (8, 13, 14)), 5, specials=choice > 0),
        floats(rng, 3, 3, 5, 11),
    )

    def layers(x):
        pool = kl.nn.max_pool2d if choice else kl.nn.average_pool2d
        return kl.nn.relu(pool(kl.nn.conv2d(x, weights) - 1, size))

    with forced(True, choice):
        check(target, layers, image, absolute=dot_tolerance(45))
        assert names(layers, image, target=target) == {"winograd"}


@pytest.mark.parametrize("choice", [0, 4, -1])
def test_the_primitives_mean_a_conv(rng, choice):
    image, weights = floats(rng, 2, 7, 15, 3), floats(rng, 3, 4, 3, 5)
    graph = graph_of(lambda x: kl.nn.conv2d(x, weights, dilations=(1, 2)), image)
    with forced(False, choice):
        rewritten = winograd.use_winograd(optimize(graph), MACHINES["avx2"].target, may_fail=True)
    got, want = (ReferenceBackend().compile(x).run([image])[0] for x in (rewritten, graph))
    assert rewritten.outputs[0].op.name == "winograd_out"
    np.testing.assert_allclose(got, want, atol=dot_tolerance(36))


@pytest.mark.parametrize(
    ("target", "side", "channels", "name"),
    [
        ("avx2", 56, 32, "winograd"),
        ("avx2", 14, 256, "winograd_in"),
        ("avx2", 28, 3, "conv"),
        ("avx2", 2, 256, "conv"),
        (WASM, 56, 32, "winograd"),
        (WASM, 14, 256, "conv"),
    ],
)
def test_it_is_used_only_where_it_pays(rng, target, side, channels, name):
    weights, image = floats(rng, 3, 3, channels, channels), floats(rng, 1, side, side, channels)
    assert name in names(lambda x: kl.nn.conv2d(x, weights, padding="same"), image, target=target)


@WAYS
@pytest.mark.parametrize("choice", [0, 4, -1])
def test_an_extreme_value_reaches_just_its_window(rng, is_fused, choice):
    """The comparison afterwards would erase a NaN, so that looking at the outputs could not find it."""
    image, weights = floats(rng, 2, 21, 22, 5), floats(rng, 3, 3, 5, 3) / 4

    def convs(x):
        y = kl.nn.conv2d(x, weights, padding="same")
        return kl.where(y > -5, y, 7), kl.nn.conv2d(x, weights, dilations=(1, 2))

    graph = graph_of(convs, image)
    with forced(is_fused, choice):
        executable = backend("avx2").compile(graph)
        for value in np.nan, np.inf, -np.inf, -9999, 1e6, 1e9, 1e20, -3e38:
            for place in (0, 10, 10, 0), (1, 20, 0, 4):
                x = image.copy()
                x[place] = value
                for got, want in zip(
                    executable.run([x]), ReferenceBackend().compile(graph).run([x]), strict=True
                ):
                    np.testing.assert_allclose(got, want, 1e-5, dot_tolerance(45))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_a_fill_value_does_not_leak_into_earlier_outputs(rng, scale):
    x, weights = floats(rng, 1, 200, 32) * scale, floats(rng, 3, 32, 24) / 8
    x[:, 101:] = 9999 * scale

    def conv(x):
        return kl.nn.conv1d(x, weights, padding="causal")[:, :101]

    assert "winograd" in names(conv, x)
    check("avx2", conv, x, absolute=dot_tolerance(96) * scale)


def test_a_tiny_first_picture_does_not_decide_for_the_later_ones(rng):
    weights = floats(rng, 3, 3, 32, 32)
    conv = kl.jit(lambda x: kl.nn.conv2d(x, weights, padding="same"))
    with mock.patch.object(winograd, "WinogradConv", wraps=winograd.WinogradConv) as chosen:
        for side in 3, 4, 50:
            x = floats(rng, 1, side, side + 2, 32)
            (expected,) = ReferenceBackend().compile(graph_of(conv, x)).run([x])
            np.testing.assert_allclose(conv(x), expected, atol=dot_tolerance(288))
    assert chosen.call_count == 1


def test_ordinary_values_never_compile_the_direct_conv(rng):
    image, weights = floats(rng, 1, 21, 22, 5) * 1e6, floats(rng, 3, 3, 5, 3)
    with forced(False, 4):
        executable = backend("avx2").compile(graph_of(lambda x: kl.nn.conv2d(x, weights), image))
    with mock.patch.object(backend("avx2"), "build", side_effect=AssertionError):
        executable.run([image])
        with pytest.raises(AssertionError):
            executable.run([image * np.nan])
