"""Finds the pictures in a folder that has a sub-folder for each class."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernlet.pictures.reading import has_picture_ending
from kernlet.support.errors import InputError

_PARTS_OF_DATA = re.compile(r"(?i)train(ing)?|test(ing)?|val(id(ation)?)?")


class Example(NamedTuple):
    path: Path
    label: int


class Folders(NamedTuple):
    labels: tuple[str, ...]  # sorted, as Keras numbers them
    examples: list[Example]
    skipped: dict[Path, str]  # with why


def find_examples(root: Path) -> Folders:
    """Folders inside a class's are searched too. Hidden files are passed over."""
    classes: dict[str, list[Path]] = {}
    skipped = {}
    for entry in _listed(root):
        if not entry.is_dir():
            if has_picture_ending(entry):
                skipped[entry] = "it is in no class's folder"
            continue
        files = list(_files_in(entry, frozenset([root.resolve()])))
        if pictures := list(filter(has_picture_ending, files)):
            classes[entry.name] = pictures
            skipped |= {x: "its name is not a picture's" for x in files if not has_picture_ending(x)}
        else:
            skipped[entry] = "it has no pictures"
    if classes and all(
        _PARTS_OF_DATA.fullmatch(name) and any(x.parent != root / name for x in paths)
        for name, paths in classes.items()
    ):
        raise InputError(
            f"{list(classes)} in {root} are parts of a data set, not classes. Name the one to train on."
        )
    if len(classes) < 2:
        raise InputError(
            f"{root} needs a folder of pictures for each class, and at least two. It has {list(classes)}."
        )
    examples = [Example(path, label) for label, paths in enumerate(classes.values()) for path in paths]
    return Folders(tuple(classes), examples, skipped)


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted((x for x in folder.iterdir() if not x.name.startswith(".")), key=lambda x: x.name)
    except OSError as problem:
        raise InputError(f"cannot read the folder {folder}: {problem.strerror}.") from problem


def _files_in(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) not in above:  # or a link leads in a circle
        for entry in _listed(folder):
            yield from _files_in(entry, above | {real}) if entry.is_dir() else [entry]
