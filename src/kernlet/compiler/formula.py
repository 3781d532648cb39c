"""A group's elementwise nodes, computed one vector at a time wherever a schedule asks."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from kernlet.compiler.fusion import Group
from kernlet.compiler.ir.casts import cast
from kernlet.compiler.ir.functions import COSTLY, apply_function
from kernlet.compiler.ir.nodes import SCALARS, Index, Value
from kernlet.compiler.launch import Columns, LaunchBuilder, Matrix
from kernlet.compiler.views import View, merge, peel
from kernlet.graph.core import Node, ancestors
from kernlet.graph.elementwise import Apply, Cast, Where
from kernlet.graph.reduction import Reduce

Placed: TypeAlias = tuple[Value, Columns, Value]  # a row, some columns, and their values

INTERLEAVED = 4  # vectors that go through a long epilogue together


def operand_views(group: Group, views: Mapping[Node, View]) -> Iterator[tuple[Node, Node, View]]:
    """Each value that the group reads from memory: who reads it, the value, and its view in that shape."""
    inside = {group.anchor, *group.nodes}
    if group.root not in inside:
        yield group.root, group.root, views[group.root]
    for node in group.nodes:
        for source in dict.fromkeys(node.inputs):
            if source not in inside:
                view = views[source]
                yield node, source, view.broadcast(node.shape) if isinstance(node.op, Apply | Where) else view


def longest_rows(group: Group, views: Mapping[Node, View], output: View) -> int:
    """The most columns that every operand allows, so that three colour channels still fill a vector."""
    operands = (view for _, _, view in operand_views(group, views))
    touched = [merge(view.axes) for view in (output, *map(views.__getitem__, group.kept), *operands)]
    lengths = (math.prod(output.shape[axis:]) for axis in range(len(output.shape) + 1))
    return next(length for length in lengths if all(peel(axes, length) for axes in touched))


class Formula:
    def __init__(self, k: LaunchBuilder, group: Group, views: Mapping[Node, View], rows: int, columns: int):
        self.k = k
        self.group, self.rows, self.columns, self._views = group, rows, columns, views
        self._outside = {source for _, source, _ in operand_views(group, views)}
        self._operands: dict[tuple[Node, Node], Matrix | Value] = {}
        for reader, source, view in operand_views(group, views):
            assert view.size in (rows, rows * columns), "fusion let in a value of another extent"
            if view.literal is not None:
                self._operands[reader, source] = k.vector(view.literal, SCALARS[view.dtype])
            else:
                self._operands[reader, source] = Matrix.bind(k, view, 1 if view.size == rows else columns)

    def _read(self, reader: Node, source: Node, row: Index, columns: Columns) -> Value:
        operand = self._operands[reader, source]
        return operand.load(row, columns) if isinstance(operand, Matrix) else operand

    def operand(
        self, reader: Node, source: Node, row: Index, columns: Columns, known: Mapping[Node, Value]
    ) -> Value:
        """The value of `source`, given the values of the anchor or of the reductions before it."""
        if source in self._outside:
            return self._read(reader, source, row, columns)
        return self._values([source], row, columns, known)[source]

    def _values(
        self, wanted: Iterable[Node], row: Index, columns: Columns, known: Mapping[Node, Value]
    ) -> dict[Node, Value]:
        values = dict(known)
        for node in ancestors(wanted, stop={*known, *self._outside}):
            if node not in values and node not in self._outside:
                operands = [
                    values[x] if x in values else self._read(node, x, row, columns) for x in node.inputs
                ]
                values[node] = self._compute(node, operands)
        return values

    def result(self, row: Index, columns: Columns, known: Mapping[Node, Value]) -> Value:
        return self.operand(self.group.root, self.group.root, row, columns, known)

    def bind_results(self, output: View) -> dict[Node, Matrix]:
        homes = {self.group.root: output} | {node: self._views[node] for node in self.group.kept}
        return {node: Matrix.bind(self.k, view, self.columns, "write") for node, view in homes.items()}

    def store(
        self, results: Mapping[Node, Matrix], row: Index, columns: Columns, known: Mapping[Node, Value]
    ) -> None:
        values = self._values(results, row, columns, known)
        for node, result in results.items():
            result.store(
                row, columns, values[node] if node in values else self._read(node, node, row, columns)
            )

    def _compute(self, node: Node, operands: list[Value]) -> Value:
        assert not isinstance(node.op, Reduce), "the schedule supplies reductions"
        match node.op:
            case Apply(function):
                return apply_function(self.k, function, *operands)
            case Where():
                return self.k.select(*operands)
            case Cast(dtype):
                return cast(self.k, operands[0], SCALARS[dtype])
        return operands[0]  # a reshape


class Epilogue(Formula):
    """What follows a heavy node, applied to its sums while they are still in registers."""

    def __init__(self, k: LaunchBuilder, group: Group, views: Mapping[Node, View]) -> None:
        assert group.anchor is not None
        self.anchor = self._total = group.anchor
        columns = group.anchor.shape[-1]
        super().__init__(k, group, views, group.anchor.size // columns, columns)

    def streams(self) -> list[Matrix]:
        """The operands that are as large as the result, such as a residual."""
        return [
            operand for operand in self._operands.values() if isinstance(operand, Matrix) and operand.is_dense
        ]

    def apply(self, row: Index, columns: Columns, total: Value) -> Value:
        return self.result(row, columns, {self._total: total})

    def apply_all(self, sums: Sequence[Placed]) -> Iterator[Placed]:
        """Like `apply`, for a whole tile."""
        count = INTERLEAVED if any(node.op.name in COSTLY for node in self.group.nodes) else 1
        for start in range(0, len(sums), count):
            with self.k.interleaved():
                results = [(*placed[:2], self.apply(*placed)) for placed in sums[start : start + count]]
            yield from results

    def take_bias(self) -> Matrix | None:
        """What is added to each column first, if any. The schedule then starts its sums from that."""
        readers = [node for node in self.group.nodes if self.anchor in node.inputs]
        if len(readers) == 1 and readers[0].op == Apply("add"):
            for source in readers[0].inputs:
                bias = self._operands.get((readers[0], source))
                if isinstance(bias, Matrix) and not any(axis.stride for axis in bias.row_axes):
                    self._total = readers[0]
                    return bias
        return None
