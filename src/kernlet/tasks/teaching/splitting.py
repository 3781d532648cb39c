"""Deals pictures out for training, validation and the held-out test, with copies kept on one side."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from kernlet.graph.core import Array
from kernlet.support.errors import InputError

VALIDATION = 0.15  # of what is not held out
THUMBNAIL = 16, 16
LEVELS = 8  # of 255, by which a pixel of a resized or recompressed copy's thumbnail may differ


class Likeness(NamedTuple):
    digest: bytes  # of the decoded pixels
    thumbnail: Array

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        digest = hashlib.sha256(f"{image.size}".encode() + image.tobytes()).digest()
        return cls(digest, np.asarray(image.resize(THUMBNAIL, Image.Resampling.BOX)).ravel())


class Split(NamedTuple):
    """Each part has the places of its pictures."""

    training: Array
    validation: Array  # which chooses the epoch
    held_out: Array  # which chooses nothing
    groups: Array  # for each picture, the place of one that stands for all its copies


def contradicted(likenesses: Sequence[Likeness], classes: Sequence[int]) -> set[int]:
    """The places of pictures that are in several classes."""
    found = defaultdict(set)
    for likeness, label in zip(likenesses, classes, strict=True):
        found[likeness.digest].add(label)
    return {place for place, likeness in enumerate(likenesses) if len(found[likeness.digest]) > 1}


def split(
    likenesses: Sequence[Likeness], classes: Array, labels: Sequence[str], held_out: float, seed: int
) -> Split:
    """Each class is dealt out alone. The files' names and order make no difference. Class -1 is left out."""
    random, groups = np.random.default_rng(seed), np.arange(len(classes))
    parts: list[list[int]] = [[], [], []]
    for label, name in enumerate(labels):
        members = np.flatnonzero(classes == label).tolist()
        places = np.array(sorted(members, key=lambda x: likenesses[x].digest), int)
        groups[places] = places[_grouped([likenesses[x] for x in places], name)]
        order = random.permutation(list(dict.fromkeys(groups[places])))
        tested = int(np.clip(round(held_out * len(order)), 1, len(order) - 2))
        checked = max(round(VALIDATION * (len(order) - tested)), 1)
        for part, chosen in zip(parts, np.split(order, [-tested - checked, -tested]), strict=True):
            part.extend(places[np.isin(groups[places], chosen)])
    training, validation, test = map(np.array, parts)
    return Split(training, validation, test, groups)


def _grouped(likenesses: Sequence[Likeness], name: str) -> Array:
    first: dict[bytes, int] = {}
    exact = np.array([first.setdefault(x.digest, place) for place, x in enumerate(likenesses)], int)
    if len(first) < 3:
        raise InputError(
            f"the class {name!r} has {len(first)} different picture(s) that can be used. It needs at least "
            "3: to train, to validate and to hold out. Add some, or remove its folder."
        )
    if len(set(near := _near_copies(np.array([x.thumbnail for x in likenesses], np.int16)))) >= 3:
        return near
    warnings.warn(
        f"the pictures of {name!r} look nearly the same, so its held-out ones say little about new ones.",
        stacklevel=1,
    )
    return exact


def _near_copies(thumbnails: Array) -> Array:
    """Joins each to all that are like it. Only those of a like brightness need comparing."""
    means, groups = thumbnails.mean(1), np.arange(len(thumbnails))
    for place, thumbnail in enumerate(thumbnails):
        others = np.flatnonzero(abs(means[:place] - means[place]) <= LEVELS)
        for pixels in slice(None, None, 29), slice(None):  # a few pixels rule out most
            others = others[abs(thumbnails[others, pixels] - thumbnail[pixels]).max(1) <= LEVELS]
        if len(others):
            groups[np.isin(groups, groups[others])] = place
    return groups
