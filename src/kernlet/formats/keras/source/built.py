"""Weights for a model that a script has built, and the Network that it then is.

As in Keras, the layers keep the weights, so every model that shares them has them too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from kernlet.formats.agreement import agreed
from kernlet.formats.damage import damaged
from kernlet.formats.keras import structure
from kernlet.formats.keras.files import version_detection
from kernlet.formats.keras.files.loading import measured, with_weights
from kernlet.formats.keras.network import to_network, trace_at_any_size
from kernlet.formats.keras.source.built_in import is_built_in
from kernlet.formats.keras.source.configs import Description, leaves_of, members_of
from kernlet.formats.keras.source.holding import inside
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.models import Model, is_connected
from kernlet.formats.keras.source.records import Record
from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.source.symbolic import Operation, in_keras_order
from kernlet.formats.keras.source.weights import as_saved, count_weights, has_weights
from kernlet.formats.keras.support import find_refusal
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.weights import orders, scopes
from kernlet.formats.keras.weights.by_order import WeightsByOrder
from kernlet.formats.keras.weights.groups import Group
from kernlet.formats.keras.weights.names import weight_names
from kernlet.formats.keras.weights.stored import StoredWeights, as_weight, undecided
from kernlet.formats.network import Network
from kernlet.formats.options import Options, TrainedWith
from kernlet.graph.core import Array
from kernlet.support.errors import InputError, KernletError, UnsupportedError


class NoWeightsError(InputError):
    pass


def load_weights(model: Model, weights: StoredWeights, told: TrainedWith, by_name: bool = False) -> None:
    """`model` has been called or built."""
    if by_name and not (isinstance(weights, WeightsByOrder) and is_connected(model)):
        raise UnsupportedError(
            "by_name=True needs a functional or Sequential model, and an .h5 file of Keras 1 or 2."
        )
    model._kernlet.owner = None
    for layer in (x for leaf in leaves_of(model) for x in (leaf, *inside(leaf))):
        layer._kernlet.awaits_file = True
    found: defaultdict[Layer, defaultdict[KerasVersion, list[structure.Layer]]]
    found = defaultdict(partial(defaultdict, list))
    for version, description in _descriptions(model, version_detection.versions_of_weights(weights, told)):
        if not isinstance(weights, WeightsByOrder):
            description.name_subclasses()
        leaves, root = dict(description.leaves()), description.root
        named = _keep_named(model, root, weights, version) if by_name else None
        described = list(root.walk())
        for way in with_weights(root, version, named) if named else _ways(model, root, weights, version):
            twins = dict(zip(described, way.walk(), strict=True))
            for layer, leaf in leaves.items():
                if leaf in twins:
                    found[layer][version].append(twins[leaf])
    _keep(found)


def saved_weights(layer: Layer) -> list[Array]:
    for version, ways in layer._kernlet.loaded.items():
        if len(ways) > 1:
            raise UnsupportedError(f"the file does not show the order of the weights of {layer.name!r}.")
        return orders.weights_in_order(ways[0], version)
    raise InputError(f"no weights have been loaded for {layer.name!r} itself. Call load_weights.")


def set_weights(top: Layer, weights: Iterable[Any]) -> None:
    """They are taken to be for the Keras whose weights it has already, or else for the newest."""
    if RUN.get() or top._kernlet.owner or (top._kernlet.recipe and top._kernlet.recipe.is_inner):
        raise UnsupportedError("set_weights on a layer inside a custom one is not implemented.")
    arrays = [np.array(x, np.float32) for x in weights]
    counts = {layer: count_weights(layer) for layer in leaves_of(top)}
    if len(arrays) != sum(counts.values()):
        raise InputError(
            f"{top.name!r} has {sum(counts.values())} weights, and is given {len(arrays)}. A layer has "
            "none before it is called on a keras.Input."
        )
    remaining = iter(arrays)
    versions = dict.fromkeys(version for layer in counts for version in layer._kernlet.loaded) or [NEWEST]
    shares = {layer: list(islice(remaining, count)) for layer, count in counts.items() if count}
    _keep({x: {version: [_holding(x, own, version)] for version in versions} for x, own in shares.items()})


def _holding(layer: Layer, arrays: list[Array], version: KerasVersion) -> structure.Layer:
    described = Description(layer, version).root
    if not is_built_in(layer):
        described.weights = as_saved(layer, arrays, version)
        return described
    slots = orders.slots_of(described, version, weight_names, {})
    if len(slots) != len(arrays):
        raise UnsupportedError(f"set_weights on {layer.name!r}, around a custom layer, is not implemented.")
    for slot, array in zip(slots, arrays, strict=True):
        slot.layer.weights[slot.name] = array
    return described


def _keep(found: Mapping[Layer, Mapping[KerasVersion, list[structure.Layer]]]) -> None:
    """A custom layer has a copy of the weights of all that is inside it. The older copy is dropped."""
    held = {layer: inside(layer) for layer in found}
    for layer, members in held.items():
        for other in (*layer._kernlet.holders, *members):
            other._kernlet.loaded = {}
        for other in (layer, *members):
            other._kernlet.variables, other._kernlet.version = {}, next(iter(found[layer]))
        layer._kernlet.holders = []
    for layer, members in held.items():
        layer._kernlet.loaded, layer._kernlet.owner = dict(found[layer]), None
        for inner in members:
            inner._kernlet.holders.append(layer)
        for attribute, inner in vars(layer).items():
            if isinstance(inner, Model):
                inner._kernlet.owner = layer, attribute
    Record.edits += 1


def _keep_named(model: Model, root: structure.Layer, weights: Any, version: KerasVersion) -> WeightsByOrder:
    """Leaves `root` the layers that the file has by name, and gives their weights."""
    groups: dict[str, Group] = {}
    for layer in model.layers:
        name, recipe = layer.name, isinstance(layer, Layer) and layer._kernlet.recipe
        if recipe and version.is_multi_backend and not recipe.keywords.get("name"):  # which counted from 1
            stem, number = scopes.numbered(name)
            name = f"{stem}_{number + 1}"
        if recipe and has_weights(layer) and weights.groups.get(name):
            groups[layer.name] = weights.groups[name]
    root.members = [x for x in root.members if x.name in groups]
    return replace(weights, groups=groups)  # type: ignore[no-any-return]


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


Reading: TypeAlias = tuple[KerasVersion, int]  # of a file: who saved it, and the way in which it fits
# For layers that are to be described as Keras 3's: each one's config, and that with its weights.
Embedded: TypeAlias = Mapping[Layer, tuple[Any, structure.Layer]]
NONE: Embedded = {}


def _readings(
    model: Model, options: Options, embedded: Embedded = NONE
) -> dict[Reading, Callable[[], Network]]:
    holders = [layer for layer in leaves_of(model) if has_weights(layer)]
    if lacking := [layer.name for layer in holders if not _loaded(layer)]:
        raise NoWeightsError(
            f"no weights have been loaded for layer {lacking[0]!r}. Call load_weights, "
            "or `compile` the model to start from random ones."
        )
    given = (layer for layer in holders if layer._kernlet.version)
    versions = list(dict.fromkeys(version for layer in given for version in _loaded(layer))) or [NEWEST]
    count = max((len(ways) for layer in holders for ways in _loaded(layer).values()), default=1)

    def build(version: KerasVersion, way: int) -> Network:
        entries = {x: entry for x, (entry, _) in embedded.items() if version.saves_keras_3_config}
        description = Description(model, version, entries)
        description.follow_trainable()
        for layer, leaf in description.leaves():
            if layer in entries:
                _copy_weights(embedded[layer][1], leaf)
            elif loaded := _loaded(layer):
                ways = loaded.get(version) or next(iter(loaded.values()))
                _copy_weights(ways[way % len(ways)], leaf)
        root, given = description.root, replace(options, custom=description.functions)
        return to_network(root, version, "Keras, built in code", given, find_refusal(root, version, given))

    return {(version, way): partial(build, version, way) for version in versions for way in range(count)}


def settle(model: Model) -> None:
    """Leaves its layers one reading of their file, which has shown that all compute the same."""
    if len(readings := _readings(model, Options())) == 1:
        return
    for (version, way), build in reversed(readings.items()):
        with suppress(KernletError):
            trace_at_any_size(build())
            for layer in leaves_of(model):
                if (loaded := _loaded(layer)) and layer._kernlet.version:
                    ways = loaded.get(version) or next(iter(loaded.values()))
                    loaded.clear()
                    loaded[version] = [ways[way % len(ways)]]
                    for inner in (layer, *inside(layer)):
                        inner._kernlet.version = version
            Record.edits += 1
            return


def network_of(model: Model, options: Options, embedded: Embedded = NONE) -> Network:
    def doubt(one: Reading, other: Reading) -> UnsupportedError:
        if one[0] == other[0]:
            return undecided(Description(model, one[0]).root)
        return version_detection.doubt(one[0], other[0])

    return measured(agreed(_readings(model, options, embedded), doubt))


def _loaded(layer: Layer) -> dict[KerasVersion, list[structure.Layer]]:
    holder: Layer = layer._kernlet.owner[0] if layer._kernlet.owner else layer
    return holder._kernlet.loaded


def _copy_weights(source: structure.Layer, target: structure.Layer) -> None:
    for one, other in zip(source.walk(), target.walk(), strict=True):
        other.weights, other.weights_in_order = one.weights, one.weights_in_order
        other.weights_by_member, other.tracked = one.weights_by_member, one.tracked
        other.variables, other.weights_as_made = one.variables, one.weights_as_made
        other.settings |= {
            key: one.settings[key] for key in ("vocabulary", "idf_weights") if key in one.settings
        }
