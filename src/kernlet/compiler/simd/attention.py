"""Attention with a running softmax, so that its scores never leave the level 1 cache.

Queries go across the lanes. A panel of them meets the keys a block at a time: the block's scores, their
powers, and the weighted sum of its values. So the softmax needs no sum across lanes, and keys and values
need no packing. A block that a mask removes for the whole panel is skipped.
"""

import math
import operator
from collections.abc import Sequence
from contextlib import ExitStack
from functools import reduce

import numpy as np

from kernlet.compiler.formula import Epilogue
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.exponentials import exp_of_negative
from kernlet.compiler.ir.functions import apply_function
from kernlet.compiler.ir.nodes import Index, Value, Variable
from kernlet.compiler.launch import FLOAT_BYTES, Columns, divide_up, flat_offset, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder
from kernlet.compiler.simd.tiles import choose_tile
from kernlet.compiler.target import Target
from kernlet.compiler.views import View, merge
from kernlet.graph.attention import Attend
from kernlet.graph.core import Graph, Node
from kernlet.graph.extents import is_same, is_symbolic, lowest

BLOCK_KEYS = 64
UNROLL = 4
SOFTMAX_WORK = 20  # vector operations for each vector of scores
LOWEST = float(np.finfo(np.float32).min)  # and not minus infinity, from which nothing can be subtracted
OUT_OF_SIGHT = 100.0  # a score this far below the largest has a share of exactly 0
# The scores enter each once, so none of these ever turns from rising to falling.
MONOTONIC = ("add", "subtract", "multiply", "divide", "negative", "maximum", "minimum", "tanh", "where")


class _Tokens:
    """A (..., tokens, features) view, at one index of its leading axes."""

    def __init__(self, k: SimdBuilder, view: View, head: Value, is_written: bool = False) -> None:
        *leading, (self.count, self.stride), (self.features, self.feature_stride) = view.axes
        self.memory, self._start = (
            k.bind(view, "write" if is_written else "read"),
            flat_offset(k, head, merge(leading)),
        )

    def offset(self, token: Value, feature: Index = 0) -> Value:
        return self._start + token * self.stride + feature * self.feature_stride


class _Panel:
    """Rows of one float for each of a panel's queries, in scratch memory."""

    def __init__(self, k: SimdBuilder, rows: int, width: int) -> None:
        self._k, self._width = k, width
        self._start = k.reserve_scratch(divide_up(rows, k.lanes) * k.lanes * width)

    def load(self, row: Index, vector: int) -> Value:
        return self._k.load(self._k.kernel.scratch, self._offset(row, vector), self._k.lanes)

    def store(self, row: Index, vector: int, value: Value) -> None:
        self._k.store(self._k.kernel.scratch, self._offset(row, vector), value)

    def _offset(self, row: Index, vector: int) -> Index:
        return row * self._width + (self._start + vector * self._k.lanes)


def is_scattered(target: Target, tokens: View) -> bool:
    """Whether a head's keys or values lie so far apart, among the others', that a copy pays."""
    (length, stride), (features, _) = tokens.axes[-2:]
    if is_same(stride, features):
        return False
    return is_symbolic(length, stride) or 2 * length * stride * FLOAT_BYTES > target.level2_bytes // 2


