"""The property suite: each primitive, on each target, against `reference`."""

import math
from itertools import product

import numpy as np
import pytest

from kernlet.compiler.ir.functions import COSTLY
from kernlet.engine.control import scan
from kernlet.engine.tensor import apply, asarray
from kernlet.graph.elementwise import FUNCTIONS
from kernlet.graph.movement import Scatter
from kernlet.graph.products import Pool, Window
from kernlet.graph.reduction import Cumulative, Reduce
from kernlet.ops import math as tm
from kernlet.ops import nn, reductions, shapes, sorting, windows
from kernlet.support.errors import InputError
from tests.compiler.harness import (
    EPSILON,
    SIZES,
    SPECIALS,
    TINY_CACHES,
    check,
    dot_tolerance,
    elementwise,
    floats,
    pick,
    run,
    shape_of,
    steps,
)

UNARY = {"round", "sigmoid", "erf"} | {
    name for name, function in FUNCTIONS.items() if getattr(function.meaning, "nin", 0) == 1
}
# In epsilons. The error of a power grows with the logarithm of its result, which is below 90.
INEXACT = {**dict.fromkeys(COSTLY - {"remainder"}, 5), "hypot": 2, "pow": 272}
DTYPES = {"f": np.float32, "i": np.int32, "b": np.bool_}
CASES = [(name, kind) for name, function in FUNCTIONS.items() for kind in function.kinds if kind in DTYPES]
CASES.remove(("gelu", "f"))  # its bound is relative to its input, and test_functions.py holds it
CASES.remove(("random_bits", "i"))  # it takes four operands, in tests/ops/test_seeded.py
REDUCIBLE = ("add", "multiply", "maximum", "minimum", "logical_or", "logical_and")
REDUCTIONS = [(name, kind) for name, kind in CASES if name in REDUCIBLE]


def values(rng, kind, shape):
    if kind == "f":
        return floats(rng, *shape, specials=True)
    return rng.integers(-3, 4, shape).astype(DTYPES[kind])


@pytest.mark.parametrize(("function", "kind"), CASES)
def test_elementwise(target, rng, function, kind):
    shape = shape_of(rng, 3)
    edges = {"f": [*SPECIALS, 1, -1, 2.5, -20], "i": [0, 1, -1, 2**31 - 1, -(2**31)], "b": [0, 1]}[kind]
    edges = np.array(edges, DTYPES[kind])
    narrowed = tuple(pick(rng, (1, extent)) for extent in shape[1:])
    arrays = [values(rng, kind, shape), values(rng, kind, narrowed), edges[:, None], edges]

    relative = EPSILON * INEXACT.get(function, 0) * (kind == "f")

    def each(x, y, column, row):
        if function in UNARY:
            return [elementwise(function, x), elementwise(function, row)]
        literal = asarray(pick(rng, edges))
        pairs = [(x, y), (column, row), (row, literal), (literal, row)]
        return [elementwise(function, *pair) for pair in pairs]

    check(target, each, *arrays, relative=relative, absolute=relative * (function == "logaddexp"))


@pytest.mark.parametrize("right_batch", [(), (3,)])
def test_integer_matmul(target, rng, right_batch):
    rows, depth, columns = shape_of(rng, 3)
    left, right = values(rng, "i", (3, rows, depth)), values(rng, "i", (*right_batch, depth, columns))
    check(target, lambda x, y: x @ y, left * 2**20 + 1, right)


@pytest.mark.parametrize("kind", DTYPES)
def test_where(target, rng, kind):
    shape = shape_of(rng, 3)
    check(
        target, tm.where, values(rng, "b", shape[1:]), values(rng, kind, shape), values(rng, kind, shape[2:])
    )


@pytest.mark.parametrize("kind", DTYPES)
def test_cast(target, kind):
    source = {"f": [*SPECIALS, 1.9, -1.9, 3e9, -3e9, 0.2], "i": [0, -7, 2**31 - 1], "b": [True, False]}[kind]
    check(
        target, lambda x: [tm.astype(x, dtype) for dtype in DTYPES.values()], np.array(source, DTYPES[kind])
    )


