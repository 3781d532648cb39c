"""A tensor that carries a mask, as in Keras."""

from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.graph.core import BOOL
from kernlet.ops import math


class Masked(Tensor):
    """What is computed from it is a plain Tensor again."""

    __slots__ = ("mask",)
    mask: Tensor | None


def mask_of(x: Any) -> Tensor | None:
    return x.mask if isinstance(x, Masked) else None


def with_mask(x: Tensor, mask: Tensor | None) -> Tensor:
    result = Masked(x.node)
    result.mask = mask
    return result


def as_mask(value: Any) -> Tensor | None:
    """A mask that was given in a call: any dtype, and perhaps a constant."""
    return None if value is None else math.astype(asarray(value), BOOL)
