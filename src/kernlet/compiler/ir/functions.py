"""Each of the graph's elementwise functions, in kernel IR."""

import math
from collections.abc import Callable
from functools import partial

from kernlet.compiler.ir import exponentials, floats, hyperbolic, trigonometry
from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.exponentials import SMALLEST_NORMAL, exp, log
from kernlet.compiler.ir.floats import EXPONENT_BITS, MANTISSA_MASK, copysign
from kernlet.compiler.ir.nodes import Value
from kernlet.graph.threefry import threefry


def _last_bit(x: Value) -> int:
    return 63 if x.type.scalar == "i64" else 31


def negative(k: KernelBuilder, x: Value) -> Value:
    return k.unary("negative", x) if x.type.scalar == "f32" else 0 - x


def absolute(k: KernelBuilder, x: Value) -> Value:
    return k.unary("abs", x) if x.type.scalar == "f32" else k.maximum(x, 0 - x)


def sign(k: KernelBuilder, x: Value) -> Value:
    return k.select(x > 0, 1, k.select(x < 0, -1, absolute(k, x)))


def floor_divide(k: KernelBuilder, x: Value, y: Value) -> Value:
    """The hardware traps on an integer divisor of 0, and may on -1, so it is given neither."""
    if x.type.scalar == "f32":
        return k.unary("floor", x / y)
    is_zero, is_minus_one = k.binary("equal", y, 0), k.binary("equal", y, -1)
    truncated = x // k.select(is_zero | is_minus_one, 1, y)
    inexact = k.binary("not_equal", truncated * y, x)
    result = k.select(inexact & k.binary("not_equal", x < 0, y < 0), truncated - 1, truncated)
    return k.select(is_zero, 0, k.select(is_minus_one, 0 - x, result))


def remainder(k: KernelBuilder, x: Value, y: Value) -> Value:
    """With the divisor's sign. For floats it is exact: long division, in which no subtraction rounds."""
    if x.type.scalar != "f32":
        return k.select(k.binary("equal", y, 0), 0, x - floor_divide(k, x, y) * y)
    dividend, divisor = k.unary("abs", x), k.unary("abs", y)
    defined = (dividend < math.inf) & (divisor > 0.0)
    usable = defined & (divisor >= SMALLEST_NORMAL)  # a smaller divisor leaves as good as nothing
    rest, divisor = k.variable(k.select(usable, dividend, 0.0)), k.select(usable, divisor, 1.0)
    is_inexact = k.variable(k.read(rest) > 0.0)  # a GPU may round a subnormal rest to 0, so it cannot tell
    more = k.variable(k.any(k.read(rest) >= divisor))
    with k.as_long_as(more):
        left = k.read(rest)
        bits = k.bitcast(left, "i32") & EXPONENT_BITS | k.bitcast(divisor, "i32") & MANTISSA_MASK
        multiple = k.bitcast(bits, "f32")
        multiple = k.select(multiple > left, multiple * 0.5, multiple)
        k.assign(is_inexact, k.select(left >= divisor, multiple < left, k.read(is_inexact)))
        left = k.select(left >= divisor, left - multiple, left)
        k.assign(rest, left)
        k.assign(more, k.any(left >= divisor))
    result = copysign(k, k.read(rest), x)
    wraps = k.read(is_inexact) & k.binary("not_equal", x < 0.0, y < 0.0)
    return k.select(defined, copysign(k, k.select(wraps, result + y, result), y), math.nan)


def power(k: KernelBuilder, x: Value, y: Value) -> Value:
    """For floats, within (2 + 3 |y ln x|) epsilons, with C's results for zeros, infinities and NaN."""
    if x.type.scalar != "f32":
        return _integer_power(k, x, y)
    size = k.unary("abs", x)
    is_one = k.binary("equal", y, 0.0) | k.binary("equal", size, 1.0)
    result = k.select(is_one, 1.0, exp(k, y * log(k, size)))
    is_whole = k.binary("equal", k.unary("floor", y), y)
    is_odd = is_whole & k.binary("not_equal", k.unary("floor", y * 0.5), y * 0.5)
    result = k.select(is_odd & (k.bitcast(x, "i32") < 0), negative(k, result), result)
    undefined = (
        (x < 0.0) & k.binary("equal", is_whole, False) & ((x > -math.inf) | k.binary("not_equal", y, y))
    )
    return k.select(undefined, math.nan, result)


def _integer_power(k: KernelBuilder, x: Value, y: Value) -> Value:
    result, square, bits = k.variable(k.value(1, x.type)), k.variable(x), k.variable(y)
    with k.loop(_last_bit(x)):
        k.assign(result, k.read(result) * k.select((k.read(bits) & 1) > 0, k.read(square), 1))
        k.assign(square, k.read(square) * k.read(square))
        k.assign(bits, k.read(bits) >> 1)
    return k.select((y >= 0) | k.binary("equal", absolute(k, x), 1), k.read(result), 0)


def exclusive_or(k: KernelBuilder, x: Value, y: Value) -> Value:
    return (x | y) - (x & y)


def shift_left(k: KernelBuilder, x: Value, count: Value) -> Value:
    """Hardware differs on counts that are negative or too large. They shift everything out, as in NumPy."""
    return k.select((count >= 0) & (count < _last_bit(x) + 1), x << (count & _last_bit(x)), 0)


def shift_right(k: KernelBuilder, x: Value, count: Value) -> Value:
    return x >> k.select((count >= 0) & (count < _last_bit(x) + 1), count, _last_bit(x))


_FAMILIES = {
    exponentials: (
        "exp",
        "expm1",
        "log",
        "log1p",
        "log2",
        "log10",
        "logaddexp",
        "sigmoid",
        "tanh",
        "erf",
        "gelu",
    ),
    trigonometry: ("sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    hyperbolic: ("sinh", "cosh", "asinh", "acosh", "atanh"),
    floats: ("isnan", "isinf", "isfinite", "signbit", "copysign", "ceil", "trunc", "nextafter", "hypot"),
}
# Those that take a dozen operations or more.
COSTLY = {
    "pow",
    "remainder",
    "random_bits",
    *_FAMILIES[exponentials],
    *_FAMILIES[trigonometry],
    *_FAMILIES[hyperbolic],
}

_COMPOSED: dict[str, Callable[..., Value]] = {
    **{name: getattr(module, name) for module, names in _FAMILIES.items() for name in names},
    **{function.__name__: function for function in (negative, sign, floor_divide, remainder)},
    "abs": absolute,
    "pow": power,
    "random_bits": lambda k, a, b, *counter: threefry((a, b), counter, partial(exclusive_or, k))[0],
    "larger": lambda k, left, right: k.select(left < right, right, left),
    "bitwise_and": lambda k, left, right: left & right,
    "bitwise_or": lambda k, left, right: left | right,
    "bitwise_xor": exclusive_or,
    "bitwise_invert": lambda k, x: -1 - x,
    "bitwise_left_shift": shift_left,
    "bitwise_right_shift": shift_right,
    "logical_and": lambda k, left, right: left & right,
    "logical_or": lambda k, left, right: left | right,
    "logical_xor": lambda k, left, right: k.binary("not_equal", left, right),
    "logical_not": lambda k, x: k.binary("equal", x, False),
}


def apply_function(k: KernelBuilder, function: str, *operands: Value) -> Value:
    """Any of the graph's elementwise functions. Those not composed here are opcodes of the same name."""
    if function in _COMPOSED:
        return _COMPOSED[function](k, *operands)
    return k.unary(function, *operands) if len(operands) == 1 else k.binary(function, *operands)
