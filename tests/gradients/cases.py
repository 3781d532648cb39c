"""Calls of each differentiable function, whose gradients `record.py` takes from JAX or PyTorch."""

import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("recorded.npz")
DIGEST_SIZE = 61  # a prime, so that no axis lines up with it


@dataclass
class Floats:
    """An argument that is drawn at random, and differentiated by."""

    shape: tuple
    low: float = -0.9
    high: float = 0.9
    factor: complex | None = None  # which makes a complex argument of it


def floats(*shape, **bounds):
    return Floats(shape, **bounds)


def positive(*shape):
    return Floats(shape, 0.3, 2.5)


def wide(*shape):
    return Floats(shape, -8, 8)


def _filled(tree, fill):
    if isinstance(tree, Floats):
        return fill(tree)
    if isinstance(tree, dict):
        return {key: _filled(x, fill) for key, x in tree.items()}
    return [_filled(x, fill) for x in tree] if isinstance(tree, list) else tree


class Call:
    def __init__(self, name, /, *arguments, **keywords):
        self.name, self.given = name, [list(arguments), keywords]

    def arrays(self):
        random, drawn = np.random.RandomState(zlib.crc32(self.name.encode())), []
        _filled(self.given, drawn.append)
        return [random.uniform(x.low, x.high, x.shape).astype(np.float32) for x in drawn]

    def total(self, function, xp, tensors):
        """One number, to which each float among the results adds with a weight of its own."""
        remaining = iter(tensors)
        arguments, keywords = _filled(
            self.given, lambda x: next(remaining) * x.factor if x.factor else next(remaining)
        )
        results = function(*arguments, **keywords)
        results = results if isinstance(results, list | tuple) else [results]
        flat = xp.concat([xp.reshape(x, (-1,)) for x in results if "float" in str(x.dtype)])
        weights = np.random.RandomState(0).uniform(-1, 1, int(flat.shape[0])).astype(np.float32)
        return xp.sum(flat * xp.asarray(weights))


def digest(array):
    """A large array's elements, added into a few sums. Each counts, with a sign of its own."""
    flat = np.ravel(array).astype(np.float64)
    if flat.size <= DIGEST_SIZE:
        return flat
    signs = np.random.RandomState(0).choice([-1, 1], flat.size)
    return np.bincount(np.arange(flat.size) % DIGEST_SIZE, flat * signs)


def each(names, *arguments, **keywords):
    return [Call(name, *arguments, **keywords) for name in names.split()]


MATRIX, BLOCK = floats(3, 4), floats(2, 4, 3)
SEQUENCE, IMAGE, VOLUME = floats(2, 11, 4), floats(2, 9, 8, 4), floats(2, 5, 6, 5, 2)
LARGE_IMAGE = floats(3, 18, 21, 19)  # of several tiles, and with channels that fill no whole vector
INDICES = np.int32([2, 0, 2, 1])
MASK = np.arange(35).reshape(5, 7) % 3 != 1

