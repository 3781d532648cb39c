"""Schedules in which a team combines values along an axis."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce

from kernlet.compiler.formula import Epilogue, Formula
from kernlet.compiler.fusion import Group, columns_of
from kernlet.compiler.gpu.launch import (
    SIDE_BY_SIDE,
    STEP_UNROLL,
    Guard,
    all_of,
    lanes_for,
    power_of_two,
    team_size,
    teams_for,
)
from kernlet.compiler.ir.functions import apply_function
from kernlet.compiler.ir.nodes import Value
from kernlet.compiler.launch import Columns, Matrix, divide_up, source_row, usual
from kernlet.compiler.program import Launch
from kernlet.compiler.target import GpuTarget
from kernlet.compiler.views import View
from kernlet.graph.core import Node
from kernlet.graph.extents import is_symbolic
from kernlet.graph.reduction import Cumulative, Reduce


def reduce_rows(target: GpuTarget, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    """Softmax, the norms and their like. A team keeps a row in registers, unless its length is free."""
    whole = group.reductions[0].inputs[0]
    rows, columns = math.prod(whole.shape[:-1]), columns_of(whole)
    lanes = lanes_for(columns)
    vectors = columns // lanes
    size = min(target.threads, power_of_two(divide_up(usual(vectors), STEP_UNROLL)))
    teams = teams_for("reduce_rows", target, rows, lanes, size, adjoin=True)
    k, row = teams.k, teams.item
    formula, result = (
        Formula(k, group, views, rows, columns),
        Matrix.bind(k, output, columns_of(group.root), "write"),
    )

    def share() -> Iterator[tuple[Columns, Guard]]:
        """A member with none left repeats the last, as a branch would hide values from later passes."""
        for step, guard in (teams.steps if is_symbolic(vectors) else teams.unrolled_steps)(vectors):
            yield Columns((step if guard is None else k.minimum(step, vectors - 1)) * lanes, lanes), guard

    totals: dict[Node, Value] = {}
    for reduction in group.reductions:
        assert isinstance(reduction.op, Reduce)
        combine = partial(apply_function, k, reduction.op.function)
        total = k.variable(neutral := k.neutral(reduction.op.function, reduction))
        for vector, guard in share():
            value = formula.operand(reduction, reduction.inputs[0], row, vector, totals)
            k.assign(
                total, combine(k.read(total), value if guard is None else k.select(guard, value, neutral))
            )
        own = reduce(combine, map(partial(k.extract, k.read(total)), range(lanes)))
        totals[reduction] = k.splat(teams.total(combine, own), lanes)

    if columns_of(group.root) != columns:
        with teams.leader():
            result.store(row, Columns(0, 1), formula.result(row, Columns(0, 1), totals))
    else:
        for vector, guard in share():
            with k.guarded(all_of(teams.is_real, guard)):
                result.store(row, vector, formula.result(row, vector, totals))
    return k.launch(teams.units, group.nodes)


class Fold:
    """Each vector of an anchor's result is a combination of `steps` terms, which a team shares out."""

    def __init__(
        self, name: str, target: GpuTarget, group: Group, steps: int, steps_adjoin: bool = False
    ) -> None:
        assert group.anchor is not None
        self.group, self.anchor, self.steps = group, group.anchor, steps
        lanes = lanes_for(self.anchor.shape[-1])
        items = self.anchor.size // lanes
        is_narrow = usual(self.anchor.shape[-1]) < SIDE_BY_SIDE  # then the steps are what lies close together
        adjoin = steps_adjoin or is_narrow
        size = team_size(target, items, steps, target.threads // (1 if adjoin else SIDE_BY_SIDE))
        self.teams = teams_for(name, target, items, lanes, size, adjoin)
        self.k = self.teams.k
        self.row, self.columns = self.k.cell(self.teams.item, self.anchor.shape[-1])

    def launch(
        self,
        function: str,
        term: Callable[[Value], Value],
        views: Mapping[Node, View],
        output: View,
        nodes: Sequence[Node],
    ) -> Launch:
        k, teams = self.k, self.teams
        combine = partial(apply_function, k, function)
        own = k.variable(neutral := k.neutral(function, self.anchor))
        for step, guard in teams.steps(self.steps):
            k.assign(own, combine(k.read(own), k.either(guard, partial(term, step), neutral)))
        total = teams.total(combine, k.read(own))
        epilogue = Epilogue(k, self.group, views)
        with teams.leader():
            result = Matrix.bind(k, output, epilogue.columns, "write")
            result.store(self.row, self.columns, epilogue.apply(self.row, self.columns, total))
        return k.launch(teams.units, nodes)


def reduce_columns(target: GpuTarget, group: Group, views: Mapping[Node, View], output: View) -> Launch:
    """A reduction of any axis but the last, such as global pooling."""
    assert group.anchor is not None and isinstance(group.anchor.op, Reduce)
    op, (x,) = group.anchor.op, group.anchor.inputs
    steps, between = x.shape[op.axis], math.prod(x.shape[op.axis + 1 : -1])
    fold = Fold("reduce_columns", target, group, steps)
    source = Matrix.bind(fold.k, views[x], x.shape[-1])

    def term(step: Value) -> Value:
        return source.load(source_row(fold.row, step, steps, between), fold.columns)

    return fold.launch(op.function, term, views, output, group.members())


def accumulate(target: GpuTarget, node: Node, x: View, output: View) -> Launch:
    """Running sums and their like. Each member takes a stretch, and starts from the total of those before."""
    op = node.op
    assert isinstance(op, Cumulative)
    steps, after = x.shape[op.axis], x.shape[op.axis + 1 :] or (1,)
    between, columns = math.prod(after[:-1]), after[-1]
    lanes = lanes_for(columns)
    items = x.size // (steps * lanes)
    size = team_size(target, items, steps, min(target.threads, power_of_two(math.isqrt(usual(steps)))))
    teams = teams_for("accumulate", target, items, lanes, size)
    k, stretch = teams.k, divide_up(steps, size)
    source, result = Matrix.bind(k, x, columns), Matrix.bind(k, output, columns, "write")
    position, vector = k.cell(teams.item, columns)
    combine, neutral = partial(apply_function, k, op.function), k.neutral(op.function, node)

    def run_through(first: Value, stores: Guard) -> Value:
        total = k.variable(first)
        with k.loop(stretch) as offset, k.when((step := teams.member * stretch + offset) < steps):
            row = source_row(position, step, steps, between)
            k.assign(total, combine(k.read(total), source.load(row, vector)))
            if stores is not None:
                with k.when(stores):
                    result.store(row, vector, k.read(total))
        return k.read(total)

    first = teams.total_before(combine, run_through(neutral, None), neutral) if size > 1 else neutral
    run_through(first, teams.is_real)
    return k.launch(teams.units, [node])
