"""The usual parts of `tf.strings`, for a custom `standardize` or `split`, which is given one `str`."""

import re
import string
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from kernlet.ops.strings.patterns import replacer
from kernlet.support.errors import UnsupportedError

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_WORD = re.compile(r"\S+", re.ASCII)
_replacer = lru_cache(replacer)


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise UnsupportedError(
            "tf.strings is implemented only for a TextVectorization's standardize and split."
        )
    return value


def lower(input: Any, encoding: str = "", name: str | None = None) -> str:
    if encoding:
        raise UnsupportedError(f"tf.strings.lower with encoding={encoding!r} is not implemented.")
    return _text(input).translate(_ASCII_LOWER)


def strip(input: Any, name: str | None = None) -> str:
    return _text(input).strip(string.whitespace)


def regex_replace(
    input: Any, pattern: str, rewrite: str, replace_global: bool = True, name: str | None = None
) -> str:
    replaced = _replacer(pattern.encode(), rewrite.encode(), everywhere=replace_global)
    return replaced(_text(input).encode(errors="surrogateescape")).decode(errors="surrogateescape")


def split(input: Any, sep: str | None = None, name: str | None = None) -> list[str]:
    return _text(input).split(sep) if sep else _WORD.findall(_text(input))


STRING_FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"tensorflow.strings.{function.__name__}": function for function in (lower, strip, regex_replace, split)
}
