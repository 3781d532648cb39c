"""Each rule against central differences of the forward function in float64."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet import nn
from kernlet.backends.reference import ReferenceBackend
from kernlet.engine.control import cond, scan
from kernlet.gradients.elementwise import BOUNDED, SINGULAR
from kernlet.graph.elementwise import FUNCTIONS
from kernlet.ops.math import erfc
from tests.compiler.harness import backend, graph_of, on_gpu

STEP = 1e-6
IMAGE = 2, 7, 6, 3
INDICES = np.int32([2, 0, 2, 1])


def recurrence(x, w, reverse=False):
    def step(carries, items):
        state = kl.tanh(carries[0] @ w + items[0])
        return [state, carries[1] + 1], [state * carries[1], kl.exp(items[0])]

    (last, _), (states, _) = scan(step, [x[0] * 2, kl.asarray(0)], [x], reverse=reverse)
    return states + last


def nested_loops(x, w):
    return scan(lambda held, rows: ([kl.sin(recurrence(x * rows[0], w)[-1] + held[0])], []), [x[0]], [x])[0][
        0
    ]


def branches(x, y):
    return [cond(kl.sum(x) > limit, lambda: [x * y], lambda: [kl.sin(x)])[0] for limit in (-99, 99)]


UNARY = (
    "abs acos asin asinh atan atanh cos cosh erf exp expm1 negative sin sinh square tan tanh floor round sign"
)
POSITIVE = "log log10 log1p log2 reciprocal rsqrt sqrt"
BINARY = "add subtract multiply divide maximum minimum hypot atan2 logaddexp copysign remainder"
ACTIVATIONS = (
    "elu gelu glu l2_normalize layer_norm leaky_relu local_response_norm log_softmax relu rms_norm selu "
    "sigmoid silu softmax softplus softsign sparsemax"
)
REDUCTIONS = "sum prod max min mean std var cumulative_sum cumulative_prod sort"
CASES = {
    **{name: (getattr(kl, name), (3, 4)) for name in UNARY.split()},
    **{name: (lambda x, name=name: getattr(kl, name)(x + 1.5), (5,)) for name in POSITIVE.split()},
    **{name: (getattr(kl, name), (2, 1, 4), (3, 1)) for name in BINARY.split()},
    **{name: (getattr(nn, name), (3, 4)) for name in ACTIVATIONS.split()},
    **{name: (lambda x, name=name: getattr(kl, name)(x, axis=1), (2, 4, 3)) for name in REDUCTIONS.split()},
    "acosh": (lambda x: kl.acosh(x + 2.5), (5,)),
    "erfc": (erfc, (5,)),
    "pow": (lambda x, y: [(x + 1.5) ** y, x**3, 2**x], (4,), (4,)),
    "clip": (lambda x, y: [kl.clip(x, y - 0.5, 0.4), nn.relu6(x * 9)], (9,), (9,)),
    "where": (lambda x, y: kl.where(x > 0, x, y), (3, 4), (4,)),
    "products with zeros": (lambda x: [f(x * (INDICES != 0)) for f in (kl.prod, kl.cumulative_prod)], (4,)),
    "slices": (lambda x: [x[1:, ::-2], x[::3, 1], x[4:1:-1, None, 2:2], x.mT], (7, 6)),
    "joins": (
        lambda x, y: [kl.concat([x, y, x], axis=1), kl.stack([y, y]), nn.pad(x, [(1, 0), (2, 3)], 5)],
        (2, 3),
        (2, 1),
    ),
    "copies": (lambda x: [kl.tile(x, (2, 1, 3)), kl.repeat(x, 2, axis=1), kl.roll(x, 1), kl.tril(x)], (2, 3)),
    "gathers": (
        lambda x: [x[INDICES], kl.take_along_axis(x, kl.asarray(INDICES[None].repeat(3, 0)), axis=1)],
        (3, 5),
    ),
    "scatters": (
        lambda x, y: [nn.scatter_nd(x, INDICES[:, None], y, add=add) for add in (False, True)],
        (4, 2),
        (4, 2),
    ),
    "matmul": (lambda x, w, y: [x @ w, x @ y, w[0] @ y[0].mT], (2, 3, 4), (4, 5), (2, 4, 5)),
    "einsum": (lambda x, y: kl.einsum("bij,jk,bii->k", x, y, x), (2, 3, 3), (3, 4)),
    "conv": (lambda x, w: nn.conv2d(x, w, padding="same"), IMAGE, (3, 2, 3, 4)),
    "strided conv": (lambda x, w: nn.conv2d(x, w, strides=(3, 2)), IMAGE, (2, 3, 3, 2)),
    "dilated conv": (lambda x, w: nn.conv2d(x, w, strides=(2, 1), dilations=2), IMAGE, (2, 2, 3, 2)),
    "sparse conv": (lambda x, w: nn.conv2d(x, w, strides=4), IMAGE, (1, 1, 3, 2)),
    "conv1d": (lambda x, w: nn.conv1d(x, w, padding="causal", dilations=2), (2, 6, 3), (3, 3, 2)),
    "conv3d": (nn.conv3d, (1, 3, 4, 3, 2), (2, 2, 2, 2, 2)),
    "transposed conv": (
        lambda x, w: nn.conv2d_transpose(x, w, strides=2, padding="same"),
        (1, 3, 2, 2),
        (3, 3, 2, 2),
    ),
    "depthwise": (
        lambda x, w: nn.depthwise_conv2d(x, w, strides=(2, 3), dilations=(2, 1)),
        IMAGE,
        (2, 2, 3, 2),
    ),
    "max pools": (
        lambda x: [nn.max_pool2d(x, (2, 3)), nn.max_pool2d(x, 3, strides=2, padding="same")],
        IMAGE,
    ),
    "average pools": (
        lambda x: [nn.average_pool2d(x, 2), nn.average_pool2d(x, 3, strides=2, padding="same")],
        IMAGE,
    ),
    "resize": (
        lambda x: [nn.resize(x, (5, 9), method=method) for method in ("bilinear", "nearest", "bicubic")],
        IMAGE,
    ),
    "norms": (lambda x, g: [nn.group_norm(x, 2, g, g), nn.batch_norm(x, g, g * g + 1, g)], (2, 3, 4), (4,)),
    "attention": (lambda q, k, v: nn.attention(q, k, v, causal=True), (2, 9, 3), (2, 9, 3), (2, 9, 2)),
    "scan": (lambda x, w: [recurrence(x, w), recurrence(x, w, reverse=True)], (4, 2, 3), (3, 3)),
    "nested scans": (nested_loops, (3, 2, 2), (2, 2)),
    "cond": (branches, (3,), (3,)),
}


def total(function):
    """One number to which each output adds with a weight of its own."""

    def summed(*arguments):
        results = function(*arguments)
        flat = kl.concat(results if isinstance(results, list) else [results], axis=None)
        return kl.sum(flat * kl.cos(kl.arange(flat.size, dtype=flat.dtype)))

    return summed


def run(target, function, arrays):
    return backend(target).compile(graph_of(function, *arrays)).run(arrays)


def check(function, shapes, seed, targets=("avx2",), step=STEP):
    rng = np.random.default_rng(seed)
    arrays = [rng.uniform(-0.9, 0.9, shape).astype(np.float32).astype(np.float64) for shape in shapes]
    gradient = kl.grad(function, range(len(arrays)))
    exact, forward = (ReferenceBackend().compile(graph_of(f, *arrays)) for f in (gradient, function))
    exact = exact.run(arrays)
    for place, found in enumerate(exact):
        assert found.shape == shapes[place]
        for direction in rng.normal(size=(2, *found.shape)):
            moved = (
                [x + sign * step * direction if n == place else x for n, x in enumerate(arrays)]
                for sign in (1, -1)
            )
            above, below = (forward.run(x)[0] for x in moved)
            assert_allclose((found * direction).sum(), (above - below) / (2 * step), rtol=2e-5, atol=1e-6)
    for target in targets:
        for found, wanted in zip(
            run(target, gradient, [x.astype(np.float32) for x in arrays]), exact, strict=True
        ):
            assert found.dtype == np.float32
            assert_allclose(found, wanted, atol=1e-4 * max(np.abs(wanted).max(), 1))


@pytest.mark.parametrize("name", CASES)
def test_a_function(name):
    function, *shapes = CASES[name]
    check(
        total(function), shapes, zlib.crc32(name.encode()), step=1 if name == "resize" else STEP
    )  # linear, in float32


@pytest.mark.parametrize("target", ["wasm", on_gpu("webgpu"), on_gpu("cuda")])
@pytest.mark.parametrize("name", ["strided conv", "max pools", "gathers", "scan", "attention"])
def test_other_backends(name, target):
    function, *shapes = CASES[name]
    check(total(function), shapes, 0, [target])


@pytest.mark.parametrize(
    "name",
    [
        "softmax",
        "softplus",
        "pow",
        "log",
        "divide",
        "prod",
        "layer_norm",
        "dilated conv",
        "depthwise",
        "scan",
        "gathers",
        "cond",
    ],
)
def test_a_gradient_of_a_gradient(name):
    function, *shapes = CASES[name]
    inner = kl.grad(lambda *xs: kl.sin(total(function)(*xs)), range(len(shapes)))
    check(total(lambda *xs: list(inner(*xs))), shapes, 1, targets=[])


@pytest.mark.parametrize("seed", range(12))
def test_a_random_graph(seed):
    rng = np.random.default_rng(seed)
    steps = [
        *(kl.add, kl.multiply, kl.maximum, kl.matmul, kl.logaddexp),
        lambda x, y: kl.tanh(x.mT - kl.mean(y, axis=0)),
        lambda x, y: nn.softmax(x, 0) * nn.gelu(y[::-1]),
        lambda x, y: nn.layer_norm(x, y[0], y[:, 1]),
        lambda x, y: kl.concat([x[:, 1:], kl.max(y, axis=1, keepdims=True)], axis=1),
        lambda x, y: kl.where(x > y + 0.01, kl.sqrt(x - y), y),
    ]
    chosen = [(steps[rng.integers(len(steps))], rng.integers(count + 2, size=2)) for count in range(8)]

    def graph(*values):
        values = list(values)
        for step, (first, second) in chosen:
            values.append(step(values[first], values[second]))
        return values[-3:]

    check(total(graph), [(4, 4)] * 2, seed)


def test_each_function_of_floats_has_a_rule():
    smooth = {name for name, x in FUNCTIONS.items() if "f" in x.kinds and x.gives != "bool"}
    assert smooth - {*BOUNDED, *SINGULAR} == {"gelu"}  # which only a pass makes
