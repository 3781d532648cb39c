"""Weights in any order, found by their names, as in TF.js: model/bidirectional/forward_gru/gru_cell/bias.

A name's scopes are layers from the outside in. Any may be left out, and some are not layers of the file.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

from kernlet.formats.damage import damaged
from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.keras.weights.scopes import Owners, exact_owners, parts, renumbered_owners
from kernlet.formats.keras.weights.stored import StoredWeights, as_weight, own_names
from kernlet.formats.limits import DEEPEST_LAYERS
from kernlet.graph.core import Array

Place: TypeAlias = tuple[Layer, str | None]  # None in an opaque layer
Scopes: TypeAlias = tuple[str, ...]


@dataclass
class WeightsByName(StoredWeights):
    arrays: dict[str, Array]

    def load(self, model: Layer, version: KerasVersion) -> list[Layer]:
        renamings = _renamings(model, list(self.arrays))
        copies = [model, *(deepcopy(model) for _ in renamings[1:])]
        for copy, names in zip(copies, renamings, strict=True):
            _load(copy, dict(zip(names, self.arrays.values(), strict=True)))
        return copies


def _renamings(model: Layer, names: list[str]) -> list[tuple[str, ...]]:
    """The names with their layers' own numbers, in each way that leaves no layer without weights."""
    needy = {part for part in parts(model) if any(map(weight_names, part.walk()))}

    def is_complete(owners: Owners) -> bool:
        return all(owners) and needy <= {part for owner in owners if owner for part in owner.layers}

    if any(map(is_complete, exact_owners(model, names))):
        return [tuple(names)]
    renamed = (
        tuple(
            f"/{name}".replace(f"/{owner.scope}/", f"/{owner.label}/", 1)[1:]
            for name, owner in zip(names, owners, strict=True)
            if owner
        )
        for owners in filter(is_complete, renumbered_owners(model, names))
    )
    return list(dict.fromkeys(renamed)) or [tuple(names)]


def _load(model: Layer, arrays: dict[str, Array]) -> None:
    finder = _Finder(model)
    opaque: dict[Layer, list[str]] = defaultdict(list)
    for name in sorted(arrays, key=lambda name: -name.count("/")):  # the most exact choose first
        if not (places := finder.find(name)):
            raise damaged(f"no layer takes the weight {name!r}")
        weight = as_weight(arrays[name])
        for layer, slot in places:
            if slot is None:
                opaque[layer].append(name)
            else:
                layer.weights[slot] = weight
    for layer, names in opaque.items():
        pairs = zip(own_names(layer, names), names, strict=True)
        layer.weights = {own: as_weight(arrays[name]) for own, name in pairs}
        layer.weights_in_order = False  # a manifest may be in any
    _complete(model)


class _Finder:
    def __init__(self, model: Layer) -> None:
        self._model = model
        self._inside = cache(_layers_by_name)
        self._names = {layer.name for layer in model.walk()}

    def find(self, name: str) -> list[Place]:
        """The free place that the name means. There are several if nested models share the layer."""
        *scopes, leaf = name.removesuffix(":0").split("/")

        @cache
        def search(layer: Layer, scopes: Scopes) -> list[Place]:
            if not layer.wiring:
                if places := _own_places(layer, scopes, re.sub(r"_\d+$", "", leaf)):
                    return places
                return [
                    place for inner in _wrapped_in_scope(layer, scopes) for place in search(inner, scopes)
                ]
            for position, scope in enumerate(scopes, start=1):
                for by_name in self._inside(layer):
                    found = (search(inner, scopes[position:]) for inner in by_name.get(scope, ()))
                    if places := list(dict.fromkeys(place for places in found for place in places)):
                        return places
            return []

        return search(self._model, tuple(self._joined(scopes[-2 * DEEPEST_LAYERS :])))

    def _joined(self, scopes: list[str]) -> Iterator[str]:
        """A layer's name may hold slashes, as DenseNet's "conv1/bn" does."""
        while scopes:
            ends = (end for end in range(len(scopes), 1, -1) if "/".join(scopes[:end]) in self._names)
            end = next(ends, 1)
            yield "/".join(scopes[:end])
            scopes = scopes[end:]


def _layers_by_name(model: Layer) -> list[dict[str, list[Layer]]]:
    """A model's own layers, and then those further in."""
    deeper = [layer for member in model.members for child in member.children for layer in child.walk()]
    levels: list[dict[str, list[Layer]]] = [{}, {}]
    for by_name, layers in zip(levels, (model.members, deeper), strict=True):
        for layer in layers:
            by_name.setdefault(layer.name, []).append(layer)
    return levels


def _own_places(layer: Layer, scopes: Scopes, leaf: str) -> list[Place]:
    if is_opaque(layer):
        return [(layer, None)]
    meant = leaf, traits_of(layer.kind).weight_aliases.get(leaf)
    slots = [slot for slot in weight_names(layer) if slot.rpartition("/")[2] in meant]
    if len(slots) > 1:  # attention keeps its scope "attention_output" in the attribute "output_dense"
        slots = [slot for slot in slots if scopes and slot.partition("_")[0] in scopes[-1].split("_")]
    return [(layer, slot) for slot in slots if slot not in layer.weights] if len(slots) == 1 else []


def _wrapped_in_scope(wrapper: Layer, scopes: Scopes) -> list[Layer]:
    def is_meant(slot: str, inner: Layer, scope: str) -> bool:
        if slot in ("forward_layer", "backward_layer"):
            return scope.startswith(slot.removesuffix("layer"))
        return scope in (inner.name, slot.replace("cells/", "RNNCell_"))

    return [
        inner
        for slot, inner in wrapper.wrapped.items()
        if len(wrapper.wrapped) == 1 or any(is_meant(slot, inner, scope) for scope in scopes)
    ]


def _complete(model: Layer) -> None:
    """A layer that a model shares with one nested in it is stored once."""
    loaded: dict[tuple[str, str], list[Layer]] = defaultdict(list)
    for layer in model.walk():
        if layer.weights:
            loaded[layer.kind, layer.name].append(layer)
    for layer in model.walk():
        twins = loaded[layer.kind, layer.name]
        if not layer.weights and len(twins) == 1 and twins[0].settings == layer.settings:
            layer.weights, layer.weights_in_order = twins[0].weights, twins[0].weights_in_order
        if missing := set(weight_names(layer)) - layer.weights.keys():
            raise damaged(f"it has no {min(missing)} for layer {layer.name!r}")
