"""Large 3x3 convs with fewer multiplications: when that pays, and the schedules of its two transforms."""

import functools
import math
import operator
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.nodes import Memory, Type, Value
from kernlet.compiler.launch import Matrix, divide_up, flat_offset
from kernlet.compiler.passes.simplification import simplify
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder, work_per_vector
from kernlet.compiler.target import Target
from kernlet.compiler.views import View, merge
from kernlet.graph.core import FLOAT32, Array, Graph, Node
from kernlet.graph.extents import lowest, typical
from kernlet.graph.movement import Pad
from kernlet.graph.parameters import is_fixed, weight_of
from kernlet.graph.products import Conv, MatMul, Window
from kernlet.graph.winograd import PAIRS, FromPoints, ToPoints, WeightPoints, transforms

# Costs are in cycles, for each float. A core does two vectors of multiply-adds in one.
POINT_COST = 1.3  # to transform it, write it and read it again
WEIGHT_COST = 0.65  # to fetch it from memory, which the arithmetic hides only in part
FEWEST_CHANNELS = 32
LEAST_GAIN = 1.1
# The transforms mix a tile's pixels, and count on them to cancel again. NaN, infinity and a fill value such
# as 1e9 do not, and would spread past their window. The sum of the tile's squared outputs gives them away.
LARGEST_SQUARES = 2.0**64
# The most that it may be both in itself and over one pixel's, whose error is then 2^14 roundings, or 0.1%.
LARGEST_CONTRAST = 2.0**28


def use_winograd(graph: Graph, target: Target) -> Graph:
    def rule(node: Node, original: Node) -> Node:
        if node.op != Conv(Window((3, 3))) or node.dtype != FLOAT32 or not node.size:
            return node
        image, weights = node.inputs
        if not is_fixed(weights) or not (side := _best_side(target, node)):
            return node
        back, points = FromPoints(side, *node.shape[1:3]), weight_of(WeightPoints(side)(weights))()
        overhang = [tiles * side - extent for tiles, extent in zip(back.tiles, node.shape[1:3], strict=True)]
        padded = simplify(Pad(((0, 0), *((0, extra) for extra in overhang), (0, 0)))(image))
        return back(MatMul()(ToPoints(side)(padded), points))

    return graph.rewrite(rule)


def _best_side(target: Target, conv: Node) -> int | None:
    (images, height, width, outputs), inputs = map(typical, conv.shape), typical(conv.inputs[0].shape[-1])

    def product(count: int, rows: int) -> float:
        arithmetic, fetching = rows / (2 * target.lanes), WEIGHT_COST
        return count * inputs * outputs * (max(arithmetic, fetching) + min(arithmetic, fetching) / 4)

    def cost(side: int) -> float:
        points, tiles = (side + 2) ** 2, images * divide_up(height, side) * divide_up(width, side)
        return product(points, tiles) + points * tiles * (inputs + outputs) * POINT_COST

    side = min(PAIRS, key=cost)
    pays = cost(side) * LEAST_GAIN < product(9, images * height * width)
    return side if pays and min(inputs, outputs) >= FEWEST_CHANNELS else None


def _combined(k: SimdBuilder, weights: Array, values: Sequence[Value]) -> Value:
    terms = sorted(
        ((w, x) for w, x in zip(weights.tolist(), values, strict=True) if w), key=lambda x: x[0] != 1
    )
    total = terms[0][1] if terms[0][0] == 1 else terms[0][1] * terms[0][0]
    for weight, value in terms[1:]:
        total = k.multiply_add(value, weight, total)
    return total


def _spread(k: SimdBuilder, matrix: Array, values: Sequence[Value]) -> list[Value]:
    """The rows for two opposite points share their even terms, and their odd ones but for the sign."""
    results = [_combined(k, matrix[0], values)]
    for row in matrix[1:-1:2]:
        even, odd = (_combined(k, row[start::2], values[start::2]) for start in (0, 1))
        results += even + odd, even - odd
    return [*results, _combined(k, matrix[-1], values)]


def _gathered(k: SimdBuilder, matrix: Array, values: Sequence[Value]) -> list[Value]:
    """An even row takes the sum of each two opposite points, and an odd one their difference."""
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    merged = [[values[0], *(a - b if odd else a + b for a, b in pairs), values[-1]] for odd in (False, True)]
    return [
        _combined(k, np.array([row[0], *row[1:-1:2], row[-1]]), merged[number % 2])
        for number, row in enumerate(matrix)
    ]


