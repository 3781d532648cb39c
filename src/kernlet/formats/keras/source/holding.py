"""The weights of a script's layers as Variables, which every model that shares a layer then shares too.

A weight belongs to the layer that makes it. It comes from a file, or from its initializer.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from kernlet.formats.keras import structure
from kernlet.formats.keras.source.built_in import is_built_in
from kernlet.formats.keras.source.configs import Description, leaves_of
from kernlet.formats.keras.source.initializers import initial_values, initial_weight
from kernlet.formats.keras.source.layers import Layer, layers_in
from kernlet.formats.keras.source.legacy import FOR_TRAINING
from kernlet.formats.keras.source.records import Record
from kernlet.formats.keras.source.weights import (
    Slot,
    has_weights,
    names_in,
    place_in,
    shape_of,
    slots_as_made,
)
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.graph.core import Array
from kernlet.graph.parameters import Variable
from kernlet.support.errors import KernletError, UnsupportedError


def inside(layer: Layer) -> list[Layer]:
    found = [layer]
    for outer in found:
        members = outer.wrapped_layers if is_built_in(outer) else vars(outer)
        found += [x for x in dict.fromkeys(layers_in([members, outer._kernlet.base])) if x not in found]
    return found[1:]


def variable_in(slot: Slot) -> Variable | None:
    return slot.owner._kernlet.variables.get(slot.key)


def is_held(layer: Layer) -> bool:
    return all(map(variable_in, slots_as_made(layer)))


def hold(top: Layer, may_draw: Callable[[Record], bool] = lambda record: False) -> None:
    """As far as it can. A layer that has lost its weights is never given new ones."""
    leaves = leaves_of(top)
    layers = list(dict.fromkeys(x for leaf in leaves for x in (*leaf._kernlet.holders, leaf, *inside(leaf))))
    for layer in layers:
        match list(layer._kernlet.loaded.items()):
            case [(version, [saved])] if not is_held(layer):
                _take(layer, saved, version)
    for slot in (slot for leaf in leaves for slot in slots_as_made(leaf)):
        record = slot.owner._kernlet
        if not (variable_in(slot) or record.version) and may_draw(record):
            record.variables[slot.key] = Variable(f"{slot.owner.name}/{slot.name}", _drawn(slot))
    for layer in filter(is_held, layers):
        layer._kernlet.owner = None
    for layer in dict.fromkeys(leaf for x in layers for leaf in leaves_of(x)):
        record = layer._kernlet
        if not record.loaded and record.recipe and has_weights(layer) and is_held(layer):
            with suppress(UnsupportedError):  # a model that needs it is then refused
                _give(layer, record.version or NEWEST)


def _drawn(slot: Slot) -> Array:
    try:
        if not is_built_in(layer := slot.owner):
            weight = layer._kernlet.weights[int(slot.key)]
            return initial_values(weight.initializer, weight.shape)
        keywords = layer._given[1]
        if old := keywords.keys() & FOR_TRAINING:
            raise UnsupportedError(f"training with Keras 1's argument {min(old)!r} is not implemented.")
        if (given := keywords.get("weights")) is None:
            return initial_weight(*place_in(layer.described, slot))
        place = [x.key for x in slots_as_made(layer)].index(slot.key)
        values = (given if isinstance(given, list | tuple) else [given])[place]
        return initial_values(np.asarray(values), shape_of(slot))
    except (KernletError, TypeError) as problem:
        kind = type(problem) if isinstance(problem, KernletError) else UnsupportedError
        raise kind(f"cannot make the weight {slot.name!r} of {slot.owner.name!r}: {problem}") from problem


def _places(
    layer: Layer, saved: structure.Layer, version: KerasVersion
) -> Iterator[tuple[Slot, structure.Layer, str]]:
    """Where each of its weights is in its description."""
    slots = slots_as_made(layer)
    if not is_built_in(layer):
        names = names_in(layer, saved, version)
        yield from ((x, saved, names[id(x.owner), x.key]) for x in slots if (id(x.owner), x.key) in names)
        return
    yield from ((x, *place_in(saved, x)) for x in slots if x.owner is layer)
    for attribute, inner in layer.wrapped_layers.items():
        yield from _places(inner, saved.wrapped[attribute], version)


def _take(layer: Layer, saved: structure.Layer, version: KerasVersion) -> None:
    for slot, part, name in _places(layer, saved, version):
        if (array := part.weights.get(name)) is not None:
            own = part.variables.get(name) or Variable(f"{slot.owner.name}/{slot.name}", array)
            variable = slot.owner._kernlet.variables.setdefault(slot.key, own)
            if array.dtype.kind == "f" and part.variables.get(name) is not variable:
                part.variables[name] = variable
                Record.edits += 1


def _give(layer: Layer, version: KerasVersion) -> None:
    saved = Description(layer, version).root
    pairs = (
        [(x, saved.wrapped[key]) for key, x in layer.wrapped_layers.items()]
        if is_built_in(layer)
        else [(layer, saved)]
    )
    for custom, part in pairs:
        part.weights = {str(at): np.zeros(()) for at in range(len(slots_as_made(custom)))}
        part.weights_as_made = True
    for slot, part, name in _places(layer, saved, version):
        variable = slot.owner._kernlet.variables[slot.key]
        part.weights[name], part.variables[name] = variable.saved, variable
    layer._kernlet.loaded = {version: [saved]}
    for inner in inside(layer):
        inner._kernlet.holders.append(layer)
