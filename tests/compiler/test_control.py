"""Loops and branches, against the same loops written in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.engine.control import Turn, cond, scan
from kernlet.graph import loops
from kernlet.ops.indexing import scatter_nd
from kernlet.support.limits import STEPS
from tests.compiler.harness import GPU_TARGETS, backend, check, dot_tolerance, floats, graph_of, run


def driven_from_host(target, *names):
    """A GPU's queue cannot jump, so Python chooses which compiled body goes next."""
    return names if target in GPU_TARGETS else ()


def collatz(start):
    def turn(value, count):
        value = kl.where(value % 2 == 0, value // 2, 3 * value + 1)
        return [value != 1, value, count + 1]

    return Turn.of(turn, [start, kl.asarray(0)]).repeated(start != 1)[1]


@pytest.mark.parametrize(("start", "turns"), [(1, 0), (2, 1), (6, 8), (27, 111)])
def test_a_loop_ends_when_its_data_says(target, start, turns):
    assert run(target, collatz, np.array(start, np.int32)) == [turns]


def test_a_loop_s_body_is_compiled(target, rng):
    weights = floats(rng, 17, 17) / 8

    def shrink(x):
        def turn(x):
            return [kl.max(kl.abs(x := kl.tanh(x @ weights))) > 1e-3, x]

        return Turn.of(turn, [x]).repeated(kl.asarray(True))

    x = expected = floats(rng, 3, 17)
    while np.abs(expected := np.tanh(expected.astype(float) @ weights)).max() > 1e-3:
        pass
    assert_allclose(run(target, shrink, x)[0], expected, atol=1e-7)
    check(target, shrink, x, absolute=1e-7, host_steps=driven_from_host(target, "while"))


@pytest.mark.parametrize("index", [2, 99])
def test_only_the_chosen_branch_runs(target, index):
    """The other would fail on its index."""
    table = np.float32([10, 20, 30])

    def guarded(index):
        return cond(index[0] < 3, lambda: [kl.take(table, index)], lambda: [kl.astype(-index, kl.float32)])

    assert run(target, guarded, np.int32([index]))[0].tolist() == [30 if index == 2 else -99]
    check(target, guarded, np.int32([index]), host_steps=driven_from_host(target, "cond"))


@pytest.mark.parametrize("sign", [1, -1])
def test_branches_may_give_different_lengths(target, sign):
    def part(x):
        (chosen,) = cond(x[0] > 0, lambda: [x[:2]], lambda: [x[1:]])
        return chosen * 2, kl.sum(chosen)

    x = sign * np.float32([1, 2, 3, 4, 5])
    doubled, total = run(target, part, x)
    assert (doubled.tolist(), total) == (([2, 4], 3) if sign > 0 else ([-4, -6, -8, -10], -14))


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_inside_a_scan(target, rng, reverse):
    x, weights = floats(rng, 4, 3, 5), floats(rng, 5, 5)

    def nested(x):
        def inner(held, item):
            return ([kl.tanh(held[0] @ weights + item[0])],) * 2

        return [
            y
            for part in scan(lambda held, rows: scan(inner, held, rows), [x[0, 0]], [x], reverse=reverse)
            for y in part
        ]

    state, expected = x[0, 0].astype(float), np.empty(x.shape)
    for row in range(4)[:: -1 if reverse else 1]:
        for column in range(3):
            expected[row, column] = state = np.tanh(state @ weights + x[row, column])
    last, stacked = run(target, nested, x)
    assert_allclose(stacked, expected, atol=12 * dot_tolerance(5))
    assert_allclose(last, state, atol=12 * dot_tolerance(5))
    check(target, nested, x, absolute=12 * dot_tolerance(5))


def test_a_loop_and_a_branch_inside_a_scan(target):
    def counts(starts):
        def step(held, item):
            return [], cond(item[0] > 0, lambda: [collatz(item[0])], lambda: [item[0]])

        return scan(step, [], [starts])[1]

    assert run(target, counts, np.int32([6, -4, 27, 1]))[0].tolist() == [8, -4, 111, 0]


def test_carries_that_swap(target):
    def fibonacci(count):
        first = [kl.asarray(0), kl.asarray(1), count]
        return Turn.of(lambda a, b, left: [left > 1, b, a + b, left - 1], first).repeated(count > 0)[0]

    assert run(target, fibonacci, np.array(20, np.int32)) == [6765]


def test_a_loop_that_never_ends_is_stopped(target, monkeypatch):
    monkeypatch.setattr(loops, "STEPS", type("Few", (), {"value": 200}))
    executable = backend(target).compile(graph_of(collatz, np.array(0, np.int32)))
    with pytest.raises(kl.UnsupportedError, match=f"a loop runs for.*{STEPS.value:,}"):
        executable.run([np.array(0, np.int32)])
    assert executable.run([np.array(27, np.int32)]) == [111]


def running_sums(x):
    """As a saved graph has it: a counter, a row read by it, and a row written by it."""

    def turn(step, total, sums):
        total = total + kl.take(x, step[None], axis=0)[0]
        sums = scatter_nd(sums, step[None, None], total[None])
        return [step + 1 < len(x), step + 1, total, sums]

    return Turn.of(turn, [kl.asarray(0), kl.zeros(x.shape[1:]), kl.zeros(x.shape)]).counted()[2]


def test_a_loop_that_only_counts_is_a_scan(target, rng):
    x = rng.integers(-9, 9, (50, 3)).astype(np.float32)
    (loop,) = (node.op for node in graph_of(running_sums, x).nodes if node.op.bodies)
    assert (loop.name, loop.steps) == ("scan", 50)
    assert_array_equal(run(target, running_sums, x)[0], x.cumsum(0))
