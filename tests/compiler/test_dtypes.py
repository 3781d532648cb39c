"""int64, the small integers and halves, in kernels from their inputs to their outputs, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from tests.compiler.harness import CPU_TARGETS, backend, check, graph_of, on_gpu, run
from tests.compiler.test_narrowing import FUNCTIONS

INTEGERS = ["int8", "uint8", "int16", "uint16", "int64"]


@pytest.fixture(params=[*CPU_TARGETS, on_gpu("cuda")])
def target(request):
    """WGSL has none of these types."""
    return request.param


def integers(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x.flat[:4] = limits.min, limits.max, 0, 1
    return x


def compiled(target, function, *arrays):
    executable = backend(target).compile(graph_of(function, *arrays))
    assert executable.host_steps() == []
    return executable.run(arrays)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_in_their_own_width(target, rng, dtype):
    def everything(xp, x):
        moved = xp.concat([x[::-1, 1::2], xp.where(x > x.mT, x, 3)], axis=1)
        return [*(function(xp, x) for function in FUNCTIONS.values()), moved, xp.max(x, axis=1), xp.sort(x)]

    x = integers(rng, dtype, 19, 19)
    with np.errstate(all="ignore"):
        for got, want in zip(
            compiled(target, lambda x: everything(kl, x), x), everything(np, x), strict=True
        ):
            assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("dtype", [*INTEGERS, "float16", "float32", "bool"])
def test_casts(target, rng, dtype):
    floats = np.float32([np.nan, np.inf, -np.inf, -0.0, 0.9, -1.5, 127.9, 255.5, -129, 7e4, 3e9, 1e19, -1e19])
    with np.errstate(all="ignore"):
        x = integers(rng, dtype, 37) if dtype in INTEGERS else floats.astype(dtype)
    check(
        target,
        lambda x: [kl.astype(x, other) for other in (*INTEGERS, "int32", "float16", "float32", "bool")],
        x,
    )


def test_every_half_is_read_and_every_tie_is_rounded_as_numpy_does(target):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = np.sort(halves[np.isfinite(halves)]).astype(np.float32)
    ties = np.float32([*(finite[1:] + finite[:-1]) / 2, 65520, -65520])
    near = np.concatenate([np.nextafter(ties, -np.inf), ties, np.nextafter(ties, np.inf), finite])
    wide, narrow = compiled(
        target, lambda x, y: [kl.astype(x, "float32"), kl.astype(y, "float16")], halves, near
    )
    with np.errstate(all="ignore"):
        assert_array_equal(wide, halves.astype(np.float32), strict=True)
        assert narrow.tobytes() == near.astype(np.float16).tobytes()


def test_each_step_on_halves_is_rounded(target, rng):
    x, y = rng.uniform(-9, 9, (2, 5, 17)).astype(np.float16)
    results = compiled(target, lambda x, y: [(x * y + x) / 3, kl.where(x > y, x, 0.1)], x, y)
    for got, want in zip(results, [(x * y + x) / 3, np.where(x > y, x, 0.1)], strict=True):
        assert_array_equal(got, want, strict=True)


def test_an_index_past_32_bits_stays_out_of_range(target):
    with pytest.raises(IndexError):
        run(target, kl.take, np.float32([1, 2]), np.int64([2**32 + 1]))