ELEMENTWISE = [
    *each("abs acos asin asinh atan atanh conj cos cosh erf exp expm1 negative positive real", MATRIX),
    *each("sin sinh square tan tanh asarray", MATRIX),
    *each("ceil floor round sign trunc step", wide(5)),
    *each("log log10 log1p log2 reciprocal rsqrt sqrt", positive(5)),
    *each("add subtract multiply divide maximum minimum hypot atan2", floats(2, 1, 4), floats(3, 1)),
    *each("logaddexp copysign remainder floor_divide", wide(2, 1, 4), floats(3, 1)),
    *each("elu gelu leaky_relu relu relu6 selu sigmoid silu softplus softsign", wide(17)),
    *each("abs imag real", floats(5, factor=2 - 3j)),
    Call("acosh", floats(5, low=1.2, high=4)),
    Call("astype", MATRIX, np.float32),
    Call("clip", wide(17), floats(17, low=-4, high=-1), positive(1)),
    Call("elu", wide(9), 0.3),
    Call("gelu", wide(17), approximate=True),
    Call("nextafter", MATRIX, MATRIX),
    Call("pow", positive(2, 4), floats(4)),
    Call("pow", MATRIX, 3),
    Call("prelu", MATRIX, floats(4)),
    Call("where", MASK, floats(5, 7), floats(7)),
]
REDUCTIONS = [
    *each("sum prod max min mean std var cumulative_sum cumulative_prod sort diff", BLOCK, axis=1),
    *each("sum prod max min mean", BLOCK, axis=(0, 2), keepdims=True),
    *each("std var", BLOCK, correction=1),
    *each("cumulative_sum cumulative_prod", BLOCK, axis=2, include_initial=True),
    *each("softmax log_softmax l2_normalize glu sparsemax", MATRIX),
    *each("softmax log_softmax l2_normalize", wide(2, 4, 3), axis=1),
    Call("diff", MATRIX, n=2, prepend=floats(3, 1), append=floats(3, 2)),
    Call("sort", MATRIX, descending=True),
    Call("top_k", floats(3, 7), 3),
    Call("batch_norm", BLOCK, floats(3), positive(3), floats(3), floats(3)),
    Call("layer_norm", floats(2, 3, 19), floats(19), floats(19)),
    Call("group_norm", IMAGE, 2, floats(4), floats(4)),
    Call("rms_norm", BLOCK, floats(3)),
    Call("local_response_norm", floats(2, 3, 7), radius=2, bias=1.5, alpha=0.7, beta=0.75),
]
MOVEMENT = [
    *each("flip matrix_transpose tril triu unstack diagonal_matrix", MATRIX),
    *each("broadcast_arrays", floats(3, 1), floats(4)),
    *each("concat stack", [MATRIX, MATRIX], axis=1),
    *each("take gather", MATRIX, INDICES, axis=1),
    *each("space_to_depth depth_to_space", floats(2, 4, 2, 4), 2),
    *each("space_to_batch batch_to_space", floats(4, 3, 2, 2), (2, 2), ((1, 0), (1, 1))),
    *(Call("mirror_pad", MATRIX, ((1, 2), (2, 0)), repeat_edge=x) for x in (False, True)),
    Call("bincount", INDICES, 4, floats(4)),
    Call("broadcast_to", floats(3, 1), (2, 3, 4)),
    Call("expand_dims", MATRIX, axis=1),
    Call("full", (2, 3), floats()),
    Call("full_like", MATRIX, floats()),
    Call("gather_nd", BLOCK, np.int32([[1, 3], [0, 2], [1, 3]])),
    Call("linspace", floats(), floats(), 5),
    Call("meshgrid", floats(3), floats(4)),
    Call("moveaxis", BLOCK, 0, 2),
    Call("pad", MATRIX, ((1, 0), (2, 3)), 5),
    Call("permute_dims", BLOCK, (1, 2, 0)),
    Call("repeat", MATRIX, 2, axis=1),
    Call("reshape", BLOCK, (6, 4)),
    Call("roll", MATRIX, 3, axis=1),
    Call("scatter_nd", floats(4, 2), INDICES[:, None], floats(4, 2), add=True),
    Call("scatter_nd", floats(4, 2), INDICES[1:, None], floats(3, 2)),
    Call("segment_sum", floats(4, 2), INDICES, 4),
    Call("split_into", MATRIX, (1, 3), 1),
    Call("squeeze", floats(3, 1, 2), 1),
    Call("take_along_axis", MATRIX, INDICES[None].repeat(3, 0), axis=1),
    Call("tile", MATRIX, (2, 1, 3)),
]
SAMPLING = [
    *(Call("resize", IMAGE, (5, 13), method=x) for x in ("bilinear", "nearest")),
    *(Call("resize", IMAGE, (5, 13), method=x, antialias=True) for x in ("bilinear", "bicubic", "lanczos3")),
    *each("adaptive_average_pool adaptive_max_pool", IMAGE, (4, 3)),
    Call("crop_and_resize", IMAGE, floats(3, 4, low=0.05, high=0.95), np.int32([1, 0, 1]), (3, 4)),
    Call("projective_transform", IMAGE, floats(2, 8, low=0.05, high=0.9), (4, 5)),
    Call("rotate", IMAGE, floats(2), method="bilinear"),
    Call("dilate", IMAGE, floats(2, 3, 4), strides=2, dilations=(2, 1)),
]
PRODUCTS = [
    Call("matmul", floats(2, 3, 4), floats(4, 5)),
    Call("matmul", floats(2, 1, 3, 4), floats(3, 4, 5)),
    Call("matmul", floats(4), floats(2, 4, 5)),
    Call("matmul", floats(70, 37), floats(37, 51)),
    Call("einsum", "bij,jk,bii->k", floats(2, 3, 3), MATRIX, floats(2, 3, 3)),
    Call("tensordot", BLOCK, floats(4, 3, 5)),
    Call("vecdot", BLOCK, floats(4, 3)),
    Call("attention", floats(2, 9, 3), floats(2, 9, 3), floats(2, 9, 2), causal=True),
    Call("attention", floats(2, 5, 3), floats(2, 7, 3), floats(2, 7, 4), mask=MASK, bias=floats(5, 7)),
    Call("attention", floats(2, 3, 37, 16), floats(2, 3, 70, 16), floats(2, 3, 70, 16), scale=0.7),
]
CONVS = [
    Call("conv1d", SEQUENCE, floats(3, 4, 5), padding="causal", dilations=2),
    Call("conv1d", SEQUENCE, floats(4, 2, 6), strides=3, padding="same", groups=2),
    Call("conv2d", IMAGE, floats(3, 2, 4, 5), padding="same"),
    Call("conv2d", IMAGE, floats(2, 3, 4, 2), strides=(3, 2)),
    Call("conv2d", IMAGE, floats(2, 3, 4, 2), strides=(2, 1), dilations=2),
    Call("conv2d", IMAGE, floats(3, 3, 4, 3), strides=2, dilations=(3, 1), padding=((2, 0), (1, 3))),
    Call("conv2d", IMAGE, floats(1, 1, 4, 3)),
    Call("conv2d", IMAGE, floats(1, 1, 4, 3), strides=3),
    Call("conv2d", IMAGE, floats(9, 8, 4, 3)),
    Call("conv2d", IMAGE, floats(3, 3, 2, 6), padding="same", groups=2),
    Call("conv2d", IMAGE, floats(3, 3, 1, 8), strides=2, groups=4),
    Call("conv2d", floats(2, 12, 12, 1), floats(5, 5, 1, 8)),
    Call("conv2d", LARGE_IMAGE, floats(3, 3, 19, 35), padding="same"),
    Call("conv2d", LARGE_IMAGE, floats(3, 3, 19, 16), strides=2, padding="same"),
    Call("conv3d", VOLUME, floats(2, 3, 2, 2, 3)),
    Call("conv3d", VOLUME, floats(3, 2, 2, 2, 3), strides=(2, 1, 2), dilations=(1, 2, 1), padding="same"),
    Call("conv1d_transpose", SEQUENCE, floats(4, 3, 4), strides=3),
    Call("conv2d_transpose", IMAGE, floats(3, 3, 2, 4), strides=2, padding="same"),
    Call("conv2d_transpose", IMAGE, floats(2, 4, 3, 4), strides=(3, 2)),
    Call("conv2d_transpose", IMAGE, floats(3, 2, 3, 4), dilations=2),
    Call("conv3d_transpose", VOLUME, floats(2, 3, 2, 3, 2), strides=(2, 2, 1), padding="same"),
    Call("depthwise_conv1d", SEQUENCE, floats(3, 4, 2), strides=2, padding="same"),
    Call("depthwise_conv2d", IMAGE, floats(2, 2, 4, 2), strides=(2, 3), dilations=(2, 1)),
    Call("depthwise_conv2d", LARGE_IMAGE, floats(3, 3, 19, 1), padding="same"),
    Call("depthwise_conv2d", LARGE_IMAGE, floats(5, 5, 19, 1), strides=2, padding="same"),
    Call("depthwise_conv3d", VOLUME, floats(2, 2, 3, 2, 2), strides=(2, 1, 1)),
]
POOLS = [
    *each("max_pool1d average_pool1d", SEQUENCE, 3, strides=2, padding="same"),
    *each("max_pool2d average_pool2d", LARGE_IMAGE, 2),
    *each("max_pool2d average_pool2d", IMAGE, (2, 3)),
    *each("max_pool2d average_pool2d", IMAGE, 3, strides=2, padding="same"),
    *each("max_pool2d average_pool2d", IMAGE, 2, strides=(3, 1)),
    *each("max_pool3d average_pool3d", VOLUME, 2, strides=(2, 1, 2), padding="same"),
    Call("average_pool2d", IMAGE, 3, strides=1, padding="same", count_padding=True),
]
LOOPS = [
    *(Call("lstm", floats(5, 3, 4), floats(4, 24), floats(6, 24), reverse=x) for x in (False, True)),
    Call("nested_scans", floats(3, 2, 2), floats(2, 2)),
    *(Call("branch", floats(3), floats(3), limit) for limit in (-9, 9)),
]


