"""Elementwise functions, under their Array API names. Operands broadcast, and are promoted to one dtype."""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from kernlet.engine.differentiation import is_differentiated, with_slope
from kernlet.engine.dispatch import internal_operation, operation, unfused_operation
from kernlet.engine.dtypes import as_dtype, combined_dtype
from kernlet.engine.tensor import Operand, Tensor, apply, asarray, is_known, known
from kernlet.engine.tracing import composite
from kernlet.graph.core import BOOL, FLOAT32, INT32, STRING
from kernlet.graph.elementwise import FUNCTIONS, Apply, Cast, Complex, Where

Unary: TypeAlias = Callable[[Tensor], Tensor]
Binary: TypeAlias = Callable[[Operand, Operand], Tensor]

# What a function is for a kind of dtype that its primitive does not take, or gets wrong.
_UNCHANGED = ("floor", "ceil", "trunc", "round", "real", "conj")
_FOR_COMPLEX = {"expm1": "complex_expm1", "tanh": "complex_tanh"}
_FOR_BOOLS = {
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "bitwise_invert": "logical_not",
}


@internal_operation
def cast(x: Tensor, dtype: Any) -> Tensor:
    return x if x.dtype == dtype else apply(Cast(dtype), x)


@unfused_operation
def astype(x: Tensor, dtype: Any, /, *, copy: bool = True, device: str | None = None) -> Tensor:
    """A float becomes an integer by truncation. Out of range it saturates, and NaN is 0."""
    if x.dtype.kind == "O" and dtype == STRING:
        return x
    dtype = as_dtype(dtype)
    return asarray(x if dtype == x.dtype and not copy else cast(x, dtype), device=device)


def promote(*values: Operand) -> list[Tensor]:
    tensors = [asarray(x) for x in values]
    dtype = combined_dtype(x.dtype for x in tensors)
    return [x if x.dtype == dtype else astype(x, dtype) for x in tensors]


def inexact(x: Tensor) -> Tensor:
    """A function that gives floats starts with this, or its integers would wrap on the way."""
    return x if x.dtype.kind in "fc" else astype(x, FLOAT32)


def _apply(name: str, *operands: Tensor) -> Tensor:
    tensors, kinds = promote(*operands), FUNCTIONS[name].kinds
    kind = tensors[0].dtype.kind
    if kind not in kinds:
        if name in _UNCHANGED and kind != "c":
            return tensors[0]
        if kind == "b" and name in _FOR_BOOLS:
            name = _FOR_BOOLS[name]
        elif kinds == "b" or kind in "biu":
            tensors = [
                astype(x, BOOL if kinds == "b" else INT32 if "i" in kinds else FLOAT32) for x in tensors
            ]
    return apply(Apply(_FOR_COMPLEX.get(name, name) if kind == "c" else name), *tensors)


