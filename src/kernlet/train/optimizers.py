"""Optimizers. Each holds only settings, and its state is a value, so a step can be one compiled function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.trees import arrays_in, signature, with_arrays
from kernlet.graph.core import FLOAT32
from kernlet.ops import math, reductions
from kernlet.ops.creation import full_like
from kernlet.ops.math import Unary
from kernlet.support.errors import InputError
from kernlet.train import schedules

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Nadam",
    "Optimizer",
    "RMSprop",
    "schedules",
]

FAINTEST = 1e-35

Tree = TypeVar("Tree")
Slots: TypeAlias = Sequence[Tensor]  # what an optimizer keeps for one weight, each in its shape


class State(NamedTuple):
    iterations: Tensor
    slots: list[Slots]


class Gradient(NamedTuple):
    """A sum of terms, each of which is clipped and squared alone. Only an embedding's has several."""

    sum_of: Callable[[Unary], Tensor]  # a function of each term

    @staticmethod
    def of(x: Tensor) -> "Gradient":
        return Gradient(lambda function: function(x))

    def mapped(self, change: Unary) -> "Gradient":
        return Gradient(lambda function: self.sum_of(lambda term: function(change(term))))

    @property
    def value(self) -> Tensor:
        return self.sum_of(lambda term: term)

    @property
    def squares(self) -> Tensor:
        return self.sum_of(math.square)


def _clipped(gradients: Sequence[Gradient], limit: float) -> list[Gradient]:
    """Their joint length is held to the limit."""
    length = math.sqrt(sum((reductions.sum(x.squares) for x in gradients), asarray(0.0)))
    return [x.mapped(partial(math.multiply, limit / math.maximum(length, limit))) for x in gradients]


@dataclass
class Optimizer(ABC):
    learning_rate: Any = 0.001  # a number, or a function from the number of steps so far to one
    _: KW_ONLY
    weight_decay: float | None = None
    clipnorm: float | None = None
    clipvalue: float | None = None
    global_clipnorm: float | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        if sum(x is not None for x in (self.clipnorm, self.clipvalue, self.global_clipnorm)) > 1:
            raise InputError("only one of clipnorm, clipvalue and global_clipnorm can be set.")

    @abstractmethod
    def _first_slots(self) -> list[float]: ...

    @abstractmethod
    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        """What to take from a weight, and its next slots. `count` is 1 in the first step."""

    def init(self, weights: Any) -> State:
        """The state before the first step. The weights may be nested in lists, tuples and dicts."""
        slots = [[full_like(asarray(x), first) for first in self._first_slots()] for x in arrays_in(weights)]
        return State(asarray(0), list(slots))

    def apply(self, weights: Tree, gradients: Tree, state: State) -> tuple[Tree, State]:
        """The weights and the state after one step."""
        before, given = arrays_in(weights), arrays_in(gradients)
        if signature(weights, []) != signature(gradients, []) or len(before) != len(state.slots):
            raise InputError(
                "weights, gradients and the state must be nested alike, with equal shapes and dtypes."
            )
        after, state = stepped(
            self, list(map(asarray, before)), [Gradient.of(asarray(x)) for x in given], state
        )
        return with_arrays(weights, after), state


def stepped(
    optimizer: Optimizer, weights: Sequence[Tensor], gradients: Sequence[Gradient], state: State
) -> tuple[list[Tensor], State]:
    if optimizer.clipnorm:
        gradients = [_clipped([x], optimizer.clipnorm)[0] for x in gradients]
    elif optimizer.global_clipnorm:
        # In Keras this one, unlike the other two, leaves an embedding's terms summed.
        gradients = [Gradient.of(x.value) for x in _clipped(gradients, optimizer.global_clipnorm)]
    elif limit := optimizer.clipvalue:
        gradients = [x.mapped(partial(math.clip, min=-limit, max=limit)) for x in gradients]
    count, rate = asarray(state.iterations, FLOAT32) + 1, optimizer.learning_rate
    rate = asarray(rate(state.iterations) if callable(rate) else rate, FLOAT32)
    if decay := optimizer.weight_decay:
        weights = [x - x * decay * rate for x in weights]
    steps = [optimizer._step(*pair, rate, count) for pair in zip(gradients, state.slots, strict=True)]
    after = [x - change for x, (change, _) in zip(weights, steps, strict=True)]
    return after, State(state.iterations + 1, [list(map(_flushed, slots)) for _, slots in steps])


def _flushed(slot: Tensor) -> Tensor:
    """A dead unit's averages would sink among the subnormal numbers and stay, which many CPUs are slow on."""
    return math.where(abs(slot) < FAINTEST, 0, slot)


