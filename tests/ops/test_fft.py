"""`kernlet.fft` against NumPy in double precision, and complex numbers as pairs of floats."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from kernlet.compiler.pipeline import optimized
from kernlet.engine.control import cond, scan
from kernlet.graph.core import constant_value
from kernlet.graph.counting import flops
from kernlet.graph.evaluator import evaluate
from kernlet.ops.math import complex_from
from tests.compiler.harness import EPSILON, WASM, backend, check, floats, graph_of, on_gpu, run, steps

RNG = np.random.default_rng(0)
REAL_INPUT = "rfft", "ihfft", "rfftn"


def signal(name, *shape):
    return floats(RNG, *shape) if name in REAL_INPUT else floats(RNG, *shape) + 1j * floats(RNG, *shape)


def assert_near(got, want, epsilons=4):
    """Relative to the whole spectrum, as the error of any FFT is."""
    assert got.shape == want.shape
    assert np.linalg.norm(np.asarray(got) - want) <= epsilons * EPSILON * np.linalg.norm(want)


def double(x):
    return x.astype(np.promote_types(x.dtype, np.float64))


def parts(z):
    return [kl.real(z), kl.imag(z)]


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_transforms_of_one_axis(name):
    # One product, a prime one, two passes, a prime inside them, Bluestein's way, and three passes.
    for n, norm in zip(
        [1, 7, 67, 100, 134, 257, 514, 4160], ["backward", "ortho", "forward"] * 3, strict=False
    ):
        x = signal(name, 1, n * 3 // 4 + 2, 2)
        for given in x, double(x):
            got = getattr(kl.fft, name)(kl.asarray(given, device="reference"), n=n, axis=1, norm=norm)
            want = getattr(np.fft, name)(double(x), n=n, axis=1, norm=norm)
            assert kl.finfo(got.dtype).dtype == given.real.dtype and got.dtype.kind == want.dtype.kind
            assert_near(got, want, 4 if given is x else 1e-7)


@pytest.mark.parametrize("name", ["fftn", "ifftn", "rfftn", "irfftn"])
@pytest.mark.parametrize("options", [{}, {"axes": (2, 0), "norm": "ortho"}, {"s": (3, 9), "axes": (0, -2)}])
def test_transforms_of_several_axes(name, options):
    x = signal(name, 4, 6, 5)
    assert_near(getattr(kl.fft, name)(x, **options), getattr(np.fft, name)(double(x), **options))


@pytest.mark.parametrize(
    ("target", "n"), [("avx2", 400), (WASM, 263), pytest.param("webgpu", 400, marks=on_gpu("webgpu").marks)]
)
def test_a_transform_has_no_host_step(target, n):
    def function(x):
        spectrum = kl.fft.rfft(x)
        return [*parts(spectrum), kl.fft.irfft(spectrum * kl.conj(spectrum), n=n)]

    x = floats(RNG, 3, n)
    executable, want = backend(target).compile(graph_of(function, x)), np.fft.rfft(double(x))
    real, imag, correlation = executable.run([x])
    assert_near(real + 1j * imag, want)
    assert_near(correlation, np.fft.irfft(abs(want) ** 2, n))
    assert not any(step.on_host for step in executable.profile([x]))
    assert_array_equal(np.signbit(imag[:, 0]) | (imag[:, 0] != 0), False)


def test_complex_arguments_and_results_are_only_split_and_joined_on_the_host():
    z = signal("fft", 2, 12)
    assert_near(run("avx2", kl.fft.fft, z)[0], np.fft.fft(double(z)))
    assert {step.name for step in steps(kl.fft.fft, z) if step.on_host} == {"real", "imag", "complex"}


@pytest.mark.parametrize("n", [2**16, 65_537])
def test_work_and_tables_grow_with_the_length_and_not_its_square(n):
    graph = graph_of(lambda x: abs(kl.fft.rfft(x)), np.zeros(n, np.float32))
    nodes = optimized(graph, backend("avx2").target).graph.nodes
    assert sum(map(flops, nodes)) < 300 * n * np.log2(n)
    assert sum(x.size for x in nodes if constant_value(x) is not None) < 30 * n


def test_one_function_serves_batches_of_any_size():
    function = kl.jit(lambda x: abs(kl.fft.rfft(x)))
    for batch in 2, 3, 5, 0:
        x = floats(RNG, batch, 66)
        assert_near(function(x), abs(np.fft.rfft(double(x))))


def arithmetic(a, b, c):
    z, w = complex_from(a, b), complex_from(c, a[0])
    moved = kl.concat(
        [kl.nn.pad(z.mT, 1, 2 - 1j)[1:, ::-2], kl.take(z, kl.asarray([2, 0, 1, 1, 0]), axis=1).mT]
    )
    results = [z * w - 2j, z / w, z / c, kl.exp(1j * a + z), kl.log(z), kl.sign(z), -kl.conj(z) @ w.mT, moved]
    results += [kl.where(a > 0, z, 1j), kl.mean(z, axis=0), kl.cumulative_sum(z, axis=1)]
    return kl.concat([part for x in results for part in parts(x)] + [abs(z)], axis=None)


def test_arithmetic_on_the_parts_is_numpys():
    check("avx2", arithmetic, *(floats(RNG, 3, 3) for _ in range(3)), relative=1e-5, absolute=1e-6)


def test_the_parts_keep_special_values():
    def function(a, b):
        z = complex_from(a, b)
        flags = [kl.isnan(z), kl.isinf(z), kl.isfinite(z), z == 1, z != 1j, kl.astype(z, kl.bool)]
        return kl.stack([abs(z), *parts(z / 0), *(kl.astype(x, kl.float32) for x in flags)])

    values = np.float32([0, 1, 3e30, 1e-30, np.inf, np.nan])
    check("avx2", function, values[:, None], values, relative=2 * EPSILON)


def test_what_is_not_split_is_left_to_numpy():
    x = floats(RNG, 5)
    function = lambda x: abs(kl.sqrt(x * 1j))  # noqa: E731
    assert_allclose(run("avx2", function, x)[0], abs(x) ** 0.5, rtol=1e-6)
    assert "sqrt" in [step.name for step in steps(function, x) if step.on_host]


def filtered(x, xp=kl):
    spectrum = xp.fft.rfft(x, n=257)
    shifted = xp.fft.irfft(spectrum * xp.exp(1j * xp.abs(spectrum)) / (spectrum + 3j), n=70)
    return xp.sum(shifted**3) + xp.sum(xp.imag(xp.log(xp.fft.fftn(x) + 1j)))


def test_gradients_are_the_finite_differences():
    x, direction, step = double(floats(RNG, 2, 9)), floats(RNG, 2, 9), 2.0**-20
    gradient = kl.grad(filtered)
    slope = (filtered(x + step * direction, np) - filtered(x - step * direction, np)) / (2 * step)
    assert_allclose(np.vdot(gradient(x), direction), slope, rtol=1e-6)
    second = kl.grad(lambda x: kl.sum(gradient(x) * direction))(x)
    assert_near(
        second, np.subtract(gradient(x + step * direction), gradient(x - step * direction)) / (2 * step)
    )


def test_a_gradient_is_compiled_and_is_zero_for_silence():
    def loss(x):
        spectrum = kl.fft.fft(x)
        return kl.sum(abs(spectrum) ** 2) + kl.sum(abs(spectrum[0])) + kl.sum(abs(kl.stop_gradient(spectrum)))

    x = floats(RNG, 2, 80) * np.float32([[0], [1]])
    profile = kl.profile(lambda: kl.grad(loss)(x))
    assert_near(profile.result, 2 * 80 * x)  # by Parseval's theorem
    assert not any(op.host_steps for op in profile.ops)


def test_complex_numbers_pass_through_loops_and_branches():
    def function(x):
        def step(carries, items):
            (total, count), (spectrum, row) = carries, items
            (chosen,) = cond(row[0] > 0, lambda: [spectrum * turn], lambda: [kl.fft.fft(row)])
            return [total * 0.5j + chosen, count + 1], [total, row * count]

        turn = kl.exp(1j * x[0])
        (total, _), (totals, rows) = scan(step, [turn, x[0, 0]], [kl.fft.ifft(x), x])
        return kl.sum(abs(total)) + kl.sum(kl.imag(totals) * rows)

    x = floats(RNG, 3, 4)
    x[:, 0] = 0.5, -0.5, 0.25
    check("avx2", function, x, relative=1e-5)
    step = double(floats(RNG, 3, 4)) * 1e-6
    above, below = (evaluate(graph_of(function, y), [y])[0] for y in (x + step, x - step))
    assert_allclose(np.vdot(kl.grad(function)(double(x)), step), (above - below) / 2, rtol=1e-6)


def test_frequencies_and_shifts():
    for n in 1, 4, 5:
        assert_allclose(kl.fft.fftfreq(n, d=0.1), np.fft.fftfreq(n, 0.1).astype("f"), rtol=1e-6, strict=True)
        assert_allclose(kl.fft.rfftfreq(n, dtype=kl.float64), np.fft.rfftfreq(n), strict=True)
    x = np.arange(20).reshape(4, 5)
    for axes in None, 1, (0,):
        assert_array_equal(kl.fft.fftshift(x, axes=axes), np.fft.fftshift(x, axes))
        assert_array_equal(kl.fft.ifftshift(x, axes=axes), np.fft.ifftshift(x, axes))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: kl.fft.rfft([1j, 2]), "for real signals"),
        (lambda: kl.fft.fft([1.0], n=-1), "at least 1"),
        (lambda: kl.fft.irfft([1j]), r"lengths \[0\]"),
        (lambda: kl.fft.fft([1.0], norm="none"), "norm must be"),
        (lambda: kl.fft.fftn([[1.0]], axes=(1, -1)), "different axes"),
        (lambda: kl.fft.fftn([[1.0]], s=(2,), axes=(0, 1)), "a length for each"),
        (lambda: kl.fft.fft(1.0), "out of range"),
        (lambda: kl.fft.fftfreq(4, d=0), "a spacing other than 0"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(kl.InputError, match=words):
        call()


def test_complex_functions_at_the_standards_special_values():
    inf, nan = np.inf, np.nan
    got = kl.expm1(np.array([complex(inf, 0), complex(-inf, inf), complex(nan, 0)]))
    assert_array_equal(parts(got), [[inf, -1, nan], [0, 0, 0]])
    got = kl.tanh(np.array([complex(0, inf), complex(inf, 2)]))
    assert_array_equal(parts(got), [[0, 1], [nan, 0]])
    assert not np.signbit(got.tolist()[1].imag)
