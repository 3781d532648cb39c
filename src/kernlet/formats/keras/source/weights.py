"""Gives each layer inside a custom one its weights, from where Keras put them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from kernlet.formats.keras import structure
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.source.built_in import BuiltIn
from kernlet.formats.keras.source.layers import Layer, layers_in
from kernlet.formats.keras.source.models import Model, class_name
from kernlet.formats.keras.source.modules import StandIn
from kernlet.formats.keras.source.spelling import saved_penalty
from kernlet.formats.keras.source.tracked import names_in_checkpoint
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.training import Role, role_in
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.weights import by_attribute, orders, scopes
from kernlet.formats.keras.weights.names import weight_names
from kernlet.graph.core import Array
from kernlet.support.errors import UnsupportedError

Names: TypeAlias = dict[tuple[int, str], str]  # among those saved, by the id of a slot's owner and its key


class Slot(NamedTuple):
    owner: Layer
    key: str  # the place of a custom layer's weight, or a built-in's place in its wrapper and its name
    name: str | None
    trainable: bool
    path: tuple[Layer, ...] = ()  # the layers inside the saved one that lead to it


def names_in(top: Layer, saved: structure.Layer, version: KerasVersion) -> Names:
    """`top` has had its blank run."""
    saved = _without_metrics(top, saved)
    if saved.weights_as_made:
        slots = slots_as_made(top)
    elif saved.weights_by_member:
        slots = _by_member(top, version)
    else:
        slots = _trainable_first(_slots(top, version, set()))
    if len(slots) != len(saved.weights) and not saved.tracked:
        raise _misfit(f"it makes {len(slots)} weights, and the file has {len(saved.weights)}")
    names: Names = {}
    if saved.weights_as_made:
        names = {(id(slot.owner), slot.key): name for slot, name in zip(slots, saved.weights, strict=True)}
    elif saved.tracked:
        names = names_in_checkpoint(top, saved, [(id(x.owner), x.key) for x in slots], has_weights)
    elif all(name.rpartition("/")[2].isdecimal() for name in saved.weights):
        name_of = {id(array): name for name, array in saved.weights.items()}
        _by_attribute(top, by_attribute.as_tree(saved.weights), version, name_of, names)
    else:
        _check_names(slots, list(saved.weights))
        names = {(id(slot.owner), slot.key): name for slot, name in zip(slots, saved.weights, strict=True)}
    return names


def assigned(top: Layer, saved: structure.Layer, names: Names) -> dict[int, Any]:
    """As a Run holds them."""
    found: dict[int, Any] = {}
    for owner, key, label, *_ in slots_as_made(top):
        if (name := names.get((id(owner), key))) is None:
            raise _misfit(f"the file has no weight for {label or key!r} of {type(owner).__name__}")
        if isinstance(owner, BuiltIn):
            found.setdefault(owner._kernlet.number, {})[key] = saved.weights[name], saved.variables[name]
            continue
        _, shape, _, number, *_ = owner._kernlet.weights[int(key)]
        if (x := saved.weight(name)).shape != shape:
            raise _misfit(f"it makes {label or key!r} with shape {shape}, and the file has {x.shape}")
        found[number] = as_floatx(x) if x.dtype.kind == "f" else x
    return found


def slots_as_made(layer: Layer) -> list[Slot]:
    """In an order that freezing does not change."""
    return _slots(layer, NEWEST, set())


def place_in(described: structure.Layer, slot: Slot) -> tuple[structure.Layer, str]:
    """For a weight of one of Keras's layers: the one inside it that has it, and its name there."""
    place, name = slot.key.split(" ")
    return list(described.walk())[int(place)], name


def shape_of(slot: Slot) -> tuple[int, ...]:
    if not isinstance(slot.owner, BuiltIn):
        return slot.owner._kernlet.weights[int(slot.key)].shape
    inner, name = place_in(slot.owner.described, slot)
    return inner.weights[name].shape if name in inner.weights else ()


def role_of(slot: Slot, outer: tuple[Any, ...], version: KerasVersion) -> Role:
    owners = *outer, *slot.path
    if isinstance(layer := slot.owner, BuiltIn):
        return role_in(*place_in(layer.described, slot), (*owners, *layer._inner_layers()))
    weight = layer._kernlet.weights[int(slot.key)]
    return Role(
        owners,
        weight.trainable,
        *(saved_penalty(x, version) for x in (weight.regularizer, weight.constraint)),
    )


def has_weights(layer: Layer) -> bool:
    return bool(count_weights(layer))


def count_weights(layer: Layer) -> int:
    """After a run."""
    return len(slots_as_made(layer))


