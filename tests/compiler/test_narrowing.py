"""Integers of every width, computed in int32 kernels, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from tests.compiler.harness import WASM, backend, graph_of, on_gpu

SMALL = np.int32([[0, 1, 2], [3, 9, 5], [7, 4, 1]])
EDGES = np.int32([[0, -1, 2**31 - 1], [-(2**31), 46_341, 255], [128, -129, 65_535]])
DTYPES = ["int8", "uint8", "int16", "uint16", "uint32", "int64", "uint64"]

# Each takes the namespace, so that NumPy gives the expected values.
FUNCTIONS = {
    "add": lambda xp, x: x + x.mT,
    "subtract": lambda xp, x: xp.maximum(x, x.mT) - x,
    "multiply": lambda xp, x: x * x.mT,
    "floor_divide": lambda xp, x: x // (x.mT | 1),
    "abs": lambda xp, x: abs(x),
    "shift": lambda xp, x: (x << (x.mT & 7)) >> 1,
    "pow": lambda xp, x: x ** (x.mT & 3),
    "sum": lambda xp, x: xp.sum(x, axis=0, dtype=x.dtype),
    "cumulative_sum": lambda xp, x: xp.cumulative_sum(x, axis=1, dtype=x.dtype),
    "matmul": lambda xp, x: x @ x,
}


def compiled(target, function, dtype, x):
    """The results leave as floats, so that a cast to the true type cannot hide a wrong one."""

    def run(xp, x):
        return xp.astype(function(xp, xp.astype(x, dtype)), xp.float32)

    return backend(target).compile(graph_of(lambda x: run(kl, x), x)), lambda x: run(np, x)


@pytest.mark.parametrize("target", ["avx2", on_gpu("webgpu"), on_gpu("cuda")])
@pytest.mark.parametrize("dtype", DTYPES)
def test_small_values_run_in_kernels(target, dtype):
    def everything(xp, x):
        return xp.concat([xp.reshape(function(xp, x), (-1,)) for function in FUNCTIONS.values()])

    executable, expected = compiled(target, everything, dtype, SMALL)
    assert_array_equal(executable.run([SMALL])[0], expected(SMALL), strict=True)
    assert not any(step.on_host for step in executable.profile([SMALL]))
    with np.errstate(all="ignore"):
        assert_array_equal(executable.run([EDGES])[0], expected(EDGES), strict=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_notices_when_it_leaves_32_bits(name):
    executable, expected = compiled("avx2", FUNCTIONS[name], "int64", EDGES)
    for x in EDGES, EDGES[::-1].copy(), np.full_like(EDGES, -(2**31)):
        assert_array_equal(executable.run([x])[0], expected(x), strict=True)


@pytest.mark.parametrize("function", [lambda xp, x: -x, lambda xp, x: ~x, lambda xp, x: x - 3])
def test_an_unsigned_value_below_zero(function):
    executable, expected = compiled(WASM, function, "uint32", SMALL)
    assert_array_equal(executable.run([SMALL])[0], expected(SMALL), strict=True)


def test_a_large_float_becomes_a_wide_integer():
    x = np.float32([1.5, -3e9, 2.0**40])
    executable, expected = compiled("avx2", lambda xp, x: x % 1000, "int64", x)
    assert_array_equal(executable.run([x])[0], expected(x), strict=True)
