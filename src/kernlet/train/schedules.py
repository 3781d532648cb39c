"""Learning rates that follow the number of steps. Any function from that tensor to a rate will do as well."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kernlet.engine.tensor import Operand, Tensor, asarray
from kernlet.graph.core import FLOAT32
from kernlet.ops import math as m
from kernlet.support.errors import InputError

__all__ = ["CosineDecay", "ExponentialDecay", "InverseTimeDecay", "PiecewiseConstantDecay", "PolynomialDecay"]


def _periods(step: Operand, length: float, staircase: bool = False) -> Tensor:
    periods = asarray(step, FLOAT32) / length
    return m.floor(periods) if staircase else periods


@dataclass(frozen=True)
class _Decay:
    initial_learning_rate: float
    decay_steps: int
    decay_rate: float
    staircase: bool = False


class ExponentialDecay(_Decay):
    def __call__(self, step: Operand) -> Tensor:
        return self.initial_learning_rate * self.decay_rate ** _periods(
            step, self.decay_steps, self.staircase
        )


class InverseTimeDecay(_Decay):
    def __call__(self, step: Operand) -> Tensor:
        periods = _periods(step, self.decay_steps, self.staircase)
        return self.initial_learning_rate / (1 + self.decay_rate * periods)


@dataclass(frozen=True)
class PiecewiseConstantDecay:
    """Each value holds up to its boundary, and on that step too."""

    boundaries: Sequence[int]
    values: Sequence[float]

    def __post_init__(self) -> None:
        if len(self.values) != len(self.boundaries) + 1:
            raise InputError(
                f"{len(self.boundaries)} boundaries need one more value, got {len(self.values)}."
            )

    def __call__(self, step: Operand) -> Tensor:
        rate = asarray(self.values[0], FLOAT32)
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            rate = m.where(asarray(step) > boundary, value, rate)
        return rate


@dataclass(frozen=True)
class PolynomialDecay:
    initial_learning_rate: float
    decay_steps: int
    end_learning_rate: float = 0.0001
    power: float = 1.0
    cycle: bool = False

    def __call__(self, step: Operand) -> Tensor:
        done = _periods(step, self.decay_steps)
        done = done / m.maximum(m.ceil(done), 1) if self.cycle else m.minimum(done, 1)
        fall = self.initial_learning_rate - self.end_learning_rate
        return fall * (1 - done) ** self.power + self.end_learning_rate


@dataclass(frozen=True)
class CosineDecay:
    """With a `warmup_target`, the rate first goes there in a straight line."""

    initial_learning_rate: float
    decay_steps: int
    alpha: float = 0.0
    warmup_target: float | None = None
    warmup_steps: int = 0

    def __call__(self, step: Operand) -> Tensor:
        first, step = self.initial_learning_rate, asarray(step, FLOAT32)
        top, warmup = (first, 0) if self.warmup_target is None else (self.warmup_target, self.warmup_steps)
        wave = (1 + m.cos(math.pi * m.minimum(_periods(step - warmup, self.decay_steps), 1))) / 2
        rising = first + (top - first) * _periods(step, max(warmup, 1))
        return m.where(step < warmup, rising, top * ((1 - self.alpha) * wave + self.alpha))
