"""Arrays from .npy, .npz and JSON files."""

import json
import math
import reprlib
import zipfile
import zlib
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from kernlet.graph.core import Array
from kernlet.runtime.model.interface import TensorSpec
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError

# What NumPy and zipfile raise for bad bytes. RuntimeError is for a member that is encrypted.
_DAMAGE = (ValueError, OverflowError, SyntaxError, TokenError, EOFError, MemoryError, RuntimeError)

_EXACT_IN_A_FLOAT = 2**53


class UnfitError(Exception):
    """The number at `index` is not one that the input's type has."""

    def __init__(self, index: int, spec: TensorSpec) -> None:
        super().__init__(f"input {spec.name!r} needs {spec.dtype}, which cannot hold")
        self.index = index


def read_npy(path: Path) -> Array:
    try:
        # A mapping never unpickles, and takes no memory for what a header merely claims.
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except _DAMAGE as problem:
        raise InputError(f"{path} is not a whole .npy file of numbers: {problem}") from problem


def read_npz(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
            return {name: np.asarray(array) for name, array in archive.items()}
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as problem:
        raise InputError(f"{path} is not a whole .npz file of numbers: {problem}") from problem


def read_json(path: Path) -> Any:
    """Nested lists, or an object of them by name. `json_array` checks those that are used."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise ValueError(f"the key {key!r} is there {count} times")
        return dict(pairs)

    try:
        content = json.loads(path.read_bytes(), object_pairs_hook=without_repeats, parse_constant=Decimal)
    except (ValueError, RecursionError) as problem:
        raise InputError(f"{path} is not valid JSON: {problem}.") from problem
    is_records = isinstance(content, list) and content and all(isinstance(item, dict) for item in content)
    return _by_name(content, path) if is_records else content


def _by_name(records: list[dict[str, Any]], path: Path) -> dict[str, list[Any]]:
    for number, record in enumerate(records, 1):
        if odd := record.keys() ^ records[0].keys():
            raise InputError(
                f"{path}: of records 1 and {number}, only one has {min(odd)!r}. Give all the same keys."
            )
    return {key: [record[key] for record in records] for key in records[0]}


def json_array(value: Any, spec: TensorSpec, path: Path) -> Array:
    level, shape = [value], []
    while any(isinstance(item, list) for item in level):
        lengths = {len(item) if isinstance(item, list) else None for item in level}
        if len(lengths) > 1:
            found = sorted("a single value" if length is None else f"length {length}" for length in lengths)
            raise InputError(f"{path} has lists of different lengths side by side: {' and '.join(found)}.")
        shape.append(len(level[0]))
        level = [inner for item in level for inner in item]
    for index, item in enumerate(level):
        if not isinstance(item, str if is_text(spec) else int | float | Decimal):
            wanted = "string" if is_text(spec) else "number"
            found_text = "null" if item is None else reprlib.repr(item)
            raise InputError(
                f"{path} holds {found_text} where a {wanted} belongs, at {_place(index, shape, spec)}. "
                f"Give nested lists of {wanted}s."
            )
    try:
        return (np.array(level, object) if is_text(spec) else typed_array(level, spec)).reshape(shape)
    except UnfitError as unfit:
        raise InputError(
            f"{path}, at {_place(unfit.index, shape, spec)}: {unfit} {level[unfit.index]!s:.40}."
        ) from None
    except ValueError as problem:  # too many axes
        raise InputError(f"{path} is not an array of numbers: {problem}.") from problem


def _place(index: int, shape: Sequence[int], spec: TensorSpec) -> str:
    steps = []
    for extent in reversed(shape):
        index, step = divmod(index, extent)
        steps.append(f"[{step}]")
    return spec.name + "".join(reversed(steps))


def typed_array(values: Sequence[float | Decimal], spec: TensorSpec) -> Array:
    """Numbers from text, in the input's type. Floats are rounded to it, and integers keep every digit.

    An infinity that was meant is a Decimal. One that is a float has overflowed.
    """
    if spec.dtype.kind in "biu":
        low, high = (0, 1) if spec.dtype.kind == "b" else (np.iinfo(spec.dtype).min, np.iinfo(spec.dtype).max)
        for index, value in enumerate(values):
            is_exact = abs(value) < _EXACT_IN_A_FLOAT if isinstance(value, float) else value == value
            if not (is_exact and low <= value <= high and value == int(value)):
                raise UnfitError(index, spec)
        return np.array(list(map(int, values)), spec.dtype)
    with np.errstate(over="ignore"):
        array = np.array(list(map(_as_float, values))).astype(spec.dtype)
    for index in map(int, np.flatnonzero(np.isinf(array))):
        if not (isinstance(value := values[index], Decimal) and value.is_infinite()):
            raise UnfitError(index, spec)
    return array


def _as_float(value: float | Decimal) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf
