"""Ops that round floats to a few levels, and that turn stored levels back into floats."""

from typing import Literal, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, normalize_axis
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import FLOAT32
from kernlet.ops import math, reductions
from kernlet.ops.shapes import reshape
from kernlet.support.errors import InputError

Rounding: TypeAlias = Literal["HALF_TO_EVEN", "HALF_UP"]


def _round_up(x: Tensor) -> Tensor:
    """To the nearest, and a half upward."""
    return math.floor(x + 0.5)


def _along(axis: int, x: Tensor, *limits: Tensor) -> list[Tensor]:
    """An axis of -1 stands for none: all elements have the same limits."""
    shape = () if axis == -1 else (-1, *[1] * (x.ndim - 1 - normalize_axis(axis, x.ndim)))
    return [reshape(limit, shape) for limit in limits]


def _levels(bits: int) -> int:
    if not 0 < bits < 64:
        raise InputError(f"cannot quantize to {bits} bits.")
    return 1 << bits


@op("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel")
def fake_quantize(
    x: Tensor, low: Tensor, high: Tensor, *, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    """The range is nudged so that 0 is one of its levels."""
    first, last = int(narrow_range), _levels(num_bits) - 1
    step, per_unit = (high - low) / (last - first), (last - first) / (high - low)
    zero = _round_up(math.clip(first - low / step, first, last))
    least, most = (first - zero) * step, (last - zero) * step
    rounded = _round_up((math.clip(x, least, most) - least) * per_unit - (zero - first)) * step
    return math.where((low == 0) & (high == 0), 0, rounded)


@op("FakeQuantWithMinMaxArgs")
def fake_quantize_to(
    x: Tensor, *, min: float = -6, max: float = 6, num_bits: int = 8, narrow_range: bool = False
) -> Tensor:
    low, high = asarray(min, FLOAT32), asarray(max, FLOAT32)
    return fake_quantize(x, low, high, num_bits=num_bits, narrow_range=narrow_range)


@op("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV4")
def requantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: Rounding = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    """Level 0 is 0, and the end of the range that needs the larger step sets it."""
    if not range_given:
        others = [item for item in range(x.ndim) if item != axis]
        low, high = reductions.min(x, others), reductions.max(x, others)
    low, high = _along(axis, x, low, high)
    count, largest = _levels(num_bits), float(np.finfo(x.dtype).max)
    first, last = map(float, (narrow_range - count // 2, count // 2 - 1) if signed_input else (0, count - 1))
    by_low = math.where(first * low > 0, first / low, largest)
    by_high = math.where(last * high > 0, last / high, largest)
    step = math.where(is_by_low := by_low < by_high, low / first, high / last)
    if range_given:
        x = math.minimum(x, math.where(is_by_low, last * step, high))
        x = math.maximum(x, math.where(is_by_low, low, first * step))
    return (_round_up if round_mode == "HALF_UP" else math.round)(x * math.minimum(by_low, by_high)) * step


@op("QuantizeAndDequantizeV3")
def requantize_v3(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    bits: Tensor,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    return requantize(
        x,
        low,
        high,
        signed_input=signed_input,
        num_bits=int(integer(bits)),
        range_given=range_given,
        narrow_range=narrow_range,
        axis=axis,
    )


@op("QuantizeAndDequantize")
def requantize_v1(
    x: Tensor,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    input_min: float = 0,
    input_max: float = 0,
) -> Tensor:
    low, high = asarray(input_min, x.dtype), asarray(input_max, x.dtype)
    return requantize(x, low, high, signed_input=signed_input, num_bits=num_bits, range_given=range_given)


@op("Dequantize", ignores=["dtype"])
def dequantize(
    x: Tensor,
    low: Tensor,
    high: Tensor,
    *,
    mode: Literal["MIN_COMBINED", "MIN_FIRST", "SCALED"] = "MIN_COMBINED",
    narrow_range: bool = False,
    axis: int = -1,
) -> Tensor:
    first, last = float(np.iinfo(x.dtype).min), float(np.iinfo(x.dtype).max)
    levels, (low, high) = math.cast(x, FLOAT32), _along(axis, x, low, high)
    if mode == "SCALED":
        return levels * (math.maximum(low / (first + narrow_range), high / last) if first else high / last)
    step = (high - low) / (last - first)
    if mode == "MIN_FIRST":  # whose range starts at a whole number of steps
        low = math.where(step == 0, low, math.sign(low) * _round_up(abs(low / step)) * step)
    return (levels - first) * step + low
