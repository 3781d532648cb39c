"""The circular functions in kernel IR. Bounds are in epsilons of the result, as in `exponentials`."""

import math

from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.exponentials import MANTISSA_BITS, polynomial
from kernlet.compiler.ir.floats import copysign, isinf, magnified, signbit
from kernlet.compiler.ir.nodes import Value

# pi / 2 in three parts. The first two have 16 bits each, so their products with a small count are exact.
QUARTER_HIGH = math.floor(math.pi / 2 * 2**15) / 2**15
QUARTER_MIDDLE = math.floor((math.pi / 2 - QUARTER_HIGH) * 2**31) / 2**31
QUARTER_LOW = math.pi / 2 - QUARTER_HIGH - QUARTER_MIDDLE
NEAR = 128.0

# The binary digits of 2^-32 / (2 pi), 32 at a time.
TURN_WORDS = (0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410)

# Taylor series in r^2, whose next terms are below 3e-9 on |r| <= pi / 4.
SINE = [(-1) ** n / math.factorial(2 * n + 1) for n in range(5)]
COSINE = [(-1) ** n / math.factorial(2 * n) for n in range(6)]
# A minimax fit in x^2, on |x| <= 1.
ATAN = (
    1.0,
    -0.333330733,
    0.199926193,
    -0.142036437,
    0.106409312,
    -0.0750428885,
    0.0426914541,
    -0.0160685895,
    0.00284987985,
)


def _reduce_near(k: KernelBuilder, x: Value) -> tuple[Value, Value]:
    """x as whole quarter turns and what is left."""
    count = k.unary("round", x * (2 / math.pi))
    for part in (QUARTER_HIGH, QUARTER_MIDDLE, QUARTER_LOW):
        x = k.multiply_add(count, -part, x)
    return k.bitcast(count + 1.5 * 2**MANTISSA_BITS, "i32"), x


def _reduce_far(k: KernelBuilder, x: Value) -> tuple[Value, Value]:
    """With x = m 2^e, only 64 digits of 1 / (2 pi) matter: earlier ones give whole turns."""
    bits = k.bitcast(x, "i32")
    mantissa = bits & (2**MANTISSA_BITS - 1) | 2**MANTISSA_BITS
    position = (bits >> MANTISSA_BITS) - (127 + MANTISSA_BITS - 32)

    def word(offset: int) -> Value:
        result = k.value(0, bits.type)
        for index, digits in enumerate(TURN_WORDS[offset : offset + 5]):
            result = k.select(position >= 32 * index, (digits + 2**31) % 2**32 - 2**31, result)
        return result

    def halved(unsigned: Value) -> Value:
        return unsigned >> 1 & 2**31 - 1

    shift = position & 31
    high, low = (word(i) << shift | halved(word(i + 1)) >> 31 - shift for i in (0, 1))
    carried = k.convert(mantissa, "f32") * k.convert(halved(low), "f32") * 2.0**-31
    phase = mantissa * high + k.convert(carried, "i32")  # a whole turn is 2^32, so overflow drops the turns
    count = (phase + 2**29) >> 30
    return count, k.convert(phase - (count << 30), "f32") * (2 * math.pi / 2**32)


def _sine_ahead(k: KernelBuilder, x: Value, quarters: int) -> Value:
    """sin(|x| + quarters * pi / 2)."""
    size = k.unary("abs", x)
    pairs = zip(_reduce_near(k, size), _reduce_far(k, size), strict=True)
    count, rest = (k.select(size < NEAR, near, far) for near, far in pairs)
    count, square = count + quarters, rest * rest
    result = k.select((count & 1) > 0, polynomial(k, square, COSINE), rest * polynomial(k, square, SINE))
    return k.select(size < math.inf, k.select((count & 2) > 0, k.unary("negative", result), result), math.nan)


def sin(k: KernelBuilder, x: Value) -> Value:
    """Within 3, plus 1e-8, for any x."""
    result = _sine_ahead(k, x, 0)
    return k.select(signbit(k, x), k.unary("negative", result), result)


def cos(k: KernelBuilder, x: Value) -> Value:
    """Within 3, plus 1e-8, for any x."""
    return _sine_ahead(k, x, 1)


def tan(k: KernelBuilder, x: Value) -> Value:
    """Within 5, of the tangent of an angle that is within 1e-8 of x."""
    return sin(k, x) / cos(k, x)


def atan(k: KernelBuilder, x: Value) -> Value:
    """Within 3."""
    size = k.unary("abs", x)
    small = k.select(size > 1.0, 1.0 / size, size)
    angle = small * polynomial(k, small * small, ATAN)
    return copysign(k, k.select(size > 1.0, math.pi / 2 - angle, angle), x)


def atan2(k: KernelBuilder, y: Value, x: Value) -> Value:
    """Within 4, with C's results for zeros and infinities."""
    has_room = k.maximum(k.unary("abs", y), k.unary("abs", x)) < 2.0**100
    rise, run = (k.select(has_room, magnified(k, side), k.unary("abs", side)) for side in (y, x))
    slope = k.select(isinf(k, y) & isinf(k, x), 1.0, rise / run)
    angle = atan(k, k.select(k.binary("equal", y, 0.0) & k.binary("equal", x, 0.0), 0.0, slope))
    return copysign(k, k.select(signbit(k, x), math.pi - angle, angle), y)


def asin(k: KernelBuilder, x: Value) -> Value:
    """Within 4."""
    return atan(k, x / k.unary("sqrt", (1.0 - x) * (1.0 + x)))


def acos(k: KernelBuilder, x: Value) -> Value:
    """Within 4."""
    return atan(k, k.unary("sqrt", (1.0 - x) / (1.0 + x))) * 2.0
