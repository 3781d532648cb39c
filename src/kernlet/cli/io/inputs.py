"""The INPUT arguments of `kernlet run`: which file goes to which input, and how its values get there."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from kernlet.cli.io.arrays import json_array, read_json, read_npy, read_npz
from kernlet.cli.io.tables.reader import Excerpt, TableReader, check_paired
from kernlet.formats.network import Network
from kernlet.graph.core import Array
from kernlet.pictures.layout import Layout
from kernlet.pictures.reading import PictureFile
from kernlet.pictures.recipe import CHOSEN
from kernlet.pictures.scaling import Scaling, scale
from kernlet.runtime.model.inputs import check_order_is_known, check_shape, fits, numeric
from kernlet.runtime.model.interface import TensorSpec, sized
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError

_ARRAY_READERS = {".npy": read_npy, ".npz": read_npz, ".json": read_json}
_TABLES = (".csv", ".tsv", ".txt")


@dataclass(frozen=True)
class InputFile:
    """[NAME=]FILE[:KEY]"""

    path: Path
    name: str | None = None  # of the model's input
    key: str | None = None  # of an array in the file
    is_shared: bool = False  # a table with the columns of all the inputs

    @classmethod
    def parse(cls, text: str, network: Network) -> Self:
        if _exists(text):
            return cls(Path(text))
        name = None
        if named := re.fullmatch(r"([^=]+)=(.+)", text):
            names = [spec.name for spec in network.inputs]
            if (name := _own_name(named[1], network)) is not None:
                text = named[2]
            elif _exists(named[2]):
                raise InputError(f"the model has no input {named[1]!r}. Its inputs are named {names}.")
        if keyed := re.fullmatch(r"(.+?\.(?:npz|json)):(.+)", text, re.IGNORECASE):
            return cls(Path(keyed[1]), name, keyed[2])
        return cls(Path(text), name)

    @property
    def is_picture(self) -> bool:
        return self.path.suffix.lower() not in (*_TABLES, *_ARRAY_READERS)

    @property
    def is_table(self) -> bool:
        return self.path.suffix.lower() in _TABLES


@dataclass(frozen=True)
class Preparation:
    """What was done to a file's values on their way to the model."""

    file: str
    input: str
    scaling: str = "none"
    reason: str = "an array is used as it is"
    resize: str | None = None  # of a picture
    excerpt: Excerpt | None = None  # of a table
    frames: int | None = None  # of a picture that has several


Given: TypeAlias = PictureFile | tuple[Array, Preparation]  # a picture is decoded where it is run


def made_up(spec: TensorSpec, batch: int, size: int | None) -> Array:
    if spec.shape is None:
        raise InputError(
            f"the model does not say what shape input {spec.name!r} has, so none can be made up."
        )
    if size is None and None in spec.shape[1:]:
        raise InputError(f"input {spec.name!r} has shape {spec.shape}. Choose its free extents with --size.")
    if is_text(spec):
        return np.full(sized(spec.shape, batch, size or 1), b"a few words of text", object)
    # Values below 1 are also valid ids for any Embedding.
    return np.random.default_rng(0).random(sized(spec.shape, batch, size or 1), np.float32).astype(spec.dtype)


def group_into_runs(
    arguments: Sequence[str], network: Network, tables: TableReader
) -> list[Sequence[InputFile]]:
    """For each call of the model, one file for each input."""
    files = [InputFile.parse(text, network) for text in arguments]
    if folder := next((file.path for file in files if _exists(str(file.path)) and file.path.is_dir()), None):
        raise InputError(f"{folder} is a folder. Name its files, or use `kernlet classify` for its pictures.")
    if tables.choices and not any(file.is_table for file in files):
        raise InputError(f"--columns is for tables, which end in {', '.join(_TABLES)}.")
    names = [spec.name for spec in network.inputs]
    if len(names) == 1:
        return [[file] for file in files]
    if any(file.name for file in files):
        columns = [[file for file in files if file.name == name] for name in names]
        if any(len(column) * len(names) != len(files) for column in columns):
            given = ", ".join(
                f"{len(column)} for {name!r}" for name, column in zip(names, columns, strict=True)
            )
            raise InputError(f"give every file as NAME=FILE, and as many for each input. Got {given}.")
        return list(zip(*columns, strict=True))
    if all(file.is_table for file in files):
        with _reading(files[0].path):
            if tables.choices or len(files) != len(names) or tables.names_every_input(files[0].path):
                return [[replace(file, is_shared=True)] * len(names) for file in files]
    keys = [None if file.key else _keys_for_all(file.path, network) for file in files]
    if all(keys):
        return [
            [replace(file, key=key) for key in found or ()] for file, found in zip(files, keys, strict=True)
        ]
    if len(files) != len(names):
        raise InputError(
            f"the model needs one file for each of its inputs, {names}, got {len(files)}. "
            "Give them in that order, as NAME=FILE, or under those names in one table, .npz or .json file."
        )
    check_order_is_known(network.interface)
    return [files]


