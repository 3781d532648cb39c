"""Symbolic extents against integers, and values of run-time extents against NumPy."""

import operator

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from kernlet.codegen.formulas import FormulaBuilder
from kernlet.graph.assumptions import assuming
from kernlet.graph.extents import Free, RunTime, bounds, is_same, least, lowest, most, named, substitute
from kernlet.ops.indexing import compress
from kernlet.support.errors import DataDependentError
from tests.compiler.harness import backend, graph_of, pick


@pytest.mark.parametrize("seed", range(30))
def test_an_expression_has_the_value_and_the_bounds_of_its_integers(rng, seed):
    names = [RunTime("a", 0, 9, None), RunTime("b", 2, 7, None)]
    cases = [dict(zip(names, pair, strict=True)) for pair in np.ndindex(10, 8) if pair[1] >= 2]
    pool = [(named(name), np.array([case[name] for case in cases])) for name in names]
    for _ in range(6):
        (extent, values), number = pick(rng, pool), int(rng.choice([-3, 2, 3, 4]))
        function = pick(rng, [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod])
        is_division = function in (operator.floordiv, operator.mod)
        other, other_values = (number, number) if is_division or rng.random() < 0.4 else pick(rng, pool)
        pool.append((function(extent, other), function(values, other_values)))
    for extent, values in pool:
        assert [substitute(extent, case.get) for case in cases] == values.tolist()
        low, high = bounds(extent)
        assert low <= values.min() and values.max() <= high


def test_a_stack_of_strides_is_one_division():
    height = named(Free("height", 384))
    assert (((height + 1) // 2 + 1) // 2).text == (-(-height // 4)).text == "(height + 3) // 4"


def test_a_reshape_s_last_extent_is_found_by_division():
    batch, length = named(Free("batch", 2)), named(Free("length", 384))
    assert is_same(batch * (length + 1) * 12 // (batch * 4), 3 * length + 3)


def test_asking_for_a_free_extent_s_number_pins_it():
    name = Free("length", 384)
    with assuming({name: 384}, is_tracing=True) as assumed:
        assert named(name) > 7 and not assumed.pinned
        assert len(range(named(name) // 2)) == 192 and assumed.pinned == {name}


@pytest.mark.parametrize("seed", range(40))
def test_the_formulas_of_free_extents_give_their_integers(rng, seed):
    names = [Free("a", 5), Free("b", 12)]
    cases = [(a + 1, b + 1) for a, b in np.ndindex(9, 13)]
    pool = [
        (named(name), np.array(values)) for name, values in zip(names, zip(*cases, strict=True), strict=True)
    ]
    functions = [(x, x) for x in (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod)]
    builder = FormulaBuilder(names)
    with assuming(dict.fromkeys(names, 5)) as assumed:
        for _ in range(7):
            (extent, values), number = pick(rng, pool), int(rng.choice([-3, 2, 4, 6]))
            function, meaning = pick(rng, [*functions, (least, np.minimum), (most, np.maximum)])
            other, other_values = (number, number) if rng.random() < 0.5 else pick(rng, pool)
            if np.all(other_values):
                pool.append((function(extent, other), meaning(values, other_values)))
        places = [builder.place(extent) for extent, _ in pool]
    found = np.array([builder.formulas().evaluate(case) for case in cases])
    for place, (extent, values) in zip(places, pool, strict=True):
        assert found[:, place].tolist() == values.tolist() and lowest(extent) <= values.min()
    assert not assumed.conditions()


def test_a_run_time_extent_is_compared_by_its_bounds():
    count = named(RunTime("count", 0, 20, None))
    assert count <= 20 and count + 1 != 0
    for question in (lambda: count < 5), (lambda: count == 0), (lambda: range(count)):
        with pytest.raises(DataDependentError):
            question()


def _kept(xp, x):
    return x[x[:, 0] > 0] if xp is np else compress(x[:, 0] > 0, x)


# Each takes and gives a matrix of small whole numbers, so results are exact.
STEPS = [
    _kept,
    lambda xp, x: x * 2 - 1,
    lambda xp, x: x[1:],
    lambda xp, x: x[:3],
    lambda xp, x: x[-2:],
    lambda xp, x: x[::-1],
    lambda xp, x: x[::2],
    lambda xp, x: xp.concat([x, -x[1:]]),
    lambda xp, x: xp.concat([x, x + 1], axis=1),
    lambda xp, x: x - xp.sum(x, axis=0, keepdims=True) % 5,
    lambda xp, x: xp.cumulative_sum(x, axis=0) % 7 - 3,
    lambda xp, x: xp.sort(x, axis=0),
    lambda xp, x: x @ (x.mT @ x % 3) % 5 - 2,
    lambda xp, x: xp.reshape(x.mT, x.shape),
    lambda xp, x: xp.reshape(x, (-1, 1)),
    lambda xp, x: xp.take(x, xp.argsort(x[:, 0], stable=True), axis=0),
]


@pytest.mark.parametrize("seed", range(12))
def test_random_programs_on_the_rows_that_were_kept(target, rng, seed):
    steps = [_kept, *(pick(rng, STEPS) for _ in range(3))]

    def program(xp, x):
        for step in steps:
            x = step(xp, x)
        return x

    x = rng.integers(-4, 5, (pick(rng, (1, 5, 17)), 3)).astype(np.float32)
    executable = backend(target).compile(graph_of(lambda x: program(kl, x), x))
    assert set(executable.host_steps()) <= {"sort"}  # where the padding makes it a long one
    for given in x, np.abs(x) + 1, -np.abs(x):  # some rows, all, and none
        assert_array_equal(executable.run([given])[0], program(np, given), strict=True)


def test_an_index_into_the_padding_is_out_of_range(target):
    x = np.float32([1, -1, 2, -2])
    executable = backend(target).compile(
        graph_of(lambda x, at: kl.take(_kept(kl, x[:, None])[:, 0], at), x, np.int32([0]))
    )
    assert executable.run([x, np.int32([1])])[0].tolist() == [2]
    with pytest.raises(IndexError):
        executable.run([x, np.int32([2])])
