"""TextVectorization. One host step takes each text all the way to numbers."""

import string
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from kernlet.engine.context import Trace, changed
from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.custom import CustomFunctionError
from kernlet.formats.damage import damaged
from kernlet.formats.keras.layers.categories import check_strings, string_lookup
from kernlet.formats.keras.layers.encoding import LookupMode
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.vocabulary import read_vocabulary
from kernlet.formats.widths import ruler_for
from kernlet.graph.core import BOOL, FLOAT32, INT32, INT64, STRING, Array
from kernlet.ops.creation import zeros
from kernlet.ops.math import astype
from kernlet.ops.shapes import expand_dims
from kernlet.ops.strings import tokens
from kernlet.ops.strings.mapping import map_elements, map_rows
from kernlet.ops.strings.table import TokenTable
from kernlet.ops.strings.tokenizer import Tokenizer
from kernlet.support.errors import InputError, UnsupportedError

LABEL = "TextVectorization"
UNKNOWN_TOKEN = b"[UNK]"

# TensorFlow lowers only ASCII's letters, and Keras strips only its punctuation.
_LOWER = bytes(range(256)).lower()
_PUNCTUATION = string.punctuation.encode()
STANDARDIZERS: dict[str | None, Callable[[bytes], bytes]] = {
    None: bytes,
    "lower": bytes.lower,
    "strip_punctuation": methodcaller("translate", None, _PUNCTUATION),
    "lower_and_strip_punctuation": methodcaller("translate", _LOWER, _PUNCTUATION),
}
SPLITTERS: dict[str, Callable[[bytes], list[bytes]]] = {
    "whitespace": bytes.split,
    "character": tokens.characters,
}


@layer(
    LABEL,
    ignores=["has_input_vocabulary", "dtype"],
    only={"sparse": False, "ragged": False},
    functions={"standardize": [*STANDARDIZERS], "split": [None, *SPLITTERS]},
    autocast=False,
    vocabulary_dtype=STRING,
    takes_strings=lambda settings: True,
)
def text_vectorization(
    x: Tensor,
    *,
    version: KerasVersion,
    standardize: Any,
    split: Any,
    ngrams: int | Sequence[int] | None = None,
    output_mode: LookupMode = "int",
    output_sequence_length: int | None = None,
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    vocabulary: Any = None,
    vocabulary_size: int | None = None,
    idf_weights: Any = None,
    encoding: str | None = None,
) -> Tensor:
    """Without a split, the strings along the last axis are the tokens."""
    check_strings(x)
    clean = partial(_custom_standardize, standardize) if callable(standardize) else STANDARDIZERS[standardize]
    widths = range(1, ngrams + 1) if isinstance(ngrams, int) else ngrams
    if widths is not None and not (
        len(widths) and widths[0] > 0 and (isinstance(ngrams, int) or min(widths) > 0)
    ):
        raise damaged(f"a TextVectorization has ngrams={ngrams}")
    if split is None and widths is None and output_sequence_length is None:
        return string_lookup(
            map_elements(LABEL, clean, [x], STRING),
            version=version,
            vocabulary=vocabulary,
            vocabulary_size=vocabulary_size,
            idf_weights=idf_weights,
            encoding=encoding,
            mask_token="",
            output_mode=output_mode,
            max_tokens=max_tokens,
            pad_to_max_tokens=pad_to_max_tokens,
        )
    if split is not None and x.ndim < 2:
        x = expand_dims(x, -1)
    elif split is not None and x.shape[-1] != 1:
        raise InputError(f"it splits texts, so its input's last axis must have extent 1, got {x.shape}.")
    cut = partial(_custom_split, split) if callable(split) else SPLITTERS.get(split)
    tokenizer = Tokenizer(clean, cut, widths, cleans_bytewise=not callable(standardize))

    specials = [b"", UNKNOWN_TOKEN] if output_mode == "int" else [UNKNOWN_TOKEN]
    known = read_vocabulary(vocabulary, specials, vocabulary_size, encoding)
    if output_mode == "int":
        width: int | Tensor
        if output_sequence_length is not None:
            width = output_sequence_length
        elif split is None:
            width = zeros((sum(max(x.shape[-1] - size + 1, 0) for size in widths or ()),), dtype=BOOL)
        else:
            width = ruler_for(x, tokenizer.most_tokens)
        sequences = partial(_sequences, tokenizer, TokenTable(known.ids | {b"": 0}, unknown=1))
        return astype(map_rows(LABEL, sequences, x, width, INT32), INT64)

    if output_mode == "one_hot" or x.ndim > 2:
        raise UnsupportedError(
            f"Keras gives a ragged result in {output_mode} mode for an input of shape {x.shape}."
        )
    depth = known.depth(max_tokens if pad_to_max_tokens else None)
    bags = partial(_bags, tokenizer, TokenTable(known.ids | {b"": -1}, unknown=0), output_mode == "multi_hot")
    counts = map_rows(LABEL, bags, x, depth, BOOL if output_mode == "multi_hot" else INT32)
    if output_mode == "tf_idf":
        return astype(counts, FLOAT32) * asarray(known.weights(idf_weights, depth))
    return astype(counts, INT64 if version.lookup_encodes_in_int64 else FLOAT32)


def _sequences(tokenizer: Tokenizer, table: TokenTable, rows: Array, width: int) -> Array:
    result = rest = np.zeros((len(rows), width), INT32)
    for ids, counts in tokenizer.ids(rows, table, width):
        rest[: len(counts)][np.arange(width) < counts[:, None]] = ids
        rest = rest[len(counts) :]
    return result


def _bags(tokenizer: Tokenizer, table: TokenTable, is_binary: bool, rows: Array, depth: int) -> Array:
    result = rest = np.zeros(len(rows) * depth, BOOL if is_binary else INT32)
    for ids, counts in tokenizer.ids(rows, table):
        places = (np.repeat(np.arange(len(counts)) * depth, counts) + ids)[ids >= 0]
        if is_binary:
            rest[places] = True
        else:
            np.add.at(rest, places, np.int32(1))
        rest = rest[len(counts) * depth :]
    return result


def _custom_standardize(function: Callable[[str], Any], text: bytes) -> bytes:
    return _encoded("standardize", _call("standardize", function, text), "a str")


def _custom_split(function: Callable[[str], Any], text: bytes) -> list[bytes]:
    if not isinstance(result := _call("split", function, text), list | tuple):
        raise CustomFunctionError(
            f"your split function must return a list of str, got {type(result).__name__}."
        )
    return [_encoded("split", token, "a list of str") for token in result]


def _call(setting: str, function: Callable[[str], Any], text: bytes) -> Any:
    """Bytes that are not UTF-8 pass through as lone surrogates."""
    try:
        with changed(trace=Trace()):  # which a function from the user's source expects
            return function(text.decode(errors="surrogateescape"))
    except Exception as problem:
        raise CustomFunctionError(
            f"your {setting} function, which is given one str, raised {type(problem).__name__}: {problem}"
        ) from problem


def _encoded(setting: str, text: Any, wanted: str) -> bytes:
    if not isinstance(text, str | bytes):
        raise CustomFunctionError(f"your {setting} function must return {wanted}, got {type(text).__name__}.")
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")
