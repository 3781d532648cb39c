"""LevelDB's sorted table, which is the index of a TensorFlow checkpoint."""

import io
import struct
from collections.abc import Iterator

from kernlet.formats.damage import damaged
from kernlet.formats.limits import EXPANSION

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
FOOTER_BYTES = 48


def masked_checksum(content: bytes | memoryview) -> int:
    """CRC-32C, rotated and shifted."""
    import google_crc32c

    crc: int = google_crc32c.value(content)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32


def varint(stream: io.BytesIO) -> int:
    value = 0
    for shift in range(0, 64, 7):
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
    raise damaged("a number is too long")


def read_table(content: bytes) -> dict[bytes, bytes]:
    if not content.endswith(MAGIC):
        raise damaged("its checkpoint's index does not end as it must")
    footer = io.BytesIO(content[-FOOTER_BYTES:])
    varint(footer), varint(footer)  # the place of the metadata, of which there is none
    table, size, end = {}, 0, 0
    for _, handle in _entries(_block(content, *_span(footer))):
        earlier_end, (start, end) = end, _span(io.BytesIO(handle))
        if start < earlier_end:
            raise damaged("the blocks of its checkpoint's index overlap")
        for key, value in _entries(_block(content, start, end)):
            table[key], size = value, size + len(key) + len(value) + 1
            EXPANSION.check(size / len(content), "its checkpoint's index takes")
    return table


def _span(handle: io.BytesIO) -> tuple[int, int]:
    return (start := varint(handle)), start + varint(handle)


def _block(content: bytes, start: int, end: int) -> bytes:
    if struct.unpack_from("<I", content, end + 1) != (masked_checksum(content[start : end + 1]),):
        raise damaged("its checkpoint's index does not match its checksum")
    return _unsnappied(content[start:end]) if content[end] else content[start:end]


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key starts with a part of the one before. The block ends in places to restart at."""
    end, stream, key = len(block) - 4 * (int.from_bytes(block[-4:], "little") + 1), io.BytesIO(block), b""
    while stream.tell() < end:
        shared, own, length = varint(stream), varint(stream), varint(stream)
        yield (key := key[:shared] + stream.read(own)), stream.read(length)


def _unsnappied(content: bytes) -> bytes:
    """Only TensorFlow 0.12 and 1.0 compressed their indexes."""
    stream, result = io.BytesIO(content), bytearray()
    varint(stream)
    while tag := stream.read(1):
        length, kind = divmod(tag[0], 4)
        if kind == 0:
            result += stream.read(
                (length if length < 60 else int.from_bytes(stream.read(length - 59), "little")) + 1
            )
            continue
        back = int.from_bytes(stream.read(1 << (kind - 1)), "little") + (length >> 3 << 8) * (kind == 1)
        length = length % 8 + 4 if kind == 1 else length + 1
        result += (
            (result[-back:][:length] * length)[:length] if back <= length else result[-back : length - back]
        )
    return bytes(result)
