"""Shares out one list of weights among the layers inside a nested model or a wrapper.

Their order depends on what was frozen when they were saved, which a file may not show. So names come first.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TypeAlias

from kernlet.formats.damage import damaged
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights import scopes
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.keras.weights.orders import Naming, Slot, possible_orders, slots_of
from kernlet.formats.keras.weights.stored import Assignment, Own, as_weight, own_names, undecided
from kernlet.graph.core import Array

MOST_UNKNOWN = 8  # layers that are each tried frozen and not
MOST_WAYS = 64  # that are each traced, to see whether their shapes fit

Group: TypeAlias = list[tuple[str, Array]]
Takers: TypeAlias = Sequence[Sequence[Layer]]  # for each weight of a group, the parts that it belongs to


@dataclass(frozen=True)
class GroupReader:
    saver: KerasVersion
    namings: Sequence[Naming]
    is_whole: bool

    def ways(self, top: Layer, group: Group) -> list[Assignment]:
        """Several if only their shapes can tell which is right."""
        parts = scopes.parts(top) or [top]
        if len(parts) == 1:
            ways = self._fitting(parts, group, [[parts] * len(group)])
        else:
            # A variable of TensorFlow's that nested models share may be there again, as "kernel:0_1".
            group = [(name, array) for name, array in group if not re.search(r":0_\d+$", name)]
            ways = self._by_name(top, parts, group) or self._by_order(top, parts, group)
        if not ways:
            needed = len(slots_of(top, self.saver, self.namings[-1], {}))
            raise damaged(f"layer {top.name!r} needs {needed} weights, but the file has {len(group)}")
        return ways

    def _by_name(self, top: Layer, parts: list[Layer], group: Group) -> list[Assignment]:
        names = [name for name, _ in group]
        for find in (scopes.exact_owners, scopes.renumbered_owners):
            choices = (_with_strangers(owners, parts) for owners in find(top, names))
            if ways := self._fitting(parts, group, choices):
                return ways
        return []

    def _by_order(self, top: Layer, parts: list[Layer], group: Group) -> list[Assignment]:
        part_of = {inner: part for part in parts for inner in part.walk()}
        # Keras 2 did not record that a model was frozen as a whole.
        unknown = [model for model in top.walk() if model.wiring and model is not top]
        unknown = [model for model in unknown if not self.is_whole or "trainable" not in model.settings]
        unknown += [] if self.is_whole else [part for part in parts if any(map(weight_names, part.walk()))]

        def ways_with(unknown: list[Layer]) -> list[Assignment]:
            orders = (o for naming in self.namings for o in possible_orders(top, self.saver, naming, unknown))
            return self._fitting(parts, group, (_in_order(slots, group, part_of) for slots in orders))

        if len(unknown) <= MOST_UNKNOWN and 0 < len(ways := ways_with(unknown)) <= MOST_WAYS:
            return ways
        ways = ways_with([])
        if ways and _have_distinct_shapes(ways[0]):  # then no other order fits, if this one does
            return ways
        counts = [len(slots_of(top, self.saver, naming, {})) for naming in self.namings]
        if len(group) in counts or (len(group) > min(counts) and any(map(is_opaque, top.walk()))):
            raise undecided(top)
        return []

    def _fitting(
        self, parts: list[Layer], group: Group, choices: Iterable[Takers | None]
    ) -> list[Assignment]:
        """The distinct choices that give each part as many weights as it needs."""
        ways = []
        for takers in dict.fromkeys(tuple(map(tuple, takers)) for takers in choices if takers is not None):
            shares: dict[Layer, Group] = {part: [] for part in parts}
            for weight, layers in zip(group, takers, strict=True):
                for part in layers:
                    shares[part].append(weight)
            if (way := self._joined(shares)) is not None:
                ways.append(way)
        return ways

    def _joined(self, shares: dict[Layer, Group]) -> Assignment | None:
        way: Assignment = {}
        for layer, share in shares.items():
            if (own := self._within(layer, share)) is None:
                return None
            way |= own
        return way

    def _within(self, part: Layer, group: Group) -> Assignment | None:
        """A layer with those that it wraps."""
        if is_opaque(part):
            names = own_names(part, [name for name, _ in group])
            arrays = {name: as_weight(array) for name, (_, array) in zip(names, group, strict=True)}
            return {part: Own(arrays, not self.saver.lists_own_weights_first or _is_keras_3_order(names))}
        if part.wrapped and not weight_names(part):
            shares: dict[Layer, Group] = {inner: [] for inner in part.wrapped.values()}
            for name, array in group:
                if inner := _meant_in(part, name):
                    shares[inner].append((name, array))
            if sum(map(len, shares.values())) == len(group) and (way := self._joined(shares)) is not None:
                return way
        for naming in self.namings:
            if len(slots := slots_of(part, self.saver, naming, {})) == len(group):
                way = defaultdict(lambda: Own({}, True))
                for slot, (_, array) in zip(slots, group, strict=True):
                    way[slot.layer].arrays[slot.name] = as_weight(array)
                return way
        return self._with_custom_activation(part, group)

    def _with_custom_activation(self, part: Layer, group: Group) -> Assignment | None:
        shares = {
            inner: [weight for weight in group if inner.name in weight[0].split("/")]
            for inner in part.wrapped.values()
            if is_opaque(inner)
        }
        taken = {name for share in shares.values() for name, _ in share}
        if not taken:
            return None
        return self._joined({part: [weight for weight in group if weight[0] not in taken]} | shares)


def _meant_in(wrapper: Layer, name: str) -> Layer | None:
    """The wrapped layer that a weight's name points to."""
    if len(wrapper.wrapped) == 1:
        return wrapper.children[0]
    for scope in reversed(name.split("/")):
        for slot, inner in wrapper.wrapped.items():
            is_direction = slot in ("forward_layer", "backward_layer")
            if scope.startswith(slot.removesuffix("layer")) if is_direction else scope == inner.name:
                return inner
    return None


