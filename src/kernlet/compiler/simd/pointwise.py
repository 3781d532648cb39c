"""The schedule for elementwise groups, and so for copies and fills."""

import math
from collections.abc import Mapping

from kernlet.compiler.formula import Formula, longest_rows
from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.nodes import Type
from kernlet.compiler.launch import Columns, Matrix, divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder, work_per_vector
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import Node


def pointwise(target: Target, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    k = SimdBuilder("pointwise" if group.nodes else "copy", target)
    columns = longest_rows(group, views, output)
    rows = output.size // columns
    formula = Formula(k, group, views, rows, columns)
    results = formula.bind_results(output)
    work = rows * divide_up(columns, k.lanes) * work_per_vector(group)

    if rows != 1:
        units, start, stop = k.unit_items(rows, work)
        with k.loop(stop, start=start) as row:
            for (vector,) in k.vectors(columns):
                formula.store(results, row, vector, {})
        return k.launch(units, work, group.nodes)

    # One long row: the units share out its vectors.
    whole, remainder = divmod(columns, k.lanes)
    units, start, stop = k.unit_items(divide_up(columns, k.lanes), work)
    end = k.extent(whole)
    with k.loop(k.minimum(stop, end), start=start) as position:
        formula.store(results, 0, Columns(position * k.lanes, k.lanes), {})
    if remainder:
        with k.when(stop > end):
            formula.store(results, 0, Columns(end * k.lanes, remainder), {})
    return k.launch(units, work, group.nodes)


def count(target: Target, node: Node, output: View) -> Launch:
    """An Iota or a Size."""
    k = SimdBuilder("count", target)
    result = Matrix.bind(k, output, output.size, "write")
    for (vector,) in k.vectors(output.size):
        result.store(0, vector, k.counted(node, vector.first))
    return k.launch(1, 0, [node])


def check_finite(target: Target, node: Node, x: View, error: View) -> Launch:
    """It sets the error word on NaN or an infinity, which alone are not 0 when taken from themselves."""
    k, work = SimdBuilder("check_finite", target), x.size * 3 // target.lanes
    source, found = Matrix.bind(k, x, x.shape[-1]), k.variable(k.value(False, Type("bool", k.lanes)))
    units, start, stop = k.unit_items(math.prod(x.shape[:-1]), work)
    with k.loop(stop, start=start) as row:
        for (vector,) in k.vectors(x.shape[-1]):
            value = source.load(row, vector)
            k.assign(found, k.read(found) | k.binary("not_equal", value - value, 0.0))
    k.fail_if(k.any(k.read(found)), error)
    return k.launch(units, work, [node])
