"""The heart of matmul, matrix-vector and conv: one register tile, on packed panels of the right-hand matrix.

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
from kernlet.compiler.simd.launch import SimdBuilder, work_per_vector
from kernlet.compiler.simd.packing import stays_in_cache
from kernlet.compiler.simd.tiles import Form, choose_tile, is_narrow
from kernlet.compiler.views import Axis, View, merge
from kernlet.graph.balanced import CORRECTION, ROW_TRAILER, PairedMatMul
from kernlet.graph.core import Node
from kernlet.graph.extents import is_same, is_symbolic, lowest
from kernlet.graph.products import Conv

# Gives a node's weights packed into panels of that width.
Packer: TypeAlias = Callable[[Node, int], View]

DEPTH_UNROLL = 4
LOOP_PRODUCTS = 48  # in one turn of the innermost loop. More would only take longer to compile

# Weights that few rows use arrive from main memory about as fast as they are used, so they are fetched ahead.
FEW_ROWS = 400
PREFETCH_TILES = 8  # the next panel is fetched in the course of this many tiles


class Product:
    """A matmul or conv with its epilogue, which a schedule asks for tile by tile."""

    form: Form = "plain"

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
        anchor, self.bias = self.epilogue.anchor, None if self.form == "paired" else self.epilogue.take_bias()
        left = views[anchor.inputs[0]]
        row_rank = len(left.shape) - 1
        if isinstance(anchor.op, Conv):
            left = left.patches(anchor.op.window)
        self.left, is_near = k.bind(left), k.is_in_scratch(left)
        if self.form == "paired":
            left = left.narrow(row_rank, 0, left.shape[-1] - ROW_TRAILER)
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
            self.form,
        )
        self.may_lack_rows = fewest < self.tile.rows
        self.width = self.tile.vectors * k.lanes
        self.panels = divide_up(self.epilogue.columns, self.width)
        packed = pack(anchor, 1 if self.form == "narrow" else self.width)
        self.right = k.bind(packed)
        is_packed_on_each_run = packed.buffer.in_arena
        self.is_packed_by_panel = is_packed_on_each_run and stays_in_cache(k.target, packed)
        self.panel_floats = packed.shape[2] * self.width
        is_cold = (sum(runs) < FEW_ROWS and not is_near) or not stays_in_cache(k.target, packed)
        # The next tile's rows may follow this one's, and be in another core's cache.
        is_dense = [axis.stride for axis in (*self.row_axes, *self.depth_axes)] == [self.depth, 1]
        self.prefetches_rows = is_dense and not is_near
        self.prefetch_tiles = (
            min(PREFETCH_TILES, self.tile.count(max(runs))) if is_cold and self.form != "narrow" else 0
        )
        # Matrix-vector waits for its weights, the longer the wider its vectors are.
        steps = self.depth * (max(2, k.lanes // 4) if self.tile.rows == 1 else 1)
        steps = steps * self.epilogue.columns // k.lanes if self.form == "narrow" else steps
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
            sums = self._sums(rows, batch, panel, number)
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

    def _biases(self, panel: Value) -> list[Value]:
        k = self.k
        sums = [k.variable(k.vector(0)) for _ in range(self.tile.vectors)]
        if self.bias:
            for vectors in k.panel_vectors(panel, self.width, self.epilogue.columns):
                for total, vector in zip(sums, vectors, strict=False):
                    k.assign(total, self.bias.load(0, vector))
        return list(map(k.read, sums))

    def _weights(self, panel: Value, step: Index) -> list[Value]:
        k, first = self.k, panel * self.panel_floats + step * self.width
        return [k.load(self.right, first + column, k.lanes) for column in range(0, self.width, k.lanes)]

    def _input(self, offset: Value) -> Value:
        return self.k.load(self.left, offset, self.k.lanes, stride=0)

    def _sums(self, rows: list[Value], batch: Index, panel: Value, number: Value) -> list[list[Value]]:
        k, biases, panel = self.k, self._biases(panel), batch * self.panels + panel
        starts = [flat_offset(k, row, self.row_axes) for row in rows]
        sums = [list(map(k.variable, biases)) for _ in rows]
        for step, offset in self._steps(panel, number, starts[0]):
            weights = self._weights(panel, step)
            for start, row_sums in zip(starts, sums, strict=True):
                value = self._input(start + offset)
                for total, weight in zip(row_sums, weights, strict=True):
                    k.assign(total, k.multiply_add(value, weight, k.read(total)))
        return [[k.read(total) for total in row_sums] for row_sums in sums]

    def _steps(
        self, panel: Value, number: Value, first_start: Value, together: int = 1
    ) -> Iterator[tuple[Value, Value]]:
        """Each step through the depth, or the first of those taken together, with its offset in a row."""
        k = self.k
        *outer_axes, (extent, stride) = self.depth_axes
        # Given separate products and sums to interleave, LLVM runs out of registers.
        enough = divide_up(LOOP_PRODUCTS, self.tile.rows * self.tile.vectors)
        longest = min(DEPTH_UNROLL, enough) if k.target.fused_multiply_add else 1
        longest = together * (1 if self.form == "narrow" else longest)
        unroll = max(n for n in range(together, longest + 1, together) if extent % n == 0)
        with ExitStack() as loops:
            offset = iteration = k.value(0)
            for axis in (*outer_axes, Axis(extent // unroll, stride * unroll)):
                position = loops.enter_context(k.loop(axis.extent))
                offset, iteration = offset + position * axis.stride, iteration * axis.extent + position
            if self.prefetches_rows:
                floats, next_start = self.tile.rows * unroll, first_start + self.tile.rows * self.depth
                k.prefetch_run(self.left, next_start + iteration * floats, floats)
            if self.prefetch_tiles > 1:
                floats = divide_up(unroll * self.width, self.prefetch_tiles)
                fetched = k.minimum(number, self.prefetch_tiles - 1) * (self.depth // unroll * floats)
                next_panel = (panel + 1) * self.panel_floats
                k.prefetch_run(self.right, next_panel + fetched + iteration * floats, floats)
            yield from (
                (iteration * unroll + step, offset + step * stride) for step in range(0, unroll, together)
            )


class PairedProduct(Product):
    """A row's first vector is summed plainly and its second in pairs, which keeps all four units busy."""

    form = "paired"

    def _sums(self, rows: list[Value], batch: Index, panel: Value, number: Value) -> list[list[Value]]:
        k, panel = self.k, batch * self.panels + panel
        starts = [flat_offset(k, row, self.row_axes) for row in rows]
        _, correction = self._weights(panel, self.depth)
        sums = [
            (k.variable(k.vector(0)), k.variable(correction + self._input(start + self.depth + CORRECTION)))
            for start in starts
        ]
        for step, offset in self._steps(panel, number, starts[0], together=2):
            (plain0, paired0), (plain1, paired1) = (self._weights(panel, step + n) for n in range(2))
            for start, (plain, paired) in zip(starts, sums, strict=True):
                x0, x1 = (self._input(start + offset + n) for n in range(2))
                k.assign(plain, k.accumulate(x1, plain1, k.accumulate(x0, plain0, k.read(plain))))
                k.assign(paired, k.accumulate(x0 + paired1, x1 + paired0, k.read(paired)))
        return [[k.read(total) for total in row_sums] for row_sums in sums]


