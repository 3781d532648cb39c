"""Schedules that combine values along an axis."""

import math
from collections.abc import Mapping
from functools import partial, reduce

from kernlet.compiler.formula import Epilogue, Formula
from kernlet.compiler.fusion import Group, columns_of
from kernlet.compiler.ir.functions import apply_function
from kernlet.compiler.ir.nodes import Value
from kernlet.compiler.launch import Columns, Matrix, divide_up, source_row
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder, work_per_vector
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import FLOAT32, Node
from kernlet.graph.reduction import Cumulative, Reduce

ROW_SUMS = 4  # partial results for each row, so that one addition need not wait for the last


def reduce_rows(target: Target, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    """Softmax, the norms and their like: a pass over the row for each reduction, then one for the result."""
    k = SimdBuilder("reduce_rows", target)
    whole = group.reductions[0].inputs[0]
    rows, columns = math.prod(whole.shape[:-1]), columns_of(whole)
    formula = Formula(k, group, views, rows, columns)
    result = Matrix.bind(k, output, columns_of(group.root), "write")
    work = rows * divide_up(columns, k.lanes) * work_per_vector(group)

    totals: dict[Node, Value] = {}
    saved: dict[Node, int] = {}  # rows kept in scratch, so that later passes need not compute them again

    def known(vector: Columns) -> dict[Node, Value]:
        return totals | {
            node: k.load(k.kernel.scratch, at + vector.first, k.lanes) for node, at in saved.items()
        }

    units, start, stop = k.unit_items(rows, work)
    with k.loop(stop, start=start) as row:
        for reduction in group.reductions:
            assert isinstance(reduction.op, Reduce)
            (source,), neutral = reduction.inputs, k.neutral(reduction.op.function, reduction)
            combine = partial(apply_function, k, reduction.op.function)
            reused = sum(source in node.inputs for node in group.nodes) > 1
            save = reused and source in group.nodes and source.dtype == FLOAT32
            slot = k.reserve_scratch((divide_up(columns, k.lanes) + ROW_SUMS) * k.lanes * save)

            sums = [k.variable(neutral) for _ in range(ROW_SUMS)]
            for vectors in k.vectors(columns, group=ROW_SUMS):
                for total, vector in zip(sums, vectors, strict=False):
                    value = formula.operand(reduction, source, row, vector, known(vector))
                    if save:
                        k.store(k.kernel.scratch, slot + vector.first, value)
                    k.assign(total, combine(k.read(total), k.filled(value, vector, neutral)))
            if save:
                saved[source] = slot

            totals[reduction] = k.across_lanes(combine, reduce(combine, map(k.read, sums)))
            for node in group.nodes:
                # What is the same across the row, such as a reciprocal, is computed once.
                if not isinstance(node.op, Reduce) and _is_settled(node, group, totals):
                    totals[node] = formula.operand(node, node, row, Columns(0, 1), totals)

        for (vector,) in k.vectors(columns_of(group.root)):
            result.store(row, vector, formula.result(row, vector, known(vector)))
    return k.launch(units, work, group.nodes)


def _is_settled(node: Node, group: Group, totals: Mapping[Node, Value]) -> bool:
    return columns_of(node) == 1 and all(
        source in totals or source not in group.nodes for source in node.inputs
    )


def reduce_columns(target: Target, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    """A reduction of any other axis, such as global pooling: each lane has a sum of its own."""
    k = SimdBuilder("reduce_columns", target)
    epilogue = Epilogue(k, group, views)
    op, (x,), columns = epilogue.anchor.op, epilogue.anchor.inputs, epilogue.columns
    assert isinstance(op, Reduce)
    terms, results = (
        Formula(k, group.source or Group(x), views, x.size // columns, columns),
        epilogue.bind_results(output),
    )
    steps, between = x.shape[op.axis], math.prod(x.shape[op.axis + 1 : -1])
    width = target.chains * k.lanes // (2 if group.source else 1)  # which leaves registers for the terms
    panels = divide_up(columns, width)
    work = epilogue.rows * divide_up(columns, k.lanes) * (4 * steps + work_per_vector(group))

    units, start, stop = k.unit_items(epilogue.rows * panels, work)
    with k.loop(stop, start=start) as item:
        row = item // panels
        for vectors in k.panel_vectors(item % panels, width, columns):
            sums = {vector: k.variable(k.neutral(op.function, x)) for vector in vectors}
            with k.loop(steps) as step:
                for vector, total in sums.items():
                    value = terms.result(source_row(row, step, steps, between), vector, {})
                    k.assign(total, apply_function(k, op.function, k.read(total), value))
            for vector, total in sums.items():
                epilogue.store(results, row, vector, {epilogue.anchor: k.read(total)})
    return k.launch(units, work, group.members())


def accumulate(target: Target, node: Node, x: View, output: View) -> Launch:
    """Running sums and their like. Along the last axis each step needs the one before, so one lane works."""
    k = SimdBuilder("accumulate", target)
    op = node.op
    assert isinstance(op, Cumulative)
    steps, after = x.shape[op.axis], x.shape[op.axis + 1 :] or (1,)
    between, columns = math.prod(after[:-1]), after[-1]
    source, result = Matrix.bind(k, x, columns), Matrix.bind(k, output, columns, "write")
    work = x.size // columns * divide_up(columns, k.lanes) * 8

    units, start, stop = k.unit_items(x.size // (steps * columns), work)
    with k.loop(stop, start=start) as position:
        for (vector,) in k.vectors(columns):
            total = k.variable(k.neutral(op.function, node))
            with k.loop(steps) as step:
                row = source_row(position, step, steps, between)
                k.assign(total, apply_function(k, op.function, k.read(total), source.load(row, vector)))
                result.store(row, vector, k.read(total))
    return k.launch(units, work, [node])
