"""`kernlet.linalg` against NumPy, and its gradients against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet import linalg
from tests.compiler.harness import steps

RNG = np.random.default_rng(0)
SQUARE, TALL, WIDE = (RNG.normal(size=(2, *shape)) for shape in ((3, 3), (4, 2), (2, 4)))
POSITIVE = SQUARE @ SQUARE.mT + np.eye(3)
ORDERS = "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf

# Each takes either library's `linalg`.
CALLS = {
    "cholesky": (lambda xp, x: [xp.cholesky(x), xp.cholesky(x, upper=True)], POSITIVE),
    "cross": (lambda xp, x: [xp.cross(x, x[0, ::-1]), xp.cross(x, x.mT, axis=-2)], SQUARE),
    "det": (lambda xp, x: [xp.det(x), *xp.slogdet(x)], SQUARE),
    "diagonal": (
        lambda xp, x: [xp.diagonal(x, offset=1), xp.trace(x, offset=-1), xp.trace(x, offset=9)],
        WIDE,
    ),
    "eigh": (lambda xp, x: [xp.eigvalsh(x), xp.eigh(x).eigenvalues, xp.eigh(x).eigenvectors ** 2], POSITIVE),
    "inv": (lambda xp, x: [xp.inv(x)], SQUARE),
    "matrix_norm": (lambda xp, x: [xp.matrix_norm(x, ord=ord, keepdims=ord == 2) for ord in ORDERS], TALL),
    "matrix_power": (lambda xp, x: [xp.matrix_power(x, n) for n in (0, 1, 6, -3)], POSITIVE / 3),
    "outer": (lambda xp, x: [xp.outer(x[0, 0], x[1, :, 0])], TALL),
    "pinv, tall": (lambda xp, x: [xp.pinv(x)], TALL),
    "pinv, wide": (lambda xp, x: [xp.pinv(x)], WIDE),
    "qr, tall": (lambda xp, x: xp.qr(x), TALL),
    "qr, wide": (lambda xp, x: xp.qr(x, mode="complete"), WIDE),
    "solve": (lambda xp, x: [xp.solve(x, x[0, 0]), xp.solve(x[0], x[..., :2] ** 2)], SQUARE),
    "svd, square": (lambda xp, x: [y**2 for y in xp.svd(x)], SQUARE),
    "svd, tall": (lambda xp, x: [y**2 for y in xp.svd(x, full_matrices=False)], TALL),
    "svd, wide": (lambda xp, x: [y**2 for y in xp.svd(x, full_matrices=False)], WIDE),
    "svdvals": (lambda xp, x: [xp.svdvals(x), xp.svd(x).S, xp.svd(x).U ** 2], WIDE),
    "vector_norm": (
        lambda xp, x: [xp.vector_norm(x, axis=(0, 2), ord=n) for n in (0, 2.5, *ORDERS[2:])],
        TALL,
    ),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_values_are_numpys(name, dtype):
    call, x = CALLS[name]
    x = (x + 0.1j * (np.triu(x, 1) - np.tril(x, -1)) if dtype == np.complex128 else x).astype(dtype)
    for got, want in zip(call(linalg, kl.asarray(x)), call(np.linalg, x), strict=True):
        assert_allclose(got, want, rtol=2e-5, atol=1e-6, strict=True)


def slope(function, x, direction):
    return (np.asarray(function(x + 1e-6 * direction)) - np.asarray(function(x - 1e-6 * direction))) / 2e-6


@pytest.mark.parametrize("name", CALLS)
def test_first_and_second_gradients(name):
    call, x = CALLS[name]
    weights = [RNG.normal(size=np.shape(y)) for y in call(np.linalg, x)]
    direction = RNG.normal(size=x.shape)
    direction = direction + direction.mT if x is POSITIVE else direction

    def loss(x, xp=kl):
        return sum(xp.sum(y * weight) for y, weight in zip(call(xp.linalg, x), weights, strict=True))

    gradient = kl.grad(loss)
    assert_allclose(np.vdot(gradient(x), direction), slope(lambda x: loss(x, np), x, direction), rtol=1e-6)
    second = kl.grad(lambda x: kl.sum(gradient(x) * direction))(x)
    other = x[::-1] if x is POSITIVE else RNG.normal(size=x.shape)
    assert_allclose(
        np.vdot(second, other), np.vdot(slope(gradient, x, other), direction), rtol=1e-5, atol=1e-7
    )


def test_gradients_where_the_usual_formula_divides_by_zero():
    singular = np.array([[1.0, 2.0], [2.0, 4.0]])
    assert_allclose(kl.grad(linalg.det)(singular), [[4, -2], [-2, 1]])
    assert_allclose(kl.grad(lambda x: kl.sum(linalg.eigvalsh(x)))(np.eye(2)), np.eye(2))
    assert_allclose(kl.grad(lambda x: linalg.matrix_norm(x, ord="nuc"))(np.eye(3, 2)), np.eye(3, 2))
    assert_allclose(kl.grad(lambda x: linalg.trace(linalg.pinv(x)))(np.eye(2)), -np.eye(2))
    assert_array_equal(kl.grad(linalg.vector_norm)(np.zeros(2)), [0, 0])


def test_a_gradient_in_single_precision():
    got = kl.grad(lambda x: kl.sum(linalg.slogdet(x @ x).logabsdet))(SQUARE.astype(np.float32))
    assert_allclose(got, 2 * np.linalg.inv(SQUARE).mT.astype(np.float32), rtol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: linalg.svd(x).U, "full_matrices=True"),
        (lambda x: linalg.qr(x, mode="complete").Q, "mode='complete'"),
        (lambda x: abs(linalg.eigvals(x[:, :2])), "complex numbers"),
        (lambda x: linalg.slogdet(x[:, :2] * 1j).logabsdet, "complex numbers"),
    ],
)
def test_what_has_no_gradient_is_an_error(function, words):
    with pytest.raises(kl.UnsupportedError, match=f"{words} has no gradient"):
        kl.grad(lambda x: kl.sum(function(x)))(TALL)


def test_eigenvalues_are_complex_even_where_they_are_real():
    for x in np.float32([[0, -1], [1, 0]]), np.float32([[2, 1], [0, 3]]):
        values, vectors = map(np.asarray, linalg.eig(x))
        assert values.dtype == vectors.dtype == np.complex64
        assert_allclose(x @ vectors, vectors * values, atol=1e-6)
        assert_allclose(linalg.eigvals(x), values)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_singular_matrix_is_refused_though_no_pivot_comes_out_as_zero(dtype):
    random = np.random.default_rng(0)
    for matrix in (random.integers(-9, 9, (20, 4, 3)) @ random.integers(-9, 9, (20, 3, 4))).astype(dtype):
        for call in linalg.inv, lambda x: linalg.solve(x, random.normal(size=4).astype(dtype)):
            with pytest.raises(kl.InputError, match="Singular"):
                call(matrix)


def test_a_badly_scaled_matrix_is_not_singular():
    scales = np.array([1e-20, 1e20])
    matrix, inverse = scales[:, None] * [[2, 1], [1, 1]], [[1, -1], [-1, 2]] / scales
    assert_allclose(linalg.inv(matrix), inverse)
    assert_allclose(linalg.solve(matrix, np.ones(2)), inverse.sum(1))


def test_small_singular_values_do_not_count():
    x = np.stack([np.diag(np.float32([4, 1e-2, 1e-8]))] * 2)
    assert linalg.matrix_rank(x).tolist() == [2, 2]
    assert linalg.matrix_rank(x, rtol=np.float32([0, 0.1])).tolist() == [3, 1]
    assert_allclose(linalg.pinv(x[0], rtol=0.1), np.diag([0.25, 0, 0]))
    assert linalg.matrix_rank(np.zeros((0, 2))).item() == linalg.matrix_rank(np.zeros((2, 2))).item() == 0


def test_integers_and_halves():
    assert linalg.matrix_power([[1, 1], [1, 0]], 30)[0, 1].item() == 832_040
    assert_allclose(linalg.inv([[2, 0], [0, 4]]), np.float32([[0.5, 0], [0, 0.25]]), strict=True)
    assert_array_equal(linalg.vector_norm(np.float16([300, 400])), np.float16(500), strict=True)


def test_only_decompositions_are_host_steps():
    def function(x):
        return linalg.matrix_norm(linalg.matrix_power(x, -2), ord=1) + linalg.trace(linalg.cross(x, x.mT))

    assert {step.name for step in steps(function, SQUARE.astype(np.float32)) if step.on_host} == {"inv"}


def test_one_function_serves_matrices_of_any_size():
    function = kl.jit(lambda x: [linalg.pinv(x), linalg.det(x.mT @ x), linalg.qr(x).R])
    for shape in (2, 3, 2), (3, 4, 3), (4, 6, 4), (2, 2, 5):
        x = RNG.normal(size=shape)
        for got, want in zip(
            function(x), [np.linalg.pinv(x), np.linalg.det(x.mT @ x), np.linalg.qr(x).R], strict=True
        ):
            assert_allclose(got, want, atol=1e-9)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: linalg.inv(np.ones((2, 2))), "inv fails on this matrix: Singular"),
        (lambda: linalg.cholesky(-np.eye(2)), "not positive definite"),
        (lambda: linalg.svd(np.full((3, 3), np.inf)), "NaN or infinity"),
        (lambda: linalg.det(TALL), "square matrix"),
        (lambda: linalg.trace([1, 2]), "needs a matrix"),
        (lambda: linalg.solve(SQUARE, SQUARE[:, 0]), "needs 3 values or rows"),
        (lambda: linalg.cross(TALL, TALL), "3 elements"),
        (lambda: linalg.outer(TALL, TALL), "two vectors"),
        (lambda: linalg.qr(TALL, mode="r"), "mode must be"),
        (lambda: linalg.matrix_norm(TALL, ord=3), "ord must be"),
        (lambda: linalg.vector_norm(TALL, ord="fro"), "must be a number"),
        (lambda: linalg.matrix_power(SQUARE, 0.5), "integer"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(kl.InputError, match=words):
        call()