def _toward(average: Tensor, value: Tensor, kept: float) -> Tensor:
    return average + (value - average) * (1 - kept)


@dataclass
class SGD(Optimizer):
    learning_rate: Any = 0.01
    momentum: float = 0.0
    nesterov: bool = False

    def _first_slots(self) -> list[float]:
        return [0] if self.momentum else []

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        if not slots:
            return gradient.value * rate, []
        velocity = slots[0] * self.momentum + gradient.value * rate
        return velocity * self.momentum + gradient.value * rate if self.nesterov else velocity, [velocity]


@dataclass
class Adagrad(Optimizer):
    initial_accumulator_value: float = 0.1
    epsilon: float = 1e-7

    def _first_slots(self) -> list[float]:
        return [self.initial_accumulator_value]

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        squares = slots[0] + gradient.squares
        return rate * gradient.value / math.sqrt(squares + self.epsilon), [squares]


@dataclass
class Adadelta(Optimizer):
    rho: float = 0.95
    epsilon: float = 1e-7

    def _first_slots(self) -> list[float]:
        return [0, 0]

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        squares = _toward(slots[0], gradient.squares, self.rho)
        ratio = (slots[1] + self.epsilon) / (squares + self.epsilon)
        changes = _toward(slots[1], gradient.squares * ratio, self.rho)
        return rate * gradient.value * math.sqrt(ratio), [squares, changes]


@dataclass
class RMSprop(Optimizer):
    rho: float = 0.9
    momentum: float = 0.0
    epsilon: float = 1e-7
    centered: bool = False

    def _first_slots(self) -> list[float]:
        return [0] * (1 + self.centered + bool(self.momentum))

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        kept = [spread := _toward(slots[0], gradient.squares, self.rho)]
        if self.centered:
            kept.append(mean := _toward(slots[1], gradient.value, self.rho))
            spread = spread - mean * mean
        change = rate * gradient.value / math.sqrt(spread + self.epsilon)
        if self.momentum:
            kept.append(change := slots[-1] * self.momentum + change)
        return change, kept


@dataclass
class Adamax(Optimizer):
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def _first_slots(self) -> list[float]:
        return [0, 0]

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        mean, size = (
            _toward(slots[0], gradient.value, self.beta_1),
            math.maximum(slots[1] * self.beta_2, gradient.sum_of(abs)),
        )
        return rate / (1 - self.beta_1**count) * mean / (size + self.epsilon), [mean, size]


@dataclass
class Adam(Optimizer):
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7
    amsgrad: bool = False

    def _first_slots(self) -> list[float]:
        return [0] * (2 + self.amsgrad)

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        kept = [
            _toward(slots[0], gradient.value, self.beta_1),
            _toward(slots[1], gradient.squares, self.beta_2),
        ]
        if self.amsgrad:
            kept.append(math.maximum(slots[2], kept[1]))
        rate = rate * math.sqrt(1 - self.beta_2**count) / (1 - self.beta_1**count)
        return kept[0] * rate / (math.sqrt(kept[-1]) + self.epsilon), kept


class AdamW(Adam):
    def __init__(
        self, learning_rate: Any = 0.001, weight_decay: float = 0.004, *others: Any, **settings: Any
    ) -> None:
        super().__init__(learning_rate, *others, weight_decay=weight_decay, **settings)


@dataclass
class Nadam(Optimizer):
    """Adam with Nesterov's momentum, which rises toward `beta_1`."""

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-7

    def _first_slots(self) -> list[float]:
        return [0, 0, 1]

    def _step(self, gradient: Gradient, slots: Slots, rate: Tensor, count: Tensor) -> tuple[Tensor, Slots]:
        mean = _toward(slots[0], gradient.value, self.beta_1)
        squares = _toward(slots[1], gradient.squares, self.beta_2)
        now, following = (self.beta_1 * (1 - 0.96**x / 2) for x in (count, count + 1))
        product = slots[2] * now  # of all the momenta so far
        ahead = following * mean / (1 - product * following) + (1 - now) * gradient.value / (1 - product)
        spread = math.sqrt(squares / (1 - self.beta_2**count))
        return rate * ahead / (spread + self.epsilon), [mean, squares, product]


def optimizer_from(given: Any) -> Optimizer:
    kinds = {
        kind.__name__.lower(): kind for kind in (SGD, Adagrad, Adadelta, RMSprop, Adamax, Adam, AdamW, Nadam)
    }
    if isinstance(given, Optimizer):
        return given
    if not isinstance(given, str) or given.lower() not in kinds:
        raise InputError(
            f"optimizer must be from `kernlet.optimizers`, or one of {', '.join(kinds)}. Got {given!r}."
        )
    return kinds[given.lower()]()