def slots_as_listed(layer: Layer, version: KerasVersion) -> list[Slot]:
    """By `get_weights`."""
    is_by_member = isinstance(layer, Model) and not version.lists_own_weights_first
    return _by_member(layer, version) if is_by_member else _slots(layer, version, set())


def as_saved(layer: Layer, arrays: list[Array], version: KerasVersion) -> dict[str, Array]:
    """Those of `get_weights`, as `assigned` takes them from an HDF5 file."""
    slots = slots_as_listed(layer, version)
    given = {(id(x.owner), x.key): array for x, array in zip(slots, arrays, strict=True)}
    return {
        f"{(x.name or 'variable').rpartition('/')[2]}_{at}": given[id(x.owner), x.key]
        for at, x in enumerate(_trainable_first(_slots(layer, version, set())))
    }


def _by_member(model: Layer, version: KerasVersion) -> list[Slot]:
    """As in HDF5, where a model's own weights come last."""
    return [
        slot._replace(path=(child, *slot.path))
        for child in children_of(model, version)
        for slot in _trainable_first(_slots(child, version, set()))
    ] + _own_slots(model, version)


def _misfit(problem: str) -> UnsupportedError:
    return UnsupportedError(f"{problem}. Use the source that the model was saved with.")


def _extended(layer: Layer) -> UnsupportedError:
    parent = type(layer._kernlet.base).__name__
    return UnsupportedError(f"a subclass that adds weights to those of {parent} is not implemented.")


def _without_metrics(top: Layer, saved: structure.Layer) -> structure.Layer:
    """Keras 2 files the totals of a model's loss trackers under their attributes."""
    trackers = {
        name.lstrip("_") for name, x in vars(top).items() if isinstance(x, StandIn) and ".metrics." in repr(x)
    }
    kept = {name: x for name, x in saved.weights.items() if name.partition("/")[0] not in trackers}
    return replace(saved, weights=kept)


def _attributes(layer: Layer) -> dict[str, Any]:
    return layer.wrapped_layers if isinstance(layer, BuiltIn) else vars(layer)


def children_of(layer: Layer, version: KerasVersion) -> list[Layer]:
    """Keras 2 lists them attribute by attribute, with a dict's by key. Keras 3 lists them as they came."""
    record, attributes = layer._kernlet, _attributes(layer)
    values = [attributes[name] for name in sorted(attributes, key=lambda x: record.attributes.get(x, 0))]
    children = list({id(x): x for x in flatten(values) if isinstance(x, Layer)}.values())
    if version.lists_own_weights_first:
        children.sort(key=lambda x: record.assigned.get(id(x), x._kernlet.number))
    return children


def _own_slots(layer: Layer, version: KerasVersion) -> list[Slot]:
    if not isinstance(layer, BuiltIn):
        weights = enumerate(layer._kernlet.weights)
        own = [Slot(layer, str(key), x.name, x.trainable) for key, x in weights]
        if (inherited := _inherited_slots(layer, version)) and own:
            raise _extended(layer)
        return _trainable_first(own) or inherited
    if not layer.built:
        return []
    places = {inner: place for place, inner in enumerate(layer.described.walk())}
    slots = orders.slots_of(layer.described, version, weight_names, {})
    return [Slot(layer, f"{places[x.layer]} {x.name}", x.name, x.trainable) for x in slots]


def _inherited_slots(layer: Layer, version: KerasVersion) -> list[Slot]:
    return [] if layer._kernlet.base is None else _slots(layer._kernlet.base, version, set())


def _slots(layer: Layer, version: KerasVersion, seen: set[int], is_frozen: bool = False) -> list[Slot]:
    """As in `layer.weights`, where Keras 2 has the trainable ones first. A shared layer counts once."""
    if id(layer) in seen:
        return []
    seen.add(id(layer))
    slots, is_frozen = _own_slots(layer, version), is_frozen or not layer.trainable
    for child in children_of(layer, version):
        slots += [x._replace(path=(child, *x.path)) for x in _slots(child, version, seen, is_frozen)]
    if is_frozen:
        return [slot._replace(trainable=False) for slot in slots]
    return slots if version.lists_own_weights_first else _trainable_first(slots)


def _trainable_first(slots: list[Slot]) -> list[Slot]:
    return sorted(slots, key=lambda slot: not slot.trainable)


