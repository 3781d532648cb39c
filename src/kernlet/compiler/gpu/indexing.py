"""Schedules whose addresses come from data. No index reaches memory unchecked."""

from kernlet.compiler.gpu.launch import GpuBuilder, lanes_for, teams_for
from kernlet.compiler.ir.nodes import Type, Value
from kernlet.compiler.launch import Matrix, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import View
from kernlet.graph.core import Node
from kernlet.graph.movement import Scatter, failure_of


def _checked_row(
    k: GpuBuilder, node: Node, position: Value, indices: View, rows: int, error: View
) -> tuple[Value, Value]:
    """The row that an index names, and whether it exists. A bad index sets the error word."""
    row, limit = k.convert(k.load(k.bind(indices), position * indices.strides[0]), "index"), k.extent(rows)
    with k.when((row < 0) | (row >= limit)):
        k.store(k.bind(error, "shared"), 0, k.value(failure_of(node), Type("i32")))
    return row, (row >= 0) & (row < limit)


def gather(target: GpuTarget, node: Node, table: View, indices: View, output: View, error: View) -> Launch:
    rows, columns = table.shape
    teams = teams_for("gather", target, output.size // lanes_for(columns), lanes_for(columns))
    k = teams.k
    source, result = Matrix.bind(k, table, columns), Matrix.bind(k, output, columns, "write")
    with teams.leader():
        position, vector = k.cell(teams.item, columns)
        row, exists = _checked_row(k, node, position, indices, rows, error)
        with k.when(exists):
            result.store(position, vector, source.load(row, vector))
    return k.launch(teams.units, [node])


def scatter(target: GpuTarget, node: Node, indices: View, updates: View, output: View, error: View) -> Launch:
    """A thread owns one vector of every so many rows, and goes through all the updates in order."""
    (count, columns), rows = updates.shape, output.shape[0]
    lanes = lanes_for(columns)
    owners = max(1, min(usual(rows), usual(count), target.threads * lanes // usual(columns)))
    teams = teams_for("scatter", target, owners * columns // lanes, lanes)
    k = teams.k
    source, result = Matrix.bind(k, updates, columns), Matrix.bind(k, output, columns, "write")
    owner, vector = k.cell(teams.item, columns)
    with teams.leader(), k.loop(k.extent(count)) as position:
        row, exists = _checked_row(k, node, position, indices, rows, error)
        with k.when(exists), k.when(k.binary("equal", row % owners, owner)):
            update = source.load(position, vector)
            result.store(
                row, vector, result.load(row, vector) + update if node.op == Scatter(adds=True) else update
            )
    return k.launch(teams.units, [node])
