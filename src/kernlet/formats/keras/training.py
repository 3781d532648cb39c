"""A pass through a model for `fit` or `evaluate`, which also gathers what a prediction does without."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.structure import Layer
from kernlet.formats.masked import mask_of
from kernlet.graph.parameters import Variable
from kernlet.ops import seeded

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass
class Pass:
    key: Tensor | None  # of the random numbers in training, and None outside it
    frozen: set[Layer] = field(default_factory=set)
    updates: dict[Variable, Tensor] = field(default_factory=dict)  # as to a batch norm's statistics
    activities: list[tuple[Layer, Tensor]] = field(default_factory=list)  # each call's outputs
    masks: list[Tensor | None] = field(default_factory=list)  # of the model's outputs


PASS: ContextVar[Pass | None] = ContextVar("pass", default=None)

# By kind: what a layer computes in training, from its Layer, its usual function and its call's arguments.
IN_TRAINING: dict[str, Callable[..., Any]] = {}


def in_training(*kinds: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        IN_TRAINING.update(dict.fromkeys(kinds, function))
        return function

    return register


@contextmanager
def passing(current: Pass) -> Iterator[Pass]:
    token = PASS.set(current)
    try:
        yield current
    finally:
        PASS.reset(token)


def is_training() -> bool:
    return (current := PASS.get()) is not None and current.key is not None


@contextmanager
def outside_training(applies: bool) -> Iterator[None]:
    """For a call that says `training=False`."""
    current = PASS.get()
    if not (applies and current):
        yield
        return
    key, current.key = current.key, None
    yield
    current.key = key


def note_masks(outputs: Sequence[Tensor]) -> None:
    if current := PASS.get():
        current.masks = list(map(mask_of, outputs))


def next_key() -> Tensor:
    current = PASS.get()
    assert current is not None and current.key is not None
    current.key, key = seeded.split(current.key)
    return key


def dropped(x: Tensor, rate: float, noise_shape: Sequence[int | None] | None = None) -> Tensor:
    return seeded.dropout(x, rate, noise_shape, seed=next_key()) if rate and is_training() else x


def frozen_layers(layer: Layer) -> set[Layer]:
    return (
        {x for child in layer.children for x in frozen_layers(child)}
        if layer.trainable
        else set(layer.walk())
    )
