"""The .keras format: a zip or a folder of config.json, metadata.json and model.weights.h5."""

import re
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from kernlet.formats.containers.archives import open_zip
from kernlet.formats.damage import damaged
from kernlet.formats.files import File
from kernlet.formats.keras.files import h5
from kernlet.formats.keras.files.loading import build
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.weights.by_attribute import WeightsByAttribute, vocabulary_dtype
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import PYTORCH, SAVE_WHOLE, check_not_a_stand_in
from kernlet.graph.core import STRING
from kernlet.support.errors import ModelFormatError, UnsupportedError
from kernlet.support.observations import is_file, listed

CONFIG, METADATA = "config.json", "metadata.json"
NOTES = "kernlet.json"  # which `kernlet train` adds, and Keras passes over
WEIGHTS, SHARD_INDEX, PICKLED_WEIGHTS = "model.weights.h5", "model.weights.json", "model.weights.npz"
# What other zip files are, by the ending of a member's name.
LOOKALIKES = {
    "data.pkl": PYTORCH,
    ".npy": f"is a NumPy archive, not a model. {SAVE_WHOLE}",
}

Member: TypeAlias = Callable[[str], File]


def is_unzipped(folder: Path) -> bool:
    weights = (WEIGHTS, SHARD_INDEX, PICKLED_WEIGHTS)
    return (
        is_file(folder / CONFIG) and is_file(folder / METADATA) and any(is_file(folder / x) for x in weights)
    )


def is_zipped(file: File) -> bool:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        return CONFIG in archive.namelist()


def read_folder(folder: Path, options: Options) -> Network:
    files = [*listed(folder), *listed(folder, "assets/**/vocabulary.txt")]
    return _read(
        [path.relative_to(folder).as_posix() for path in files], File(folder / CONFIG).sibling, options
    )


def read_zip(file: File, options: Options) -> Network:
    with _open_zip(file) as (names, member):
        return _read(names, member, options)


def read_zipped_weights(file: File) -> WeightsByAttribute:
    with _open_zip(file) as (names, member):
        release = member(METADATA).json()["keras_version"] if METADATA in names else ""
        return WeightsByAttribute(_read_weights(names, member).arrays, release)


def read_shards(index: dict[str, Any], member: Member) -> WeightsByAttribute:
    """As `save_weights(max_shard_size=...)` writes them."""
    shards = map(member, dict.fromkeys(flatten(index["weight_map"])))
    return WeightsByAttribute(
        {path: array for shard in shards for path, array in h5.read_by_attribute(shard).items()}
    )


@contextmanager
def _open_zip(file: File) -> Iterator[tuple[list[str], Member]]:
    with open_zip(file) as members:
        if CONFIG not in members:
            known = (text for ending, text in LOOKALIKES.items() if any(x.endswith(ending) for x in members))
            unknown = f"is a zip file without {CONFIG} or a SavedModel. If it holds a model, unzip it first."
            raise ModelFormatError(f"{file.label} {next(known, unknown)}")
        yield list(members), lambda name: members[name]()


def _read(names: Collection[str], member: Member, options: Options) -> Network:
    weights = _read_weights(names, member)
    if METADATA not in names:
        raise damaged(f"it lacks {METADATA}")
    for name in names:
        adapted = re.fullmatch(r"assets/(.*)/vocabulary\.txt", name)
        if adapted and (dtype := vocabulary_dtype(adapted[1])):
            with member(name).open() as stream:
                content = stream.read()
            tokens = content if dtype == STRING else content.split()  # only its layer can judge the lines
            weights.arrays[f"{adapted[1]}/vars/0"] = np.array(tokens, dtype)
    release = member(METADATA).json()["keras_version"]
    network = build(member(CONFIG).json(), weights, ".keras", options, release=release)
    return replace(network, label_files={NOTES: member(NOTES).read()}) if NOTES in names else network


def _read_weights(names: Collection[str], member: Member) -> WeightsByAttribute:
    if WEIGHTS in names:
        file = member(WEIGHTS)
        check_not_a_stand_in(file.start(), file.label)
        return WeightsByAttribute(h5.read_by_attribute(file))
    if SHARD_INDEX in names:
        return read_shards(member(SHARD_INDEX).json(), member)
    if PICKLED_WEIGHTS in names:
        raise UnsupportedError(
            f"the model's weights are pickled in {PICKLED_WEIGHTS}, and Kernlet never unpickles. "
            "Save it with Keras's defaults."
        )
    raise damaged(f"it lacks {WEIGHTS}")