def random_move(rng, x):
    """One primitive that moves elements, with random settings."""
    axis = int(rng.integers(x.ndim))
    match pick(rng, ("transpose", "slice", "reshape", "broadcast", "pad", "concat")):
        case "transpose":
            return shapes.permute_dims(x, rng.permutation(x.ndim).tolist())
        case "slice":
            return x[
                tuple(slice(int(rng.integers(extent)), None, pick(rng, (1, 2, -1, -3))) for extent in x.shape)
            ]
        case "reshape":
            return shapes.reshape(
                x, rng.permutation([math.prod(x.shape[: axis + 1]), *x.shape[axis + 1 :]]).tolist()
            )
        case "broadcast" if x.ndim < 4:
            return shapes.broadcast_to(x, (3, *x.shape))
        case "pad":
            return shapes.pad(x, rng.integers(0, 3, (x.ndim, 2)).tolist(), pick(rng, (0, 1)))
    return shapes.concat([x, shapes.flip(x, axis), x], axis)


@pytest.mark.parametrize(("kind", "seed"), list(product(DTYPES, range(4))))
def test_movement(target, rng, kind, seed):
    def moves(x):
        results = [x]
        for _ in range(4):
            results.append(random_move(rng, results[-1]))
        return [results[-1], pick(rng, results)]

    check(target, moves, values(rng, kind, shape_of(rng, 3)))


@pytest.mark.parametrize("primitive", [Reduce, Cumulative])
@pytest.mark.parametrize(("function", "kind"), REDUCTIONS)
def test_along_an_axis(target, rng, primitive, function, kind):
    shape = (*shape_of(rng, 2), pick(rng, (*SIZES, 70, 131)))
    every_axis = [primitive(function, axis) for axis in range(3)]
    tolerance = dot_tolerance(max(shape)) if kind == "f" and function in ("add", "multiply") else 0
    x = values(rng, kind, shape)
    if kind == "f" and function == "multiply":  # near 1 in size, or a long product would underflow to nothing
        x = np.copysign(np.abs(x) ** np.float32(0.02), x)
    check(target, lambda x: [apply(op, x) for op in every_axis], x, absolute=tolerance)


@pytest.mark.parametrize("shape", [(3, 4097), (2, 5000, 3), (3_000_001,)])
def test_long_sums_keep_their_digits(target, rng, shape):
    x = np.abs(floats(rng, *shape))
    check(target, lambda x: reductions.sum(x, int(np.argmax(shape))), x, relative=16 * EPSILON)


@pytest.mark.parametrize("seed", range(8))
def test_matmul(target, rng, seed):
    rows, depth, columns = (pick(rng, (*SIZES, 64, 131)) for _ in range(3))
    batch = shape_of(rng, seed % 3)
    left, right = floats(rng, *batch, rows, depth, specials=seed % 2), floats(rng, *batch, depth, columns)
    constant = floats(rng, depth, columns, specials=seed % 2)

    def products(left, right):
        transposed = shapes.moveaxis(right, -1, -2) @ shapes.moveaxis(left, -1, -2)
        return [left @ right, left @ constant, transposed]

    check(target, products, left, right, absolute=dot_tolerance(depth))


def test_a_deep_matmul_is_cut_into_slabs(rng):
    left, right, constant = floats(rng, 2, 33, 2100), floats(rng, 2, 2100, 5), floats(rng, 2100, 17)
    check(TINY_CACHES, lambda x, y: [nn.relu(x @ y), x @ constant], left, right, absolute=dot_tolerance(2100))
    names = [step.name for step in steps(lambda x: nn.relu(x @ constant), left, target=TINY_CACHES)]
    assert names == ["matmul", "matmul+add", "matmul+add+maximum"]


@pytest.mark.parametrize("columns", [*SIZES, 64, 1000])
def test_matrix_vector(target, rng, columns):
    weights = floats(rng, 301, columns)
    check(target, lambda x: x @ weights, floats(rng, 1, 301), absolute=dot_tolerance(301))


def random_window(rng, dilated=True):
    """A window's size, an image that it fits, and its other settings."""
    size = pick(rng, [(1, 1), (3, 3), (2, 3), (5, 5), (1, 4)])
    settings = {"strides": pick(rng, [(1, 1), (2, 2), (1, 3)]), "padding": pick(rng, ("same", "valid"))}
    if dilated:
        settings["dilations"] = pick(rng, [(1, 1), (1, 1), (2, 3)])
    window = Window(size, dilations=settings.get("dilations", (1, 1)))
    sides = [
        pick(rng, SIZES) + (window.reach(axis) - 1) * (settings["padding"] == "valid") for axis in (0, 1)
    ]
    image = floats(rng, pick(rng, (1, 3)), *sides, pick(rng, (*SIZES, 40)), specials=pick(rng, (False, True)))
    return size, image, settings


