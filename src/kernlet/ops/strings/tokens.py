"""Texts cut into tokens, as TensorFlow cuts them. `bytes.split` has its idea of whitespace."""

from collections.abc import Sequence


def characters(text: bytes) -> list[bytes]:
    """What is not UTF-8 becomes U+FFFD."""
    return [character.encode() for character in text.decode(errors="replace")]


def ngrams(tokens: list[bytes], widths: Sequence[int], separator: bytes = b" ") -> list[bytes]:
    """All of the first width, then all of the next."""
    found: list[bytes] = []
    for width in widths:
        if width == 1:
            found += tokens
        elif width <= len(tokens):
            found += map(separator.join, zip(*(tokens[start:] for start in range(width)), strict=False))
    return found
