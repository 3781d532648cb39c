"""The tokens of a StringLookup or a TextVectorization, and any lookup's weights, wherever Keras put them."""

import codecs
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlet.formats.damage import damaged
from kernlet.graph.core import FLOAT32, Array
from kernlet.support.errors import UnsupportedError

_REBUILD = "Rebuild the layer with vocabulary=layer.get_vocabulary(), and save the model again."


class Vocabulary(NamedTuple):
    entries: list[bytes]  # by id, with the special ones
    start: int  # the first id that is not the mask's, nor for unknown tokens
    listed_specials: bool  # whether the file has those too

    @property
    def ids(self) -> dict[bytes, int]:
        return dict(zip(self.entries[self.start :], range(self.start, len(self.entries)), strict=True))

    def depth(self, padded_to: int | None) -> int:
        if padded_to is not None and padded_to < len(self.entries):
            raise damaged(f"a vocabulary of {len(self.entries)} tokens has max_tokens={padded_to}")
        return padded_to or len(self.entries)

    def weights(self, saved: Any, depth: int) -> Array:
        return idf_vector(saved, len(self.entries), 0 if self.listed_specials else self.start, depth)


def idf_vector(saved: Any, size: int, unlisted: int, depth: int) -> Array:
    """Those of a weights file are whole. A config's lack the first `unlisted`, as its tokens do."""
    if saved is None:
        raise damaged("a layer in tf_idf mode lacks its idf_weights")
    if isinstance(saved, list) and unlisted:
        saved = [*[np.mean(saved)] * unlisted, *saved]
    if np.shape(saved) not in ((depth,), (size,)) or size > depth:
        raise damaged(f"{size} tokens have idf_weights of shape {np.shape(saved)}")
    return np.pad(np.asarray(saved, FLOAT32), (0, depth - len(saved)))


def read_vocabulary(
    saved: Any, specials: Sequence[bytes], size: int | None, encoding: str | None
) -> Vocabulary:
    """`saved` is a list from the config, or the bytes of a vocabulary.txt. `size` counts the specials."""
    match saved:
        case bytes():
            tokens = _lines(saved, size, encoding)
        case list(items) | {"config": {"value": list(items)}}:
            tokens = list(map(as_token, items))
        case _:
            raise UnsupportedError(
                "its vocabulary was adapted, or is in a file of its own. "
                "Save the model as .keras, or rebuild the layer with vocabulary=layer.get_vocabulary()."
            )
    listed_specials = tokens[: len(specials)] == list(specials)
    own = tokens[len(specials) :] if listed_specials else tokens
    if len(set(own)) < len(own):
        raise damaged("a vocabulary has a token twice")
    return Vocabulary([*specials, *own], len(specials), listed_specials)


def as_token(saved: Any) -> bytes:
    match saved:
        case str(text) | {"class_name": "__bytes__", "config": {"value": str(text)}}:
            return text.encode()
        case {"class_name": "__bytes__", "value": str(text)}:  # as an .h5 file has it
            return text.encode()
    raise damaged(f"the token {saved!r} is not a string")


def _lines(content: bytes, size: int | None, encoding: str | None) -> list[bytes]:
    """Keras writes the file in its system's encoding and line ending, and escapes nothing."""
    if not content.isascii() and not (
        _is_utf8(content) and codecs.lookup(encoding or "utf-8").name == "utf-8"
    ):
        raise UnsupportedError(f"its vocabulary.txt is not in UTF-8, so its tokens are in doubt. {_REBUILD}")
    if content.count(b"\n") == content.count(b"\r\n"):
        content = content.replace(b"\r\n", b"\n")
    lines = content.split(b"\n")
    if size is not None and len(lines) == size + 1:
        # The token "\n", as a split into characters has it, reads as two empty lines.
        empty = [place for place, line in enumerate(lines) if place and not line]
        if len(empty) == 2 and empty[1] == empty[0] + 1:
            lines[empty[0] : empty[1] + 1] = [b"\n"]
    if size is not None and len(lines) != size:
        raise UnsupportedError(
            f"its vocabulary.txt has {len(lines)} lines for {size} tokens, as when some hold line breaks. "
            + _REBUILD
        )
    return lines


def _is_utf8(content: bytes) -> bool:
    return content.decode(errors="replace").encode() == content
