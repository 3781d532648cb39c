"""The schedule for elementwise groups, and so for copies and fills: a thread for each vector."""

from collections.abc import Mapping

from kernlet.compiler.formula import Formula, longest_rows
from kernlet.compiler.fusion import Group
from kernlet.compiler.gpu.launch import lanes_for, teams_for
from kernlet.compiler.launch import Columns, Matrix
from kernlet.compiler.program import Launch
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import View
from kernlet.graph.core import Node


def pointwise(target: GpuTarget, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    columns = longest_rows(group, views, output)
    rows, lanes = output.size // columns, lanes_for(columns)
    teams = teams_for("pointwise" if group.nodes else "copy", target, output.size // lanes, lanes)
    k = teams.k
    formula, result = Formula(k, group, views, rows, columns), Matrix.bind(k, output, columns, "write")
    with teams.leader():
        # The length of a single row stays out of the code, which other lengths can then share.
        row, vector = k.cell(teams.item, columns) if rows != 1 else (0, Columns(teams.item * lanes, lanes))
        result.store(row, vector, formula.result(row, vector, {}))
    return k.launch(teams.units, group.nodes)


def count(target: GpuTarget, node: Node, output: View) -> Launch:
    """An Iota or a Size."""
    teams = teams_for("count", target, output.size, 1)
    result = Matrix.bind(teams.k, output, output.size, "write")
    with teams.leader():
        result.store(0, Columns(teams.item, 1), teams.k.counted(node, teams.item))
    return teams.k.launch(teams.units, [node])
