"""FarmHash's Fingerprint64, which is TensorFlow's fast hash and never changes.

Sums and products are cut to 64 bits only before a shift or a rotation, which alone move bits down.
"""

from struct import unpack_from

from kernlet.ops.strings.words import WORD, rotate_right

_FIRST, _SECOND, _THIRD = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
_BLOCK = 64  # bytes


def fingerprint(text: bytes) -> int:
    size = len(text)
    if size > _BLOCK:
        return _of_blocks(text)
    factor = _THIRD + 2 * size
    if size > 16:
        return _of_up_to_a_block(text, factor)
    if size >= 8:
        head, tail = _word(text, 0) + _THIRD, _word(text, size - 8)
        return _merged(
            rotate_right(tail, 37) * factor + head, (rotate_right(head, 25) + tail) * factor, factor
        )
    if size >= 4:
        head, tail = int.from_bytes(text[:4], "little"), int.from_bytes(text[-4:], "little")
        return _merged(size + (head << 3), tail, factor)
    if size:
        head, tail = text[0] + (text[size // 2] << 8), size + (text[-1] << 2)
        return _mixed(head * _THIRD ^ tail * _FIRST) * _THIRD & WORD
    return _THIRD


def joined_fingerprint(first: int, second: int) -> int:
    """TensorFlow's FingerprintCat64, with which it crosses features."""
    factor = 0xC6A4A7935BD1E995
    return _mixed(_mixed((first ^ factor ^ _mixed(second * factor) * factor) * factor) * factor)


def _word(text: bytes, start: int) -> int:
    return int.from_bytes(text[start : start + 8], "little")


def _mixed(x: int) -> int:
    x &= WORD
    return x ^ x >> 47


def _merged(first: int, second: int, factor: int) -> int:
    return _mixed((second ^ _mixed((first ^ second) * factor)) * factor) * factor & WORD


def _of_up_to_a_block(text: bytes, factor: int) -> int:
    size = len(text)
    is_short = size <= 32
    a, b = _word(text, 0) * (_SECOND if is_short else _THIRD), _word(text, 8)
    c, d = _word(text, size - 8) * factor, _word(text, size - 16) * _THIRD
    partial = rotate_right(a + b, 43) + rotate_right(c, 30) + d
    of_ends = _merged(partial, a + rotate_right(b + _THIRD, 18) + c, factor)
    if is_short:
        return of_ends
    e, f = _word(text, 16) * factor, _word(text, 24)
    g, h = (partial + _word(text, size - 32)) * factor, (of_ends + _word(text, size - 24)) * factor
    return _merged(rotate_right(e + f, 43) + rotate_right(g, 30) + h, e + rotate_right(f + a, 18) + g, factor)


def _of_half_block(words: tuple[int, ...], low: int, high: int) -> tuple[int, int]:
    low += words[0]
    total = low + words[1] + words[2]
    high = rotate_right(high + low + words[3], 21) + rotate_right(total, 44)
    return (total + words[3]) & WORD, (high + low) & WORD


def _of_blocks(text: bytes) -> int:
    """The last block ends with the text, and so may overlap the one before it."""
    size = len(text)
    x, y = _SEED * _THIRD + _word(text, 0), _SEED * _SECOND + 113
    z, v, w = _mixed(y * _THIRD + 113) * _THIRD, (0, 0), (0, 0)
    factor, weight = _SECOND, 1
    for start in (*range(0, size - _BLOCK, _BLOCK), size - _BLOCK):
        if start == size - _BLOCK:
            factor, weight = _SECOND + ((z & 0xFF) << 1), 9
            low = w[0] + (size - 1) % _BLOCK
            v = v[0] + low, v[1]
            w = low + v[0], w[1]
        words = unpack_from("<8Q", text, start)
        x = (rotate_right(x + y + v[0] + words[1], 37) * factor) ^ (w[1] * weight)
        y = rotate_right(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = rotate_right(z + w[0], 33) * factor
        v, w = (
            _of_half_block(words[:4], v[1] * factor, x + w[0]),
            _of_half_block(words[4:], z + w[1], y + words[2]),
        )
        x, z = z, x
    return _merged(
        _merged(v[0], w[0], factor) + _mixed(y) * _FIRST + z, _merged(v[1], w[1], factor) + x, factor
    )
