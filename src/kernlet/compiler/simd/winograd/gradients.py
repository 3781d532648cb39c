"""Winograd's way to the gradient of a conv's weights: each point's sum over the tiles, then a transform."""

import math
from functools import partial

from kernlet.compiler.ir.nodes import Index, Value
from kernlet.compiler.launch import FLOAT_BYTES, Columns, flat_offset
from kernlet.compiler.simd.launch import SimdBuilder
from kernlet.compiler.simd.tiles import choose_tile
from kernlet.compiler.simd.weight_gradients import Block, Sums, clear
from kernlet.compiler.simd.winograd.transforms import (
    LARGEST_CONTRAST,
    LARGEST_SQUARES,
    Tile,
    both_ways,
    gathered,
    spread,
)
from kernlet.compiler.views import View
from kernlet.graph.winograd import WinogradWeightGradient, count_points, count_tiles, transforms

MOST_CHANNELS = 96  # on each side of a block
CHUNK_TILES = 32


def in_a_block(channels: int) -> int:
    """Blocks must not overlap, as only one of two might do its sums again."""
    return max(n for n in range(1, MOST_CHANNELS + 1) if channels % n == 0)


class PointSums(Sums):
    """A block has all the taps of some input channels."""

    def __init__(self, k: SimdBuilder, op: WinogradWeightGradient, image: View, gradient: View) -> None:
        self.op, self.image, self.shape = op, image, gradient.shape
        self.inputs, columns = (in_a_block(x.shape[-1]) for x in (image, gradient))
        self.taps, self.points, total = math.prod(op.window.size), count_points(op.tiling), image.shape[-1]
        super().__init__(k, gradient, Block(self.taps * self.inputs, columns), total // self.inputs)
        self.first_input = self.row_block * self.inputs
        self.terms, self.chunk, self.plane = count_tiles(op.tiling, self.shape), CHUNK_TILES, CHUNK_TILES | 1
        self.left, self.right = (self.matrix(self.points * self.plane, x) for x in (self.inputs, columns))
        self.by_point = self.zeros(self.points * (self.inputs | 1), columns)

    def place_of(self, row: Value) -> Value:
        return row // self.inputs * self.image.shape[-1] + self.first_input + row % self.inputs

    def _tile(self, number: Value) -> Tile:
        return Tile(self.k, self.op.tiling, self.shape, number)

    def add(self, first: Value, count: Value) -> None:
        k, image = self.k, self.image.narrow(3, 0, self.inputs)
        with k.loop(count) as step:
            tile = self._tile(first + step)
            tile.to_points(image, self.left, step, self.plane, self.first_input)
            for (vector,) in k.vectors(self.columns):
                matrices = [transforms(side).outputs.T for side in self.op.tiling]
                for point, x in enumerate(
                    both_ways(k, spread, matrices, partial(self._inside, tile, vector))
                ):
                    self.right.store(step + point * self.plane, self.whole(vector.first), x)

        shape = choose_tile(k.target, [self.inputs], FLOAT_BYTES, self.chunk, self.columns, 0, False)
        with k.loop(self.points) as number:
            top, width = number * self.plane, shape.vectors * k.lanes
            self.multiply(
                shape,
                count,
                lambda step, row: self.splat(self.left, top + step, row),
                lambda step, panel, column: self.right.load(top + step, self.whole(panel * width + column)),
                self.inputs,
                lambda row, vector, x: self.add_to(
                    self.by_point, number * (self.inputs | 1) + row, vector, x
                ),
            )

    def _inside(self, tile: Tile, vector: Columns, *steps: int) -> Value:
        """The gradient at that row and column of a tile, or 0 past the image's edge."""
        k, pairs = self.k, list(zip(tile.inside(), steps, strict=True))
        y, x = (k.minimum(count - 1, step) if isinstance(count, Value) else step for count, step in pairs)
        value = self.gradient_at(tile.number(y, x), vector)
        for count, step in pairs:
            if isinstance(count, Value):
                value = k.select(k.splat(k.convert(count, "i32"), k.lanes) > step, value, 0.0)
        return value

    def add_all(self, start: Value, stop: Value) -> None:
        """Points far larger than the sums that they give have drowned those, as a masked fill value would."""
        super().add_all(start, stop)
        k, across = self.k, self.op.tiling[1].points
        before, after = k.variable(k.vector(0)), k.variable(k.vector(0))
        with k.loop(self.inputs) as row:
            for (vector,) in k.vectors(self.columns):
                whole = self.whole(vector.first)

                def point(y: int, x: int, whole: Columns = whole) -> Value:
                    value = self.by_point.load(row + (y * across + x) * (self.inputs | 1), whole)
                    k.assign(before, k.multiply_add(value, value, k.read(before)))
                    return value

                matrices = [transforms(side).weights.T for side in self.op.tiling]
                for tap, total in enumerate(both_ways(k, gathered, matrices, point)):
                    self.sums.store(row + tap * self.inputs, whole, total)
                    k.assign(after, k.multiply_add(total, total, k.read(after)))
        given, left = (k.across_lanes(k.maximum, k.read(x)) for x in (before, after))
        is_sound = (given <= left * LARGEST_CONTRAST) & (given < LARGEST_SQUARES)
        with k.when(k.any(k.binary("equal", is_sound, False))):
            self._add_plainly(start, stop)

    def _add_plainly(self, start: Value, stop: Value) -> None:
        k, patches = self.k, self.image.patches(self.op.window)
        image = k.bind(patches)
        clear(k, self.sums, self.rows, self.columns)
        with k.loop(stop, start=start) as number:
            rows, columns = (tile := self._tile(number)).inside()
            with k.loop(rows) as y, k.loop(columns) as x, k.loop(self.rows) as row:
                place: Index = flat_offset(k, pixel := tile.number(y, x), patches.axes[:3])
                value = k.load(
                    image, place + flat_offset(k, self.place_of(row), patches.axes[3:]), k.lanes, stride=0
                )
                for (vector,) in k.vectors(self.columns):
                    self.add_to(self.sums, row, vector, value * self.gradient_at(pixel, vector))
