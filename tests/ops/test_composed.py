"""The composed tensor functions, against NumPy and arithmetic, on both backends."""

import math

import numpy as np
import pytest

from kernlet.backends.registry import start_backend
from kernlet.engine.tensor import asarray
from kernlet.engine.tracing import trace
from kernlet.ops import creation, indexing, linalg, rearranging, reductions, shapes, sorting
from kernlet.ops.einsum import einsum
from kernlet.ops.image.nms import BLOCK, non_max_suppression
from kernlet.ops.math import erfc
from kernlet.support.errors import InputError


@pytest.fixture(params=["reference", "cpu"])
def run(request):
    def compute(function, *arrays):
        graph = trace(lambda *tensors: [function(*tensors)], [(x.shape, x.dtype) for x in arrays])
        return start_backend(request.param).compile(graph).run(list(arrays))[0]

    return compute


def counting(*shape, dtype="float32"):
    """Small whole numbers, whose sums and products are exact."""
    return np.random.default_rng(shape).integers(-5, 6, shape).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize(
    ("equation", "sizes"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)]),
        ("ij,jk", [(2, 3), (3, 4)]),
        ("bA", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ij", [(3, 2, 3)]),
        ("iii->i", [(3, 3, 3)]),
        ("i,j", [(2,), (3,)]),
        ("i,i->", [(5,), (5,)]),
        (",ij->ji", [(), (2, 3)]),
        ("abc,cde->abde", [(2, 3, 4), (4, 2, 5)]),
        ("aecd,abcd->acbe", [(2, 3, 2, 4), (2, 5, 2, 4)]),
        ("...ij,...jk->...ik", [(2, 1, 3, 4), (5, 4, 2)]),
        ("a...b,b...", [(2, 3, 4), (4, 3)]),
        ("ij,ij->i", [(2, 1), (2, 4)]),
        ("ab,bc,cd,b->da", [(2, 3), (3, 4), (4, 5), (3,)]),
        ("ij, kl -> k", [(2, 3), (4, 5)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
)
def test_einsum(run, equation, sizes, dtype):
    arrays = [counting(*shape, dtype=dtype) for shape in sizes]
    got = run(lambda *tensors: einsum(equation, *tensors), *arrays)
    np.testing.assert_array_equal(got, np.einsum(equation, *arrays), strict=True)


@pytest.mark.parametrize("equation", ["ij", "ijk,jk", "ij,jk->il", "ij,jk->ii", "i1,jk", "ij,kj", "ii,jk"])
def test_einsum_refuses_what_does_not_fit(equation):
    with pytest.raises(InputError):
        einsum(equation, asarray(counting(2, 3)), asarray(counting(3, 4)))


def test_erfc_keeps_its_digits_in_the_tail(run):
    x = np.linspace(-6, 9, 3001, dtype="float32")
    exact = np.array([math.erfc(item) for item in x.tolist()])
    error = np.abs(run(erfc, x) / exact - 1)
    assert (error <= (8 + x * x) * np.finfo("float32").eps).all()


def test_variance_and_logsumexp_survive_large_values(run):
    x = np.float32([[10000, 10001, 10002], [-np.inf] * 3, [1, np.inf, 2]])
    assert run(lambda x: reductions.var(x[0], correction=1), x) == 1
    want = np.logaddexp.reduce(x.astype("float64"), 1)
    np.testing.assert_allclose(run(lambda x: reductions.logsumexp(x, 1), x), want, 1e-7)


def test_norms_of_integers_and_complex_numbers(run):
    assert run(reductions.vector_norm, np.uint8([30, 40])) == 50
    assert run(reductions.vector_norm, np.complex64([3, 4j])) == 5
    assert run(lambda x: reductions.vector_norm(x, ord=4), np.uint8([0, 16])) == pytest.approx(16)
    assert run(reductions.logsumexp, np.uint8([0, 255])) == 255


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted_puts_nan_last(run, side):
    table = np.float32([-np.inf, 0, 1, 1, np.inf, np.nan])
    values = np.float32([[np.nan, np.inf, 1, 0.5], [-np.inf, -0.0, 2, -3]])
    got = run(lambda *tensors: sorting.searchsorted(*tensors, side=side), table, values)
    np.testing.assert_array_equal(got, np.searchsorted(table, values, side))


ROWS, COLUMNS = np.int32([[2, -1], [0, 1]]), np.int32([1, -3])


@pytest.mark.parametrize(
    "keys",
    [
        np.s_[ROWS,],
        np.s_[None, ::-1, ROWS, 1],
        np.s_[..., ROWS, COLUMNS],
        np.s_[1, ROWS, None],
        np.s_[1, :, COLUMNS],
        np.s_[..., COLUMNS, 1:],
        np.s_[0, :, np.array(2, "int32")],
    ],
)
def test_indexing_with_tensors(run, keys):
    def index(x, *given):
        remaining = iter(given)
        return x[tuple(next(remaining) if isinstance(key, np.ndarray) else key for key in keys)]

    x = counting(3, 4, 5)
    got = run(index, x, *(key for key in keys if isinstance(key, np.ndarray)))
    np.testing.assert_array_equal(got, x[keys], strict=True)


def test_indexing_with_a_constant_mask(run):
    x, mask = counting(3, 4, 5), counting(4, 5) > 0
    np.testing.assert_array_equal(run(lambda x: x[:, mask], x), x[:, mask])


@pytest.mark.parametrize("bad", [[0, 4], [1, -1], [3, 0], [2**30, 0]])
@pytest.mark.parametrize(
    "function", [indexing.gather_nd, lambda x, places: indexing.scatter_nd(x, places, x[0, :1])]
)
def test_a_bad_coordinate_never_lands_in_another_row(run, function, bad):
    with pytest.raises(InputError, match="out of range"):
        run(function, counting(3, 4), np.int32([bad]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: shapes.squeeze(x, 1), "extent is not 1"),
        (lambda x: rearranging.split_into(x, 3, 1), "cannot split"),
        (lambda x: rearranging.split_into(x, [5, -1], 1), "cannot split"),
        (lambda x: rearranging.mirror_pad(x, [(3, 0), (0, 0)], repeat_edge=False), "cannot mirror"),
        (lambda x: indexing.slice_at(x, [asarray(2), asarray(0)], [2, 1]), "leaves axis 0"),
        (lambda x: sorting.top_k(x, 5), "top 5"),
        (lambda x: linalg.tensordot(x, x, axes=1), "differ in the axes"),
        (lambda x: creation.arange(0, 2**31), "cannot count"),
        (lambda x: creation.arange(0, 1, 0), "cannot count"),
    ],
)
def test_impossible_arguments_are_named(function, message):
    with pytest.raises(InputError, match=message):
        trace(function, [((3, 4), np.dtype("float32"))])


def test_a_suppressed_box_suppresses_nothing_across_blocks():
    """Each box overlaps only its neighbours, so every second one survives."""
    left = np.arange(3 * BLOCK + 1, dtype="float32")
    boxes = np.stack([0 * left, left, 0 * left + 1, left + 2], 1)
    for first in (0, 1):
        scores = np.where(left >= first, 1000 - left, -1)
        indices, _ = non_max_suppression(boxes, scores, 1000, 0.3, 0)
        np.testing.assert_array_equal(indices, left[first::2])
