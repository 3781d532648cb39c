"""The gradients of weights: sums over all the pixels, or rows, of a batch.

A unit keeps one block of the sums in scratch memory, and passes its pixels by them a chunk at a time.
Where there are few blocks, the pixels are cut into parts too, and a reduction adds those.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.nodes import Index, Value
from kernlet.compiler.launch import FLOAT_BYTES, Columns, Matrix, divide_up, flat_offset, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, UNIT_WORK, SimdBuilder, work_per_vector
from kernlet.compiler.simd.tiles import SUMS_SHARE, Tile, choose_tile
from kernlet.compiler.target import Target
from kernlet.compiler.views import Axis, View, merge
from kernlet.graph.building import reshaped
from kernlet.graph.core import Graph, Node
from kernlet.graph.counting import flops
from kernlet.graph.products import WeightGradient
from kernlet.graph.reduction import Reduce

MOST_ROWS, MOST_COLUMNS = 384, 512  # of a block
FEWEST_ROWS = 48
PART_PIXELS = 256  # fewer do not pay for adding the parts
CHUNK_PIXELS = 192  # a tile reads a cache line for each, and those stay in level 1
FEWEST_PIXELS = 32
UNROLL = 4


class Block(NamedTuple):
    rows: int
    columns: int


def _largest_block(target: Target, columns: int) -> Block:
    width = _even_share(columns, MOST_COLUMNS)
    return Block(min(MOST_ROWS, target.level2_bytes // 2 // (width * FLOAT_BYTES) + 1), width)


def _even_share(count: int, most: int) -> int:
    return divide_up(count, divide_up(count, most))


def cut_into_parts(graph: Graph, target: Target) -> Graph:
    """The shape alone decides, so that any number of threads gives the same sums."""

    def rule(node: Node, original: Node) -> Node:
        if type(node.op) is not WeightGradient:
            return node
        (rows, columns), pixels = node.shape, usual(math.prod(node.inputs[1].shape[:-1]))
        most = _largest_block(target, columns)
        blocks = divide_up(rows, most.rows) * divide_up(columns, most.columns)
        affordable = min(pixels // PART_PIXELS, pixels * node.size // (target.lanes * UNIT_WORK))
        return in_parts(node.op, node, min(affordable, FEWEST_UNITS // blocks))

    return graph.rewrite(rule)


def in_parts(op: WeightGradient, node: Node, parts: int) -> Node:
    if parts < 2:
        return op(*node.inputs)
    sums = reshaped(replace(op, parts=parts)(*node.inputs), (parts, *node.shape))
    return reshaped(Reduce("add", 0)(sums), node.shape)


class Sums(ABC):
    """A unit's block of them. The last block along each axis moves back to fit, so that all have one size."""

    terms: int  # pixels, or tiles of them, in the whole batch
    chunk: int  # of those

    def __init__(self, k: SimdBuilder, gradient: View, block: Block, row_blocks: int) -> None:
        self.k, (self.rows, self.columns), total = k, block, gradient.shape[-1]
        self.gradient, self.sums = Matrix.bind(k, gradient, total), self.zeros(*block)
        column_blocks = divide_up(total, self.columns)
        self.blocks, self.row_block = row_blocks * column_blocks, k.unit // column_blocks % row_blocks
        self.first_column = k.minimum(k.unit % column_blocks * self.columns, total - self.columns)

    @abstractmethod
    def add(self, first: Value, count: Value) -> None:
        """The terms of one chunk."""

    @abstractmethod
    def place_of(self, row: Value) -> Value:
        """Which row of the weights that one of the block is."""

    def add_all(self, start: Value, stop: Value) -> None:
        k = self.k
        with k.loop((k.maximum(stop - start, 0) + (self.chunk - 1)) // self.chunk) as number:
            first = start + number * self.chunk
            self.add(first, k.minimum(stop - first, self.chunk))

    def matrix(self, rows: int, columns: int) -> Matrix:
        """In scratch memory, with whole vectors in a row."""
        pitch = divide_up(columns, self.k.lanes) * self.k.lanes
        return Matrix.bind(self.k, self.k.in_scratch((rows, pitch)), pitch, "write")

    def zeros(self, rows: int, columns: int) -> Matrix:
        clear(self.k, matrix := self.matrix(rows, columns), rows, columns)
        return matrix

    def whole(self, first: Index) -> Columns:
        return Columns(first, self.k.lanes)

    def gradient_at(self, pixel: Value, vector: Columns) -> Value:
        return self.gradient.load(pixel, Columns(self.first_column + vector.first, vector.width))

    def add_to(self, sums: Matrix, row: Index, vector: Columns, value: Value) -> None:
        sums.store(row, whole := self.whole(vector.first), sums.load(row, whole) + value)

    def multiply(
        self,
        tile: Tile,
        count: Value,
        left: Callable[[Value, Index], Value],
        right: Callable[[Value, Value, int], Value],
        rows: int,
        keep: Callable[[Index, Columns, Value], None],
    ) -> None:
        """The sums of `left(step, row) * right(step, panel, column)` over so many steps, tile by tile."""
        k, width = self.k, tile.vectors * self.k.lanes

        def row_of_tiles(top: Index, height: int) -> None:
            with k.loop(divide_up(self.columns, width)) as panel:
                for vectors in k.panel_vectors(panel, width, self.columns):
                    sums = {(row, x): k.variable(k.vector(0)) for row in range(height) for x in vectors}
                    for step in _unrolled(k, count):
                        rights = [right(step, panel, place * k.lanes) for place in range(len(vectors))]
                        for row in range(height):
                            value = left(step, top + row)
                            for total, factor in zip((sums[row, x] for x in vectors), rights, strict=True):
                                k.assign(total, k.multiply_add(value, factor, k.read(total)))
                    for (row, vector), total in sums.items():
                        keep(top + row, vector, k.read(total))

        with k.loop(rows // tile.rows) as number:
            row_of_tiles(number * tile.rows, tile.rows)
        if remainder := rows % tile.rows:
            row_of_tiles(rows - remainder, remainder)

    def splat(self, matrix: Matrix, row: Index, column: Index) -> Value:
        return self.k.load(matrix.memory, matrix.offset(row, column), self.k.lanes, stride=0)


def clear(k: SimdBuilder, matrix: Matrix, rows: int, columns: int) -> None:
    with k.loop(rows) as row, k.loop(divide_up(columns, k.lanes)) as position:
        matrix.store(row, Columns(position * k.lanes, k.lanes), k.vector(0))


def _unrolled(k: SimdBuilder, count: Value) -> Iterator[Value]:
    """Given separate products and sums to interleave, LLVM runs out of registers."""
    unroll = UNROLL if k.target.fused_multiply_add else 1
    with k.loop(count // unroll) as turn:
        yield from (turn * unroll + step for step in range(unroll))
    if unroll > 1:
        with k.loop(count, start=count // unroll * unroll) as step:
            yield step


class ProductSums(Sums):
    """Both sides of a chunk are copied first, as their own rows often compete for a few sets of the cache."""

    def __init__(self, k: SimdBuilder, op: WeightGradient, image: View, gradient: View) -> None:
        # A patch is some runs of evenly spaced values. A block has whole runs, or a piece of one.
        patches, most = image.patches(op.window), _largest_block(k.target, gradient.shape[-1])
        self.image, self.pixel_axes = k.bind(patches), merge(patches.axes[:3])
        *self.run_axes, (length, self.stride) = merge(patches.axes[3:]) or [Axis(1, 0)]
        runs = math.prod(x.extent for x in self.run_axes)
        rows = min(most.rows, max(divide_up(runs * length * op.parts, FEWEST_UNITS), FEWEST_ROWS))
        self.runs = max(n for n in range(1, max(rows // length, 1) + 1) if runs % n == 0)
        self.piece = _even_share(length, rows)
        pieces = divide_up(length, self.piece)
        super().__init__(k, gradient, Block(self.runs * self.piece, most.columns), runs // self.runs * pieces)
        self.first_run = self.row_block // pieces * self.runs
        self.first_value = k.minimum(self.row_block % pieces * self.piece, length - self.piece)
        self.first_row, self.terms = self.first_run * length + self.first_value, math.prod(gradient.shape[:3])

        self.chunk = min(CHUNK_PIXELS, divide_up(k.target.level2_bytes // 2, self.columns * FLOAT_BYTES))
        self.tile = choose_tile(k.target, [self.rows], FLOAT_BYTES, self.chunk, self.columns, 0, False)
        self.width, line = self.tile.vectors * k.lanes, k.target.line_bytes // FLOAT_BYTES
        # Odd numbers of lines and of rows spread them over the sets.
        self.panels, self.panel_rows = divide_up(self.columns, self.width), self.chunk | 1
        self.left = self.matrix(self.chunk, (divide_up(self.rows + k.lanes, line) | 1) * line)
        self.right = self.matrix(self.panels * self.panel_rows, self.width)

    def place_of(self, row: Value) -> Value:
        return self.first_row + row

    def add(self, first: Value, count: Value) -> None:
        def right(step: Value, panel: Value, column: int) -> Value:
            return self.right.load(panel * self.panel_rows + step, self.whole(column))

        with self.k.loop(count) as step:
            self._copy(first + step, step)
        left, keep = partial(self.splat, self.left), partial(self.add_to, self.sums)
        self.multiply(self.tile, count, left, right, self.rows, keep)

    def _copy(self, pixel: Value, step: Value) -> None:
        k = self.k
        patch = flat_offset(k, pixel, self.pixel_axes) + self.first_value * self.stride
        with k.loop(self.runs) as run:
            source = patch + flat_offset(k, self.first_run + run, self.run_axes)
            for column, width in chain.from_iterable(k.vectors(self.piece, group=UNROLL)):
                value = k.load(self.image, source + column * self.stride, k.lanes, width, self.stride)
                self.left.store(step, self.whole(run * self.piece + column), value)
        with k.loop(self.panels) as panel:
            for vectors in k.panel_vectors(panel, self.width, self.columns):
                for place, vector in enumerate(vectors):
                    value = self.gradient_at(pixel, vector)
                    self.right.store(panel * self.panel_rows + step, self.whole(place * k.lanes), value)


class DepthwiseSums(Sums):
    """A row is one tap of the window. As many as fit in registers share each load of the gradient."""

    def __init__(self, k: SimdBuilder, op: WeightGradient, image: View, gradient: View) -> None:
        patches, columns = image.patches(op.window), _largest_block(k.target, gradient.shape[-1]).columns
        super().__init__(k, gradient, Block(math.prod(op.window.size), columns), 1)
        self.image, self.pixel_axes = k.bind(patches), merge(patches.axes[:3])
        *self.tap_axes, (_, self.stride) = patches.axes[3:]
        self.terms = math.prod(gradient.shape[:3])
        self.chunk = max(k.target.level1_bytes // 4 // (columns * FLOAT_BYTES), FEWEST_PIXELS)

    def place_of(self, row: Value) -> Value:
        return row

    def add(self, first: Value, count: Value) -> None:
        k, room = self.k, int(self.k.target.registers * SUMS_SHARE)
        together = max(n for n in range(1, room + 1) if self.rows % n == 0)
        for (vector,) in k.vectors(self.columns):
            with k.loop(self.rows // together) as number:
                sums = [(number * together + n, k.variable(k.vector(0))) for n in range(together)]
                with k.loop(first + count, start=first) as pixel:
                    patch = flat_offset(k, pixel, self.pixel_axes)
                    patch += (self.first_column + vector.first) * self.stride
                    gradient = self.gradient_at(pixel, vector)
                    for tap, total in sums:
                        place = patch + flat_offset(k, tap, self.tap_axes)
                        value = k.load(self.image, place, k.lanes, vector.width, self.stride)
                        k.assign(total, k.multiply_add(value, gradient, k.read(total)))
                for tap, total in sums:
                    self.add_to(self.sums, tap, vector, k.read(total))


def weight_gradient(
    target: Target, kind: Callable[..., Sums], group: Group, views: Mapping[Node, View], output: View
) -> Launch:
    k = SimdBuilder("weight_gradient", target)
    epilogue = Epilogue(k, group, views)
    op = epilogue.anchor.op
    assert isinstance(op, WeightGradient)
    block = kind(k, op, *map(views.__getitem__, epilogue.anchor.inputs))
    part = k.unit // block.blocks
    block.add_all(*k.share(part, k.extent(divide_up(block.terms, op.parts)), k.extent(block.terms)))

    results = epilogue.bind_results(output)
    with k.loop(block.rows) as row:
        place = part * (epilogue.rows // op.parts) + block.place_of(row)
        for ((column, width),) in k.vectors(block.columns):
            total = {epilogue.anchor: block.sums.load(row, block.whole(column))}
            epilogue.store(results, place, Columns(block.first_column + column, width), total)
    work = (flops(epilogue.anchor) // 2 + output.size * work_per_vector(group)) // k.lanes
    return k.launch(op.parts * block.blocks, work, group.members())
