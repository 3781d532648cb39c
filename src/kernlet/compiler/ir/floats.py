"""Exact functions of a float's sign, class and neighbours. They test bits, on which all drivers agree."""

import math

from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.nodes import Value

SIGN_BIT, EXPONENT_BITS, MANTISSA_MASK = -(2**31), 0x7F800000, 0x007FFFFF


def _size_bits(k: KernelBuilder, x: Value) -> Value:
    return k.bitcast(x, "i32") & (EXPONENT_BITS | MANTISSA_MASK)


def isnan(k: KernelBuilder, x: Value) -> Value:
    return _size_bits(k, x) > EXPONENT_BITS


def isinf(k: KernelBuilder, x: Value) -> Value:
    return k.binary("equal", _size_bits(k, x), EXPONENT_BITS)


def isfinite(k: KernelBuilder, x: Value) -> Value:
    return _size_bits(k, x) < EXPONENT_BITS


def signbit(k: KernelBuilder, x: Value) -> Value:
    return k.bitcast(x, "i32") < 0


def copysign(k: KernelBuilder, x: Value, y: Value) -> Value:
    return k.bitcast(_size_bits(k, x) | k.bitcast(y, "i32") & SIGN_BIT, "f32")


def magnified(k: KernelBuilder, x: Value) -> Value:
    """|x| 2^23, also for a subnormal x, which a GPU's arithmetic may take for 0."""
    bits = _size_bits(k, x)
    return k.select(bits <= MANTISSA_MASK, k.convert(bits, "f32") * 2.0**-126, k.unary("abs", x) * 2.0**23)


def ceil(k: KernelBuilder, x: Value) -> Value:
    return k.unary("negative", k.unary("floor", k.unary("negative", x)))


def trunc(k: KernelBuilder, x: Value) -> Value:
    return copysign(k, k.unary("floor", k.unary("abs", x)), x)


def nextafter(k: KernelBuilder, x: Value, y: Value) -> Value:
    """Floats of one sign are ordered as their bits are."""
    bits = k.bitcast(x, "i32")
    moved = k.select(k.binary("equal", x < y, x > 0.0), bits + 1, bits - 1)
    moved = k.select(k.binary("equal", x, 0.0), k.bitcast(y, "i32") & SIGN_BIT | 1, moved)
    result = k.select(k.binary("equal", x, y), y, k.bitcast(moved, "f32"))
    return k.select(isnan(k, x) | isnan(k, y), math.nan, result)


def hypot(k: KernelBuilder, x: Value, y: Value) -> Value:
    """Within 2 epsilons. The larger side is taken out, so that no square overflows."""
    sizes = k.unary("abs", x), k.unary("abs", y)
    larger = k.maximum(*sizes)
    ratio = k.minimum(*sizes) / k.select(larger > 0.0, larger, 1.0)
    result = larger * k.unary("sqrt", k.multiply_add(ratio, ratio, 1.0))
    return k.select(isinf(k, x) | isinf(k, y), math.inf, result)