def to_points(target: Target, node: Node, image: View, output: View) -> Launch:
    k = SimdBuilder("to_points", target)
    assert isinstance(node.op, ToPoints)
    (points, tiles, channels), matrix = output.shape, transforms(node.op.side).inputs
    *tile_axes, down, across, channel = image.patches(node.op.window).axes
    source, result = k.bind(image), Matrix.bind(k, output, channels, "write")
    work, plane, count = output.size * 12 // k.lanes, k.extent(tiles), math.isqrt(points)
    k.reserve_scratch(points * k.lanes)

    units, start, stop = k.unit_items(tiles, work)
    with k.loop(stop, start=start) as tile:
        for (vector,) in k.vectors(channels):
            first = flat_offset(k, tile, merge(tile_axes)) + vector.first * channel.stride
            for x in range(count):
                offsets = (first + (y * down.stride + x * across.stride) for y in range(count))
                column = [k.load(source, offset, k.lanes, vector.width, channel.stride) for offset in offsets]
                for y, value in enumerate(_spread(k, matrix, column)):
                    k.store(k.kernel.scratch, (y * count + x) * k.lanes, value)
            with k.loop(count) as line:
                row = [k.load(k.kernel.scratch, (line * count + x) * k.lanes, k.lanes) for x in range(count)]
                for x, value in enumerate(_spread(k, matrix, row)):
                    place = line * (plane * count) + plane * x + tile
                    # There are more streams than the hardware can follow.
                    k.prefetch(result.memory, result.offset(place + 1, vector.first))
                    result.store(place, vector, value)
    return k.launch(units, work, [node])


@dataclass(frozen=True)
class _Outliers:
    """Sums the squared outputs of each pixel in a tile, to see whether some have drowned the others."""

    k: SimdBuilder
    error: Memory
    slots: range  # a vector of the scratch for each pixel

    def clear(self) -> None:
        for slot in self.slots:
            self.k.store(self.k.kernel.scratch, slot * self.k.lanes, self.k.vector(0))

    def add(self, pixel: Value, value: Value) -> None:
        k, at = self.k, (pixel + self.slots.start) * self.k.lanes
        k.store(k.kernel.scratch, at, k.multiply_add(value, value, k.load(k.kernel.scratch, at, k.lanes)))

    def report(self) -> None:
        k = self.k
        sums = [k.load(k.kernel.scratch, slot * k.lanes, k.lanes) for slot in self.slots]
        total = k.across_lanes(operator.add, functools.reduce(operator.add, sums))
        is_nan = k.binary("not_equal", total, total)
        with k.when(k.extract((total > LARGEST_CONTRAST) | is_nan, 0)):
            is_bad = (total > LARGEST_SQUARES) | is_nan
            for squares in (k.across_lanes(operator.add, x) for x in sums):  # 0 outside the image
                is_bad |= (squares > 0) & (total > squares * LARGEST_CONTRAST)
            with k.when(k.extract(is_bad, 0)):
                k.store(self.error, 0, k.value(1, Type("i32")))


def from_points(
    target: Target, group: Group, views: Mapping[Node, View], output: View, error: View
) -> Launch:
    """It sets the error word where its result cannot be trusted."""
    k = SimdBuilder("from_points", target)
    epilogue = Epilogue(k, group, views)
    op, (products,) = epilogue.anchor.op, epilogue.anchor.inputs
    assert isinstance(op, FromPoints)
    (points, tiles, channels), (down, across), matrix = products.shape, op.tiles, transforms(op.side).outputs
    source, result = Matrix.bind(k, views[products], channels), Matrix.bind(k, output, channels, "write")
    work = (products.size * 8 + output.size * work_per_vector(group)) // k.lanes
    plane, count = k.extent(tiles), math.isqrt(points)
    k.reserve_scratch((op.side * count + op.side**2) * k.lanes)
    outliers = _Outliers(k, k.bind(error, "shared"), range(op.side * count, op.side * (count + op.side)))

    units, start, stop = k.unit_items(tiles, work)
    with k.loop(stop, start=start) as tile:
        line = tile // across
        top, left = line % down * op.side, tile % across * op.side
        outliers.clear()
        for (vector,) in k.vectors(channels):
            with k.loop(count) as place:
                column = [
                    source.load(place * plane + plane * (y * count) + tile, vector) for y in range(count)
                ]
                for y, value in enumerate(_gathered(k, matrix, column)):
                    k.store(k.kernel.scratch, (y * count + place) * k.lanes, value)
            with k.loop(k.minimum(op.height - top, op.side) if op.height % op.side else op.side) as place:
                row = [k.load(k.kernel.scratch, (place * count + x) * k.lanes, k.lanes) for x in range(count)]
                pixel_row = line // down * op.height + top + place
                for x, value in enumerate(_gathered(k, matrix, row)):
                    may_overhang = x and lowest(op.width - (across - 1) * op.side - x) < 1
                    with k.when(left + x < op.width) if may_overhang else nullcontext():
                        outliers.add(place * op.side + x, value)
                        pixel = pixel_row * op.width + left + x
                        result.store(pixel, vector, epilogue.apply(pixel, vector, value))
        outliers.report()
    return k.launch(units, work, group.members())