class Loops:
    """Written once, for any library's `scan(step, carries, items, reverse)` and `cond(test, yes, no)`."""

    def __init__(self, xp, sigmoid, scan, cond):
        self.xp, self.sigmoid, self.scan, self.cond = xp, sigmoid, scan, cond

    def lstm(self, x, kernel, recurrent, reverse):
        def step(carries, items):
            sums = items[0] @ kernel + carries[0] @ recurrent
            enter, forget, new, leave = self.xp.unstack(self.xp.reshape(sums, (-1, 4, 6)), axis=1)
            cell = self.sigmoid(forget) * carries[1] + self.sigmoid(enter) * self.xp.tanh(new)
            state = self.sigmoid(leave) * self.xp.tanh(cell)
            return [state, cell], [state]

        carries, stacked = self.scan(step, [self.xp.zeros((3, 6), x.dtype)] * 2, [x], reverse=reverse)
        return [*carries, *stacked]

    def nested_scans(self, x, weights):
        def inner(carries, items):
            return [self.xp.tanh(carries[0] @ weights + items[0])], []

        def outer(carries, items):
            (last,), _ = self.scan(inner, carries, [x * items[0]])
            return [self.xp.sin(last)], [last]

        return self.scan(outer, [x[0]], [x])[1]

    def branch(self, x, y, limit):
        return self.cond(self.xp.sum(x) > limit, lambda: [x * y], lambda: [self.xp.sin(x)])


def _labelled(calls):
    seen = Counter()
    for call in calls:
        seen[call.name] += 1
        yield f"{call.name}-{seen[call.name]}", call


HEAVY = [*PRODUCTS, *CONVS, *POOLS, *LOOPS]
CALLS = dict(_labelled([*ELEMENTWISE, *REDUCTIONS, *MOVEMENT, *SAMPLING, *HEAVY]))
