"""Primitives that work along one axis."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet.graph.core import INT32, Array, DType, Node, Primitive, Shape
from kernlet.graph.elementwise import FUNCTIONS, NUMBERS, common_dtype


def identity(function: str, dtype: DType) -> float:
    """The value that changes nothing when `function` combines it with another."""
    if function in ("maximum", "minimum"):
        low, high = (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return low if function == "maximum" else high
    if function == "larger":  # as TensorFlow's pools have it
        return float(np.finfo(dtype).min)
    return {"add": 0, "multiply": 1, "logical_or": 0, "logical_and": 1}[function]


def widened(x: Array) -> Array:
    """Long sums run in float64, so that the oracle's rounding is far below a kernel's."""
    return x.astype(np.float64) if x.dtype.kind == "f" else x


@dataclass(frozen=True)
class Reduce(Primitive):
    """Combines an axis with a binary elementwise function. The axis stays, with extent 1."""

    function: str
    axis: int
    is_short: bool = False  # it is a part of a long one, which is not cut again

    @property
    def name(self) -> str:
        return f"reduce_{self.function}"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        (x,) = inputs
        dtype = common_dtype(self.name, FUNCTIONS[self.function].kinds, x)
        return (*x.shape[: self.axis], 1, *x.shape[self.axis + 1 :]), dtype

    def evaluate(self, *inputs: Array) -> Any:
        x = widened(inputs[0])
        combine: Any = FUNCTIONS[self.function].meaning
        return combine.reduce(x, self.axis, x.dtype, keepdims=True, initial=identity(self.function, x.dtype))


@dataclass(frozen=True)
class Cumulative(Primitive):
    """Every partial result of a reduction, each including its own element."""

    function: str
    axis: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, common_dtype(self.name, FUNCTIONS[self.function].kinds, *inputs)

    def evaluate(self, *inputs: Array) -> Any:
        x = widened(inputs[0])
        combine: Any = FUNCTIONS[self.function].meaning
        return combine.accumulate(x, self.axis, x.dtype)


@dataclass(frozen=True)
class Sort(Primitive):
    """The indices that put an axis in rising order: stable, with NaN last."""

    axis: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        common_dtype(self.name, NUMBERS, *inputs)
        return inputs[0].shape, INT32

    def evaluate(self, *inputs: Array) -> Array:
        return np.argsort(inputs[0], self.axis, kind="stable")
