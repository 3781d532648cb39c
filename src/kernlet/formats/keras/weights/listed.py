"""Weights in a list for each top-level layer, as in HDF5 and keras-js. Trainable ones come first."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from kernlet.formats.damage import damaged
from kernlet.formats.keras import layouts
from kernlet.formats.keras.catalogue import is_opaque, weight_names
from kernlet.formats.keras.structure import Layer, Writer
from kernlet.formats.keras.weights.stored import StoredWeights, as_weight, give_unnamed
from kernlet.graph.core import Array

# Weights that gradients never change, which Keras lists after all others.
STATISTICS = (
    *("moving_mean", "moving_variance", "moving_stddev", "renorm_mean", "renorm_stddev"),
    *("mean", "variance", "count", "vector_u"),
)

Group: TypeAlias = list[tuple[str, Array]]
Groups: TypeAlias = dict[str, Group]  # by layer name, in the model's order
Naming: TypeAlias = Callable[[Layer], list[str]]


class Slot(NamedTuple):
    """The place for one weight."""

    layer: Layer
    name: str
    trainable: bool


@dataclass
class ListedWeights(StoredWeights):
    groups: Groups
    version: str = ""
    backend: str = ""

    def names(self) -> Iterable[str]:
        return (name for group in self.groups.values() for name, _ in group)

    def load(self, model: Layer, writer: Writer) -> None:
        saver = Writer.parse(self.version) if self.version else writer
        namings: list[Naming] = [weight_names]
        if saver.is_keras_1:
            namings.append(partial(layouts.keras_1_names, writer=writer))
        for layer, group in _pair(list(_top_level(model)), self.groups):
            _load_group(layer, group, [_slots(layer, saver, naming) for naming in namings])
        if saver.is_keras_1:
            for layer in model.walk():
                layouts.upgrade(layer, writer)


def _top_level(model: Layer) -> Iterator[Layer]:
    for member in model.members:
        yield from _top_level(member) if member.is_branch else [member]


def _pair(layers: list[Layer], all_groups: Groups) -> list[tuple[Layer, Group]]:
    """By name where the names agree. They need not: Keras goes by order."""
    groups = {name: group for name, group in all_groups.items() if group}
    certain = dict.fromkeys(layer for layer in layers if any(map(weight_names, layer.walk())))
    if {layer.name for layer in certain} <= groups.keys() <= {layer.name for layer in layers}:
        return [(layer, groups.get(layer.name, [])) for layer in layers]
    possible = [layer for layer in layers if layer in certain or any(map(_may_have_weights, layer.walk()))]
    for takers in (certain, possible):
        if len(takers) == len(groups):
            return list(zip(takers, groups.values(), strict=True))
    missing = [layer.name for layer in certain if layer.name not in groups]
    detail = f"; there are none for {missing[0]!r}" if missing else ""
    raise damaged(f"{len(certain)} layers need weights, but the file has them for {len(groups)}{detail}")


def _may_have_weights(layer: Layer) -> bool:
    return is_opaque(layer) and layer.kind != "Lambda"


def _load_group(layer: Layer, group: Group, choices: list[list[Slot]]) -> None:
    """Of the possible lists of slots, takes the one that is as long as the group."""
    arrays = _after_opaque_layers(layer, group, len(choices[-1]))
    for slots in choices:
        keys: list[Any] = list(range(len(slots)))
        if len(slots) > len(arrays):  # a layer that several nested models share is stored once
            keys = [(slot.layer.name, slot.name) for slot in slots]
        if len(distinct := dict.fromkeys(keys)) == len(arrays):
            by_key = dict(zip(distinct, map(as_weight, arrays), strict=True))
            for slot, key in zip(slots, keys, strict=True):
                slot.layer.weights[slot.name] = by_key[key]
            return
    raise damaged(f"layer {layer.name!r} needs {len(choices[-1])} weights, but the file has {len(arrays)}")


def _after_opaque_layers(layer: Layer, group: Group, needed: int) -> list[Array]:
    """Gives opaque layers their arrays, which only their names tell from the others. Returns those others."""
    opaque = [layer] if is_opaque(layer) else list(filter(_may_have_weights, layer.walk()))
    if len(opaque) == 1 and not needed:
        give_unnamed(opaque[0], (array for _, array in group))
        return []
    if not opaque:
        return [array for _, array in group]

    owners = _by_scope(layer)
    taken: dict[Layer, list[Array]] = {inner: [] for inner in opaque}
    others: list[Array] = []
    owner, surplus = None, len(group) - needed
    for name, array in group:
        # A model inside a custom layer starts a scope of its own, so a stranger stays with the last owner.
        owner = next((owners[scope] for scope in _scopes(name) if scope in owners), owner)
        if owner in taken and surplus > 0:
            taken[owner].append(array)
            surplus -= 1
        else:
            others.append(array)
    for inner, arrays in taken.items():
        give_unnamed(inner, arrays)
    return others


def _by_scope(top: Layer) -> dict[str, Layer]:
    """The layers that hold weights, under their own names and those of their wrappers."""
    owners: dict[str, Layer] = {}
    for layer in top.walk():
        holder = layer
        while len(holder.wrapped) == 1 and not weight_names(holder):
            (holder,) = holder.wrapped.values()
        if not holder.children or weight_names(holder):
            owners |= dict.fromkeys((layer.name, f"forward_{layer.name}", f"backward_{layer.name}"), holder)
    return owners


def _scopes(name: str) -> list[str]:
    """Outermost first. Keras 1 joined a layer's name and a weight's with an underscore."""
    *scopes, leaf = name.split("/")
    words = leaf.split("_", 16)
    return scopes + ["_".join(words[:count]) for count in reversed(range(1, len(words)))]


def _slots(layer: Layer, saver: Writer, naming: Naming) -> list[Slot]:
    """In the order of Keras's `trainable_weights + non_trainable_weights`."""
    if saver.is_keras_3:
        slots = [slot for inner in layer.walk() for slot in _own_slots(inner, naming)]
        return _trainable_first(slots) if layer.trainable else slots
    inner_slots = [slot for child in layer.children for slot in _slots(child, saver, naming)]
    slots = _trainable_first(_own_slots(layer, naming) + inner_slots)
    return slots if layer.trainable else [slot._replace(trainable=False) for slot in slots]


def _own_slots(layer: Layer, naming: Naming) -> list[Slot]:
    return [Slot(layer, name, layer.trainable and name not in STATISTICS) for name in naming(layer)]


def _trainable_first(slots: list[Slot]) -> list[Slot]:
    return sorted(slots, key=lambda slot: not slot.trainable)
