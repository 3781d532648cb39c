"""exp, log and their relatives in kernel IR, so that they vectorise, fuse and need no libm.

Coefficients are minimax fits for relative error, lowest power first. Each docstring gives the bound that the
tests hold, in units of float32's epsilon (2^-23) times the true result. NaN always gives NaN.
"""

import math
from collections.abc import Sequence

from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.floats import magnified
from kernlet.compiler.ir.nodes import Value

# ln 2 in two parts. The first has 9 significant bits, so its product with any exponent is exact.
LN2_HIGH = 355 / 512
LN2_LOW = math.log(2) - LN2_HIGH
MANTISSA_BITS = 23
SMALLEST_NORMAL = 2.0**-126
EXPONENT_BIAS = 127
ROUNDER = 1.5 * 2**MANTISSA_BITS  # adding it rounds a float to a whole number, in the low bits of the sum

EXP = (1.0, 0.999999707, 0.499991483, 0.166676376, 0.0418980981, 0.00829028365)  # on |r| <= ln(2) / 2
COTANGENT = (2.0, 0.16666618, -0.00276598)  # r coth(r / 2), in r^2, on the same range
EXPM1 = (1.0, 0.500000042, 0.16666668, 0.0416653158, 0.00833307192, 0.00139974471, 0.000199931844)
TANH_NUMERATOR = (1.0, 0.133810244, 0.00349558676, 2.06090617e-05, 1.33546361e-08)  # in x^2, on |x| <= 9
TANH_DENOMINATOR = (1.0, 0.4671434, 0.0258769769, 0.000328563267, 7.77654725e-07)
ERF_NUMERATOR = (1.12837914, 0.193546003, 0.0531018765, 0.00388338696, 0.000284567326, 1.98678066e-06)
ERF_DENOMINATOR = (1.0, 0.504858234, 0.115350395, 0.0152073355, 0.00118558249, 3.7420233e-05)  # |x| <= 4