@pytest.mark.parametrize("seed", range(10))
def test_conv(target, rng, seed):
    size, image, settings = random_window(rng)
    weights = floats(rng, *size, image.shape[-1], pick(rng, (*SIZES, 40)))

    def convs(x, given):
        return [windows.conv2d(x, w, **settings) for w in (given, asarray(weights))]

    check(target, convs, image, weights, absolute=dot_tolerance(math.prod(weights.shape[:3])))


@pytest.mark.parametrize("seed", range(10))
def test_depthwise(target, rng, seed):
    size, image, settings = random_window(rng)
    weights = floats(rng, *size, image.shape[-1], pick(rng, (1, 1, 2)))

    def convs(x, given):
        return [windows.depthwise_conv2d(x, w, **settings) for w in (given, asarray(weights))]

    check(target, convs, image, weights, absolute=dot_tolerance(math.prod(size)))


@pytest.mark.parametrize("seed", range(8))
def test_pool(target, rng, seed):
    size, image, settings = random_window(rng, dilated=False)
    check(target, lambda x: windows.max_pool2d(x, size, **settings), image)
    check(
        target,
        lambda x: windows.average_pool2d(x, size, **settings),
        image,
        absolute=dot_tolerance(math.prod(size)),
    )


def test_a_window_that_sees_only_padding(target, rng):
    weights = asarray(floats(rng, 1, 1, 3, 5))

    def pooled(x):
        padded = shapes.pad(windows.conv2d(x, weights), [(0, 0), (9, 7), (4, 0), (0, 0)], 0.5)
        return apply(Pool("maximum", Window((2, 2))), padded)

    check(target, pooled, floats(rng, 2, 3, 5, 3), absolute=dot_tolerance(3))


@pytest.mark.parametrize("kind", DTYPES)
def test_gather_and_scatter(target, rng, kind):
    rows, count, columns = shape_of(rng, 3)
    table, updates = values(rng, kind, (rows, columns)), values(rng, kind, (count, columns))

    def both(table, indices, updates):
        scattered = [apply(Scatter(adds), table, indices, updates) for adds in (False, kind != "b")]
        return [shapes.lookup(table, indices[::-1]), *scattered]

    check(target, both, table, rng.integers(rows, size=count, dtype=np.int32), updates)


@pytest.mark.parametrize("index", [-1, 5, 2**31 - 1, -(2**31)])
def test_a_bad_index_is_an_error(target, rng, index):
    table, indices = floats(rng, 5, 3), np.array([0, index], np.int32)
    for function in (shapes.lookup, lambda table, indices: apply(Scatter(), table, indices, table[:2])):
        with pytest.raises(InputError, match="out of range"):
            run(target, function, table, indices)


@pytest.mark.parametrize(("reverse", "steps"), list(product((False, True), SIZES)))
def test_scan(target, rng, reverse, steps):
    batch, units = shape_of(rng, 2)
    weights = floats(rng, units, units) / units

    def recurrent(first, second, sequence, gain):
        def step(carries, items):
            state = tm.tanh(carries[0] @ weights + items[0] * nn.sigmoid(gain))
            # The second carry is a view of the old first one, which the new state overwrites.
            return [state, shapes.flip(carries[0], 0)], [state, carries[1], items[0]]

        carries, outputs = scan(step, [first, second], [sequence], reverse=reverse)
        return [*carries, *outputs]

    arrays = [
        floats(rng, batch, units),
        floats(rng, batch, units),
        floats(rng, steps, batch, units, specials=True),
    ]
    check(target, recurrent, *arrays, floats(rng, units), absolute=steps * dot_tolerance(units))


def test_a_long_sort_and_doubles_are_host_steps(target, rng):
    def ranked(x):
        order = sorting.argsort(x * 2)
        return [shapes.lookup(x, order) + 1, tm.astype(x, np.float64), order]

    check(target, ranked, floats(rng, 1025, specials=True), host_steps=["sort", "cast"])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_short_sort_is_compiled_and_stable(target, rng, axis):
    x = np.round(floats(rng, 17, 21, specials=True), 1)
    check(
        target,
        lambda x, y: [sorting.argsort(x, axis=axis), sorting.argsort(y, axis=axis)],
        x,
        rng.integers(9, size=(5, 17), dtype=np.int32),
    )


def test_empty_tensors(target, rng):
    weights = floats(rng, 3, 5)

    def empties(x, y):
        return [
            x @ weights,
            reductions.sum(x, 0),
            reductions.max(shapes.moveaxis(x, 0, 1), 1),
            shapes.concat([x, y]),
            shapes.moveaxis(x, 0, 1) @ x,
        ]

    check(target, empties, floats(rng, 0, 3), floats(rng, 2, 3))
