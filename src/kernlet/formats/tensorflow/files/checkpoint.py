"""A checkpoint: PREFIX.index, and its arrays in PREFIX.data-00000-of-00001 and so on."""

import io
import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from kernlet.formats.containers.sorted_table import masked_checksum, read_table, varint
from kernlet.formats.damage import damaged
from kernlet.formats.files import File
from kernlet.formats.signatures import check_not_a_stand_in
from kernlet.formats.tensorflow.files.arrays import fixed_shape, from_stored, stored_dtype
from kernlet.formats.tensorflow.files.messages import parse
from kernlet.graph.core import STRING, Array
from kernlet.support.errors import UnsupportedError
from kernlet.support.limits import FILE_BYTES

OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "VARIABLE_VALUE"  # the attribute of an object that is a variable


class Checkpoint:
    def __init__(self, file_named: Callable[[str], File], prefix: str) -> None:
        self._file_named, self._prefix = cache(file_named), prefix
        self._entries = read_table(file_named(f"{prefix}.index").read())
        header = parse("BundleHeader", self._entries.pop(b""))
        self._shards, self._bytes_read = header.num_shards, 0
        if header.endianness:
            raise UnsupportedError("the checkpoint is from a big-endian machine.")

    @property
    def names(self) -> list[str]:
        return [key.decode() for key in self._entries if not key.startswith(b"\0")]

    def objects(self) -> Sequence[Any]:
        """Those of Python that were saved, starting with the one that leads to all others."""
        if OBJECTS.encode() not in self._entries:
            raise UnsupportedError(
                "the checkpoint is from TensorFlow 1's Saver, which does not record whose each variable is. "
                "Load the model's SavedModel or frozen graph, or save its weights with model.save_weights."
            )
        return list(parse("TrackedObjects", self.read(OBJECTS).item()).nodes)

    def read(self, name: str, part: str = "") -> Array:
        """`part` is as a saver gives it: the shape, and each axis's start and length, as in "9 4 0,5:-"."""
        if (key := name.encode()) not in self._entries:
            raise damaged(f"its checkpoint has no {name!r}")
        entry = parse("BundleEntry", self._entries[key])
        whole = self._joined(name, entry) if entry.slices else self._array(name, entry)
        if not part:
            return whole
        ranges = [(0, -1) if x == "-" else tuple(map(int, x.split(","))) for x in part.split()[-1].split(":")]
        return whole[_key(ranges)].copy()

    def _joined(self, name: str, entry: Any) -> Array:
        """A partitioned variable has an entry for each part."""
        parts = []
        for part in entry.slices:
            ranges = [(x.start, x.length if x.HasField("length") else -1) for x in part.extent]
            numbers = b"".join(_ordered(number) for pair in ranges for number in pair)
            key = b"\0%s\0\1\1%c%s" % (name.encode(), len(ranges), numbers)
            parts.append((_key(ranges), self._array(name, parse("BundleEntry", self._entries[key]))))
        if sum(array.size for _, array in parts) != math.prod(shape := fixed_shape(entry.shape)):
            raise damaged(f"the parts of {name!r} do not fill it")
        whole = np.zeros(shape, parts[0][1].dtype)
        for place, array in parts:
            whole[place] = array
        return whole

    def _array(self, name: str, entry: Any) -> Array:
        shard = self._file_named(f"{self._prefix}.data-{entry.shard_id:05}-of-{self._shards:05}")
        self._bytes_read += entry.size  # entries may overlap
        FILE_BYTES.check(self._bytes_read, "the checkpoint's arrays have")
        with shard.open() as stream:
            if min(entry.offset, entry.size) < 0 or entry.offset + entry.size > stream.seek(0, io.SEEK_END):
                check_not_a_stand_in(shard.start(), shard.label)
                raise damaged(f"its checkpoint ends before {name!r} does")
            stream.seek(entry.offset)
            content = stream.read(entry.size)
        shape, dtype = fixed_shape(entry.shape), stored_dtype(entry.dtype)
        array, summed = (
            _strings(content, math.prod(shape))
            if dtype == STRING
            else (np.frombuffer(content, dtype), content)
        )
        if masked_checksum(summed) != entry.crc32c:
            raise damaged(f"{name!r} in its checkpoint does not match its checksum")
        return from_stored(array.reshape(shape), entry.dtype)


def _key(ranges: Any) -> tuple[slice, ...]:
    return tuple(slice(start, None if length < 0 else start + length) for start, length in ranges)


def _ordered(number: int) -> bytes:
    """So that bytes sort as the numbers do: a one for each byte, in front of its two's complement."""
    count = (max(number, ~number).bit_length() + 7) // 7
    return (number % (1 << 8 * count) ^ ((1 << count) - 1) << 7 * count).to_bytes(count)


def _strings(content: bytes, count: int) -> tuple[Array, bytes]:
    """Their lengths, a checksum of those, and their bytes. What is summed has each length in 32 bits."""
    stream = io.BytesIO(content)
    lengths = [varint(stream) for _ in range(count)]
    summed = np.array(lengths, "<u4").tobytes() + content[stream.tell() :]
    stream.read(4)
    return np.fromiter(map(stream.read, lengths), STRING, count), summed
