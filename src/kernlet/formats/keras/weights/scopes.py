"""Tells from the names of stored weights which layers they belong to: encoder/dense_1/kernel:0.

A scope need not be its layer's very name. TensorFlow adds a number to a name that is taken, and a second
copy of a model goes on counting where the first stopped.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.limits import DEEPEST_LAYERS

MOST_WORDS = 16  # of a layer's name, between slashes or underscores

Labels: TypeAlias = dict[str, list[Layer]]  # a layer that nested models share is in the file several times


class Owner(NamedTuple):
    scope: str  # as the weight's name has it
    label: str  # as the architecture has it
    layers: list[Layer]


Owners: TypeAlias = list[Owner | None]  # one for each weight


def may_have_weights(layer: Layer) -> bool:
    """Of its own."""
    return bool(weight_names(layer)) or is_opaque(layer)


def parts(top: Layer) -> list[Layer]:
    """The layers that may have weights, in whichever nested model. A wrapper and its layer count as one."""
    return [part for _, part in _parts(top, top)]


def exact_owners(top: Layer, names: Sequence[str]) -> Iterator[Owners]:
    """If each scope is a layer's name."""
    for labels in _labellings(top):
        scopes = [next((scope for scope in _scopes(name) if scope in labels), None) for name in names]
        yield [Owner(scope, scope, labels[scope]) if scope else None for scope in scopes]


def renumbered_owners(top: Layer, names: Sequence[str]) -> Iterator[Owners]:
    """For each way in which the scopes may have come by other numbers than their layers'."""
    for labels in _labellings(top):
        stems = {*labels, *(numbered(label)[0] for label in labels)}
        scopes = [
            next((scope for scope in _scopes(name) if scope in stems or numbered(scope)[0] in stems), None)
            for name in names
        ]
        found = set(filter(None, scopes))
        for meant in (_without_suffixes(found, labels), _counted_back(found, labels)):
            if meant:
                yield [
                    Owner(scope, meant[scope], labels[meant[scope]]) if scope else None for scope in scopes
                ]


def _parts(layer: Layer, model: Layer) -> Iterator[tuple[Layer, Layer]]:
    """Each with the model that it is in."""
    if any(inner.wiring for inner in layer.walk()):
        for child in layer.children:
            yield from _parts(child, layer)
    elif any(map(may_have_weights, layer.walk())):
        yield model, layer


def _labellings(top: Layer) -> Iterator[Labels]:
    """By name, with the model's name where it tells namesakes apart, and by the name inside a wrapper."""
    found = list(_parts(top, top))
    counts = Counter(part.name for _, part in found)
    choices = [
        tuple(part.name for _, part in found),
        tuple(f"{model.name}/{part.name}" if counts[part.name] > 1 else part.name for model, part in found),
        tuple(next(filter(may_have_weights, part.walk())).name for _, part in found),
    ]
    for names in dict.fromkeys(choices):
        labels: Labels = {}
        for name, (_, part) in zip(names, found, strict=True):
            labels.setdefault(name, []).append(part)
        yield labels


def _scopes(name: str) -> Iterator[str]:
    """What in the name may be a layer's: the outermost first, and the longest, as it may hold slashes."""
    *scopes, leaf = name.split("/")[-2 * DEEPEST_LAYERS :]
    for start in range(len(scopes)):
        for end in range(min(len(scopes), start + MOST_WORDS), start, -1):
            yield "/".join(scopes[start:end])
    if not scopes:  # Keras 1: forward_lstm_1_W_i
        for text in dict.fromkeys([leaf, re.sub(r"^(forward|backward)_", "", leaf)]):
            words = text.split("_", MOST_WORDS)
            yield from ("_".join(words[:count]) for count in reversed(range(1, len(words))))


def numbered(name: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.+)_([0-9]{1,9})", name)
    return (match[1], int(match[2])) if match else (name, 0)


def _without_suffixes(scopes: Collection[str], labels: Collection[str]) -> dict[str, str] | None:
    """dense_1_1 for dense_1, which then leaves dense_1 for dense."""
    free, meant = set(labels), {}
    for scope in sorted(scopes, key=len, reverse=True):
        meant[scope] = scope if scope in free else numbered(scope)[0]
        if meant[scope] not in free:
            return None
        free.remove(meant[scope])
    return meant


def _counted_back(scopes: Collection[str], labels: Collection[str]) -> dict[str, str] | None:
    """dense_7 and dense_8 for dense_1 and dense_2."""
    families: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, names in enumerate((scopes, labels)):
        for name in sorted(names, key=numbered):
            families[numbered(name)[0]][side].append(name)
    meant: dict[str, str] = {}
    for stored, declared in families.values():
        pairs = dict(zip(stored, declared, strict=False))
        steps = {numbered(scope)[1] - numbered(label)[1] for scope, label in pairs.items()}
        if stored and (len(stored) != len(declared) or len(steps) > 1):
            return None
        meant |= pairs
    return meant
