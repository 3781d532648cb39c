"""Primitives that work on each element alone. Operands broadcast as in NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from kernlet.graph.core import BOOL, Array, DType, Node, Primitive, Shape
from kernlet.graph.extents import is_same
from kernlet.graph.threefry import random_bits
from kernlet.runtime.failures import Failure
from kernlet.support.errors import InputError


class Function(NamedTuple):
    meaning: Callable[..., Any]
    kinds: str  # NumPy's letters for the dtypes that it takes
    gives: Literal["same", "bool", "real"] = "same"


def _power(base: Array, exponent: Array) -> Any:
    """A negative power of an integer is truncated, so it is 0 unless the base is 1 or -1."""
    if base.dtype.kind in "fc":
        return np.float_power(base, exponent)
    return np.power(base, np.where(exponent < 0, exponent & 1, exponent)) * (
        (exponent >= 0) | (base == 1) | (base == -1)
    )


def _floor_divide(x: Array, y: Array) -> Any:
    """An integer divided by zero gives 0, as does its remainder."""
    return np.floor(x / y) if x.dtype.kind == "f" else np.floor_divide(x, y)


def _complex(real: Array, imag: Array) -> Array:
    result = np.empty(np.broadcast(real, imag).shape, np.promote_types(real.dtype, np.complex64))
    result.real, result.imag = real, imag  # multiplying by 1j would turn an infinity into NaN
    return result


def _complex_tanh(z: Array) -> Array:
    """NumPy's, but for the parts that the standard makes zero."""
    y = np.tanh(z)
    imag = np.where(np.isinf(z.real), np.copysign(0, z.imag), y.imag)
    return _complex(np.where(z.real == 0, z.real, y.real), imag)


def _complex_expm1(z: Array) -> Array:
    """NumPy's misses the standard's special values, which its `exp` has."""
    return np.where(np.isfinite(z) & (z != 0), np.expm1(z), np.exp(z) - 1)


FLOATS, INEXACT, INTEGERS, NUMBERS, COMPLEX_TOO, ANY = "f", "fc", "iu", "fiu", "fiuc", "fiubcO"


def _from_numpy(
    names: str, kinds: str, gives: Literal["same", "bool", "real"] = "same"
) -> dict[str, Function]:
    return {name: Function(getattr(np, name), kinds, gives) for name in names.split()}


# By their Array API names.
FUNCTIONS = {
    **_from_numpy("add subtract multiply negative sign", COMPLEX_TOO),
    **_from_numpy("remainder maximum minimum", NUMBERS),
    **_from_numpy("floor ceil trunc atan2 hypot logaddexp copysign nextafter", FLOATS),
    **_from_numpy("divide round sqrt exp expm1 log log1p log2 log10", INEXACT),  # halves round to even
    **_from_numpy("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", INEXACT),
    **_from_numpy("bitwise_and bitwise_or bitwise_xor bitwise_invert", INTEGERS),
    **_from_numpy("bitwise_left_shift bitwise_right_shift", INTEGERS),
    **_from_numpy("logical_and logical_or logical_xor logical_not", "b"),
    **_from_numpy("equal not_equal", ANY, "bool"),
    **_from_numpy("less less_equal", NUMBERS, "bool"),
    **_from_numpy("isnan isinf isfinite", INEXACT, "bool"),
    **_from_numpy("signbit", FLOATS, "bool"),
    **_from_numpy("abs", COMPLEX_TOO, "real"),
    **_from_numpy("real imag", "c", "real"),
    **_from_numpy("conj", "c"),
    "complex_expm1": Function(_complex_expm1, "c"),
    "complex_tanh": Function(_complex_tanh, "c"),
    "floor_divide": Function(_floor_divide, NUMBERS),
    "larger": Function(lambda x, y: np.where(y > x, y, x), FLOATS),  # a NaN in `y` is skipped
    "pow": Function(_power, COMPLEX_TOO),
    "random_bits": Function(random_bits, "i"),  # of int32 alone
    "erf": Function(np.vectorize(math.erf, otypes=[np.float64]), FLOATS),
    "gelu": Function(np.vectorize(lambda x: x * math.erfc(-x * 0.5**0.5) / 2, otypes=[np.float64]), FLOATS),
    "sigmoid": Function(lambda x: 1 / (1 + np.exp(-x.astype(np.float64))), FLOATS),
}


def broadcast_shapes(name: str, *shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, extent in enumerate(shape, -len(shape)):
            if is_same(result[axis], 1):
                result[axis] = extent
            elif is_same(extent, 1) or extent == result[axis] or extent == 1:
                continue
            elif result[axis] == 1:  # a free extent that happens to be
                result[axis] = extent
            else:
                raise InputError(f"{name} cannot broadcast shapes {' and '.join(map(str, shapes))}.")
    return tuple(result)


def common_dtype(name: str, kinds: str, *inputs: Node) -> DType:
    dtype = inputs[0].dtype
    if dtype.kind not in kinds or any(node.dtype != dtype for node in inputs):
        raise InputError(
            f"{name} does not take {' and '.join(str(node.dtype) for node in inputs)}. Cast first."
        )
    return dtype


class Elementwise(Primitive):
    """What fusion may compute in registers, inside another node's kernel."""


@dataclass(frozen=True)
class Apply(Elementwise):
    function: str  # a key of FUNCTIONS

    @property
    def name(self) -> str:
        return self.function

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        function = FUNCTIONS[self.function]
        dtype = common_dtype(self.name, function.kinds, *inputs)
        shape = broadcast_shapes(self.name, *(node.shape for node in inputs))
        if function.gives == "real" and dtype.kind == "c":
            return shape, np.finfo(dtype).dtype
        return shape, BOOL if function.gives == "bool" else dtype

    def evaluate(self, *inputs: Array) -> Any:
        return FUNCTIONS[self.function].meaning(*inputs)


@dataclass(frozen=True)
class Where(Elementwise):
    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        condition, *choices = inputs
        common_dtype(self.name, "b", condition)
        shape = broadcast_shapes(self.name, *(node.shape for node in inputs))
        return shape, common_dtype(self.name, ANY, *choices)

    def evaluate(self, *inputs: Array) -> Any:
        return np.where(*inputs)


@dataclass(frozen=True)
class Complex(Elementwise):
    """From its real and imaginary parts."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        dtype = np.promote_types(common_dtype(self.name, FLOATS, *inputs), np.complex64)
        return broadcast_shapes(self.name, *(node.shape for node in inputs)), dtype

    def evaluate(self, *inputs: Array) -> Array:
        return _complex(*inputs)


@dataclass(frozen=True)
class Cast(Elementwise):
    """A float becomes an integer by truncation. Hardware differs out of range: we saturate, and NaN is 0."""

    dtype: DType

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, self.dtype

    def evaluate(self, *inputs: Array) -> Any:
        (x,) = inputs
        if x.dtype.kind == "c" and self.dtype.kind in NUMBERS:
            x = x.real
        if x.dtype.kind != "f" or self.dtype.kind not in "iu":
            return x.astype(self.dtype)
        limits = np.iinfo(self.dtype)
        x = np.nan_to_num(x.astype(np.float64))
        return np.where(x >= limits.max, limits.max, np.maximum(x, limits.min).astype(self.dtype))


@dataclass(frozen=True)
class Finite(Primitive):
    """Its input. A rewrite might lose a NaN, or give an infinity in its place, so either fails the run."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def evaluate(self, *inputs: Array) -> Array:
        if not np.isfinite(inputs[0]).all():
            raise Failure.BAD_INDEX.error()
        return inputs[0]
