"""Weights for a model that a script has built, and the Network that it then is.

As in Keras, the layers keep the weights, so every model that shares them has them too.
"""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from kernlet.formats.agreement import agreed
from kernlet.formats.damage import damaged
from kernlet.formats.keras import structure
from kernlet.formats.keras.files import version_detection
from kernlet.formats.keras.files.loading import measured, with_weights
from kernlet.formats.keras.network import to_network
from kernlet.formats.keras.source.configs import Description, leaves_of, members_of
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.models import Model, is_connected
from kernlet.formats.keras.source.records import Record
from kernlet.formats.keras.source.symbolic import Operation, in_keras_order
from kernlet.formats.keras.source.weights import has_weights
from kernlet.formats.keras.support import find_refusal
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.weights import scopes
from kernlet.formats.keras.weights.by_order import WeightsByOrder
from kernlet.formats.keras.weights.stored import StoredWeights, as_weight, undecided
from kernlet.formats.network import Network
from kernlet.formats.options import Options, TrainedWith
from kernlet.support.errors import InputError, UnsupportedError


class NoWeightsError(InputError):
    pass


def load_weights(model: Model, weights: StoredWeights, told: TrainedWith) -> None:
    """`model` has been called or built."""
    model._kernlet.owner = None
    found: defaultdict[Layer, defaultdict[KerasVersion, list[structure.Layer]]]
    found = defaultdict(partial(defaultdict, list))
    for version, description in _descriptions(model, version_detection.versions_of_weights(weights, told)):
        described = list(description.root.walk())
        for way in _ways(model, description.root, weights, version):
            twins = dict(zip(described, way.walk(), strict=True))
            for layer, leaf in dict(description.leaves()).items():
                found[layer][version].append(twins[leaf])
    for layer, loaded in found.items():
        layer._kernlet.loaded, layer._kernlet.owner = dict(loaded), None
        for attribute, inner in vars(layer).items():
            if isinstance(inner, Model):
                inner._kernlet.owner = layer, attribute
    Record.edits += 1


def _descriptions(model: Model, versions: list[KerasVersion]) -> list[tuple[KerasVersion, Description]]:
    """Without the versions that do not have its layers."""
    found = []
    for version in versions:
        with suppress(UnsupportedError):
            found.append((version, Description(model, version)))
    return found or [(versions[0], Description(model, versions[0]))]


def _ways(
    model: Model, root: structure.Layer, weights: StoredWeights, version: KerasVersion
) -> list[structure.Layer]:
    if not isinstance(weights, WeightsByOrder):
        _check_depths(model, version)
    elif is_connected(model):
        weights = _in_order(model, weights, version)
    else:
        arrays = (item for group in (*weights.groups.values(), weights.own) for item in group)
        root.weights = {name.removesuffix(":0"): as_weight(array) for name, array in arrays}
        root.weights_by_member = True
        return [root]
    return with_weights(root, version, weights)


def _in_order(model: Model, weights: WeightsByOrder, version: KerasVersion) -> WeightsByOrder:
    """Keras goes by order alone, as the numbers in names depend on what else a process has made."""
    members = members_of(model)
    takers = [x for x in members if isinstance(x, Layer) and has_weights(x)]
    groups = {name: group for name, group in weights.groups.items() if group}
    if len(takers) != len(groups):
        raise damaged(f"{len(takers)} of the model's layers have weights, and {len(groups)} of the file's")
    if version.saves_keras_1_weights or any(isinstance(x, Operation) for x in members):
        _check_names(takers, list(groups))
    return replace(weights, groups=dict(zip((x.name for x in takers), groups.values(), strict=True)))


def _check_names(layers: list[Layer], stored: list[str]) -> None:
    """Keras 2 may have made several layers of one function, and each moves those that come before it."""
    numbers = defaultdict(list)
    for layer, name in sorted(zip(layers, stored, strict=True), key=lambda pair: pair[0]._kernlet.number):
        recipe, (stem, number) = layer._kernlet.recipe, scopes.numbered(name)
        if not (recipe and recipe.keywords.get("name")):
            numbers[stem].append(number)
        elif layer.name != name and layer.name in stored:
            raise _in_doubt(layer)
        if numbers[stem][-2:] != sorted(numbers[stem][-2:]):
            raise _in_doubt(layer)


def _check_depths(model: Model, version: KerasVersion) -> None:
    """These files have no names to check, and Keras 3 puts two operations beside a Masking layer."""
    if not is_connected(model) or not (graph := model._kernlet.graph):
        return

    def by_class(length: Any) -> list[Layer]:
        layers = [x for x in in_keras_order(*graph, length) if isinstance(x, Layer) and has_weights(x)]
        return sorted(layers, key=lambda layer: type(layer).__name__)

    def length(callee: Any) -> int:
        return 1 + (
            type(callee).__name__ == "Masking" if version.saves_keras_ops else isinstance(callee, Operation)
        )

    for one, other in zip(by_class(lambda callee: 1), by_class(length), strict=True):
        if one is not other:
            raise _in_doubt(one)
    for member in model.layers:
        _check_depths(member, version)


def _in_doubt(layer: Layer) -> UnsupportedError:
    return UnsupportedError(
        f"it is not certain which of the file's layers is {layer.name!r}. Make the layers in the order of "
        "the code that trained them, or save the whole model there."
    )


def network_of(model: Model, options: Options) -> Network:
    holders = [layer for layer in leaves_of(model) if has_weights(layer)]
    if lacking := [layer.name for layer in holders if not _loaded(layer)]:
        raise NoWeightsError(f"no weights have been loaded for layer {lacking[0]!r}. Call load_weights.")
    versions = list(dict.fromkeys(version for layer in holders for version in _loaded(layer))) or [NEWEST]
    count = max((len(ways) for layer in holders for ways in _loaded(layer).values()), default=1)

    def build(version: KerasVersion, way: int) -> Network:
        description = Description(model, version)
        for layer, leaf in description.leaves():
            if loaded := _loaded(layer):
                ways = loaded.get(version) or next(iter(loaded.values()))
                _copy_weights(ways[way % len(ways)], leaf)
        root, given = description.root, replace(options, custom=description.functions)
        return to_network(root, version, "Keras, built in code", given, find_refusal(root, version, given))

    def doubt(one: tuple[KerasVersion, int], other: tuple[KerasVersion, int]) -> UnsupportedError:
        if one[0] == other[0]:
            return undecided(Description(model, one[0]).root)
        return version_detection.doubt(one[0], other[0])

    readings = [(version, way) for version in versions for way in range(count)]
    return measured(agreed({reading: partial(build, *reading) for reading in readings}, doubt))


def _loaded(layer: Layer) -> dict[KerasVersion, list[structure.Layer]]:
    holder: Layer = layer._kernlet.owner[0] if layer._kernlet.owner else layer
    return holder._kernlet.loaded


def _copy_weights(source: structure.Layer, target: structure.Layer) -> None:
    for one, other in zip(source.walk(), target.walk(), strict=True):
        other.weights, other.weights_in_order = one.weights, one.weights_in_order
        other.weights_by_member, other.tracked = one.weights_by_member, one.tracked
        other.settings |= {
            key: one.settings[key] for key in ("vocabulary", "idf_weights") if key in one.settings
        }
