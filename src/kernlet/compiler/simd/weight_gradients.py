"""The gradients of weights: sums over all the pixels, or rows, of a batch.

A unit keeps one block of the sums in scratch memory, and passes its pixels by them a chunk at a time.
Where there are few blocks, the pixels are cut into parts too, and a reduction adds those.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.nodes import Index, Value, Variable
from kernlet.compiler.launch import FLOAT_BYTES, Columns, Matrix, divide_up, flat_offset, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, UNIT_WORK, SimdBuilder, work_per_vector
from kernlet.compiler.simd.tiles import SUMS_SHARE, choose_tile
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


class _Block(NamedTuple):
    rows: int
    columns: int


def _largest_block(target: Target, columns: int) -> _Block:
    width = _even_share(columns, MOST_COLUMNS)
    return _Block(min(MOST_ROWS, target.level2_bytes // 2 // (width * FLOAT_BYTES) + 1), width)


def _even_share(count: int, most: int) -> int:
    return divide_up(count, divide_up(count, most))


def cut_into_parts(graph: Graph, target: Target) -> Graph:
    """The shape alone decides, so that any number of threads gives the same sums."""

    def rule(node: Node, original: Node) -> Node:
        if not isinstance(node.op, WeightGradient):
            return node
        (rows, columns), pixels = node.shape, usual(math.prod(node.inputs[1].shape[:-1]))
        most = _largest_block(target, columns)
        blocks = divide_up(rows, most.rows) * divide_up(columns, most.columns)
        affordable = min(pixels // PART_PIXELS, pixels * node.size // (target.lanes * UNIT_WORK))
        if (parts := min(affordable, FEWEST_UNITS // blocks)) < 2:
            return node
        sums = reshaped(replace(node.op, parts=parts)(*node.inputs), (parts, rows, columns))
        return reshaped(Reduce("add", 0)(sums), node.shape)

    return graph.rewrite(rule)


def weight_gradient(target: Target, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    k = SimdBuilder("weight_gradient", target)
    epilogue = Epilogue(k, group, views)
    op, (image, gradient) = epilogue.anchor.op, map(views.__getitem__, epilogue.anchor.inputs)
    assert isinstance(op, WeightGradient)
    patches = image.patches(op.window)
    sums = (
        _DepthwiseSums(k, patches, gradient)
        if op.is_depthwise
        else _ProductSums(k, patches, gradient, op.parts)
    )
    part, pixels = k.unit // sums.blocks, math.prod(gradient.shape[:-1])
    start, stop = k.share(part, k.extent(divide_up(pixels, op.parts)), k.extent(pixels))

    with k.loop(sums.rows * sums.pitch // k.lanes) as position:
        k.store(k.kernel.scratch, sums.start + position * k.lanes, k.vector(0))
    with k.loop((k.maximum(stop - start, 0) + (sums.chunk - 1)) // sums.chunk) as number:
        first = start + number * sums.chunk
        sums.add(first, k.minimum(stop - first, sums.chunk))

    results, first_row = epilogue.bind_results(output), part * (epilogue.rows // op.parts) + sums.first_row
    with k.loop(sums.rows) as row:
        for ((column, width),) in k.vectors(sums.columns):
            total = k.load(k.kernel.scratch, sums.start + row * sums.pitch + column, k.lanes)
            columns = Columns(sums.first_column + column, width)
            epilogue.store(results, first_row + row, columns, {epilogue.anchor: total})
    work = (flops(epilogue.anchor) // 2 + output.size * work_per_vector(group)) // k.lanes
    return k.launch(op.parts * sums.blocks, work, group.members())


class _Sums:
    """A unit's block. The last along each axis moves back to fit, so that all have one size."""

    chunk: int  # in pixels
    first_row: Index

    def __init__(self, k: SimdBuilder, patches: View, gradient: View, rows: int, row_blocks: int) -> None:
        self.k, self.image, self.pixel_axes = k, k.bind(patches), merge(patches.axes[:3])
        self.gradient = Matrix.bind(k, gradient, total := gradient.shape[-1])
        self.rows, self.columns = rows, _largest_block(k.target, total).columns
        self.pitch = divide_up(self.columns, k.lanes) * k.lanes
        self.start = k.reserve_scratch(rows * self.pitch)
        column_blocks = divide_up(total, self.columns)
        self.blocks, self.row_block = row_blocks * column_blocks, k.unit // column_blocks % row_blocks
        self.first_column = k.minimum(k.unit % column_blocks * self.columns, total - self.columns)

    def gradient_at(self, pixel: Value, vector: Columns) -> Value:
        return self.gradient.load(pixel, Columns(self.first_column + vector.first, vector.width))

    def add_to(self, row: Index, vector: Columns, total: Variable) -> None:
        k, place = self.k, self.start + row * self.pitch + vector.first
        k.store(k.kernel.scratch, place, k.read(total) + k.load(k.kernel.scratch, place, k.lanes))


