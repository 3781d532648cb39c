"""An assignment is never lost."""

import pytest

import kernlet as kl


@pytest.mark.parametrize("statement", ["x[0][1] = 5", "x[0][1] += 5", "x.T[1] = 5", "x[:1][0] = 5"])
def test_assigning_into_a_part_that_nothing_keeps(statement):
    with pytest.raises(kl.InputError, match=r"Write `x\[i, j\] = y`"):
        exec(statement, {"x": kl.zeros((2, 2))})


def test_assigning_into_a_tensor_that_something_keeps():
    row, rows = kl.zeros((2, 2))[0], [kl.zeros(2)]
    for _ in range(100):  # Python rewrites a hot loop
        row[1] += 1
        rows[0][1] += 1
    assert row.tolist() == rows[0].tolist() == [0, 100]
