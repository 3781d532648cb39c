"""Operations that work on each element alone."""

import functools
import operator
from collections.abc import Callable, Sequence
from math import inf, log, pi
from typing import Any

import numpy as np

from kernlet.engine.differentiation import stopped
from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.ops.arguments import Weak, as_number, as_tensor, operation, promote
from kernlet.formats.keras.precision import as_float
from kernlet.formats.tensorflow.ops.arithmetic import BINARY, select
from kernlet.graph.core import FLOAT64
from kernlet.ops import math
from kernlet.ops.math import isnan

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Tensor, Tensor], Tensor]

# In these, Keras 3 takes a Python integer as an int32. In the others it gets the type of the other operand.
WIDENING = {
    *("ops.Mod", "ops.Fmod", "ops.BitwiseAnd", "ops.BitwiseOr", "ops.BitwiseXor"),
    *("ops.Equal", "ops.NotEqual", "ops.Less", "ops.LessEqual", "ops.Greater", "ops.GreaterEqual"),
}


def _as_bool(x: Tensor) -> Tensor:
    return math.astype(x, bool)


def _as_it_is(x: Tensor) -> Tensor:
    return x


def _true_divide(x: Tensor, y: Tensor) -> Tensor:
    """TensorFlow divides integers of 32 bits or more as doubles."""
    return (math.astype(x, FLOAT64) if x.dtype.kind in "iu" and x.dtype.itemsize >= 4 else as_float(x)) / y


def _angle(x: Tensor) -> Tensor:
    return math.atan2(math.imag(x), math.real(x)) if x.dtype.kind == "c" else math.astype(x < 0, x.dtype) * pi


def _if_complex(function: Unary) -> Unary:
    return lambda x: function(x) if x.dtype.kind == "c" else unchanged(x)


def _unary(prepare: Unary, function: Unary, *kinds: str) -> None:
    operation(*kinds)(lambda x: function(prepare(x)))


def _binary(prepare: Unary, function: Binary, *kinds: str) -> None:
    """Keras 3 calls the second operand x2, except in its bitwise operations. TensorFlow calls it y."""

    def compute(first: Tensor, second: Tensor, kind: str) -> Tensor:
        promoted = math.promote if kind in WIDENING else promote
        operands = (x if type(x) is Weak else prepare(x) for x in (first, second))
        return function(*map(prepare, promoted(*operands)))

    def register(kind: str) -> None:
        if kind.startswith("tf.") or "Bitwise" in kind or "Shift" in kind:
            operation(kind)(lambda x, y: compute(x, y, kind))
        else:
            operation(kind)(lambda x1, x2: compute(x1, x2, kind))

    for kind in kinds:
        register(kind)


