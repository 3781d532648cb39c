"""Entries of the disk cache that are too large to read: they are mapped, so processes share their pages.

One is a checksum, the length of a JSON header, the header, and then blocks that each start on a cache line.
"""

import hashlib
import json
import mmap
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from kernlet.support.cache import KEPT_SHARE, appearing_whole, entry_path, note_growth, note_use, size_limit
from kernlet.support.checksums import checksum
from kernlet.support.threads import in_parallel

PART = "models"
LINE_BYTES = 64
PREFIX_BYTES = 40  # the checksum and the length
SMALLEST_MAPPED = 2**20  # a mapping keeps a file open, which a smaller one is not worth
PIECE_BYTES = 4 * 2**20  # that one thread checks

_MAPPINGS: WeakValueDictionary[Any, np.ndarray[Any, Any]] = WeakValueDictionary()


class Mapped(NamedTuple):
    """Its blocks stay as they are, whatever becomes of the entry."""

    header: Any
    blocks: list[np.ndarray[Any, Any]]  # read-only bytes
    checksums: list[list[int]]

    def is_intact(self, numbers: Iterable[int]) -> bool:
        """Of these blocks. The others are not read."""
        numbers = list(numbers)
        return _checksums([self.blocks[x] for x in numbers]) == [self.checksums[x] for x in numbers]


def write_mapped(key: str, header: Any, blocks: Sequence[Any]) -> bool:
    """Whether it could be. A block is any contiguous buffer."""
    views, path = [np.frombuffer(block, np.uint8) for block in blocks], entry_path(key, PART)
    if (size := sum(view.size for view in views)) >= size_limit() * KEPT_SHARE:
        return False
    with suppress(OSError):
        with appearing_whole(path) as partial, partial.open("wb") as stream:
            text = json.dumps([header, [view.size for view in views], _checksums(views)]).encode()
            stream.write(hashlib.sha256(path.name.encode() + text).digest() + len(text).to_bytes(8) + text)
            for view in views:
                stream.writelines((bytes(-stream.tell() % LINE_BYTES), view.data))
        note_growth(size)
        return True
    return False


def open_mapped(key: str) -> Mapped | None:
    path = entry_path(key, PART)
    with suppress(OSError), path.open("rb") as stream:
        prefix, size = stream.read(PREFIX_BYTES), stream.seek(0, 2)
        stream.seek(PREFIX_BYTES)
        text = stream.read(min(int.from_bytes(prefix[-8:]), size))
        if hashlib.sha256(path.name.encode() + text).digest() != prefix[:-8]:
            return None
        if size < SMALLEST_MAPPED:
            room = np.empty(size + LINE_BYTES, np.uint8)
            whole = room[-room.ctypes.data % LINE_BYTES :][:size]
            stream.seek(0)
            stream.readinto(whole.data)
            whole.flags.writeable = False
        else:
            whole = _mapping(stream)
        (header, sizes, checksums), end, blocks = json.loads(text), PREFIX_BYTES + len(text), []
        for count in sizes:
            start = end + -end % LINE_BYTES
            blocks.append(whole[start : start + count])
            end = start + count
        if end == size:
            note_use(path)
            return Mapped(header, blocks, checksums)
    return None


def _mapping(stream: BinaryIO) -> np.ndarray[Any, Any]:
    status = os.fstat(stream.fileno())
    if (whole := _MAPPINGS.get(key := (stream.name, status.st_ino, status.st_size))) is None:
        _MAPPINGS[key] = whole = np.frombuffer(
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ), np.uint8
        )
    return whole


def _checksums(blocks: Sequence[np.ndarray[Any, Any]]) -> list[list[int]]:
    """Against damage alone: whoever can write the cache can run code anyway."""
    pieces = [
        [x[start : start + PIECE_BYTES].data for start in range(0, x.size, PIECE_BYTES)] for x in blocks
    ]
    flat = [piece for each in pieces for piece in each]
    found = iter(in_parallel(checksum, flat) if sum(map(len, flat)) > PIECE_BYTES else map(checksum, flat))
    return [[next(found) for _ in each] for each in pieces]
