"""MurmurHash64A with TensorFlow's seed, which is its oldest hash of strings."""

from struct import iter_unpack

from kernlet.ops.strings.words import WORD

_SEED, _FACTOR = 0xDECAFCAFFE, 0xC6A4A7935BD1E995


def murmur(text: bytes) -> int:
    whole = len(text) & ~7
    state = _SEED ^ len(text) * _FACTOR
    for (word,) in iter_unpack("<Q", text[:whole]):
        state = (state ^ _mixed(word * _FACTOR) * _FACTOR) * _FACTOR & WORD
    if tail := text[whole:]:
        state = (state ^ int.from_bytes(tail, "little")) * _FACTOR
    return _mixed(_mixed(state) * _FACTOR)


def _mixed(x: int) -> int:
    x &= WORD
    return x ^ x >> 47
