"""A pass through a model for `fit` or `evaluate`, which also gathers what a prediction does without."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.masked import mask_of
from kernlet.graph.core import FLOAT32
from kernlet.graph.parameters import Variable
from kernlet.ops import seeded
from kernlet.ops.random import drawn_key
from kernlet.support.errors import UnsupportedError

Function = TypeVar("Function", bound=Callable[..., Any])

# The first word of each setting that is for a weight, as in "kernel_regularizer".
STEMS = "kernel", "recurrent", "depthwise", "pointwise", "embeddings", "bias", "gamma", "beta", "alpha"


class Role(NamedTuple):
    """What training does to a weight."""

    owners: tuple[Any, ...]  # the layers that it is in, from the outermost. Each has a `trainable`
    is_learned: bool  # from its gradient, as a batch norm's statistics are not
    regularizer: Any = None  # as Keras saves one, or a function
    constraint: Any = None
    refusal: str = ""  # why it cannot be trained, if so

    @property
    def is_frozen(self) -> bool:
        return not all(x.trainable for x in self.owners)


@dataclass
class Pass:
    key: Tensor | None = None  # of its next random numbers. None in `evaluate`
    training: bool = False
    is_looping: bool = False  # in a loop's body, which is traced once
    steps: tuple[int, ...] = ()  # folded into the batch by each TimeDistributed that calls its layer by step
    caller: tuple[Any, ...] = ()  # the owners of the layer that is being called
    owners: dict[Layer, tuple[Any, ...]] = field(default_factory=dict)
    roles: dict[Variable, Role] = field(default_factory=dict)  # of the weights of the layers that ran
    updates: dict[Variable, Tensor] = field(default_factory=dict)  # as to a batch norm's statistics
    activities: list[tuple[Layer, Tensor]] = field(default_factory=list)  # each call's outputs
    losses: list[Tensor] = field(default_factory=list)  # from `add_loss`
    metrics: dict[str, Tensor] = field(default_factory=dict)  # from `add_metric`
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
def passing(current: Pass | None) -> Iterator[Any]:
    token = PASS.set(current)
    try:
        yield current
    finally:
        PASS.reset(token)


def rehearsing() -> AbstractContextManager[Any]:
    """For a run whose results are dropped. It has the same mode, and leaves nothing behind."""
    current = PASS.get()
    return passing(current and Pass(current.key, current.training))


@contextmanager
def _changed(name: str, value: Any) -> Iterator[None]:
    current = PASS.get() or Pass()
    before = getattr(current, name)
    setattr(current, name, value)
    try:
        yield
    finally:
        setattr(current, name, before)


def is_training() -> bool:
    return (current := PASS.get()) is not None and current.training


def outside_training(applies: bool) -> AbstractContextManager[None]:
    """For a call that says `training=False`."""
    return _changed("training", False) if applies else nullcontext()


def looping() -> AbstractContextManager[None]:
    return _changed("is_looping", True)


def folding_steps(steps: int, version: KerasVersion) -> AbstractContextManager[None]:
    """Keras 3 calls the layer in a TimeDistributed for each step, and Keras 2 once for them all."""
    current = PASS.get()
    return (
        _changed("steps", (*current.steps, steps))
        if current and version.saves_keras_3_config
        else nullcontext()
    )


def once(what: str) -> Pass:
    """The pass, for something that a loop's body would have to do anew in each turn."""
    current = PASS.get()
    assert current is not None
    if current.is_looping:
        raise UnsupportedError(f"in training, {what} inside a loop or your own cell is not implemented.")
    return current


def note_model(model: Layer, version: KerasVersion = NEWEST) -> None:
    """Before it runs, perhaps as a part of another.

    Freezing a nested model freezes its layers. In Keras 3, and only there, one can then be thawed again.
    """

    def descend(layer: Layer, outer: tuple[Any, ...]) -> None:
        assert current is not None
        if layer.kind == "AddMetric" or (layer.kind == "AddLoss" and layer not in model.members):
            raise UnsupportedError(f"training with the {layer.kind} layer {layer.name!r} is not implemented.")
        current.owners[layer] = owners = *outer, layer.made_by or layer
        only_passes_on = outer and layer.wiring and version.saves_keras_3_config
        for child in layer.children:
            descend(child, outer if only_passes_on else owners)

    if current := PASS.get():
        descend(model, current.caller)


def calling(layer: Layer) -> AbstractContextManager[None]:
    """Notes its weights. A class of the user's then says more of its own."""
    if (current := PASS.get()) is None or layer.wiring:
        return nullcontext()
    for inner in layer.walk():
        for name, variable in inner.variables.items():
            current.roles[variable] = role_in(inner, name, current.owners[inner])
    return _changed("caller", current.owners[layer])


def role_in(layer: Layer, weight: str, owners: tuple[Any, ...]) -> Role:
    if layer.is_custom:
        return Role(owners, True)
    for key, value in layer.settings.items():
        stem, _, suffix = key.rpartition("_")
        if suffix in ("regularizer", "constraint") and value and stem not in (*STEMS, "activity"):
            raise UnsupportedError(f"the {key} of layer {layer.name!r} is not implemented.")
    regularizer, constraint = (setting_for(layer.settings, weight, x) for x in ("regularizer", "constraint"))
    role = Role(owners, weight not in traits_of(layer.kind).non_trainable, regularizer, constraint)
    if layer.settings.get("lora_rank"):
        return role._replace(
            refusal=f"training the LoRA of layer {layer.name!r} is not implemented. Freeze it."
        )
    return role


def setting_for(settings: dict[str, Any], weight: str, suffix: str) -> Any:
    """The "recurrent_constraint" is for "cell/recurrent_kernel", and a depthwise conv's for its "kernel"."""
    stem = weight.rpartition("/")[2].removesuffix("_kernel")
    is_depthwise = stem == "kernel" and f"depthwise_{suffix}" in settings
    return settings.get(f"{'depthwise' if is_depthwise else stem}_{suffix}")


def has_activity_penalty(layer: Layer) -> bool:
    return bool(layer.settings.get("activity_regularizer") or traits_of(layer.kind).penalizes_activity)


def note_activity(layer: Layer, outputs: Sequence[Tensor]) -> None:
    if PASS.get() and any(map(has_activity_penalty, (layer, *layer.wrapped.values()))):
        once("an activity regularizer").activities += [(layer, y) for y in outputs]


def note_masks(outputs: Sequence[Tensor]) -> None:
    if current := PASS.get():
        current.masks = list(map(mask_of, outputs))


def has_key() -> bool:
    return (current := PASS.get()) is not None and current.key is not None


def next_key() -> Tensor:
    current = once("a random draw, such as dropout's,")
    assert current.key is not None
    current.key, key = seeded.split(current.key)
    return key


def any_key() -> Tensor:
    return next_key() if has_key() else drawn_key()


def add_loss(loss: Any) -> None:
    if PASS.get() and flatten(loss):
        once("add_loss").losses += [asarray(x, FLOAT32) for x in flatten(loss)]


def dropped(x: Tensor, rate: float, noise_shape: Sequence[int | None] | None = None) -> Tensor:
    return seeded.dropout(x, rate, noise_shape, seed=next_key()) if rate and is_training() else x