def _named(function: Callable[..., Tensor], name: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`{name}` of each element."
    return operation(function)


def _unary(name: str) -> Unary:
    def function(x: Tensor, /) -> Tensor:
        return _apply(name, x)

    return _named(function, name)


def _binary(name: str) -> Binary:
    def function(x1: Operand, x2: Operand, /) -> Tensor:
        return _apply(name, asarray(x1), asarray(x2))

    return _named(function, name)


add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
floor_divide, remainder = map(_binary, ("floor_divide", "remainder"))
maximum, minimum, hypot, logaddexp = map(_binary, ("maximum", "minimum", "hypot", "logaddexp"))
atan2, copysign, nextafter = map(_binary, ("atan2", "copysign", "nextafter"))
equal, not_equal, less, less_equal = map(_binary, ("equal", "not_equal", "less", "less_equal"))
logical_and, logical_or, logical_xor = map(_binary, ("logical_and", "logical_or", "logical_xor"))
bitwise_and, bitwise_or, bitwise_xor = map(_binary, ("bitwise_and", "bitwise_or", "bitwise_xor"))
bitwise_left_shift, bitwise_right_shift = map(_binary, ("bitwise_left_shift", "bitwise_right_shift"))

negative, abs, sign, real, conj = map(_unary, ("negative", "abs", "sign", "real", "conj"))
floor, ceil, trunc, round = map(_unary, ("floor", "ceil", "trunc", "round"))
sqrt, exp, expm1, erf, sigmoid = map(_unary, ("sqrt", "exp", "expm1", "erf", "sigmoid"))
log, log1p, log2, log10 = map(_unary, ("log", "log1p", "log2", "log10"))
sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_unary, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
isnan, isinf, isfinite, signbit = map(_unary, ("isnan", "isinf", "isfinite", "signbit"))
logical_not, bitwise_invert = map(_unary, ("logical_not", "bitwise_invert"))


@operation
def greater(x1: Operand, x2: Operand, /) -> Tensor:
    return _apply("less", asarray(x2), asarray(x1))


@operation
def greater_equal(x1: Operand, x2: Operand, /) -> Tensor:
    return _apply("less_equal", asarray(x2), asarray(x1))


@internal_operation
def power(base: Tensor, exponent: Tensor, count: int | None) -> Tensor:
    if count is None:
        return _apply("pow", base, exponent)
    return functools.reduce(functools.partial(_apply, "multiply"), [promote(base, exponent)[0]] * count)


@unfused_operation
def pow(x1: Operand, x2: Operand, /) -> Tensor:
    base, exponent = asarray(x1), asarray(x2)
    value = known(exponent).item() if exponent.ndim == 0 and is_known(exponent) else None
    # Multiplying is exact, and far cheaper.
    return power(base, exponent, int(value.real) if value in (1, 2, 3, 4) and value else None)


@operation
def where(condition: Tensor, x1: Operand, x2: Operand, /) -> Tensor:
    return apply(Where(), cast(condition, BOOL), *promote(x1, x2))


@operation
def clip(x: Tensor, /, min: "Operand | None" = None, max: "Operand | None" = None) -> Tensor:
    # A tie splits the gradient of `maximum`, but a value at its bound keeps the whole.
    result = x
    for bound, extreme, is_past in (min, maximum, less), (max, minimum, greater):
        if bound is not None and is_differentiated():
            result = where(is_past(result, bound) | isnan(asarray(bound)), bound, result)
        elif bound is not None:
            result = extreme(result, bound)
    return cast(result, x.dtype) if result.dtype.kind == x.dtype.kind else result


@operation
def positive(x: Tensor, /) -> Tensor:
    return x


@operation
def imag(x: Tensor, /) -> Tensor:
    return _apply("imag", x) if x.dtype.kind == "c" else asarray(np.broadcast_to(x.dtype.type(0), x.shape))


@internal_operation
def complex_from(real: Tensor, imaginary: Tensor) -> Tensor:
    parts = promote(real, imaginary)
    return apply(Complex(), *(x if x.dtype == np.float64 else cast(x, FLOAT32) for x in parts))


@operation
def square(x: Tensor) -> Tensor:
    return x * x


@operation
def reciprocal(x: Tensor) -> Tensor:
    return 1 / x


@operation
def rsqrt(x: Tensor) -> Tensor:
    return 1 / sqrt(x)


def fmod(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The remainder that has the dividend's sign, as in C."""
    size = abs(x1) % abs(x2)
    return where(signbit(x1), -size, size)


def truncate_divide(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The quotient, rounded toward zero."""
    return trunc(x1 / x2) if x1.dtype.kind == "f" else (x1 - fmod(x1, x2)) // x2


def divide_no_nan(x1: Tensor, x2: Tensor, /) -> Tensor:
    """0 where the divisor is 0."""
    return where(x2 == 0, 0, x1 / x2)


@functools.cache
def _erfc_coefficients() -> list[float]:
    """Of erfc(x) exp(x²) / t as a polynomial in t = 2 / (2 + x), highest first, for x from 0 to 10.

    It is so smooth that interpolating it at ten Chebyshev points leaves less than float32's rounding.
    """

    def scaled(t: float) -> float:
        x = 2 / t - 2
        return math.erfc(x) * math.exp(x * x) / t

    series = np.polynomial.Chebyshev.interpolate(np.vectorize(scaled), 9, domain=(1 / 6, 1))
    return [float(item) for item in series.convert(kind=np.polynomial.Polynomial).coef[::-1]]


@composite
def erfc(x: Tensor) -> Tensor:
    """1 - erf(x), within (8 + x²) epsilons of float32 however small it is."""
    t = 2 / (2 + abs(x))
    highest, *others = _erfc_coefficients()
    tail = functools.reduce(lambda total, item: (total + item) * t, others, highest * t) * exp(-x * x)
    return with_slope("erfc", where(x < 0, 2 - tail, tail), x, lambda: exp(-x * x) * (-2 / math.pi**0.5))
