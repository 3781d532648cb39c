"""Checks the variable-length strings of an HDF5 attribute, which the library trusts.

It fills as many bytes as a string's length says, up to 4 GiB, and an entry of size zero in the heap that
holds the strings keeps it in a loop for ever. Names follow the HDF5 File Format Specification.
"""

import struct
from collections.abc import Iterator
from typing import IO

from kernlet.formats.damage import damaged

ATTRIBUTE, CONTINUATION = 0x0C, 0x10  # types of message
STRING = struct.Struct("<IQI")  # its length, the address of its heap, and its index there
HEAP = struct.Struct("<4s4xQ")  # a signature, and the size with this header
HEAP_ENTRY = struct.Struct("<H6xQ")  # an index, and the size without this header


class StringChecker:
    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size
        self._heaps: dict[int, dict[int, int]] = {}

    def check(self, header: int, attribute: str, count: int) -> None:
        """`header` is the address of the object, whose header the library has accepted."""
        for message in self._attributes(header):
            version, *sizes = struct.unpack_from("<BxHHH", message)  # of the name, the type and the shape
            start = 9 if version == 3 else 8
            if message[start:].partition(b"\0")[0] != attribute.encode():
                continue
            start += sum(map(_padded, sizes) if version == 1 else sizes)
            for position in range(count):
                length, heap, index = STRING.unpack_from(message, start + position * STRING.size)
                if (heap or length) and self._entry_sizes(heap).get(index) != length:
                    raise damaged(f"its attribute {attribute!r} has a string of impossible length")

    def _attributes(self, header: int) -> Iterator[bytes]:
        version, size = struct.unpack("<B7xI", self._read(header, 12))
        blocks = [(header + 16, size)] if version == 1 else []  # later headers have checksums
        while blocks:
            block, start = self._read(*blocks.pop()), 0
            while start + 8 <= len(block):
                kind, size = struct.unpack_from("<HH", block, start)
                message, start = block[start + 8 : start + 8 + size], start + 8 + size
                if kind == CONTINUATION:
                    blocks.append(struct.unpack_from("<QQ", message))
                elif kind == ATTRIBUTE:
                    yield message

    def _entry_sizes(self, heap: int) -> dict[int, int]:
        if heap not in self._heaps:
            _, size = HEAP.unpack(self._read(heap, HEAP.size))
            content, start, sizes = self._read(heap, size), HEAP.size, {}
            while start + HEAP_ENTRY.size <= size:
                index, length = HEAP_ENTRY.unpack_from(content, start)
                # Entry 0 is the free space, whose size counts its header.
                step = HEAP_ENTRY.size + _padded(length) if index else length
                if step < HEAP_ENTRY.size or start + step > size:
                    raise damaged("its heap of strings has an entry of impossible size")
                sizes[index], start = length, start + step
            self._heaps[heap] = sizes
        return self._heaps[heap]

    def _read(self, address: int, size: int) -> bytes:
        if address + size > self._size:
            raise damaged("it refers to bytes past its end")
        self._stream.seek(address)
        return self._stream.read(size)


def _padded(size: int) -> int:
    return (size + 7) // 8 * 8
