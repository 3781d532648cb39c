"""The order in which Keras lists the weights of a layer or a nested model: the trainable ones first."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.graph.core import Array
from kernlet.support.errors import UnsupportedError

Naming: TypeAlias = Callable[[Layer], list[str]]  # a layer's own weights


class Slot(NamedTuple):
    """The place for one weight."""

    layer: Layer
    name: str
    trainable: bool


def slots_of(
    layer: Layer, saver: KerasVersion, naming: Naming, trainable: Mapping[Layer, bool]
) -> list[Slot]:
    """As in `trainable_weights + non_trainable_weights`. `trainable` overrides what the layers say."""

    def own(inner: Layer) -> list[Slot]:
        is_trainable = trainable.get(inner, inner.trainable)
        statistics = traits_of(inner.kind).non_trainable
        return [Slot(inner, name, is_trainable and name not in statistics) for name in naming(inner)]

    is_frozen = not trainable.get(layer, layer.trainable)
    if saver.lists_own_weights_first:
        slots = [slot for inner in layer.walk() for slot in own(inner)]
        return slots if is_frozen else _trainable_first(slots)
    inner_slots = [slot for child in layer.children for slot in slots_of(child, saver, naming, trainable)]
    slots = _trainable_first(own(layer) + inner_slots)
    return [slot._replace(trainable=False) for slot in slots] if is_frozen else slots


def possible_orders(
    layer: Layer, saver: KerasVersion, naming: Naming, unknown: Sequence[Layer]
) -> Iterator[list[Slot]]:
    """With each of the `unknown` layers frozen or not."""
    for flags in product((True, False), repeat=len(unknown)):
        yield slots_of(layer, saver, naming, dict(zip(unknown, flags, strict=True)))


def _trainable_first(slots: list[Slot]) -> list[Slot]:
    return sorted(slots, key=lambda slot: not slot.trainable)


def places_in_order(layer: Layer, version: KerasVersion) -> list[tuple[Layer, str]]:
    """Each weight's layer and name, as Keras's `get_weights` lists them."""
    if layer.wiring:
        return [place for member in layer.members for place in places_in_order(member, version)]
    if any(is_opaque(x) and x.weights for x in layer.walk()):
        return [(inner, name) for inner in layer.walk() for name in inner.weights]
    return [(x.layer, x.name) for x in slots_of(layer, version, weight_names, {})]


def weights_in_order(layer: Layer, version: KerasVersion) -> list[Array]:
    """Copies."""
    if layer.wiring:
        return [array for member in layer.members for array in weights_in_order(member, version)]
    if any(is_opaque(x) and x.weights for x in layer.walk()) and (
        layer.children or not layer.weights_in_order
    ):
        raise UnsupportedError(f"the file does not show the order of the weights of {layer.name!r}.")
    return [inner.array(name).copy() for inner, name in places_in_order(layer, version)]
