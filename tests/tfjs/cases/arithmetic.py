"""Elementwise ops, reductions and products."""

import itertools

import numpy as np

from tests.tfjs.cases import Case, Raw

SPECIAL = np.float32([0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 7, np.inf, -np.inf, np.nan])
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Erfc Exp Expm1 Floor Inv IsFinite IsInf
    IsNan Log Log1p Neg Reciprocal Rint Round Rsqrt Sign Sin Sinh Sqrt Square Tan Tanh"""
OF_NUMBERS = """Add AddV2 Sub Mul Div FloorDiv FloorMod TruncateDiv TruncateMod Maximum Minimum
    SquaredDifference Equal NotEqual Greater GreaterEqual Less LessEqual"""
OF_FLOATS = "RealDiv DivNoNan MulNoNan Pow Xdivy Xlogy Xlog1py"


def noise(random, *shape):
    return ((random.integers(-64, 64, shape) + 0.5) / 32).astype("float32")


def whole(random, *shape, low=-9, high=10):
    return random.integers(low, high, shape).astype("int32")


def cases(tf, random):
    raw = tf.raw_ops

    def unary(names):
        return lambda x: [getattr(raw, name)(x=x) for name in names.split()]

    def binary(names):
        return lambda x, y: [getattr(raw, name)(x=x, y=y) for name in names.split()]

    yield Case("unary", unary(UNARY), [noise(random, 3, 17)])
    yield Case("unary_special", unary(UNARY), [SPECIAL])
    yield Case("unary_tiny", unary(UNARY), [noise(random, 5) * np.float32(1e-6)])
    yield Case("unary_empty", unary("Abs Sin IsNan"), [noise(random, 2, 0)])
    yield Case("unary_integers", unary("Abs Neg Sign Square Round Invert"), [whole(random, 19)])

    floats, divisors = [noise(random, 3, 1, 5), noise(random, 4, 5)], np.int32([-7, -2, -1, 1, 3, 4])
    yield Case("binary", binary(f"{OF_NUMBERS} {OF_FLOATS} Atan2"), floats)
    yield Case("binary_integers", binary(OF_NUMBERS), [whole(random, 9, 1), divisors])
    grid = [x.copy() for x in np.meshgrid(SPECIAL, SPECIAL)]
    yield Case("binary_special", binary(f"{OF_NUMBERS} {OF_FLOATS} Atan2"), grid)
    yield Case("integer_powers", binary("Pow"), [whole(random, 7, 1), np.int32([0, 1, 2, 5])])
    yield Case("constant_powers", lambda x: [x**power for power in (0, 2, 3, 0.5, -1)], [noise(random, 9)])
    bits = [whole(random, 9, 1, low=-(2**31), high=2**31), np.int32([0, 1, 5, 30, 31])]
    yield Case("bits", binary("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift"), bits)
    yield Case(
        "logic",
        lambda x, y: [*binary("LogicalAnd LogicalOr Equal NotEqual")(x, y), raw.LogicalNot(x=x)],
        [np.array([[True], [False]]), np.array([True, False])],
    )

    def choices(x, y, row):
        return [
            raw.AddN(inputs=[x, y, x]),
            raw.AccumulateNV2(inputs=[x, y], shape=x.shape),
            raw.BiasAdd(value=x, bias=row),
            raw.BiasAdd(value=x, bias=row, data_format="NCHW"),
            raw.BiasAddV1(value=x, bias=row),
            raw.ClipByValue(t=x, clip_value_min=-0.5, clip_value_max=1.0),
            raw.ClipByValue(t=x, clip_value_min=-abs(y), clip_value_max=abs(y)),
            *(raw.Select(condition=c, x=x, y=y) for c in (x > y, row > 0, row[0] > 0)),
            raw.SelectV2(condition=row > 0, t=x, e=y[0, 0]),
            raw.Equal(x=x, y=row[:2], incompatible_shape_error=False),
            raw.NotEqual(x=x, y=row[:2], incompatible_shape_error=False),
        ]

    yield Case("choices", choices, [noise(random, 3, 3, 3), noise(random, 3, 3, 3), np.float32([1, -2, 3])])
    yield Raw(
        "as_in_tfjs",
        {"x": noise(random, 2, 3), "n": whole(random, 3)},
        [
            ("Mod", ["x", "high"], {}),
            ("FakeQuantWithMinMaxVars", ["x", "low", "high"], {"num_bits": {"i": "4"}}),
            ("Add", ["x", "n"], {}),
            ("Mul", ["n", "high"], {}),
        ],
        {"low": np.float32(-0.5), "high": np.float32(0.5)},
    )

    def reductions(names, choices=([], 1, [-1], [0, 2], [2, 1, 0])):
        return lambda x: [
            getattr(raw, name)(input=x, axis=tf.constant(axis, tf.int32), keep_dims=index % 2 == 0)
            for name in names.split()
            for index, axis in enumerate(choices)
        ]

    def positions(x):
        return [f(input=x, dimension=axis) for f in (raw.ArgMax, raw.ArgMin) for axis in (0, 1, -1)]

    def running(x):
        settings = itertools.product((raw.Cumsum, raw.Cumprod), (0, -1), (False, True), (False, True))
        return [
            f(x=x, axis=axis, exclusive=exclusive, reverse=reverse)
            for f, axis, exclusive, reverse in settings
        ]

    numeric = "Sum Prod Max Min Mean"
    spoiled = noise(random, 3, 4, 5)
    spoiled[0, 1, 2], spoiled[1, 2, 3], spoiled[2, 0, 0] = np.nan, np.inf, -np.inf
    for name, x in (("floats", noise(random, 3, 4, 5)), ("integers", whole(random, 2, 3, 4, low=-3, high=3))):
        yield Case(f"reduce_{name}", lambda x: [*reductions(numeric)(x), *positions(x), *running(x)], [x])
    yield Case("reduce_special", reductions(numeric, (1, [-1])), [spoiled])
    yield Case("reduce_empty", reductions(numeric, (0, 1)), [noise(random, 2, 0)])
    yield Case("reduce_bools", reductions("All Any"), [noise(random, 3, 2, 2) > 0])

    def counts(ids, weights):
        none, flat = tf.zeros([0]), tf.reshape(ids, [-1])
        return [
            raw.L2Loss(t=weights),
            raw.UnsortedSegmentSum(data=weights, segment_ids=ids - 1, num_segments=9),
            raw.UnsortedSegmentSum(data=weights, segment_ids=ids[:, 0], num_segments=9),
            *(raw.Bincount(arr=ids, size=5, weights=w) for w in (none, tf.zeros([0], tf.int32), weights)),
            *(raw.DenseBincount(input=ids, size=5, weights=w) for w in (none, weights)),
            *(raw.DenseBincount(input=x, size=9, weights=none, binary_output=True) for x in (ids, flat)),
            raw.DenseBincount(input=flat, size=4, weights=tf.reshape(weights, [-1])),
        ]

    yield Case("counts", counts, [whole(random, 3, 6, low=0, high=7), noise(random, 3, 6)])

    def products(a, b, stack):
        flags = list(itertools.product((False, True), repeat=2))
        return [
            *(raw.MatMul(a=a, b=b, transpose_a=first, transpose_b=second) for first, second in flags),
            *(raw.BatchMatMul(x=stack, y=stack + 1, adj_x=first, adj_y=second) for first, second in flags),
            raw.BatchMatMulV2(x=stack[:, :1], y=stack[0], adj_y=True),
            raw.BatchMatMulV2(x=a, y=stack),
            raw.BatchMatMulV3(x=stack, y=b[:, :3], Tout=a.dtype),
            raw.MatMul(a=a[:, :0], b=b[:0]),
            raw.Einsum(inputs=[stack, a], equation="...ij,kj->...ki"),
            raw.Einsum(inputs=[stack], equation="abii->ba"),
            *(
                raw.MatrixBandPart(input=stack[..., 1:], num_lower=lower, num_upper=upper)
                for lower, upper in ((0, 0), (-1, 0), (1, -1), (2, 1))
            ),
            raw.MatrixDiag(diagonal=a),
            raw.MatrixDiagPart(input=stack[..., 1:]),
        ]

    for name, make in (("floats", noise), ("integers", whole)):
        yield Case(
            f"products_{name}", products, [make(random, 4, 4), make(random, 4, 4), make(random, 2, 3, 4, 4)]
        )

    def spectra(x, y):
        z = raw.Complex(real=x, imag=y)
        return [
            *(
                f(input=z)
                for f in (raw.FFT, raw.IFFT, raw.FFT2D, raw.IFFT2D, raw.Real, raw.Imag, raw.Conj, raw.Angle)
            ),
            *(raw.RFFT(input=x, fft_length=[length]) for length in (6, 5, 4)),
            tf.signal.rfft(x, [8]),
            *(raw.IRFFT(input=z, fft_length=[length]) for length in (10, 7, 4)),
            raw.RFFT2D(input=x, fft_length=[3, 4]),
            raw.IRFFT2D(input=z, fft_length=[3, 10]),
            raw.ComplexAbs(x=z * z + z / tf.cast(y, tf.complex64)),
            raw.BatchMatMulV2(x=z, y=z, adj_y=True),
            tf.cast(z, tf.float32),
            tf.signal.stft(x, 4, 2),
        ]

    yield Case("spectra", spectra, [noise(random, 2, 3, 6), noise(random, 2, 3, 6)], on_host=True)