class _ProductSums(_Sums):
    """Both sides of a chunk are copied first, as their own rows often compete for a few sets of the cache."""

    def __init__(self, k: SimdBuilder, patches: View, gradient: View, parts: int) -> None:
        # A patch is some runs of evenly spaced values. A block has whole runs, or a piece of one.
        *self.run_axes, (length, self.stride) = merge(patches.axes[3:]) or [Axis(1, 0)]
        runs = math.prod(x.extent for x in self.run_axes)
        shared_out = max(divide_up(runs * length * parts, FEWEST_UNITS), FEWEST_ROWS)
        most = min(_largest_block(k.target, gradient.shape[-1]).rows, shared_out)
        self.runs = max(n for n in range(1, max(most // length, 1) + 1) if runs % n == 0)
        self.piece = _even_share(length, most)
        pieces = divide_up(length, self.piece)
        super().__init__(k, patches, gradient, self.runs * self.piece, runs // self.runs * pieces)
        self.first_run = self.row_block // pieces * self.runs
        self.first_value = k.minimum(self.row_block % pieces * self.piece, length - self.piece)
        self.first_row = self.first_run * length + self.first_value

        self.chunk = min(CHUNK_PIXELS, divide_up(k.target.level2_bytes // 2, self.pitch * FLOAT_BYTES))
        self.tile = choose_tile(k.target, [self.rows], FLOAT_BYTES, self.chunk, self.columns, 0, False)
        self.width = self.tile.vectors * k.lanes
        self.panels, line = divide_up(self.columns, self.width), k.target.line_bytes // FLOAT_BYTES
        self.left_pitch = (divide_up(self.rows + k.lanes, line) | 1) * line  # odd, to spread over the sets
        self.panel_pitch = self.chunk * self.width + line
        self.left = k.reserve_scratch(self.chunk * self.left_pitch)
        self.right = k.reserve_scratch(self.panels * self.panel_pitch)

    def add(self, first: Value, count: Value) -> None:
        k, (whole, remainder) = self.k, divmod(self.rows, self.tile.rows)
        with k.loop(count) as step:
            self._copy(first + step, step)
        with k.loop(whole) as number:
            self._add_tiles(number * self.tile.rows, self.tile.rows, count)
        if remainder:
            self._add_tiles(self.rows - remainder, remainder, count)

    def _copy(self, pixel: Value, step: Value) -> None:
        k, scratch = self.k, self.k.kernel.scratch
        patch = flat_offset(k, pixel, self.pixel_axes) + self.first_value * self.stride
        with k.loop(self.runs) as run:
            source = patch + flat_offset(k, self.first_run + run, self.run_axes)
            for column, width in chain.from_iterable(k.vectors(self.piece, group=UNROLL)):
                value = k.load(self.image, source + column * self.stride, k.lanes, width, self.stride)
                k.store(scratch, self.left + step * self.left_pitch + run * self.piece + column, value)
        with k.loop(self.panels) as panel:
            home = self.right + panel * self.panel_pitch + step * self.width
            for vectors in k.panel_vectors(panel, self.width, self.columns):
                for place, vector in enumerate(vectors):
                    k.store(scratch, home + place * k.lanes, self.gradient_at(pixel, vector))

    def _add_tiles(self, top: Index, rows: int, count: Value) -> None:
        k, scratch = self.k, self.k.kernel.scratch
        with k.loop(self.panels) as panel:
            for vectors in k.panel_vectors(panel, self.width, self.columns):
                sums = [[k.variable(k.vector(0)) for _ in vectors] for _ in range(rows)]
                for step in _unrolled(k, count):
                    left = self.left + top + step * self.left_pitch
                    right = self.right + panel * self.panel_pitch + step * self.width
                    weights = [k.load(scratch, right + n * k.lanes, k.lanes) for n in range(len(vectors))]
                    for row, totals in enumerate(sums):
                        value = k.load(scratch, left + row, k.lanes, stride=0)
                        for total, weight in zip(totals, weights, strict=True):
                            k.assign(total, k.multiply_add(value, weight, k.read(total)))
                for row, totals in enumerate(sums):
                    for vector, total in zip(vectors, totals, strict=True):
                        self.add_to(top + row, vector, total)


def _unrolled(k: SimdBuilder, count: Value) -> Iterator[Value]:
    """Given separate products and sums to interleave, LLVM runs out of registers."""
    unroll = UNROLL if k.target.fused_multiply_add else 1
    with k.loop(count // unroll) as turn:
        yield from (turn * unroll + step for step in range(unroll))
    if unroll > 1:
        with k.loop(count, start=count // unroll * unroll) as step:
            yield step


class _DepthwiseSums(_Sums):
    """A row is one tap of the window. As many as fit in registers share each load of the gradient."""

    def __init__(self, k: SimdBuilder, patches: View, gradient: View) -> None:
        super().__init__(k, patches, gradient, math.prod(patches.shape[3:5]), 1)
        *self.tap_axes, (_, self.stride) = patches.axes[3:]
        self.first_row = 0
        self.chunk = max(k.target.level1_bytes // 4 // (self.pitch * FLOAT_BYTES), FEWEST_PIXELS)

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
                    self.add_to(tap, vector, total)
