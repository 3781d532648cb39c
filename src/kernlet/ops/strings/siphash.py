"""SipHash-2-4, which is TensorFlow's strong hash."""

from struct import iter_unpack, unpack

from kernlet.ops.strings.words import WORD

_START = unpack(">4Q", b"somepseudorandomlygeneratedbytes")


def siphash(key: tuple[int, int], text: bytes) -> int:
    a, b, c, d = (start ^ half & WORD for start, half in zip(_START, key * 2, strict=True))
    padded = text + bytes(7 - len(text) % 8) + bytes([len(text) % 256])
    for (word,) in iter_unpack("<Q", padded):
        a, b, c, d = _rounds(2, a, b, c, d ^ word)
        a ^= word
    a, b, c, d = _rounds(4, a, b, c ^ 0xFF, d)
    return a ^ b ^ c ^ d


def _rounds(count: int, a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    """The rotations are written out, as a call for each would double the time."""
    for _ in range(count):
        a, c = (a + b) & WORD, (c + d) & WORD
        b, d = (b << 13 | b >> 51) & WORD ^ a, (d << 16 | d >> 48) & WORD ^ c
        a, c = ((a << 32 | a >> 32) + d) & WORD, (c + b) & WORD
        b, d = (b << 17 | b >> 47) & WORD ^ c, (d << 21 | d >> 43) & WORD ^ a
        c = (c << 32 | c >> 32) & WORD
    return a, b, c, d
