"""Regular expressions, by RE2 as in TensorFlow. It never backtracks, so a file's pattern is safe to run."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from kernlet.support.errors import InputError

_PIECE = re.compile(rb"\\(\d)|\\(\\)|([^\\]+)")  # of a replacement: a group, a backslash, or plain text


def compile_pattern(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as problem:
        raise InputError(f"RE2 cannot read the pattern {pattern!r}: {problem}.") from None


def replacer(pattern: bytes, rewrite: bytes, *, everywhere: bool = True) -> Callable[[bytes], bytes]:
    """RE2's Replace and GlobalReplace. Its package has only Python's `sub`, whose escapes are others."""
    compiled, pieces, end = compile_pattern(pattern), list[bytes | int](), 0
    while piece := _PIECE.match(rewrite, end):  # RE2 stops at any other escape
        pieces.append(int(piece[1]) if piece[1] else piece[2] or piece[3])
        end = piece.end()
    lacks_group = any(isinstance(piece, int) and piece > compiled.groups for piece in pieces)
    if lacks_group or (end < len(rewrite) and not everywhere):
        return bytes

    def replaced(text: bytes) -> bytes:
        parts: list[bytes] = []
        copied = position = 0
        while position <= len(text) and (found := compiled.search(text, position)):
            start, stop = found.span()
            if parts and stop == copied:  # an empty match does not count right after another match
                position += _character_size(text, position)
                continue
            parts.append(text[copied:start])
            parts += [piece if isinstance(piece, bytes) else found[piece] or b"" for piece in pieces]
            copied = position = stop
            if not everywhere:
                break
        return b"".join(parts) + text[copied:]

    return replaced


def _character_size(text: bytes, start: int) -> int:
    """1 for a byte that starts none, and at the end. RE2 takes a surrogate for a character."""
    for size in range(1, 5):
        with suppress(UnicodeDecodeError):
            text[start : start + size].decode(errors="surrogatepass")
            return size
    return 1