def _check_names(slots: list[Slot], stored: list[str]) -> None:
    """A layer that was frozen by other code has moved in the order, which only the names can show."""
    numbers: defaultdict[str, dict[int, int]] = defaultdict(dict)
    known = {_scope_of(layer) for slot in slots for layer in slot.path}
    for slot, name in zip(slots, stored, strict=True):
        *scope, last = name.split("/")
        ways = {*map(_scope_of, slot.path), *(by_attribute.class_key(type(x).__name__) for x in slot.path)}
        for part in scope[-1:] if not slot.path else scope:
            owner = part if part in known else by_attribute.numbered(part)[0]
            if owner in known - ways and not _may_wrap(slot, owner):
                raise _misfit(f"it makes a weight of {slot.owner.name!r} where the file has {name!r}")
        wanted = _stem((slot.name or "").rpartition("/")[2])
        if wanted and wanted not in _stem(last) and _stem(last) not in (*wanted.split("_"), "variable"):
            raise _misfit(f"it makes {slot.name!r} where the file has {name!r}")
        if isinstance(slot.owner, BuiltIn) and scope and slot.owner.name == type(slot.owner).__name__.lower():
            stem, number = scopes.numbered(scope[-1])
            # A scope that the user named may start again in each block, while Keras's numbers go on.
            is_default = by_attribute.class_key(stem) == by_attribute.class_key(slot.owner.name)
            numbers[stem if is_default else "/".join([*scope[:-1], stem])][slot.owner._kernlet.number] = (
                number
            )
    for stem, by_creation in numbers.items():
        if (in_turn := [by_creation[key] for key in sorted(by_creation)]) != sorted(in_turn):
            raise _misfit(f"the file has its layers named {stem!r} in another order")


def _scope_of(layer: Layer) -> str:
    """Its name, or the stem of the one that Keras would give it."""
    kind = class_name(layer)
    return by_attribute.class_key(kind) if layer.name == kind.lower() else layer.name


def _may_wrap(slot: Slot, scope: str) -> bool:
    """Keras's layers name those inside them themselves, as attention does its "query"."""
    return (
        isinstance(slot.owner, BuiltIn) and scope in (slot.name or "").replace("_dense", "").split("/")[:-1]
    )


def _stem(name: str) -> str:
    return re.sub(r"(_\d+)+$", "", name).lower()


def _by_attribute(
    layer: Layer,
    tree: by_attribute.Tree,
    version: KerasVersion,
    name_of: dict[int, str],
    names: Names,
) -> None:
    """Keras files a layer under the first attribute that leads to it, so the file shows which that was."""
    if isinstance(layer, BuiltIn):
        by_attribute.load_tree(layer.described, tree, version)
        for place, inner in enumerate(layer.described.walk()):
            names |= {(id(layer), f"{place} {name}"): name_of[id(x)] for name, x in inner.weights.items()}
        for attribute, wrapped in layer.wrapped_layers.items():
            _by_attribute(wrapped, tree.get(attribute, {}), version, name_of, names)
        return
    if _inherited_slots(layer, version):
        if any(map(has_weights, children_of(layer, version))):
            raise _extended(layer)
        _by_attribute(layer._kernlet.base, tree, version, name_of, names)
        return
    own = zip(_own_slots(layer, version), tree.get("vars", {}).values(), strict=False)
    names |= {(id(layer), slot.key): name_of[id(array)] for slot, array in own}

    def is_waiting(inner: Layer) -> bool:
        return any((id(slot.owner), slot.key) not in names for slot in _slots(inner, version, set()))

    def descend(value: Any, group: by_attribute.Tree) -> None:
        if isinstance(value, Layer):
            _by_attribute(value, group, version, name_of, names)
        else:
            for item, inner in _matched(value, group, is_waiting):
                descend(item, inner)

    attributes = {name.lstrip("_"): x for name, x in _attributes(layer).items() if next(layers_in(x), None)}
    if isinstance(layer, Model):
        attributes["layers"] = attributes.pop("layers", None) or children_of(layer, version)
    # A layer that is an attribute itself may be in a container too.
    holders = {name for name, x in attributes.items() if isinstance(x, Model) or not isinstance(x, Layer)}
    for name in sorted(attributes.keys() & tree.keys(), key=lambda x: (x == "layers", x in holders, x)):
        descend(attributes[name], tree[name])


def _matched(container: Any, group: by_attribute.Tree, is_waiting: Any) -> Iterator[tuple[Any, Any]]:
    """A container's layers are filed by their classes, with numbers that count upwards."""
    filed: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(group, key=by_attribute.numbered):
        filed[by_attribute.numbered(name)[0]].append(name)
    items: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for item in container.values() if isinstance(container, dict) else container:
        if any(map(is_waiting, layers_in(item))):
            kind = class_name(item) if isinstance(item, Layer) else "container"
            items[by_attribute.class_key(kind)][id(item)] = item
    for kind, names in filed.items():
        if len(names) != len(items[kind]):
            raise _misfit(f"it has {len(items[kind])} layers where the file has {names}")
        yield from zip(items[kind].values(), map(group.__getitem__, names), strict=True)
