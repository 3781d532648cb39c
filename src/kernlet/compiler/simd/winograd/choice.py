"""Which convs take Winograd's way, and with what tiles, from a model of what each would cost."""

import itertools
import math
from typing import NamedTuple

from kernlet.compiler.launch import FLOAT_BYTES, divide_up
from kernlet.compiler.simd.launch import FEWEST_UNITS
from kernlet.compiler.simd.tiles import is_narrow
from kernlet.compiler.simd.weight_gradients import in_parts
from kernlet.compiler.simd.winograd.gradients import CHUNK_TILES, in_a_block
from kernlet.compiler.target import Target
from kernlet.graph.core import FLOAT32, Graph, Node
from kernlet.graph.extents import is_symbolic, named, substitute, typical
from kernlet.graph.parameters import is_fixed, weight_of
from kernlet.graph.products import Conv, MatMul, WeightGradient, Window
from kernlet.graph.winograd import (
    PAIRS,
    FromPoints,
    Side,
    Tiling,
    ToPoints,
    WeightPoints,
    WinogradConv,
    WinogradWeightGradient,
    count_points,
    count_tiles,
)

# Costs are in cycles. A core does two vectors of multiply-adds in one.
TRANSFORM_COST = 3.2  # of a vector of points
NEAR_COST, FAR_COST = 0.2, 0.8  # to write a float of them and read it again, in the level 2 cache or beyond
WEIGHT_COST = 0.8  # to fetch a float from memory, which the arithmetic hides only in part
IDLE_STEPS = 4  # that starting and storing a register tile add to its depth
LEAST_GAIN = 1.15

FUSED_CACHES = 5  # level 2s that a fused kernel's weights may fill, as it reads them all for each few tiles
FEWEST_FUSED_TILES = 24
PART_TILES = 64  # pay for the last transform of a gradient
SHORTEST_FREE_SIDE = 96
MOST_GROWTH = 4  # of larger weights
MOST_POINTS = 48  # 8 x 8 lose the most digits, so they are kept for large windows


class _Way(NamedTuple):
    tiling: Tiling
    is_fused: bool


def use_winograd(graph: Graph, target: Target, *, may_fail: bool) -> Graph:
    """A fused kernel does a doubtful tile again the plain way. Three separate ones can only fail the run."""

    def rule(node: Node, original: Node) -> Node:
        if type(node.op) is WeightGradient and not may_fail:
            return _gradient_by_points(target, node.op, node)
        if type(node.op) is not Conv or node.op.window.strides != (1, 1) or node.dtype != FLOAT32:
            return node
        image, weights = node.inputs
        if not (node.size and weights.size) or is_symbolic(*weights.shape):
            return node
        match _best_way(target, node, may_fail and is_fixed(weights)):
            case _Way(tiling, True) if not may_fail:
                return WinogradConv(node.op.window, tiling)(image, weights)
            case _Way(tiling, False) if may_fail:
                points = ToPoints(tiling, node.shape)(image), weight_of(WeightPoints(tiling)(weights))()
                return FromPoints(tiling, node.shape)(MatMul()(*points))
        return node

    return graph.rewrite(rule)


def _likely(extent: int) -> int:
    """The code serves later sizes too, so a tiny first call, such as a warm-up, must not decide."""
    if not is_symbolic(extent):
        return extent
    return int(substitute(extent, lambda name: max(typical(named(name)), SHORTEST_FREE_SIDE)))


def _sides(size: int, dilation: int) -> list[Side]:
    return [Side(size, n - size + 1, dilation) for n in PAIRS if n > size] if size > 1 else [Side(1, 1)]


def _tilings(window: Window) -> list[Tiling]:
    most = max(MOST_POINTS, MOST_GROWTH * math.prod(window.size))
    down, across = map(_sides, window.size, window.dilations)
    return [x for x in itertools.product(down, across) if 1 < count_points(x) <= most]


def _best_way(target: Target, conv: Node, may_fail: bool) -> _Way | None:
    assert isinstance(conv.op, Conv)
    window, (inputs, outputs) = conv.op.window, conv.inputs[1].shape[2:]
    shape = typical(conv.shape[0]), *map(_likely, conv.shape[1:3])
    taps, vectors = math.prod(window.size), [divide_up(x, target.lanes) for x in (inputs, outputs)]

    def product(rows: int, depth: int) -> float:
        arithmetic, fetching = rows * (depth + IDLE_STEPS) * vectors[1] / 2, depth * outputs * WEIGHT_COST
        return max(arithmetic, fetching) + min(arithmetic, fetching) / 4

    def cost(way: _Way) -> float:
        points, tiles = count_points(way.tiling), count_tiles(way.tiling, shape)
        if way.is_fused:
            fits = points * inputs * outputs * FLOAT_BYTES <= FUSED_CACHES * target.level2_bytes
            fits &= tiles >= FEWEST_FUSED_TILES
        else:
            fits = may_fail and points <= MOST_GROWTH * taps
        if not fits:
            return math.inf
        floats = 0 if way.is_fused else points * tiles * (inputs + outputs)
        traffic = floats * (NEAR_COST if floats * FLOAT_BYTES <= target.level2_bytes else FAR_COST)
        return points * (product(tiles, inputs) + tiles * sum(vectors) * TRANSFORM_COST) + traffic

    best = min((_Way(x, y) for x in _tilings(window) for y in (True, False)), key=cost, default=None)
    plain = product(math.prod(shape[:3]), taps * inputs)
    plain *= outputs / target.lanes if is_narrow(target, inputs, taps * inputs, outputs) else 1
    return best if best and cost(best) * LEAST_GAIN < plain else None


def _gradient_by_points(target: Target, op: WeightGradient, node: Node) -> Node:
    if op.is_depthwise or op.window.strides != (1, 1):
        return node
    image, gradient = node.inputs
    inputs, outputs, shape = image.shape[-1], gradient.shape[-1], tuple(map(typical, gradient.shape))
    blocks = [x // in_a_block(x) for x in (inputs, outputs)]
    vectors = [
        divide_up(in_a_block(x), target.lanes) * n for x, n in zip((inputs, outputs), blocks, strict=True)
    ]
    product = inputs * vectors[1] / 2

    def parts(tiling: Tiling) -> int:
        return max(min(FEWEST_UNITS // math.prod(blocks), count_tiles(tiling, shape) // PART_TILES), 1)

    def cost(tiling: Tiling) -> float:
        spreading = (vectors[0] * blocks[1] + vectors[1] * blocks[0]) * TRANSFORM_COST
        by_tile = product * (1 + IDLE_STEPS / CHUNK_TILES) + spreading
        return count_points(tiling) * (
            count_tiles(tiling, shape) * by_tile + parts(tiling) * 2 * product * TRANSFORM_COST
        )

    best = min(_tilings(op.window), key=cost, default=None)
    if (
        not best
        or cost(best) * LEAST_GAIN
        >= math.prod((*shape[:3], *op.window.size, inputs)) * divide_up(outputs, target.lanes) / 2
    ):
        return node
    return in_parts(WinogradWeightGradient(op.window, False, tiling=best), node, parts(best))
