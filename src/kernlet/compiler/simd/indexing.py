"""Schedules whose addresses come from data. No index reaches memory unchecked."""

from collections.abc import Iterator

from kernlet.compiler.ir.nodes import Type, Value
from kernlet.compiler.launch import Columns, Matrix, divide_up
from kernlet.compiler.program import Launch
from kernlet.compiler.simd.launch import SimdBuilder
from kernlet.compiler.target import Target
from kernlet.compiler.views import View
from kernlet.graph.core import Node
from kernlet.graph.movement import Scatter, failure_of


def _checked_rows(
    k: SimdBuilder, node: Node, start: Value, stop: Value, indices: View, table: View, error: View
) -> Iterator[tuple[Value, Value, Columns]]:
    """Each position with the row that its index names. A bad index sets the error word instead."""
    rows, columns = table.shape
    index_memory, error_memory = k.bind(indices), k.bind(error, "shared")
    with k.loop(stop, start=start) as position:
        row = k.convert(k.load(index_memory, position * indices.strides[0]), "index")
        limit = k.extent(rows)
        with k.when((row < 0) | (row >= limit)):
            k.store(error_memory, 0, k.value(failure_of(node), Type("i32")))
        with k.when((row >= 0) & (row < limit)):
            for (vector,) in k.vectors(columns):
                yield position, row, vector


def gather(target: Target, node: Node, table: View, indices: View, output: View, error: View) -> Launch:
    k = SimdBuilder("gather", target)
    count, columns = output.shape
    source, result = Matrix.bind(k, table, columns), Matrix.bind(k, output, columns, "write")
    work = count * divide_up(columns, k.lanes) * 8
    units, start, stop = k.unit_items(count, work)
    for position, row, vector in _checked_rows(k, node, start, stop, indices, table, error):
        result.store(position, vector, source.load(row, vector))
    return k.launch(units, work, [node])


def scatter(target: Target, node: Node, indices: View, updates: View, output: View, error: View) -> Launch:
    """One unit, so that several updates to a row apply in order."""
    k = SimdBuilder("scatter", target)
    count, columns = updates.shape
    source, result = Matrix.bind(k, updates, columns), Matrix.bind(k, output, columns, "write")
    for position, row, vector in _checked_rows(k, node, k.value(0), k.extent(count), indices, output, error):
        update = source.load(position, vector)
        result.store(
            row, vector, result.load(row, vector) + update if node.op == Scatter(adds=True) else update
        )
    return k.launch(1, 0, [node])