_unary(_as_it_is, _as_it_is, "ops.Copy", "tf.identity")
_unary(_as_it_is, stopped, "tf.stop_gradient")
_unary(_as_it_is, abs, "ops.Absolute", "ops.Abs", "tf.math.abs")
_unary(_as_it_is, operator.neg, "ops.Negative", "tf.math.negative")
_unary(_as_it_is, math.sign, "ops.Sign", "tf.math.sign")
_unary(_as_it_is, math.signbit, "ops.Signbit")
_unary(_as_it_is, math.trunc, "ops.Trunc")
_unary(_as_it_is, math.round, "tf.math.round", "tf.math.rint")
_unary(_as_it_is, isnan, "ops.Isnan", "tf.math.is_nan")
_unary(_as_it_is, math.isinf, "ops.Isinf", "tf.math.is_inf")
_unary(_as_it_is, math.isfinite, "ops.Isfinite", "tf.math.is_finite")
_unary(_as_it_is, math.bitwise_invert, "ops.BitwiseInvert", "ops.BitwiseNot", "tf.bitwise.invert")
_unary(_as_it_is, _if_complex(math.real), "ops.Real", "tf.math.real")
_unary(_as_it_is, math.imag, "ops.Imag", "tf.math.imag")
_unary(_as_it_is, _if_complex(math.conj), "ops.Conj", "ops.Conjugate", "tf.math.conj")
_unary(_as_bool, operator.invert, "ops.LogicalNot", "tf.math.logical_not")
_unary(as_number, math.square, "ops.Square", "tf.math.square")
_unary(as_float, abs, "ops.Fabs")
_unary(as_float, math.floor, "ops.Floor", "tf.math.floor")
_unary(as_float, math.ceil, "ops.Ceil", "tf.math.ceil")
_unary(as_float, math.reciprocal, "ops.Reciprocal", "tf.math.reciprocal")
_unary(as_float, math.sqrt, "ops.Sqrt", "tf.math.sqrt")
_unary(as_float, math.rsqrt, "ops.Rsqrt", "tf.math.rsqrt")
_unary(as_float, lambda x: math.copysign(abs(x) ** (1 / 3), x), "ops.Cbrt")
_unary(as_float, math.exp, "ops.Exp", "tf.math.exp")
_unary(as_float, lambda x: 2**x, "ops.Exp2")
_unary(as_float, math.expm1, "ops.Expm1", "tf.math.expm1")
_unary(as_float, math.log, "ops.Log", "tf.math.log")
_unary(as_float, math.log1p, "ops.Log1p", "tf.math.log1p")
_unary(as_float, math.log2, "ops.Log2")
_unary(as_float, math.log10, "ops.Log10")
_unary(as_float, math.erf, "ops.Erf", "tf.math.erf")
_unary(as_float, math.erfc, "ops.Erfc", "tf.math.erfc")
_unary(as_float, math.sin, "ops.Sin", "tf.math.sin")
_unary(as_float, math.cos, "ops.Cos", "tf.math.cos")
_unary(as_float, math.tan, "ops.Tan", "tf.math.tan")
_unary(as_float, math.asin, "ops.Arcsin", "tf.math.asin")
_unary(as_float, math.acos, "ops.Arccos", "tf.math.acos")
_unary(as_float, math.atan, "ops.Arctan", "tf.math.atan")
_unary(as_float, math.sinh, "ops.Sinh", "tf.math.sinh")
_unary(as_float, math.cosh, "ops.Cosh", "tf.math.cosh")
_unary(as_float, math.tanh, "ops.Tanh", "tf.math.tanh")
_unary(as_float, math.asinh, "ops.Arcsinh", "tf.math.asinh")
_unary(as_float, math.acosh, "ops.Arccosh", "tf.math.acosh")
_unary(as_float, math.atanh, "ops.Arctanh", "tf.math.atanh")
_unary(as_float, lambda x: math.where(x == 0, 1, math.sin(x * pi) / (x * pi)), "ops.Sinc")
_unary(as_float, lambda x: x * (pi / 180), "ops.Deg2rad")
_unary(as_float, lambda x: x * (180 / pi), "ops.Rad2deg")
_unary(as_float, lambda x: x == inf, "ops.Isposinf")
_unary(as_float, lambda x: x == -inf, "ops.Isneginf")
_unary(as_float, _angle, "ops.Angle", "tf.math.angle")

_binary(_as_it_is, operator.eq, "ops.Equal", "tf.math.equal")
_binary(_as_it_is, operator.ne, "ops.NotEqual", "tf.math.not_equal")
_binary(_as_it_is, lambda x, y: x | y if x.dtype == bool else x + y, "ops.Add")
_binary(_as_it_is, lambda x, y: x & y if x.dtype == bool else x * y, "ops.Multiply")
_binary(_as_it_is, operator.add, "tf.math.add", "tf.__operators__.add")
_binary(_as_it_is, operator.mul, "tf.math.multiply")
_binary(_as_it_is, operator.sub, "ops.Subtract", "tf.math.subtract")
_binary(_as_it_is, operator.floordiv, "ops.FloorDivide", "tf.math.floordiv", "tf.compat.v1.floor_div")
_binary(_as_it_is, operator.mod, "ops.Mod", "tf.math.floormod")
_binary(_as_it_is, math.fmod, "ops.Fmod", "tf.truncatemod")
_binary(_as_it_is, math.truncate_divide, "tf.truncatediv")
_binary(_as_it_is, operator.pow, "ops.Power", "tf.math.pow")
_binary(_as_it_is, math.maximum, "ops.Maximum", "tf.math.maximum")
_binary(_as_it_is, math.minimum, "ops.Minimum", "tf.math.minimum")
_binary(_as_it_is, lambda x, y: math.where(isnan(x) | (y > x), y, x), "ops.Fmax")
_binary(_as_it_is, lambda x, y: math.where(isnan(x) | (y < x), y, x), "ops.Fmin")
_binary(_as_it_is, BINARY["SquaredDifference"], "tf.math.squared_difference")
_binary(_as_it_is, BINARY["MulNoNan"], "tf.math.multiply_no_nan")
_binary(_as_it_is, BINARY["Xlogy"], "tf.math.xlogy")
_binary(_as_it_is, BINARY["Xdivy"], "tf.math.xdivy")
_binary(_as_it_is, math.bitwise_and, "ops.BitwiseAnd", "tf.bitwise.bitwise_and")
_binary(_as_it_is, math.bitwise_or, "ops.BitwiseOr", "tf.bitwise.bitwise_or")
_binary(_as_it_is, math.bitwise_xor, "ops.BitwiseXor", "tf.bitwise.bitwise_xor")
_binary(_as_it_is, math.bitwise_left_shift, "ops.BitwiseLeftShift", "ops.LeftShift")
_binary(_as_it_is, math.bitwise_right_shift, "ops.BitwiseRightShift", "ops.RightShift")
_binary(_as_it_is, math.bitwise_left_shift, "tf.bitwise.left_shift")
_binary(_as_it_is, math.bitwise_right_shift, "tf.bitwise.right_shift")
_binary(_as_bool, operator.and_, "ops.LogicalAnd", "tf.math.logical_and")
_binary(_as_bool, operator.or_, "ops.LogicalOr", "tf.math.logical_or")
_binary(_as_bool, math.logical_xor, "ops.LogicalXor", "tf.math.logical_xor")
_binary(as_number, operator.lt, "ops.Less", "tf.math.less")
_binary(as_number, operator.le, "ops.LessEqual", "tf.math.less_equal")
_binary(as_number, operator.gt, "ops.Greater", "tf.math.greater")
_binary(as_number, operator.ge, "ops.GreaterEqual", "tf.math.greater_equal")
_binary(as_float, operator.truediv, "ops.Divide", "ops.TrueDivide")
_binary(_as_it_is, _true_divide, "tf.math.divide", "tf.math.truediv", "tf.realdiv")
_binary(as_float, math.divide_no_nan, "ops.DivideNoNan", "tf.math.divide_no_nan")
_binary(as_float, operator.pow, "ops.FloatPower")
_binary(as_float, math.atan2, "ops.Arctan2")
_binary(as_float, math.hypot, "ops.Hypot")
_binary(as_float, math.logaddexp, "ops.Logaddexp")
_binary(as_float, lambda x, y: math.logaddexp(x * log(2), y * log(2)) / log(2), "ops.Logaddexp2")
_binary(as_float, lambda x, y: x * 2**y, "ops.Ldexp")
_binary(as_float, math.copysign, "ops.Copysign")
_binary(as_float, math.nextafter, "ops.Nextafter")
_binary(as_float, lambda x, y: math.where(x == 0, y, math.sign(math.maximum(x, 0))), "ops.Heaviside")

