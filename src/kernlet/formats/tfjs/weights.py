"""A weights manifest: groups of arrays, back to back, cut into shards at arbitrary bytes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernlet.formats.damage import damaged
from kernlet.graph.core import Array
from kernlet.support.errors import ModelFormatError, UnsupportedError

STORED = {"float32": "<f4", "int32": "<i4", "bool": "u1", "complex64": "<c8"}
QUANTISED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}
LENGTH_BYTES = 4  # before each string


def read_weights(manifest: list[dict[str, Any]], read_shard: Callable[[str], bytes]) -> dict[str, Array]:
    """The arrays by name, in the manifest's order. `read_shard` gets a path as the manifest gives it."""
    weights: dict[str, Array] = {}
    for group in manifest:
        if len(set(group["paths"])) != len(group["paths"]):
            raise damaged("its manifest lists a shard twice")
        shards = _Shards({path: read_shard(path) for path in group["paths"]})
        for entry in group["weights"]:
            array = _decode(entry, shards)
            if entry.get("group") == "optimizer":  # as saved with includeOptimizer
                continue
            first = weights.setdefault(entry["name"], array)
            if first is not array and not np.array_equal(first, array):
                raise UnsupportedError(
                    f"the manifest has several weights named {entry['name']!r}, so it does not show whose "
                    "each is. Give the layers distinct names and convert the model again, or load its .h5."
                )
        shards.check_all_used()
    return weights


class _Shards:
    def __init__(self, shards: dict[str, bytes]) -> None:
        self._sizes = {path: len(content) for path, content in shards.items()}
        self._rest = memoryview(b"".join(shards.values()))

    def take(self, size: int) -> memoryview:
        if size > len(self._rest):
            raise self._wrong_size("shorter")
        taken, self._rest = self._rest[:size], self._rest[size:]
        return taken

    def check_all_used(self) -> None:
        if self._rest:
            raise self._wrong_size("longer")

    def _wrong_size(self, how: str) -> ModelFormatError:
        """All shards but the last are equally long, which points to the faulty one."""
        if not self._sizes:
            return damaged("its manifest has weights, but no shards")
        *full, last = self._sizes
        sizes = list(self._sizes.values())
        usual = max(sizes) if how == "shorter" else min(sizes[:-1], default=0)
        suspects = [path for path in full if self._sizes[path] != usual] or [last]
        if len(full) == 1 and self._sizes[full[0]] % 1024:
            suspects = [*full, last]  # two shards cannot outvote each other, but a whole one has a round size
        return damaged(f"shard {' or '.join(map(repr, suspects))} is {how} than the manifest says")


def _decode(entry: dict[str, Any], shards: _Shards) -> Array:
    name, dtype, shape = entry["name"], entry["dtype"], tuple(entry["shape"])
    if not all(type(extent) is int and extent >= 0 for extent in shape):
        raise damaged(f"weight {name!r} has shape {shape}")
    count = math.prod(shape)
    if dtype == "string":
        strings = [
            bytes(shards.take(int.from_bytes(shards.take(LENGTH_BYTES), "little"))) for _ in range(count)
        ]
        return np.array(strings, object).reshape(shape)

    quantisation = entry.get("quantization")
    stored = QUANTISED.get(quantisation["dtype"]) if quantisation else STORED.get(dtype)
    if stored is None or dtype not in STORED:
        raise UnsupportedError(
            f"weight {name!r} is stored as {(quantisation or entry)['dtype']!r}, which is unknown."
        )
    values: Array = np.frombuffer(shards.take(count * np.dtype(stored).itemsize), stored).reshape(shape)
    with np.errstate(all="ignore"):
        if quantisation and quantisation["dtype"] != "float16":
            # In float64, as in JavaScript.
            values = values * float(quantisation["scale"]) + float(quantisation["min"])
            if dtype == "int32":
                values = np.floor(values + 0.5)
        return np.array(values, dtype)
