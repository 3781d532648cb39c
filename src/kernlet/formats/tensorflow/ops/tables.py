"""Hash tables. They are filled when the model is loaded, and looked up on the host."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.host import as_bytes
from kernlet.formats.tensorflow.ops.resources import handle, write
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, INT64, STRING, Array, DType
from kernlet.ops.math import maximum, where
from kernlet.ops.shapes import broadcast_to, lookup, reshape
from kernlet.ops.strings.mapping import map_lists
from kernlet.ops.strings.numbers import reader
from kernlet.support.errors import InputError, UnsupportedError

MUTABLE_TABLES = (
    *("MutableHashTable", "MutableHashTableV2", "AnonymousMutableHashTable"),
    *("MutableHashTableOfTensors", "MutableHashTableOfTensorsV2", "AnonymousMutableHashTableOfTensors"),
    *("MutableDenseHashTableV2", "AnonymousMutableDenseHashTable"),
)
READS_ASSETS = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
LINE_NUMBER, WHOLE_LINE = -1, -2  # in place of a column of a text file


@dataclass(frozen=True, eq=False)
class Table:
    """Of keys that repeat, the last counts."""

    keys: Array
    values: Array
    is_filled: bool = True
    is_mutable: bool = False
    vacancies: tuple[Any, ...] = ()  # the keys that a dense table saves for its buckets that have none

    @cached_property
    def places(self) -> dict[Any, int]:
        return dict(zip(self.keys.tolist(), range(len(self.keys)), strict=True))

    def without(self, keys: set[Any]) -> "Table":
        kept = [place for key, place in self.places.items() if key not in keys]
        return replace(self, keys=self.keys[kept], values=self.values[kept])

    def filled(self, keys: Array, values: Array) -> "Table":
        if self.is_mutable:
            rows = values.reshape(keys.size, *self.values.shape[1:])
            return replace(self, keys=keys.ravel(), values=rows).without(set(self.vacancies))
        if keys.ndim != 1 or keys.shape != values.shape:
            raise InputError(f"its table has keys of shape {keys.shape} and values of shape {values.shape}.")
        if self.is_filled and not (np.array_equal(self.keys, keys) and np.array_equal(self.values, values)):
            raise UnsupportedError("its table is filled twice, in different ways.")
        return Table(keys, values)


@handle("HashTable", "HashTableV2", "AnonymousHashTable", ignores=[])
def hash_table(*, key_dtype: DType = INT32, value_dtype: DType = INT32) -> Table:
    return Table(np.empty(0, key_dtype), np.empty(0, value_dtype), is_filled=False)


@handle(*MUTABLE_TABLES, ignores=["initial_num_buckets", "max_load_factor"])
def mutable_table(
    *vacancies: Tensor, key_dtype: DType, value_dtype: DType, value_shape: tuple[int, ...] = ()
) -> Table:
    if any(x.ndim for x in vacancies):
        raise UnsupportedError("tables whose keys are vectors are not implemented.")
    keys, values = np.empty(0, key_dtype), np.empty((0, *value_shape), value_dtype)
    return Table(keys, values, is_mutable=True, vacancies=tuple(known(x).item() for x in vacancies))


@write("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
def fill(table: Table, keys: Tensor, values: Tensor) -> Table:
    return table.filled(known(keys), known(values))


@write(*READS_ASSETS)
def fill_from_file(
    table: Table,
    name: Tensor,
    *,
    read_asset: Callable[[bytes], bytes],
    key_index: int,
    value_index: int,
    vocab_size: int = -1,
    delimiter: str = "\t",
    offset: int = 0,
) -> Table:
    lines = read_asset(known(name).item()).replace(b"\r", b"").split(b"\n")
    lines = (lines if lines[-1] else lines[:-1])[: None if vocab_size < 0 else vocab_size]
    if len(lines) < vocab_size:
        raise InputError(f"its vocabulary must have {vocab_size} lines, and has {len(lines)}.")
    if b"" in lines:
        raise InputError(f"line {lines.index(b'') + 1} of its vocabulary is empty.")

    def column(index: int, dtype: DType) -> Array:
        if index == LINE_NUMBER:
            return np.arange(offset, offset + len(lines), dtype=dtype)
        mark = as_bytes(delimiter)
        texts = lines if index == WHOLE_LINE else [line.split(mark)[index] for line in lines]
        return np.fromiter(texts if dtype == STRING else map(reader(dtype), texts), dtype, len(lines))

    return table.filled(column(key_index, table.keys.dtype), column(value_index, table.values.dtype))


@write("LookupTableInsert", "LookupTableInsertV2")
def insert(table: Table, keys: Tensor, values: Tensor) -> Table:
    rows = known(values).reshape(keys.size, *table.values.shape[1:])
    return table.filled(
        np.concatenate([table.keys, known(keys).ravel()]), np.concatenate([table.values, rows])
    )


@write("LookupTableRemoveV2")
def remove(table: Table, keys: Tensor) -> Table:
    return table.without(set(known(keys).ravel().tolist()))


def _filled(table: Table) -> Table:
    if not isinstance(table, Table) or not table.is_filled:
        raise UnsupportedError("nothing in the model fills its table.")
    return table


@op("LookupTableFind", "LookupTableFindV2")
def find(table: Table, x: Tensor, default: Tensor) -> Tensor:
    inner = _filled(table).values.shape[1:]
    default = default if inner or default.ndim == x.ndim else reshape(default, ())
    if not len(table.keys):
        return broadcast_to(default, (*x.shape, *inner))
    places = map_lists("LookupTableFind", lambda keys: map(table.places.get, keys, repeat(-1)), [x], INT32)
    is_missing = reshape(places < 0, (*x.shape, *[1] * len(inner)))
    return where(is_missing, default, lookup(asarray(table.values), maximum(places, 0)))


@op("LookupTableSize", "LookupTableSizeV2")
def size(table: Table) -> Tensor:
    return asarray(len(_filled(table).places), INT64)


@op("LookupTableExport", "LookupTableExportV2", outputs=["keys", "values"])
def export(table: Table) -> list[Tensor]:
    """In the order in which they came. TensorFlow promises none."""
    if _filled(table).vacancies:
        raise UnsupportedError("TensorFlow gives a dense table's buckets, which Kernlet does not keep.")
    distinct = table.without(set())
    return [asarray(distinct.keys), asarray(distinct.values)]
