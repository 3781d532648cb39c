"""Finds a TensorFlow checkpoint by whichever of its names is given, and reads it as a model's weights."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PureWindowsPath

from kernlet.formats.damage import damaged
from kernlet.formats.files import File
from kernlet.formats.keras.versions import MARKING_VALUES, NAMING_CELLS, NOT_NAMING_CELLS
from kernlet.formats.keras.weights.by_object import Tracked, WeightsByObject
from kernlet.formats.signatures import CHECKPOINT_LIST
from kernlet.support.errors import InputError, ModelFormatError
from kernlet.support.observations import is_file, listed, observe

INDEX = ".index"
SHARD = r"(.*)\.data-\d{5}-of-\d{5}"
OF_SAVED_MODEL = "variables/variables.index"


def read_checkpoint(path: Path) -> WeightsByObject | None:
    """None if it names none. "ckpt-5#generator" is the attribute `generator` of what was saved."""
    if index := find_index(path):
        return read_index(index)
    name, mark, attributes = str(path).rpartition("#")
    if not mark or observe("kind", path) or not (index := find_index(Path(name))):
        return None
    root = (whole := read_index(index)).root
    for attribute in Path(attributes).parts:
        if attribute not in root.children:
            raise InputError(f"the checkpoint has no {attribute!r}. There it has {list(root.children)}.")
        root = root.children[attribute]
    return replace(whole, root=root)


def read_index(index: File) -> WeightsByObject:
    return read_prefix(index.sibling, index.name.removesuffix(INDEX))


def read_prefix(file_named: Callable[[str], File], prefix: str) -> WeightsByObject:
    from kernlet.formats.tensorflow.files.checkpoint import VALUE, Checkpoint  # with all the graph ops

    checkpoint = Checkpoint(file_named, prefix)
    saved = checkpoint.objects()
    objects = [Tracked(has_slots=bool(x.slot_variables)) for x in saved]
    for item, message in zip(objects, saved, strict=True):
        item.children = {x.local_name: objects[x.node_id] for x in message.children}
        for value in (x for x in message.attributes if x.name == VALUE):
            item.name, item.read = value.full_name, partial(checkpoint.read, value.checkpoint_key)
    if any(x.HasField("has_checkpoint_values") for x in saved):
        return WeightsByObject(objects[0], MARKING_VALUES)
    is_early = any(x.name.endswith("/recurrent_kernel") and "cell" not in x.name for x in objects)
    return WeightsByObject(objects[0], NOT_NAMING_CELLS if is_early else NAMING_CELLS)


def find_index(path: Path) -> File | None:
    """From a prefix, an index, a shard, a folder, or the list that TensorFlow calls `checkpoint`."""
    kind = observe("kind", path)
    if kind != "file":
        if is_file(index := Path(f"{path}{INDEX}")):
            return File(index)
        return _in_folder(path) if kind == "folder" else None
    if path.name.endswith(INDEX):
        return File(path)
    if shard := re.fullmatch(SHARD, path.name):
        return File(path).sibling(shard[1] + INDEX)
    return _latest(File(path)) if re.match(CHECKPOINT_LIST, File(path).start()) else None


def is_prefix_or_shard(path: Path) -> bool:
    """The names of a checkpoint that no first bytes give away."""
    return bool(re.fullmatch(SHARD, path.name)) if is_file(path) else is_file(Path(f"{path}{INDEX}"))


def _in_folder(folder: Path) -> File | None:
    if is_file(folder / OF_SAVED_MODEL):
        return File(folder / OF_SAVED_MODEL)
    indexes = listed(folder, f"*{INDEX}")
    if len(indexes) > 1:
        if is_file(folder / "checkpoint"):
            return _latest(File(folder / "checkpoint"))
        names = [path.name.removesuffix(INDEX) for path in indexes]
        raise ModelFormatError(f"folder {str(folder)!r} holds several checkpoints: {names}. Name one.")
    return File(indexes[0]) if indexes else None


def _latest(listing: File) -> File:
    """A whole path is one on the machine that trained the model, so only its last part counts."""
    from kernlet.formats.tensorflow.files.messages import parse

    name = parse("CheckpointState", listing.read(), is_text=True).model_checkpoint_path
    if not name:
        raise damaged(f"{listing.label} names no checkpoint")
    if (path := PureWindowsPath(name)).anchor:
        name = "" if name.endswith(("/", "\\")) else path.name
    return listing.sibling(INDEX if name == "." else name + INDEX)