class NarrowProduct(Product):
    """For too few columns to fill a vector: vectors go along the depth, and their lanes are summed last."""

    form = "narrow"

    def _sums(self, rows: list[Value], batch: Index, panel: Value, number: Value) -> list[list[Value]]:
        k, columns = self.k, self.epilogue.columns
        starts = [flat_offset(k, row, self.row_axes) for row in rows]
        sums = [[k.variable(k.vector(0)) for _ in range(columns)] for _ in rows]
        for step, offset in self._steps(panel, number, starts[0], together=k.lanes):
            weights = [
                k.load(self.right, (batch * columns + n) * self.depth + step, k.lanes) for n in range(columns)
            ]
            for start, row_sums in zip(starts, sums, strict=True):
                values = k.load(self.left, start + offset, k.lanes)
                for total, weight in zip(row_sums, weights, strict=True):
                    k.assign(total, k.multiply_add(values, weight, k.read(total)))
        (bias,) = self._biases(panel)
        return [[k.lane_sums(list(map(k.read, row_sums))) + bias] for row_sums in sums]


def product_of(
    k: SimdBuilder,
    group: Group,
    views: Mapping[Node, View],
    pack: Packer,
    runs: Sequence[int],
    padded_output: bool,
) -> Product:
    anchor = group.anchor
    assert anchor is not None
    left, weights = views[anchor.inputs[0]], anchor.inputs[1]
    depth = math.prod(weights.shape[:-1]) if isinstance(anchor.op, Conv) else left.shape[-1]
    kind = PairedProduct if isinstance(anchor.op, PairedMatMul) else Product
    if is_same(left.strides[-1], 1) and is_narrow(k.target, left.shape[-1], depth, anchor.shape[-1]):
        kind = NarrowProduct if kind is Product else kind
    return kind(k, group, views, pack, runs, padded_output)
