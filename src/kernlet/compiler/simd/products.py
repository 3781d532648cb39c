"""Matmul, matrix-vector and conv: one register tile, on packed panels of the right-hand matrix.

A conv is the product of a strided view of its image's patches, so nothing is ever unfolded in memory.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import TypeAlias

from kernlet.compiler.formula import Epilogue, Placed
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.nodes import Index, Value
from kernlet.compiler.launch import FLOAT_BYTES, Matrix, divide_up, flat_offset, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import FEWEST_UNITS, SimdBuilder, items_per_unit, work_per_vector
from kernlet.compiler.simd.packing import stays_in_cache
from kernlet.compiler.simd.tiles import choose_tile
from kernlet.compiler.target import Target
from kernlet.compiler.views import Axis, View, merge
from kernlet.graph.core import Node
from kernlet.graph.extents import is_symbolic, least, lowest, most, typical
from kernlet.graph.products import Conv

# Gives a node's weights packed into panels of that width.
Packer: TypeAlias = Callable[[Node, int], View]

DEPTH_UNROLL = 4
LOOP_PRODUCTS = 48  # in one turn of the innermost loop. More would only take longer to compile
SHORT_BLOCK_TILES = 4  # enough to use a panel again while it is in the level 1 cache

# Weights that few rows use arrive from main memory about as fast as they are used, so they are fetched ahead.
FEW_ROWS = 400
PREFETCH_TILES = 8  # the next panel is fetched in the course of this many tiles


class Product:
    """A matmul or conv with its epilogue, which a schedule asks for tile by tile."""

    def __init__(
        self,
        k: SimdBuilder,
        group: Group,
        views: Mapping[Node, View],
        pack: Packer,
        runs: Sequence[int],
        padded_output: bool,
    ) -> None:
        """`runs` are the numbers of rows that the schedule will ask for at a time."""
        self.k = k
        self.epilogue = Epilogue(k, group, views)
        anchor, self.bias = self.epilogue.anchor, self.epilogue.take_bias()
        left = views[anchor.inputs[0]]
        row_rank = len(left.shape) - 1
        if isinstance(anchor.op, Conv):
            left = left.patches(anchor.op.window)
        self.left = k.bind(left)
        self.row_axes = merge(left.axes[:row_rank])
        self.depth_axes = merge(left.axes[row_rank:]) or [Axis(1, 0)]
        self.depth = math.prod(left.shape[row_rank:])

        has_lines = isinstance(anchor.op, Conv) and (padded_output or len(self.row_axes) > 1)
        line = anchor.shape[2] if has_lines and not is_symbolic(anchor.shape[2]) else 0
        row_stride, fewest = left.strides[row_rank - 1], min(map(lowest, runs))
        runs = list(map(usual, runs))
        self.tile = choose_tile(
            k.target,
            runs,
            (1 if is_symbolic(row_stride) else row_stride) * FLOAT_BYTES,
            usual(self.depth),
            usual(self.epilogue.columns),
            line,
            has_lines and len(self.row_axes) > 1,
        )
        self.may_lack_rows = fewest < self.tile.rows
        packed = pack(anchor, self.tile.vectors * k.lanes)
        self.right = k.bind(packed)
        is_packed_on_each_run = packed.buffer.in_arena
        self.is_packed_by_panel = is_packed_on_each_run and stays_in_cache(k.target, packed)
        _, self.panels, _, self.width = packed.shape
        self.prefetch_tiles = min(PREFETCH_TILES, self.tile.count(max(runs))) if sum(runs) < FEW_ROWS else 0
        # Matrix-vector waits for its weights, the longer the wider its vectors are.
        steps = self.depth * (max(2, k.lanes // 4) if self.tile.rows == 1 else 1)
        self.work_per_row = self.panels * self.tile.vectors * (steps + work_per_vector(group))

    def tiles(
        self, start: Value, stop: Value, panel: Value, batch: Index = 0, streams: Sequence[Matrix] = ()
    ) -> Iterator[Placed]:
        """Each finished vector of a panel, from row `start` to `stop`, with its row and columns.

        The hardware does not foresee a tile's hops from row to row, so `streams` are fetched a panel ahead.
        """
        k = self.k
        for number, rows in self._rows(start, stop):
            for matrix, row in itertools.product(streams, rows):
                k.prefetch_run(matrix.memory, matrix.offset(row, (panel + 1) * self.width), self.width)
            sums = self._sums(rows, batch * self.panels + panel, number, self._first_sums(panel))
            for vectors in k.panel_vectors(panel, self.width, self.epilogue.columns):
                yield from self.epilogue.apply_all(
                    [
                        (row, vector, total)
                        for row, row_sums in zip(rows, sums, strict=True)
                        for vector, total in zip(vectors, row_sums, strict=False)
                    ]
                )

    def _rows(self, start: Value, stop: Value) -> Iterator[tuple[Value, list[Value]]]:
        """Each tile's number and rows. The last moves back to fit: rows done twice save a second body.

        Where a whole run may be shorter than a tile, the last row is repeated instead.
        """
        k, (height, _, length) = self.k, self.tile
        if not length:
            with k.loop((stop - start + (height - 1)) // height) as number:
                if self.may_lack_rows:
                    yield (
                        number,
                        [k.minimum(start + number * height + row, stop - 1) for row in range(height)],
                    )
                else:
                    first = k.minimum(start + number * height, stop - height)
                    yield number, [first + row for row in range(height)]
            return
        count = divide_up(length, height)
        with k.loop(stop // length, start=start // length) as line, k.loop(count) as number:
            first = line * length + k.minimum(number * height, length - height)
            rows = [first + row for row in range(height)]
            for row in rows:
                k.assume_quotient(row, length, line)
            yield (line - start // length) * count + number, rows

    def _first_sums(self, panel: Value) -> list[Value]:
        k = self.k
        sums = [k.variable(k.vector(0)) for _ in range(self.tile.vectors)]
        if self.bias:
            for vectors in k.panel_vectors(panel, self.width, self.epilogue.columns):
                for total, vector in zip(sums, vectors, strict=False):
                    k.assign(total, self.bias.load(0, vector))
        return list(map(k.read, sums))

    def _sums(self, rows: list[Value], panel: Value, number: Value, firsts: list[Value]) -> list[list[Value]]:
        k = self.k
        starts = [flat_offset(k, row, self.row_axes) for row in rows]
        sums = [list(map(k.variable, firsts)) for _ in rows]
        for step, offset in self._steps(panel, number, starts[0]):
            first = panel * (self.depth * self.width) + step * self.width
            weights = [
                k.load(self.right, first + column, k.lanes) for column in range(0, self.width, k.lanes)
            ]
            for start, row_sums in zip(starts, sums, strict=True):
                value = k.load(self.left, start + offset, k.lanes, stride=0)
                for total, weight in zip(row_sums, weights, strict=True):
                    k.assign(total, k.multiply_add(value, weight, k.read(total)))
        return [[k.read(total) for total in row_sums] for row_sums in sums]

    def _steps(self, panel: Value, number: Value, first_start: Value) -> Iterator[tuple[Value, Value]]:
        """Each step through the depth, with its offset in a row of the left matrix."""
        k = self.k
        *outer_axes, (extent, stride) = self.depth_axes
        # Given separate products and sums to interleave, LLVM runs out of registers.
        enough = divide_up(LOOP_PRODUCTS, self.tile.rows * self.tile.vectors)
        longest = min(DEPTH_UNROLL, enough) if k.target.fused_multiply_add else 1
        unroll = max(count for count in range(1, longest + 1) if extent % count == 0)
        with ExitStack() as loops:
            offset = iteration = k.value(0)
            for axis in (*outer_axes, Axis(extent // unroll, stride * unroll)):
                position = loops.enter_context(k.loop(axis.extent))
                offset, iteration = offset + position * axis.stride, iteration * axis.extent + position
            if [axis.stride for axis in (*self.row_axes, *self.depth_axes)] == [self.depth, 1]:
                # The next tile's rows follow this one's, and may be in another core's cache.
                floats = self.tile.rows * unroll
                k.prefetch_run(
                    self.left, first_start + self.tile.rows * self.depth + iteration * floats, floats
                )
            if self.prefetch_tiles > 1:
                floats = divide_up(unroll * self.width, self.prefetch_tiles)
                fetched = k.minimum(number, self.prefetch_tiles - 1) * (self.depth // unroll * floats)
                next_panel = (panel + 1) * (self.depth * self.width)
                k.prefetch_run(self.right, next_panel + fetched + iteration * floats, floats)
            yield from ((iteration * unroll + step, offset + step * stride) for step in range(unroll))


def matrix_product(
    target: Target, group: Group, views: Mapping[Node, View], pack: Packer, output: View
) -> Launch:
    """A unit takes a block of rows through a run of panels."""
    k = SimdBuilder("product", target)
    anchor = group.anchor
    assert anchor is not None
    batches = 1 if isinstance(anchor.op, Conv) else math.prod(anchor.inputs[1].shape[:-2])
    rows, columns = math.prod(anchor.shape[:-1]) // batches, anchor.shape[-1]
    result = Matrix.bind(k, output, columns, "write")
    product = Product(k, group, views, pack, [rows], padded_output=len(result.row_axes) > 1)
    work = batches * rows * product.work_per_row

    block_rows, run_panels = _blocking(target, product, batches, rows)
    blocks, runs = divide_up(rows, block_rows), divide_up(product.panels, run_panels)
    total_rows, block_count, run_count = k.extent(rows), k.extent(blocks), k.extent(runs)
    if product.is_packed_by_panel and batches == 1:
        block, run = k.unit % block_count, k.unit // block_count
    else:
        block, run = k.unit // run_count, k.unit % run_count
    batch, block = (block // block_count, block % block_count) if batches != 1 else (k.value(0), block)
    start, stop = (batch * total_rows + row for row in k.share(block, k.extent(block_rows), total_rows))
    first_panel, last_panel = k.share(run, k.extent(run_panels), product.panels)
    streams = (
        [result, *product.epilogue.streams()]
        if typical(anchor.size) * FLOAT_BYTES > target.level2_bytes
        else []
    )
    with k.loop(last_panel, start=first_panel) as panel:
        for row, vector, value in product.tiles(start, stop, panel, batch, streams):
            result.store(row, vector, value)
    return k.launch(batches * blocks * runs, work, group.members())


def _blocking(target: Target, product: Product, batches: int, rows: int) -> tuple[int, int]:
    """The rows in a block and the panels in a run. One operand stays in cache while the other streams by."""
    grain = product.tile.line or product.tile.rows  # a block is a whole number of these
    grains = divide_up(rows, grain)
    # A strided conv skips some of its image, and a wide one reads each pixel for several rows.
    left_floats = typical(product.epilogue.anchor.inputs[0].size) // max(typical(batches * rows), 1)
    grain_bytes = max(1, grain * min(typical(product.depth), left_floats) * FLOAT_BYTES)
    if typical(product.panels * product.depth) * product.width * FLOAT_BYTES <= target.level2_bytes // 2:
        # All the weights stay in level 2, so short blocks can write their whole rows in order.
        in_level1 = min(
            SHORT_BLOCK_TILES * product.tile.rows // grain, target.level1_bytes // 2 // grain_bytes
        )
        block_grains = most(items_per_unit(grains, rows * product.work_per_row), in_level1)
    else:
        block_grains = max(1, target.level2_bytes // 2 // grain_bytes)
    blocks = divide_up(grains, block_grains)
    block_rows = most(divide_up(grains, blocks), 1) * grain
    all_panels = product.panels * least(blocks * batches // (4 * FEWEST_UNITS), 1)  # if blocks are enough
    return block_rows, most(all_panels, items_per_unit(product.panels, block_rows * product.work_per_row))
