"""Hash tables. They are filled when the model is loaded, and looked up on the host."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.tensorflow.ops.resources import handle, write
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, Array, DType
from kernlet.ops.shapes import concat, lookup, reshape
from kernlet.ops.strings.mapping import map_elements
from kernlet.support.errors import InputError, UnsupportedError


@dataclass(frozen=True, eq=False)
class Table:
    keys: Array
    values: Array
    is_filled: bool = True

    @cached_property
    def places(self) -> dict[Any, int]:
        return {key: place for place, key in enumerate(self.keys.tolist())}


@handle("HashTable", "HashTableV2", ignores=[])
def hash_table(*, key_dtype: DType = INT32, value_dtype: DType = INT32) -> Table:
    return Table(np.empty(0, key_dtype), np.empty(0, value_dtype), is_filled=False)


@write("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
def fill(table: Table, keys: Tensor, values: Tensor) -> Table:
    if keys.ndim != 1 or keys.shape != values.shape:
        raise InputError(f"its table has keys of shape {keys.shape} and values of shape {values.shape}.")
    filled = Table(known(keys), known(values))
    if table.is_filled and not (
        np.array_equal(table.keys, filled.keys) and np.array_equal(table.values, filled.values)
    ):
        raise UnsupportedError("its table is filled twice, in different ways.")
    return filled


def _filled(table: Table) -> Table:
    if not isinstance(table, Table) or not table.is_filled:
        raise UnsupportedError("nothing in the model fills its table.")
    return table


@op("LookupTableFind", "LookupTableFindV2")
def find(table: Table, x: Tensor, default: Tensor) -> Tensor:
    places, missing = _filled(table).places, len(table.values)
    found = map_elements("LookupTableFind", lambda key: places.get(key, missing), [x], INT32)
    return lookup(concat([asarray(table.values), reshape(default, (1,))]), found)


@op("LookupTableSize", "LookupTableSizeV2")
def size(table: Table) -> Tensor:
    return asarray(len(_filled(table).places))
