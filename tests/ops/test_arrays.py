"""Eager tensors against NumPy. The Array API's own suite is run apart: see docs/tensors.md."""

import asyncio
import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.engine.operators import OPERATIONS

X = np.random.default_rng(0).integers(-5, 6, (3, 4, 5)).astype("float32")
ROWS = np.int32([2, -1, 0])

EXPRESSIONS = [
    "x + x[0] * 2 - 1 / (abs(x) + 1)",
    "2**x % 3 + x // 2 - x**2",
    "(x > 0) & ~(x == 3) | (x <= -4)",
    "x @ x.mT",
    "x[1:, ::-2, None, -1]",
    "x[rows, :, rows]",
    "x[x > 2]",
    "xp.where(x > 0, x, 0.5)",
    "xp.clip(x, -1, 2)",
    "xp.tile(x, (2, 1, 1, 3))",
    "xp.repeat(x, 2, axis=1)",
    "xp.repeat(x, abs(rows), axis=0)",
    "xp.roll(xp.flip(x, axis=1), 2, axis=-1)",
    "xp.concat([x, xp.stack([x[0], x[1]])])",
    "xp.take(x, rows, axis=2)",
    "xp.sum(x, axis=(0, 2)) + xp.max(x) - xp.mean(x, axis=(0, 2))",
    "xp.std(x, axis=1, correction=1)",
    "xp.var(x + 1j * x[0], axis=1)",
    "xp.cumulative_sum(x, axis=1)",
    "xp.argmax(x, axis=1)",
    "xp.sort(x, axis=0)",
    "xp.unique_counts(x).counts",
    "xp.nonzero(x)[1]",
    "xp.tril(x, k=1) + xp.eye(4, 5, dtype=xp.float32)",
    "xp.einsum('bij,bkj->ik', x, x)",
    "xp.astype(x, xp.int32) << 2",
    "xp.exp(xp.astype(x, xp.float64))",
    "xp.linspace(0, 1, 5, dtype=xp.float32) * xp.arange(5, dtype=xp.float32)",
]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expressions(anywhere, expression):
    if "cumulative_sum" in expression and not hasattr(np, "cumulative_sum"):  # before NumPy 2.1
        expected = X.cumsum(1)
    else:
        expected = eval(expression, {"xp": np, "x": X, "rows": ROWS})
    for _ in range(2):  # the second time from the caches
        got = eval(expression, {"xp": kl, "x": kl.asarray(X), "rows": kl.asarray(ROWS)})
        assert got.device == kl.get_backend()
        assert got.shape == expected.shape
        assert got.dtype == (np.int32 if expected.dtype == np.int64 else expected.dtype)
        assert_allclose(np.asarray(got), expected, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("anywhere", ["compiled", "wasm"], indirect=True)
def test_forced_ops_have_only_the_permitted_host_steps(anywhere):
    x = kl.asarray(X)
    ops = kl.profile(lambda: [kl.nn.softmax(x @ x.mT + 1)[0], kl.sort(kl.ones(1025)), kl.nonzero(x)]).ops
    assert {op.name: op.host_steps for op in ops if op.host_steps} == {
        "sort": ("sort",),
        "nonzero": ("nonzero",),
    }


def test_every_op_is_offered_under_its_name():
    offered = {name: getattr(module, name) for module in (kl, kl.nn) for name in module.__all__}
    assert [name for name, op in OPERATIONS.items() if "." not in name and offered.get(name) is not op] == []


def test_default_dtypes_and_promotion():
    dtypes = [kl.asarray(value).dtype for value in ([1.5], [1], [True], np.ones(1))]
    assert dtypes == ["float32", "int32", "bool", "float64"]
    small = kl.asarray([100], dtype=kl.int8)
    dtypes = [x.dtype for x in (small + 1, small + 1.5, small / small, small + kl.ones(1))]
    assert dtypes == ["int8", "float32", "float32", "float32"]
    for _ in range(2):
        with pytest.raises(kl.InputError, match="wider dtype"):
            small + 300


def test_float16_statistics_count_past_its_largest_value():
    x = np.resize(np.float16([0, 0.5]), 2**17)
    assert_array_equal([kl.mean(x), kl.var(x)], np.float16([0.25, 0.0625]), strict=True)


def test_a_number_is_an_input_and_not_a_constant(anywhere):
    x = kl.asarray([1.0, 2.0])
    products = [(x * factor).tolist() for factor in (2, 3, 0.5, 1e300)]
    assert products == [[2, 4], [3, 6], [0.5, 1], [np.inf, np.inf]]
    assert [(x**power).tolist() for power in (2, 3, -1)] == [[1, 4], [1, 8], [1, 0.5]]


def test_a_contiguous_array_is_shared_and_never_written_to():
    array = X.copy()
    x = kl.asarray(array)
    assert np.shares_memory(np.asarray(x), array)
    assert np.shares_memory(np.from_dlpack(kl.from_dlpack(array)), array)
    assert not np.shares_memory(np.asarray(kl.asarray(array, copy=True)), array)
    with pytest.raises(kl.InputError, match="needs a copy"):
        kl.asarray(array.T, copy=False)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(x)[0] = 0
    x[0] = 9
    x += 1
    assert_array_equal(array, X)


def test_a_copy_never_follows_the_array(anywhere):
    array = np.zeros(2, "float32")
    x = kl.asarray(array)
    copies = [kl.astype(x, x.dtype), kl.reshape(x, (2,), copy=True), copy.copy(x), +x, kl.jit(lambda y: y)(x)]
    array[:] = 1
    assert [item.tolist() for item in copies] == [[0, 0]] * 5


def test_assigning_into_a_tensor_changes_no_other(anywhere):
    x, expected = kl.asarray(X), X.copy()
    others = [kl.reshape(x, (-1,)), x[...], +x, copy.copy(x), kl.astype(x, x.dtype)]
    for target in x, expected:
        target[0, 1:3] = 7
        target[target < -3] = 0
        target[ROWS[:1], :, -1] *= 2
    assert_array_equal(np.asarray(x), expected)
    for other in others:
        assert_array_equal(np.asarray(other).ravel(), X.ravel())


def test_large_arrays_are_read_in_place_and_results_belong_to_the_caller():
    array = np.arange(100_001, dtype="float32")
    results = [kl.asarray(array[start:][:100_000]) * 2 for start in (0, 1)]
    assert_array_equal(results, [2 * array[:-1], 2 * array[1:]])


def test_reading(boxes):
    x = kl.asarray([[1, 2.5]], device="boxes")

    async def read():
        return await x, await kl.asarray(3)

    assert [array.tolist() for array in asyncio.run(read())] == [[[1, 2.5]], 3]
    assert repr(x) == "Tensor([[1. , 2.5]], dtype=float32, device='boxes')"
    assert "shape=(2000,)" in repr(kl.zeros(2000))
    assert (float(x[0, 1]), f"{x[0, 1]:.2f}") == (2.5, "2.50")
    assert pickle.loads(pickle.dumps(x)).tolist() == [[1, 2.5]]
    assert x.__array_namespace__() is kl
    assert (np.float32([[1, 1]]) + x).device == "boxes"


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda x: x + x[..., :2], r"add cannot broadcast shapes \(3, 4, 5\) and \(3, 4, 2\)"),
        (lambda x: x @ x, "cannot multiply"),
        (lambda x: x[3], "not an index into axis 0"),
        (lambda x: x[kl.asarray([3])], "out of range"),
        (lambda x: x[1.5], "must be made of integers"),
        (lambda x: bool(x), "not one value"),
        (lambda x: kl.reshape(x, (7, -1)), "reshape"),
        (lambda x: kl.sum(x, axis=3), "axis 3 is out of range"),
        (lambda x: kl.asarray([[1], [2, 3]]), "cannot make a tensor"),
        (lambda x: kl.asarray([[1], np.array([2**40])]), "wider dtype"),
        (lambda x: kl.roll(x, (1, 2), axis=(0, 1, 2, 0)), "one shift, or one for each"),
        (lambda x: kl.asarray(["a"]), "numbers or bools"),
        (lambda x: kl.asarray(x, dtype="text"), "is not a dtype"),
    ],
)
def test_a_mistake_is_named(anywhere, action, message):
    with pytest.raises(kl.InputError, match=message):
        action(kl.asarray(X))


def test_threads_share_the_engine():
    def work(number):
        with kl.tidy():
            return [float(kl.sum(kl.full(size, float(number)) + 1)) for size in (3, 20_000) * 20]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [[3 * n, 20_000 * n] * 20 for n in range(1, 9)]
