"""Winograd's three transforms in kernel IR: of a tile of the image, of the weights, and back to a tile."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import TypeAlias

import numpy as np

from kernlet.compiler.ir.nodes import Index, Value
from kernlet.compiler.launch import Columns, Matrix, divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import Array, Shape
from kernlet.graph.extents import is_same
from kernlet.graph.winograd import Side, Tiling, transforms

# The transforms mix a tile's pixels, and count on them to cancel again. NaN, infinity and a fill value such
# as -9999 do not, and would spread past their window. Each pixel's sum of squared outputs gives them away.
LARGEST_SQUARES = 2.0**64
LARGEST_CONTRAST = 2.0**20  # of two pixels' sums. The fainter's outputs then have 10 bits fewer

# Takes the sums for some channels of a tile's pixel, at that row and column of it.
Keeper: TypeAlias = Callable[["Tile", Index, Index, Columns, Value], None]


def spread(k: SimdBuilder, matrix: Array, values: Sequence[Value]) -> list[Value]:
    """The rows for two opposite points share their even terms, and their odd ones but for the sign."""
    if len(matrix) == 1:
        return list(values)
    results = [k.combined(matrix[0], values)]
    for row in matrix[1:-1:2]:
        even, odd = (k.combined(row[start::2], values[start::2]) for start in (0, 1))
        results += even + odd, even - odd
    return [*results, k.combined(matrix[-1], values)]


def gathered(k: SimdBuilder, matrix: Array, values: Sequence[Value]) -> list[Value]:
    """An even row takes the sum of each two opposite points, and an odd one their difference."""
    if len(values) == 1:
        return list(values)
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    merged = [[values[0], *(a - b if odd else a + b for a, b in pairs), values[-1]] for odd in (False, True)]
    return [
        k.combined(np.array([row[0], *row[1:-1:2], row[-1]]), merged[number % 2])
        for number, row in enumerate(matrix)
    ]


def both_ways(
    k: SimdBuilder,
    transform: Callable[[SimdBuilder, Array, Sequence[Value]], list[Value]],
    matrices: Sequence[Array],
    load: Callable[[int, int], Value],
) -> Iterator[Value]:
    """Down the columns and then along the rows, in registers."""
    down, across = matrices
    halfway = [transform(k, down, [load(y, x) for y in range(down.shape[1])]) for x in range(across.shape[1])]
    return (x for row in zip(*halfway, strict=True) for x in transform(k, across, row))


def pack_points(target: Target, tiling: Tiling, weights: View, output: View) -> Launch:
    """From a conv's weights to panels for each point. Sizes are arguments, so that convs share the kernel."""
    k = SimdBuilder("pack_points", target)
    source, result = k.bind(weights), k.bind(output, "write")
    panels, depth, width, columns = map(k.extent, (*output.shape[1:], weights.shape[-1]))
    *strides, column_stride = weights.strides
    y_stride, x_stride, depth_stride = map(k.extent, strides)

    with k.loop(depth) as step, k.loop(width // k.lanes) as vector:
        column = k.unit * width + vector * k.lanes
        first = step * depth_stride + column * column_stride

        def tap(y: int, x: int) -> Value:
            offset = first + y * y_stride + x * x_stride
            return k.load(source, offset, k.lanes, columns - column, column_stride)

        for point, value in enumerate(both_ways(k, spread, [transforms(x).weights for x in tiling], tap)):
            k.store(result, ((panels * point + k.unit) * depth + step) * width + vector * k.lanes, value)
    return k.launch(output.shape[1], output.size)


class Tile:
    """One of those that cover a conv's result. Both transforms go down its columns, then along its rows."""

    def __init__(self, k: SimdBuilder, tiling: Tiling, result: Shape, number: Value) -> None:
        self.k, (self.down, self.across), (images, self.height, self.width, self.channels) = k, tiling, result
        rows, columns = self.down.tiles(self.height), self.across.tiles(self.width)
        self._row, self._column = number // columns % rows, number % columns
        self.image = k.value(0) if is_same(images, 1) else number // columns // rows

    def y(self, step: Index) -> Value:
        return self.k.value(self.down.pixel(self._row, step))

    def x(self, step: Index) -> Value:
        return self.k.value(self.across.pixel(self._column, step))

    def inside(self) -> tuple[Index, Index]:
        """How many of its rows, and of its columns, lie inside the result."""

        def count(side: Side, first: Value, extent: int) -> Index:
            if is_same(extent % (side.outputs * side.dilation), 0):
                return side.outputs
            return self.k.minimum((extent + (side.dilation - 1) - first) // side.dilation, side.outputs)

        return count(self.down, self.y(0), self.height), count(self.across, self.x(0), self.width)

    def number(self, y: Index, x: Index) -> Value:
        """Of one of its pixels, as a row of the result."""
        line = self.image * self.height + self.y(y)
        self.k.assume_quotient(pixel := line * self.width + self.x(x), self.width, line)
        return pixel

    def _down_the_columns(
        self,
        transform: Callable[[Sequence[Value]], list[Value]],
        load: Callable[[Index, Index, Columns], Value],
        channels: int,
    ) -> Callable[[Index, Index, Columns], Value]:
        """Gives the way to load the results, which wait in scratch memory."""
        k, count = self.k, self.across.points
        if self.down.points == 1:
            return load
        pitch = divide_up(channels, k.lanes) * k.lanes
        start = k.reserve_scratch(self.down.points * count * pitch)
        with k.loop(count) as place:
            for (vector,) in k.vectors(channels):
                for row, value in enumerate(
                    transform([load(y, place, vector) for y in range(self.down.points)])
                ):
                    k.store(k.kernel.scratch, start + (place + row * count) * pitch + vector.first, value)
        return lambda y, x, vector: k.load(
            k.kernel.scratch, start + (y * count + x) * pitch + vector.first, k.lanes
        )

    def to_points(self, image: View, points: Matrix, row: Value, plane: Index, first: Index = 0) -> None:
        """The first point goes to that row, and each later one a `plane` of rows on.

        The image's channels start that far past those of its view.
        """
        k, source, count = self.k, self.k.bind(image), self.across.points
        images, rows, columns, channels = image.axes

        def pixel(y: Index, x: Index, vector: Columns) -> Value:
            line = self.image * images.stride + k.minimum(self.y(y), rows.extent - 1) * rows.stride
            offset = line + k.minimum(self.x(x), columns.extent - 1) * columns.stride
            return k.load(
                source,
                offset + (first + vector.first) * channels.stride,
                k.lanes,
                vector.width,
                channels.stride,
            )

        down = functools.partial(spread, k, transforms(self.down).inputs)
        load = self._down_the_columns(down, pixel, channels.extent)
        with k.loop(self.down.points) as y:
            for (vector,) in k.vectors(channels.extent):
                values = spread(k, transforms(self.across).inputs, [load(y, x, vector) for x in range(count)])
                for x, value in enumerate(values):
                    points.store(y * (plane * count) + plane * x + row, vector, value)

    def from_points(
        self, points: Matrix, row: Value, plane: Index, keep: Keeper, harmless: float = 0
    ) -> Value:
        """Gives whether a pixel with more than `harmless` squares may have drowned another."""
        k, across, (rows, columns) = self.k, self.across, self.inside()

        def point(y: Index, x: Index, vector: Columns) -> Value:
            return points.load(y * (plane * across.points) + plane * x + row, vector)

        down = functools.partial(gathered, k, transforms(self.down).outputs)
        load = self._down_the_columns(down, point, self.channels)
        faintest, strongest = k.variable(k.vector(LARGEST_SQUARES)), k.variable(k.vector(0))
        with k.loop(rows) as y:
            squares = [k.variable(k.vector(0)) for _ in range(across.outputs)]
            for (vector,) in k.vectors(self.channels):
                halfway = [load(y, x, vector) for x in range(across.points)]
                for x, value in enumerate(gathered(k, transforms(across).outputs, halfway)):
                    with k.when(columns > x) if isinstance(columns, Value) else nullcontext():
                        k.assign(squares[x], k.multiply_add(value, value, k.read(squares[x])))
                        keep(self, y, x, vector, value)
            for first in range(0, across.outputs, k.lanes):
                sums = k.lane_sums(list(map(k.read, squares[first : first + k.lanes])))  # 0 outside the image
                k.assign(strongest, k.maximum(k.read(strongest), sums))
                k.assign(faintest, k.select((sums > 0.0) & (sums < k.read(faintest)), sums, k.read(faintest)))
        most = k.across_lanes(k.maximum, k.read(strongest))
        rounds_worse = min(self.down.points, across.points) == 8
        contrast = LARGEST_CONTRAST / (16 if rounds_worse else 1)
        is_drowned = (most > k.read(faintest) * contrast) & (most > harmless)
        return k.any(is_drowned | k.binary("equal", most < LARGEST_SQUARES, False))