def polynomial(k: KernelBuilder, x: Value, coefficients: Sequence[float]) -> Value:
    result = k.value(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        result = k.multiply_add(result, x, coefficient)
    return result


def clamp(k: KernelBuilder, x: Value, low: float, high: float) -> Value:
    return k.minimum(k.maximum(x, low), high)


def exp(k: KernelBuilder, x: Value) -> Value:
    """Within 2. Results below 1.7e-38 become 0, which keeps slow subnormals out of softmax.

    With x = n ln 2 + r, it is 2 e^r times 2^(n - 1). Halving the power lets n reach 128, where e^x overflows.
    """
    x = clamp(k, x, -87.5, 89.0)
    shifted = k.multiply_add(x, 1 / math.log(2), ROUNDER + EXPONENT_BIAS - 1)
    r = _remainder(k, x, shifted - (ROUNDER + EXPONENT_BIAS - 1), -1)
    return polynomial(k, r, [2 * coefficient for coefficient in EXP]) * _power(k, shifted)


def exp_of_negative(k: KernelBuilder, x: Value) -> Value:
    """For a softmax, where small results count for little, and ln 2 need not come in two parts."""
    x = k.maximum(x, -87.5)
    shifted = k.multiply_add(x, 1 / math.log(2), ROUNDER + EXPONENT_BIAS - 1)
    r = k.multiply_add(shifted - (ROUNDER + EXPONENT_BIAS - 1), -math.log(2), x)
    return polynomial(k, r, [2 * coefficient for coefficient in EXP]) * _power(k, shifted)


def sigmoid(k: KernelBuilder, x: Value) -> Value:
    """Within 3, down to 1.7e-38.

    With x = r - n ln 2 and c = r coth(r/2), e^-x is 2^n (c - r) / (c + r). One division serves both.
    """
    x = clamp(k, x, -88.8, 80.0)
    shifted = k.multiply_add(x, -1 / math.log(2), ROUNDER + EXPONENT_BIAS)
    r = _remainder(k, x, shifted - (ROUNDER + EXPONENT_BIAS), 1)
    c = polynomial(k, r * r, COTANGENT)
    return (c + r) / k.multiply_add(c - r, _power(k, shifted), c + r)


def _remainder(k: KernelBuilder, x: Value, n: Value, sign: int) -> Value:
    return k.multiply_add(n, sign * LN2_LOW, k.multiply_add(n, sign * LN2_HIGH, x))


def _power(k: KernelBuilder, shifted: Value) -> Value:
    """The float whose exponent bits are the low bits of `shifted`."""
    return k.bitcast(k.bitcast(shifted, "i32") << MANTISSA_BITS, "f32")


def expm1(k: KernelBuilder, x: Value) -> Value:
    """Within 4. Near 0, where subtracting 1 would cancel, it has a polynomial of its own."""
    return k.select(k.unary("abs", x) < 0.5, x * polynomial(k, x, EXPM1), exp(k, x) - 1.0)


def log(k: KernelBuilder, x: Value) -> Value:
    """Within 2. With x = m 2^n and m in [sqrt(1/2), sqrt(2)), ln m = 2 atanh((m - 1) / (m + 1))."""
    subnormal = x < SMALLEST_NORMAL
    bits = k.bitcast(k.select(subnormal, magnified(k, x), x), "i32")
    exponent = (bits - 0x3F3504F3) >> MANTISSA_BITS  # the bits of sqrt(1/2)
    m = k.bitcast(bits - (exponent << MANTISSA_BITS), "f32")
    n = k.convert(exponent, "f32")
    n = k.select(subnormal, n - MANTISSA_BITS, n)
    ratio = (m - 1.0) / (m + 1.0)  # at most 0.172, so five terms of the series reach 2e-9
    series = ratio * polynomial(k, ratio * ratio, [2 / power for power in (1, 3, 5, 7, 9)])
    result = k.multiply_add(n, LN2_HIGH, k.multiply_add(n, LN2_LOW, series))
    not_positive = k.select(k.binary("equal", x, 0.0), k.value(-math.inf, x.type), math.nan)
    return k.select(x > 0.0, k.select(x < math.inf, result, x), not_positive)


def log1p(k: KernelBuilder, x: Value) -> Value:
    """Within 4. The quotient undoes the rounding of 1 + x."""
    total = x + 1.0
    exact = k.binary("equal", total, 1.0) | k.binary("equal", x, math.inf)
    return k.select(exact, x, log(k, total) * (x / (total - 1.0)))


def log2(k: KernelBuilder, x: Value) -> Value:
    """Within 3, and exact for powers of 2."""
    result = log(k, x) * (1 / math.log(2))
    is_power = k.binary("equal", k.bitcast(x, "i32") & 2**MANTISSA_BITS - 1, 0)
    return k.select(is_power, k.unary("round", result), result)


def log10(k: KernelBuilder, x: Value) -> Value:
    """Within 3. A result that close to a whole number becomes it, so that a count of digits is right."""
    result = log(k, x) * (1 / math.log(10))
    whole = k.unary("round", result)
    return k.select(k.unary("abs", result - whole) < k.unary("abs", whole) * 1.5 * 2.0**-23, whole, result)


def logaddexp(k: KernelBuilder, x: Value, y: Value) -> Value:
    """Within 4 of the larger of the result and 1. Equal infinities are no distance apart."""
    distance = k.select(k.binary("equal", x, y), 0.0, k.unary("abs", x - y))
    return k.maximum(x, y) + log1p(k, exp(k, k.unary("negative", distance)))


def _odd_rational(
    k: KernelBuilder, x: Value, numerator: Sequence[float], denominator: Sequence[float]
) -> Value:
    return x * polynomial(k, x * x, numerator) / polynomial(k, x * x, denominator)


# Past their ranges both ratios rise above 1. So they are clamped to exactly that, or GELU would leak.
TANH_LIMIT, ERF_LIMIT = 10.0, 4.3


def tanh(k: KernelBuilder, x: Value) -> Value:
    """Within 4."""
    inside = clamp(k, x, -TANH_LIMIT, TANH_LIMIT)
    return clamp(k, _odd_rational(k, inside, TANH_NUMERATOR, TANH_DENOMINATOR), -1.0, 1.0)


def erf(k: KernelBuilder, x: Value) -> Value:
    """Within 4."""
    inside = clamp(k, x, -ERF_LIMIT, ERF_LIMIT)
    return clamp(k, _odd_rational(k, inside, ERF_NUMERATOR, ERF_DENOMINATOR), -1.0, 1.0)


def gelu(k: KernelBuilder, x: Value) -> Value:
    """x / 2 + |x| erf(|x| / √2) / 2, within 3 of |x|."""
    size = k.unary("abs", x)
    numerator = [term * 0.5 ** (power + 1.5) for power, term in enumerate(ERF_NUMERATOR)]
    denominator = [term * 0.5**power for power, term in enumerate(ERF_DENOMINATOR)]
    half = _odd_rational(k, k.minimum(size, ERF_LIMIT * 2**0.5), numerator, denominator)
    return k.multiply_add(size, k.minimum(half, 0.5), x * 0.5)