@dataclass(frozen=True)
class Reader:
    network: Network
    scaling: Scaling | None  # that the user named, which arrays get too

    def read_all(self, files: Sequence[InputFile], tables: TableReader) -> list[Given]:
        """One file for each input."""
        read = [self._read(file, spec, tables) for file, spec in zip(files, self.network.inputs, strict=True)]
        preparations = [given[1] for given in read if isinstance(given, tuple)]
        check_paired({how.file: how.excerpt for how in preparations if how.excerpt})
        return read

    def _read(self, file: InputFile, spec: TensorSpec, tables: TableReader) -> Given:
        if file.is_picture:
            return PictureFile(file.path)
        spec = _with_any_batch(spec)
        preparation = Preparation(str(file.path), spec.name)
        if file.is_table:
            with _reading(file.path):
                values, excerpt = tables.read(file.path, spec, is_shared=file.is_shared)
            preparation = replace(preparation, excerpt=excerpt)
        else:
            values = _with_missing_axis(self._array(file, spec), spec)
        if self.scaling is None or spec.name not in self._scaled_inputs():
            return values, preparation
        check_shape(numeric(values, spec).shape, spec)
        channel_axis = None
        if self.scaling.needs_colour:
            channel_axis = self._layout(spec).channel_axis
        return scale(values, self.scaling, channel_axis), replace(
            preparation, scaling=self.scaling, reason=CHOSEN
        )

    def _layout(self, spec: TensorSpec) -> Layout:
        return Layout.of(spec, may_lack_batch=not self.network.independent_samples)

    def _scaled_inputs(self) -> list[str]:
        """Features that go with a picture are no pixels."""
        pictures = []
        for spec in self.network.inputs:
            with suppress(InputError):
                self._layout(spec)
                pictures.append(spec.name)
        return pictures or [spec.name for spec in self.network.inputs]

    def _array(self, file: InputFile, spec: TensorSpec) -> Array:
        content = _content(file.path)
        if isinstance(content, dict):
            key = file.key or _key_for(spec.name, content, self.network)
            if key is None and len(content) == 1 and not _own_name(next(iter(content)), self.network):
                (key,) = content
            if key not in content:
                raise InputError(
                    f"{file.path} has no array named {key or spec.name!r}, only {list(content)}. "
                    f"Choose one with {file.path}:KEY."
                )
            content = content[key]
        elif file.key is not None:
            raise InputError(f"{file.path} holds one array, which has no name. Leave out :{file.key}.")
        return json_array(content, spec, file.path) if file.path.suffix.lower() == ".json" else content


def _with_any_batch(spec: TensorSpec) -> TensorSpec:
    """How many samples there may be is for `predict` to judge."""
    return spec._replace(shape=(None, *spec.shape[1:])) if spec.shape and spec.shape[0] == 1 else spec


def _with_missing_axis(values: Array, spec: TensorSpec) -> Array:
    """One sample may lack the batch axis, and samples of one number may be a flat list."""
    shapes = [values.shape, (1, *values.shape), *([(values.size, 1)] if values.ndim < 2 else [])]
    return values.reshape(next((shape for shape in shapes if fits(shape, spec.shape)), values.shape))


def _exists(text: str) -> bool:
    return os.path.exists(text)  # noqa: PTH110 (Path.exists raises for a name that is too long)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise InputError(f"cannot read {path}: {problem.strerror or problem}") from problem


def _content(path: Path) -> Any:
    with _reading(path):
        return _ARRAY_READERS[path.suffix.lower()](path)


def _own_name(name: str, network: Network) -> str | None:
    """The input that goes by this name."""
    names = [spec.name for spec in network.inputs]
    return next((own for own in (name, network.aliases.get(name)) if own in names), None)


def _key_for(name: str, content: dict[str, Any], network: Network) -> str | None:
    return next((key for key in content if _own_name(key, network) == name), None)


def _keys_for_all(path: Path, network: Network) -> list[str] | None:
    """Where the file holds every input: by name, or in order as np.savez numbers them."""
    if path.suffix.lower() not in (".npz", ".json") or not isinstance(content := _content(path), dict):
        return None
    if list(content) == [f"arr_{index}" for index in range(len(network.inputs))]:
        check_order_is_known(network.interface)
        return list(content)
    keys = [key for spec in network.inputs if (key := _key_for(spec.name, content, network)) is not None]
    return keys if len(keys) == len(network.inputs) else None
