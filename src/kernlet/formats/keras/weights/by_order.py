"""Weights in a list for each top-level layer, as in HDF5 and keras-js."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import TypeAlias

from kernlet.formats.damage import damaged
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights import keras1
from kernlet.formats.keras.weights.groups import MOST_WAYS, Group, GroupReader
from kernlet.formats.keras.weights.names import weight_names
from kernlet.formats.keras.weights.orders import Naming
from kernlet.formats.keras.weights.scopes import may_have_weights
from kernlet.formats.keras.weights.stored import StoredWeights, undecided, with_each

Groups: TypeAlias = dict[str, Group]  # by layer name, in the model's order


@dataclass
class WeightsByOrder(StoredWeights):
    groups: Groups
    release: str = ""
    backend: str = ""
    is_whole: bool = False  # saved with the architecture, which then shows the layers that were frozen
    own: Group = field(default_factory=list)  # of a subclass of Model itself

    def named_by(self) -> str:
        """TensorFlow ends the names of its variables in ":0". Keras numbers those that have none."""
        names = [name for group in self.groups.values() for name, _ in group]
        if any(name.endswith(":0") for name in names):
            return "tensorflow"
        return "" if all(name.startswith("param_") for name in names) else "theano"

    def load(self, model: Layer, version: KerasVersion) -> list[Layer]:
        saver = KerasVersion.parse(self.release) if self.release else version
        namings: list[Naming] = [weight_names]
        if saver.saves_keras_1_weights:
            namings.append(partial(keras1.weight_names_by_gate, version=version))
        reader = GroupReader(saver, namings, self.is_whole)
        layers = list(_top_level(model))
        groups = _without_idf_weights(layers, self.groups)
        ways = {layer: reader.ways(layer, group) for layer, group in _pair(layers, groups)}
        if math.prod(map(len, ways.values())) > MOST_WAYS:
            raise undecided(next(layer for layer in ways if len(ways[layer]) > 1))
        choices = product(*ways.values())
        models = with_each(model, [{key: way[key] for way in choice for key in way} for choice in choices])
        if saver.saves_keras_1_weights:
            for layer in (layer for loaded in models for layer in loaded.walk()):
                keras1.upgrade(layer, version)
        return models


def _top_level(model: Layer) -> Iterator[Layer]:
    for member in model.members:
        yield from _top_level(member) if member.is_branch else [member]


def _without_idf_weights(layers: list[Layer], groups: Groups) -> Groups:
    """Keras 2 files those of the config again, as a variable without a name."""
    holders = {
        layer.name
        for layer in layers
        if any(inner.settings.get("idf_weights") and not inner.is_custom for inner in layer.walk())
    }
    return {
        name: [item for item in group if not item[0].endswith("Variable:0")] if name in holders else group
        for name, group in groups.items()
    }


def _pair(layers: list[Layer], all_groups: Groups) -> list[tuple[Layer, Group]]:
    """By name where the names agree. They need not: Keras goes by order."""
    groups = {name: group for name, group in all_groups.items() if group}
    certain = dict.fromkeys(layer for layer in layers if any(map(weight_names, layer.walk())))
    if {layer.name for layer in certain} <= groups.keys() <= {layer.name for layer in layers}:
        return [(layer, groups.get(layer.name, [])) for layer in layers]
    possible = [layer for layer in layers if layer in certain or any(map(may_have_weights, layer.walk()))]
    for takers in (certain, possible):
        if len(takers) == len(groups):
            return list(zip(takers, groups.values(), strict=True))
    missing = [layer.name for layer in certain if layer.name not in groups]
    detail = f"; there are none for {missing[0]!r}" if missing else ""
    raise damaged(f"{len(certain)} layers need weights, but the file has them for {len(groups)}{detail}")
