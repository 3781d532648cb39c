"""Winograd convs against the plain ones of `reference`."""

from unittest import mock

import numpy as np
import pytest

import kernlet as kl
from kernlet.backends.cpu.machines import MACHINES
from kernlet.backends.reference import ReferenceBackend
from kernlet.compiler.passes import optimize
from kernlet.compiler.simd import winograd
from tests.compiler.harness import (
    SIZES,
    TINY_CACHES,
    backend,
    check,
    dot_tolerance,
    floats,
    graph_of,
    pick,
    steps,
)


def forced(side):
    return mock.patch.object(winograd, "_best_side", lambda *_: side)


@pytest.mark.parametrize("target", [*MACHINES, TINY_CACHES])
@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("seed", range(3))
def test_any_image(target, rng, side, seed):
    image = floats(
        rng, pick(rng, (1, 3)), *(pick(rng, (3, 4, 6, 9, 13)) for _ in range(2)), pick(rng, (*SIZES, 40))
    )
    weights = floats(rng, 3, 3, image.shape[-1], pick(rng, (*SIZES, 40)))

    def convs(x):
        same = kl.nn.relu(kl.nn.conv2d(x, weights, padding="same") + x[..., :1])
        turned = kl.nn.conv2d(kl.flip(kl.moveaxis(x, 1, 2), axis=3), weights)
        return [kl.concat([x, same], axis=3), turned]

    with forced(side):
        check(target, convs, image, absolute=dot_tolerance(9 * image.shape[-1]))
        assert sum("winograd_out" in step.name for step in steps(convs, image, target=target)) == 2


@pytest.mark.parametrize("side", [2, 4])
def test_the_primitives_mean_a_conv(rng, side):
    image, weights = floats(rng, 2, 7, 10, 3), floats(rng, 3, 3, 3, 5)
    graph = graph_of(lambda x: kl.nn.conv2d(x, weights), image)
    with forced(side):
        rewritten = winograd.use_winograd(optimize(graph), MACHINES["avx2"].target)
    got, want = (ReferenceBackend().compile(x).run([image])[0] for x in (rewritten, graph))
    assert rewritten.outputs[0].op.name == "winograd_out"
    np.testing.assert_allclose(got, want, atol=dot_tolerance(27))


@pytest.mark.parametrize(("side", "channels", "is_used"), [(28, 128, True), (28, 8, False), (2, 256, False)])
def test_it_is_used_only_where_it_pays(rng, side, channels, is_used):
    weights = floats(rng, 3, 3, channels, channels)
    names = [
        x.name
        for x in steps(
            lambda x: kl.nn.conv2d(x, weights, padding="same"), floats(rng, 1, side, side, channels)
        )
    ]
    assert ("winograd_in" in names) == is_used


@pytest.mark.parametrize("side", [2, 4])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e6, 1e9, 1e20, -3e38])
@pytest.mark.parametrize("place", [(0, 10, 10, 0), (1, 20, 0, 4)])
def test_an_extreme_value_reaches_just_its_window(rng, side, value, place):
    """The comparison afterwards would erase a NaN, so that looking at the outputs could not find it."""
    image, weights = floats(rng, 2, 21, 22, 5), floats(rng, 3, 3, 5, 3) / 4
    image[place] = value

    def convs(x):
        y = kl.nn.conv2d(x, weights, padding="same")
        return kl.where(y > -5, y, 7)

    with forced(side):
        check("avx2", convs, image, relative=1e-5, absolute=dot_tolerance(45))
        check("avx2", lambda x: kl.nn.conv2d(x, weights), image, relative=1e-5, absolute=dot_tolerance(45))


def test_ordinary_values_never_compile_the_direct_conv(rng):
    image, weights = floats(rng, 1, 21, 22, 5) * 1e6, floats(rng, 3, 3, 5, 3)
    with forced(4):
        executable = backend("avx2").compile(graph_of(lambda x: kl.nn.conv2d(x, weights), image))
    with mock.patch.object(backend("avx2"), "build", side_effect=AssertionError):
        executable.run([image])
        with pytest.raises(AssertionError):
            executable.run([image * np.nan])
