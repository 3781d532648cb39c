"""Ops that work on each element alone: arithmetic, elementary functions, comparisons and logic."""

import functools
import operator
from collections.abc import Callable
from typing import Literal

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import math, special
from kernlet.ops.shapes import reshape

UNARY: dict[str, Callable[[Tensor], Tensor]] = {
    "Abs": abs,
    "Ceil": math.ceil,
    "Floor": math.floor,
    "Invert": math.bitwise_invert,
    "IsFinite": math.isfinite,
    "IsInf": math.isinf,
    "IsNan": math.isnan,
    "LogicalNot": operator.invert,
    "Neg": operator.neg,
    "Rint": math.round,
    "Round": math.round,
    "Sign": math.sign,
    "Square": math.square,
}

OF_FLOATS: dict[str, Callable[[Tensor], Tensor]] = {
    "Acos": math.acos,
    "Acosh": math.acosh,
    "Asin": math.asin,
    "Asinh": math.asinh,
    "Atan": math.atan,
    "Atanh": math.atanh,
    "Cos": math.cos,
    "Cosh": math.cosh,
    "Digamma": special.digamma,
    "Erf": math.erf,
    "Erfc": math.erfc,
    "Erfinv": special.erfinv,
    "Exp": math.exp,
    "Expm1": math.expm1,
    "Inv": math.reciprocal,
    "Lgamma": special.lgamma,
    "Log": math.log,
    "Log1p": math.log1p,
    "Ndtri": special.ndtri,
    "Reciprocal": math.reciprocal,
    "Rsqrt": math.rsqrt,
    "Sin": math.sin,
    "Sinh": math.sinh,
    "Sqrt": math.sqrt,
    "Tan": math.tan,
    "Tanh": math.tanh,
}

BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Atan2": math.atan2,
    "BitwiseAnd": math.bitwise_and,
    "BitwiseOr": math.bitwise_or,
    "BitwiseXor": math.bitwise_xor,
    "DivNoNan": math.divide_no_nan,
    "FloorDiv": lambda x, y: math.floor(x / y) if x.dtype.kind == "f" else x // y,  # so 1 // 0.1 is 10
    "FloorMod": operator.mod,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LeftShift": lambda x, y: x << _shift(y),
    "Less": operator.lt,
    "LessEqual": operator.le,
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "Maximum": math.maximum,
    "Minimum": math.minimum,
    "Mul": operator.mul,
    "MulNoNan": lambda x, y: math.where(y == 0, 0, x * y),
    "NextAfter": math.nextafter,
    "Pow": operator.pow,
    "RightShift": lambda x, y: x >> _shift(y),
    "SquaredDifference": lambda x, y: math.square(x - y),
    "Sub": operator.sub,
    "TruncateDiv": math.truncate_divide,
    "TruncateMod": math.fmod,
    "Xdivy": lambda x, y: math.where(x == 0, 0, x / y),
    "Xlog1py": lambda x, y: math.where(x == 0, 0, x * math.log1p(y)),
    "Xlogy": lambda x, y: math.where(x == 0, 0, x * math.log(y)),
}


def _shift(bits: Tensor) -> Tensor:
    return math.clip(bits, 0, 8 * bits.dtype.itemsize - 1)


def _unary(function: Callable[[Tensor], Tensor], of_floats: bool) -> Callable[[Tensor], Tensor]:
    return lambda x: function(math.promote(x, 0.0)[0] if of_floats else x)


def _binary(function: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    # TF.js promotes, so a converted graph may mix dtypes that TensorFlow's did not.
    return lambda x, y: function(*math.promote(x, y))


for _name, _of_one in (UNARY | OF_FLOATS).items():
    op(_name)(_unary(_of_one, _name in OF_FLOATS))
for _name, _of_two in BINARY.items():
    op(_name)(_binary(_of_two))


@op("AddN", "AccumulateNV2", ignores=["shape"])
def add_n(*terms: Tensor) -> Tensor:
    return functools.reduce(operator.add, terms)


@op("BiasAdd", "BiasAddV1")
def bias_add(x: Tensor, bias: Tensor, *, data_format: Literal["NHWC", "NCHW"] = "NHWC") -> Tensor:
    """NCHW adds along the channels, as in TensorFlow. TF.js always adds along the last axis."""
    return x + (reshape(bias, (-1, *[1] * (x.ndim - 2))) if data_format == "NCHW" else bias)


@op("Div", "RealDiv")
def divide(x: Tensor, y: Tensor) -> Tensor:
    """Integers round toward zero, as in TensorFlow. TF.js rounds them down."""
    x, y = math.promote(x, y)
    return x / y if x.dtype.kind in "fc" else math.truncate_divide(x, y)


@op("Mod")
def mod(x: Tensor, y: Tensor) -> Tensor:
    """Has the dividend's sign, as in TensorFlow."""
    return math.fmod(*math.promote(x, y))


@op("ClipByValue")
def clip_by_value(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    x, low, high = math.promote(x, low, high)
    return math.maximum(math.minimum(x, high), low)


@op("Equal")
def equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
    broadcasts = incompatible_shape_error or all(
        1 in pair or pair[0] == pair[1] for pair in zip(x.shape[::-1], y.shape[::-1], strict=False)
    )
    return math.equal(*math.promote(x, y)) if broadcasts else asarray(False)


@op("ApproximateEqual")
def approximate_equal(x: Tensor, y: Tensor, *, tolerance: float = 1e-5) -> Tensor:
    return abs(x - y) < tolerance


@op("NotEqual")
def not_equal(x: Tensor, y: Tensor, *, incompatible_shape_error: bool = True) -> Tensor:
    return ~equal(x, y, incompatible_shape_error=incompatible_shape_error)


@op("Select")
def select(condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    """A vector of conditions chooses whole rows, as in TensorFlow."""
    if condition.ndim == 1:
        condition = reshape(condition, (condition.size, *[1] * (chosen.ndim - 1)))
    return select_v2(condition, chosen, otherwise)


@op("SelectV2")
def select_v2(condition: Tensor, chosen: Tensor, otherwise: Tensor) -> Tensor:
    return math.where(condition, *math.promote(chosen, otherwise))