def _with_strangers(owners: scopes.Owners, parts: list[Layer]) -> Takers | None:
    """A model inside a custom layer starts a scope of its own. Its weights lie among their owner's."""
    named = {part for owner in owners if owner for part in owner.layers}
    unnamed = {part for part in parts if part not in named and any(map(is_opaque, part.walk()))}
    runs = [list(run) for _, run in groupby(owners, key=bool)]
    takers: list[list[Layer]] = []
    for position, run in enumerate(runs):
        if run[0]:
            takers += [owner.layers for owner in run if owner]
            continue
        before = runs[position - 1][-1] if position else None
        after = runs[position + 1][0] if position + 1 < len(runs) else None
        near = {part for owner in (before, after) if owner for part in owner.layers}
        possible = {part for part in near if any(map(is_opaque, part.walk()))}
        if not (possible and before == after):
            possible |= unnamed
        if len(possible) != 1:
            return None
        takers += [list(possible)] * len(run)
    return takers


def _in_order(slots: list[Slot], group: Group, part_of: dict[Layer, Layer]) -> Takers | None:
    """None if the count or the last words of the names rule this order out."""
    places: dict[object, list[Slot]] = defaultdict(list)
    for position, slot in enumerate(slots):  # a layer that several nested models share is stored once
        places[(slot.layer.name, slot.name) if len(slots) > len(group) else position].append(slot)
    if len(places) != len(group):
        return None
    known = {_last_word(slot.name) for slot in slots} - {"kernel"}  # which Keras 3 calls a depthwise one
    for (slot, *_), (name, _) in zip(places.values(), group, strict=True):
        if _last_word(name) in known and _last_word(name) != _last_word(slot.name):
            return None
    return [[part_of[slot.layer] for slot in twins] for twins in places.values()]


def _last_word(name: str) -> str:
    return re.sub(r"(_\d+)?(:0)?$", "", name.rpartition("/")[2], count=1)


def _have_distinct_shapes(way: Assignment) -> bool:
    shapes = [tuple(array.shape for array in own.arrays.values()) for own in way.values() if own.arrays]
    return len(set(shapes)) == len(shapes)


def _is_keras_3_order(names: Sequence[str]) -> bool:
    """Keras 3 lists a layer's own weights, then each inner layer's. Its HDF5 moves frozen ones to the end."""
    inner = [scope for scope, _ in groupby(name.rpartition("/")[0] for name in names)]
    return len(set(inner)) == len(inner) and "" not in inner[1:] and all(_counting_up(inner))


def _counting_up(names: Iterable[str]) -> Iterator[bool]:
    latest: dict[str, int] = {}
    for stem, number in map(scopes.numbered, names):
        yield number >= latest.get(stem, 0)
        latest[stem] = number
