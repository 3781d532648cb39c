"""Casts between any two types. Halves go by their bits, as SSE and WebAssembly cannot convert them."""

import numpy as np

from kernlet.compiler.ir.builder import KernelBuilder
from kernlet.compiler.ir.nodes import DTYPES, Scalar, Value

SHIFT = 23 - 10  # between the two mantissas
REBIAS = (127 - 15) << 23
HALF_SIGN, HALF_INFINITY, HALF_NAN, HALF_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x400
FLOAT_INFINITY = 0x7F800000
HALF_UNIT = 2.0**-24  # a subnormal half is a multiple of this


def cast(k: KernelBuilder, x: Value, scalar: Scalar) -> Value:
    if x.type.scalar == "f16" != scalar:
        return cast(k, _from_half(k, x), scalar)
    if scalar == "f16" != x.type.scalar:
        return _to_half(k, k.convert(x, "f32"))
    if x.type.scalar == "f32" and scalar in ("i8", "u8", "i16", "u16"):
        limits = np.iinfo(DTYPES[scalar])
        x = k.minimum(k.maximum(k.convert(x, "i32"), limits.min), limits.max)
    return k.convert(x, scalar)


def _from_half(k: KernelBuilder, x: Value) -> Value:
    bits = k.convert(k.bitcast(x, "u16"), "i32")
    size = bits & HALF_SIGN - 1
    normal = k.select(size < HALF_INFINITY, (size << SHIFT) + REBIAS, size << SHIFT | FLOAT_INFINITY)
    subnormal = k.bitcast(k.convert(size, "f32") * HALF_UNIT, "i32")
    return k.bitcast(k.select(size < HALF_NORMAL, subnormal, normal) | (bits & HALF_SIGN) << 16, "f32")


def _to_half(k: KernelBuilder, x: Value) -> Value:
    """To the nearest, and a tie to the even one. Rounding up carries into the exponent, even to infinity."""
    magnitude = k.unary("abs", x)
    size = k.bitcast(magnitude, "i32")
    normal = (size - REBIAS + ((1 << SHIFT - 1) - 1) + (size >> SHIFT & 1)) >> SHIFT
    subnormal = k.convert(k.unary("round", magnitude * (1 / HALF_UNIT)), "i32")
    result = k.select(magnitude < HALF_NORMAL * HALF_UNIT, subnormal, k.minimum(normal, HALF_INFINITY))
    result = k.select(size > FLOAT_INFINITY, HALF_NAN, result)
    return k.bitcast(k.convert(result | k.bitcast(x, "i32") >> 16 & HALF_SIGN, "u16"), "f16")