operation("ops.StopGradient")(lambda variable: stopped(variable))
operation("tf.__operators__.eq")(lambda self, other: math.equal(*promote(self, other)))
operation("tf.__operators__.ne")(lambda self, other: math.not_equal(*promote(self, other)))
operation("tf.math.atan2")(lambda y, x: math.atan2(as_float(y), as_float(x)))
operation("tf.math.scalar_mul", "tf.compat.v1.math.scalar_mul")(
    lambda scalar, x: operator.mul(*promote(scalar, x))
)


@operation("tf.math.add_n")
def add_n(inputs: Sequence[Tensor]) -> Tensor:
    return unchanged(inputs[0]) if len(inputs) == 1 else functools.reduce(operator.add, promote(*inputs))


@operation("ops.Round")
def round_(x: Tensor, *, decimals: int = 0) -> Tensor:
    scale = 10.0 ** abs(decimals)
    rounded = (
        math.round(as_float(x) * scale) / scale if decimals > 0 else math.round(as_float(x) / scale) * scale
    )
    return x if decimals >= 0 and x.dtype.kind != "f" else math.astype(rounded, x.dtype)


@operation("ops.Clip")
def clip(x: Tensor, *, x_min: Tensor | None = None, x_max: Tensor | None = None) -> Tensor:
    x = x if x_max is None else math.minimum(*promote(x, x_max))
    return x if x_min is None else math.maximum(*promote(x, x_min))


@operation("tf.clip_by_value")
def clip_by_value(t: Tensor, clip_value_min: Tensor, clip_value_max: Tensor) -> Tensor:
    return clip(t, x_min=clip_value_min, x_max=clip_value_max)


@operation("ops.NanToNum")
def nan_to_num(
    x: Tensor, *, nan: float = 0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    if x.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    finite = math.where(x == -inf, -largest if neginf is None else neginf, x)
    return math.where(isnan(x), nan, math.where(x == inf, largest if posinf is None else posinf, finite))


@operation("ops.Isclose")
def isclose(
    x1: Tensor, x2: Tensor, rtol: float = 1e-5, atol: float = 1e-8, *, equal_nan: bool = False
) -> Tensor:
    x, y = promote(x1, x2)
    if x.dtype.kind != "f":
        return x == y
    close = (x == y) | ((abs(x - y) <= atol + rtol * abs(y)) & math.isfinite(y))
    return close | (isnan(x) & isnan(y)) if equal_nan else close


@operation("ops.Where")
def where(condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    return math.where(_as_bool(condition), *promote(x1, x2))


operation("tf.where")(lambda condition, x, y: where(condition, x, y))
operation("tf.compat.v1.where")(lambda condition, x, y: select(condition, x, y))


@operation("ops.Select")
def select_first(condlist: Sequence[Tensor], choicelist: Sequence[Tensor], default: Any = 0) -> Tensor:
    result = as_tensor(default)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        result = where(condition, choice, result)
    return result