def attend(target: Target, node: Node, inputs: Sequence[View], output: View) -> Launch:
    k, op = SimdBuilder("attention", target), node.op
    assert isinstance(op, Attend)
    *batch, count, depth = inputs[0].shape
    length, channels = inputs[2].shape[-2:]
    key_stride = inputs[1].strides[-2]
    row_bytes = FLOAT_BYTES * (1 if is_symbolic(key_stride) else key_stride or 1)
    height, vectors, _ = choose_tile(target, [usual(length)], row_bytes, depth, usual(count), 0, False)
    width, block = vectors * k.lanes, divide_up(BLOCK_KEYS, height) * height
    panels = divide_up(count, width)

    head, first = k.unit // k.extent(panels), k.unit % k.extent(panels) * width
    if lowest(count) >= width:  # the last panel moves back to fit
        first = k.minimum(first, count - width)
    starts = [first + vector * k.lanes for vector in range(vectors)]
    lanes = [Columns(x, k.lanes if lowest(count) >= width else k.value(count) - x) for x in starts]  # type: ignore[arg-type]
    queries, keys, values = (_Tokens(k, view, head) for view in inputs[:3])
    score, weigh = (_epilogue(k, body, inputs[3:]) for body in op.bodies)
    asked, scores, mixed = (_Panel(k, rows, width) for rows in (depth, block, channels))

    _load_transposed(k, queries, starts, asked)
    with k.loop(channels) as channel:
        for vector in range(vectors):
            mixed.store(channel, vector, k.vector(0))
    largest, totals = ([k.variable(k.vector(x)) for _ in lanes] for x in (LOWEST, 0))

    def may_count(row: Value, extremes: Sequence[Value]) -> Value:
        """Whether that key may have a share, with products that lie between these. NaN counts."""
        gaps = []
        for columns, best in zip(lanes, largest, strict=True):
            floor = k.read(best) + weigh.apply(head * length + row, columns, k.vector(0))
            gaps += [score.apply(head * length + row, columns, x) - floor for x in extremes]
        return k.binary("equal", reduce(operator.and_, (gap < -OUT_OF_SIGHT for gap in gaps)), False)

    def is_needed(start: Value, stop: Value) -> Value:
        """No product passes the sum of all the squares. An infinite value spoils even a share of 0."""
        seen = k.variable(may_count(start, [k.vector(0)]))
        with k.when(k.binary("equal", k.any(k.read(seen)), False)):
            bound = query_squares + _squares(k, keys, start, stop) + _squares(k, values, start, stop)
            k.assign(seen, k.binary("not_equal", bound - bound, 0.0))
            with k.loop(stop, start=start) as row:
                k.assign(seen, k.read(seen) | may_count(row, [bound, 0.0 - bound]))
        return k.any(k.read(seen))

    if may_mask := _may_mask(op):
        query_squares = _squares(k, queries, first, k.minimum(first + width, count))
    with k.loop(divide_up(length, block)) as number, ExitStack() as unmasked:
        start, stop = k.share(number, block, length)
        if may_mask:
            unmasked.enter_context(k.when(is_needed(start, stop)))
        before = list(map(k.read, largest))
        with k.loop((stop - start + (height - 1)) // height) as tile:
            rows = [k.minimum(start + tile * height + row, stop - 1) for row in range(height)]
            sums = [[k.variable(k.vector(0)) for _ in lanes] for _ in rows]
            _accumulate(k, sums, keys, [keys.offset(row) for row in rows], keys.feature_stride, asked, depth)
            for place, (row, row_sums) in enumerate(zip(rows, sums, strict=True)):
                for vector, total in enumerate(row_sums):
                    value = score.apply(head * length + row, lanes[vector], k.read(total))
                    scores.store(tile * height + place, vector, value)
                    k.assign(largest[vector], apply_function(k, "larger", k.read(largest[vector]), value))

        now = list(map(k.read, largest))
        shrinks = [exp_of_negative(k, old - new) for old, new in zip(before, now, strict=True)]
        parts = [k.variable(k.vector(0)) for _ in lanes]
        with k.loop(stop - start) as row:
            for tokens in keys, values:  # the next block's
                k.prefetch_run(tokens.memory, tokens.offset(stop + row), tokens.features)
            for vector, part in enumerate(parts):
                power = exp_of_negative(k, scores.load(row, vector) - now[vector])
                k.assign(part, k.read(part) + power)
                scores.store(row, vector, weigh.apply(head * length + start + row, lanes[vector], power))
        for total, shrink, part in zip(totals, shrinks, parts, strict=True):
            k.assign(total, k.multiply_add(k.read(total), shrink, k.read(part)))

        def mix(channel: Index, rows: int) -> None:
            sums = [[k.variable(k.vector(0)) for _ in lanes] for _ in range(rows)]
            offsets = [values.offset(start, channel + row) for row in range(rows)]
            _accumulate(k, sums, values, offsets, values.stride, scores, stop - start)
            for row, row_sums in enumerate(sums):
                for vector, total in enumerate(row_sums):
                    kept = mixed.load(channel + row, vector)
                    mixed.store(channel + row, vector, k.multiply_add(kept, shrinks[vector], k.read(total)))

        whole, rest = divmod(channels, height)
        if whole:
            with k.loop(whole) as tile:
                mix(tile * height, height)
        if rest:
            mix(whole * height, rest)

    result = _Tokens(k, output.transpose([op.order.index(axis) for axis in range(len(op.order))]), head, True)
    _store_transposed(
        k, result, starts, mixed, [1.0 / k.read(total) for total in totals], bool(op.weigh.nodes)
    )
    units = math.prod(batch) * panels
    return k.launch(units, units * vectors * length * (depth + channels + SOFTMAX_WORK), [node])


def _may_mask(op: Attend) -> bool:
    """Whether something varies with the key, and the extremes of a product show those of its score."""
    operands = op.score.inputs[1:]
    is_monotonic = all(
        node.op.name in MONOTONIC and (node.op.name != "divide" or node.inputs[1] in operands)
        for node in op.score.nodes
    )
    return is_monotonic and any(
        x.shape and not is_same(x.shape[-2], 1) and op.score.users[x] for x in operands
    )


def _squares(k: SimdBuilder, tokens: _Tokens, start: Value, stop: Value) -> Value:
    """Their sum, in each lane."""
    sums = [k.variable(k.vector(0)) for _ in range(UNROLL)]
    with k.loop(stop, start=start) as token:
        for vectors in k.vectors(tokens.features, group=UNROLL):
            for (first, count), total in zip(vectors, sums, strict=False):
                x = k.load(tokens.memory, tokens.offset(token, first), k.lanes, count, tokens.feature_stride)
                k.assign(total, k.multiply_add(x, x, k.read(total)))
    return k.across_lanes(operator.add, reduce(operator.add, map(k.read, sums)))


def _epilogue(k: SimdBuilder, body: Graph, operands: Sequence[View]) -> Epilogue:
    (start, *given), (end,) = body.inputs, body.outputs
    return Epilogue(k, Group(end, body.nodes, start), dict(zip(given, operands, strict=True)))


def _accumulate(
    k: SimdBuilder,
    sums: list[list[Variable]],
    left: _Tokens,
    offsets: Sequence[Value],
    stride: int,
    right: _Panel,
    steps: Index,
) -> None:
    """A register tile: each of its rows walks through `left`, and meets the rows of `right` in turn."""

    def step(number: Value) -> None:
        columns = [right.load(number, vector) for vector in range(len(sums[0]))]
        for offset, row_sums in zip(offsets, sums, strict=True):
            value = k.load(left.memory, offset + number * stride, k.lanes, stride=0)
            for total, column in zip(row_sums, columns, strict=True):
                k.assign(total, k.multiply_add(value, column, k.read(total)))

    unroll = UNROLL if k.target.fused_multiply_add else 1
    with k.loop(whole := k.value(steps) // unroll) as turn:
        for number in range(unroll):
            step(turn * unroll + number)
    if unroll > 1 and (isinstance(steps, Value) or steps % unroll):
        with k.loop(steps, start=whole * unroll) as last:
            step(last)


def _transposed(k: SimdBuilder, square: list[Value]) -> list[Value]:
    """Each round swaps the corners of ever smaller squares."""
    for size in (1 << bit for bit in range(k.lanes.bit_length() - 1)):
        low = [lane + k.lanes - size if lane & size else lane for lane in range(k.lanes)]
        high = [lane + size for lane in low]
        square = [
            k.shuffle(square[row & ~size], square[row | size], high if row & size else low)
            for row in range(k.lanes)
        ]
    return square


def _load_transposed(k: SimdBuilder, source: _Tokens, starts: Sequence[Value], panel: _Panel) -> None:
    for (features,) in k.vectors(source.features):
        for vector, start in enumerate(starts):
            tokens = (k.minimum(start + lane, source.count - 1) for lane in range(k.lanes))
            offsets = (source.offset(token, features.first) for token in tokens)
            square = [
                k.load(source.memory, x, k.lanes, features.width, source.feature_stride) for x in offsets
            ]
            for row, value in enumerate(_transposed(k, square)):
                panel.store(features.first + row, vector, value)


def _store_transposed(
    k: SimdBuilder,
    result: _Tokens,
    starts: Sequence[Value],
    panel: _Panel,
    scales: Sequence[Value],
    keeps_zeros: bool,
) -> None:
    """Lanes past the last query land on its row, so they go first. A row that is all masked stays zero."""
    for (features,) in k.vectors(result.features):
        for vector, start in reversed(list(enumerate(starts))):
            sums = [panel.load(features.first + row, vector) for row in range(k.lanes)]
            square = [
                k.select(k.binary("equal", x, 0.0), x, x * scales[vector])
                if keeps_zeros
                else x * scales[vector]
                for x in sums
            ]
            for lane, value in reversed(list(enumerate(_transposed(k, square)))):
                offset = result.offset(k.minimum(start + lane, result.count - 1), features.first)
                k.store(result.memory, offset, value, features.width, result.feature_stride)
