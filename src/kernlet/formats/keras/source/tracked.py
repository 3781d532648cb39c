"""Finds the weights of a custom layer in a checkpoint, by following its attributes as TensorFlow does."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

from kernlet.formats.keras import structure
from kernlet.formats.keras.source.built_in import BuiltIn
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.models import Model, Sequential
from kernlet.formats.keras.source.records import Variable
from kernlet.formats.keras.source.symbolic import Operation, in_keras_order
from kernlet.formats.keras.weights.by_object import Tracked, load_object, misfit, several
from kernlet.graph.core import Array
from kernlet.support.errors import ModelFormatError, UnsupportedError

Slot: TypeAlias = tuple[int, str]  # the id of a weight's layer, and its key there
Found: TypeAlias = dict[Slot, Array]


def names_in_checkpoint(
    top: Layer, saved: structure.Layer, slots: Collection[Slot], has_weights: Callable[[Layer], bool]
) -> dict[Slot, str]:
    """Among `saved.weights`. What the layer does not ask for is passed over."""

    def fitting_attributes() -> Iterator[tuple[str, Found]]:
        """`tf.train.Checkpoint` has models as its attributes, under any names."""
        for name, child in saved.tracked.children.items():
            with suppress(ModelFormatError):
                if child.has_weights() and (its := _Finder(has_weights).find(top, child)).keys() >= {*slots}:
                    yield name, its

    found: Found = {}
    try:
        found = _Finder(has_weights).find(top, saved.tracked)
    except ModelFormatError:
        if not saved.weights_by_member or not any(fitting_attributes()):
            raise
    if saved.weights_by_member and not found.keys() >= {*slots}:
        if len(fitting := dict(fitting_attributes())) > 1:
            raise several(list(fitting))
        found = next(iter(fitting.values()), found)
    name_of = {id(array): name for name, array in saved.weights.items()}
    return {slot: name_of[id(array)] for slot, array in found.items() if id(array) in name_of}


class _Finder:
    def __init__(self, has_weights: Callable[[Layer], bool]) -> None:
        self._has_weights = has_weights
        self._seen: set[int] = set()
        self._built_ins: Found = {}
        self._node_numbers: dict[Slot, int] = {}  # of the other weights, which layers may share
        self._named: dict[int, Array] = {}
        self._held: dict[int, Array] = {}

    def find(self, layer: Layer, item: Tracked) -> Found:
        """A weight is filed under its name, unless a later one took that, and under each attribute."""
        self._layer(layer, item)
        own = self._named | self._held
        if len(set(map(id, arrays := [*own.values(), *self._built_ins.values()]))) < len(arrays):
            raise misfit("it has one weight where the model has two")
        return self._built_ins | {
            slot: own[number] for slot, number in self._node_numbers.items() if number in own
        }

    def _layer(self, layer: Layer, item: Tracked) -> None:
        if id(layer) in self._seen:
            return
        self._seen.add(id(layer))
        if isinstance(layer, BuiltIn):
            self._built_in(layer, item)
            return
        if layer._kernlet.base is not None:
            self._layer(layer._kernlet.base, item)
        for key, weight in enumerate(layer._kernlet.weights):
            self._node_numbers[id(layer), str(key)] = weight.number
            if variable := item.own.get(weight.name or ""):
                self._named[weight.number] = variable.array
        is_graph = isinstance(layer, Sequential) or (isinstance(layer, Model) and layer._kernlet.graph)
        for member, stored in self._members(layer, item) if is_graph else ():
            self._layer(member, stored)
        self._attribute(
            {name: x for name, x in vars(layer).items() if not is_graph or name != "layers"}, item
        )

    def _attribute(self, value: Any, item: Tracked) -> None:
        if isinstance(value, Layer):
            self._layer(value, item)
        elif isinstance(value, list | tuple | dict):
            for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
                if child := item.children.get(str(name)):
                    self._attribute(inner, child)
        elif isinstance(value, Variable) and item.read:
            self._held[value.weight.number] = item.array

    def _built_in(self, layer: BuiltIn, item: Tracked) -> None:
        if not layer.built:
            return
        load_object(layer.described, item)
        for place, inner in enumerate(layer.described.walk()):
            own = {} if inner.is_custom else inner.weights
            self._built_ins |= {(id(layer), f"{place} {name}"): array for name, array in own.items()}
        self._attribute(layer.wrapped_layers, item)

    def _members(self, model: Any, item: Tracked) -> Iterator[tuple[Layer, Tracked]]:
        members, stored = self._weighted(model.layers), item.weighted_layers()
        if members and len(members) != len(stored):
            raise misfit(f"{len(members)} layers of {model.name!r} need weights, and it has {len(stored)}")
        if graph := model._kernlet.graph:
            longer = in_keras_order(graph[0], graph[1], lambda callee: 1 + isinstance(callee, Operation))
            if self._weighted(longer) != members:
                raise UnsupportedError(
                    f"the order of the layers of {model.name!r} depends on how many layers Keras made of its "
                    "operations. Save the whole model as a SavedModel."
                )
        return zip(members, stored, strict=False)

    def _weighted(self, layers: list[Any]) -> list[Layer]:
        return [x for x in dict.fromkeys(layers) if isinstance(x, Layer) and self._has_weights(x)]
