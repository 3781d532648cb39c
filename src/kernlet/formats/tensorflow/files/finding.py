"""Finds a SavedModel or a frozen graph in a folder or an archive."""

import posixpath
from collections.abc import Collection
from pathlib import Path

from kernlet.formats.containers.archives import Members
from kernlet.formats.files import File
from kernlet.formats.signatures import GRAPHS, container
from kernlet.support.errors import ModelFormatError
from kernlet.support.observations import is_file, listed

NAMES = ("saved_model.pb", "saved_model.pbtxt")


def newest(paths: Collection[str], label: str) -> str | None:
    """The SavedModel among these files. Of several numbered versions it is the last, as in TF Serving."""
    found = {
        posixpath.dirname(x): x
        for x in sorted(paths, reverse=True)
        if posixpath.basename(x) in NAMES and "__MACOSX" not in x
    }
    if "" in found or len(found) < 2:
        return found.get("") or next(iter(found.values()), None)
    versions = [posixpath.split(folder) for folder in found]
    if len({parent for parent, _ in versions}) > 1 or not all(name.isdecimal() for _, name in versions):
        raise ModelFormatError(f"{label} holds several SavedModels: {sorted(found)}. Name the one to load.")
    return found[max(found, key=lambda folder: int(posixpath.basename(folder)))]


def in_folder(folder: Path) -> Path | None:
    """In it, or in a folder of its own there."""
    own = [name for name in NAMES if is_file(folder / name)]
    paths = own or [path.relative_to(folder).as_posix() for path in listed(folder, "*/saved_model.pb*")]
    return folder / found if (found := newest(paths, f"folder {str(folder)!r}")) else None


def in_archive(members: Members, label: str) -> str | None:
    if found := newest(members, label):
        return found
    graphs = [x for x in members if x.endswith(".pb") and container(members[x]().start()) in GRAPHS]
    if len(graphs) > 1:
        raise ModelFormatError(
            f"{label} holds several graphs: {graphs}. Unpack it, and name the one to load."
        )
    return graphs[0] if graphs else None


def beside(members: Members, path: str, name: str) -> File:
    if (wanted := posixpath.join(posixpath.dirname(path), name)) not in members:
        raise ModelFormatError(f"{wanted!r} is missing from the archive. Pack all of the model's files.")
    return members[wanted]()
