"""Layers that look strings up, or hash them, and those from which FeatureSpace builds a model."""

import reprlib
from collections.abc import Sequence
from functools import reduce
from typing import Any, Literal

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.damage import damaged
from kernlet.formats.keras.layers.encoding import DENSE, LookupMode, Mode, encode, held_as
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.vocabulary import as_token, read_vocabulary
from kernlet.graph.core import FLOAT32, INT32, INT64, STRING, DType
from kernlet.ops.math import astype
from kernlet.ops.shapes import concat, squeeze
from kernlet.ops.strings.farmhash import fingerprint, joined_fingerprint
from kernlet.ops.strings.hashing import hasher
from kernlet.ops.strings.mapping import map_elements
from kernlet.support.errors import InputError

_CROSSING_KEY = 0xDECAFCAFFE  # the default of tf.sparse.cross_hashed


def _narrowest(bins: int) -> DType:
    """Some backends have no int64."""
    if bins < 1:
        raise damaged(f"a layer hashes into {bins} bins")
    return INT32 if bins < 2**31 else INT64


def check_strings(x: Tensor) -> None:
    if x.dtype != STRING:
        raise InputError(f"it takes strings, got {x.dtype}.")


@layer(
    "StringLookup",
    ignores=["has_input_vocabulary", "oov_method"],  # which is for integers
    only=DENSE,
    autocast=False,
    vocabulary_dtype=STRING,
    takes_strings=lambda settings: not settings.get("invert"),
)
def string_lookup(
    x: Tensor,
    *,
    version: KerasVersion,
    vocabulary: Any = None,
    vocabulary_size: int | None = None,
    idf_weights: Any = None,
    encoding: str | None = None,
    num_oov_indices: int = 1,
    mask_token: Any = None,
    oov_token: Any = "[UNK]",
    salt: int | Sequence[int] | None = None,
    invert: bool = False,
    output_mode: LookupMode = "int",
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    dtype: Any = None,
) -> Tensor:
    """Ids go first to the mask token (in "int" mode), then to unknown tokens, then to the vocabulary."""
    unknown = as_token("None" if oov_token is None else oov_token)  # as Keras writes it in vocabulary.txt
    masks = [as_token(mask_token)] if mask_token is not None and output_mode == "int" else []
    known = read_vocabulary(vocabulary, masks + [unknown] * num_oov_indices, vocabulary_size, encoding)
    if invert:
        tokens = dict(enumerate(known.entries))
        return map_elements("StringLookup", lambda id_: tokens.get(id_, unknown), [astype(x, INT64)], STRING)

    check_strings(x)
    table, hashed = known.ids, hasher(salt)
    if mask_token is not None:
        table[as_token(mask_token)] = 0 if masks else -1  # which counts for nothing

    def find(token: bytes) -> int:
        if token in table:
            return table[token]
        if not num_oov_indices:
            raise InputError(
                f"{reprlib.repr(token.decode(errors='backslashreplace'))} is not in the vocabulary of a "
                "StringLookup that has no id for unknown tokens (num_oov_indices=0)."
            )
        return len(masks) + (hashed(token) % num_oov_indices if num_oov_indices > 1 else 0)

    ids = map_elements("StringLookup", find, [x], INT32)
    if output_mode == "int":
        return astype(ids, INT64)
    depth = known.depth(max_tokens if pad_to_max_tokens else None)
    if output_mode == "tf_idf":
        return encode(ids, "count", depth, FLOAT32) * asarray(known.weights(idf_weights, depth))
    return encode(ids, output_mode, depth, INT64 if version.lookup_encodes_in_int64 else held_as(dtype))


def _encode_bins(ids: Tensor, mode: Mode, bins: int, dtype: Any) -> Tensor:
    if mode == "int":
        return astype(ids, INT64 if dtype is None else held_as(dtype))
    return encode(ids, mode, bins, held_as(dtype))


@layer("Hashing", only=DENSE, autocast=False)
def hashing(
    x: Tensor,
    *,
    version: KerasVersion,
    num_bins: int,
    mask_value: Any = None,
    salt: int | Sequence[int] | None = None,
    output_mode: Mode = "int",
    dtype: Any = None,
) -> Tensor:
    """A number is hashed as the decimal digits of its whole part. Bin 0 is the mask's, if there is one."""
    hashed, reserved = hasher(salt), int(mask_value is not None and num_bins > 1)
    masked = as_token(mask_value) if reserved and x.dtype == STRING else mask_value
    if reserved and x.dtype.kind == "f":
        masked = float(x.dtype.type(mask_value))

    def find(value: Any) -> int:
        if reserved and value == masked:
            return 0
        if isinstance(value, float) and not abs(value) < 2**63:
            raise InputError(f"Hashing casts floats to int64, which cannot hold {value}.")
        return reserved + hashed(value if isinstance(value, bytes) else b"%d" % value) % (num_bins - reserved)

    if x.dtype.kind == "b":
        raise InputError("it takes strings or numbers, got bool.")
    if output_mode == "one_hot" and x.ndim > 2 and x.shape[-1] == 1 and version.hashing_squeezes_twice:
        x = squeeze(x, -1)
    return _encode_bins(
        map_elements("Hashing", find, [x], _narrowest(num_bins)), output_mode, num_bins, dtype
    )


@layer("HashedCrossing", only=DENSE, autocast=False)
def hashed_crossing(
    inputs: Sequence[Tensor],
    *,
    num_bins: int,
    output_mode: Literal["int", "one_hot"] = "int",
    dtype: Any = None,
) -> Tensor:
    """A string enters by its fingerprint, and an integer as it is."""

    def find(*values: bytes | int) -> int:
        words = (fingerprint(value) if isinstance(value, bytes) else value for value in values)
        return reduce(joined_fingerprint, words, _CROSSING_KEY) % num_bins

    shape = inputs[0].shape
    if shape[1:] not in ((), (1,)) or any(x.shape != shape or x.dtype.kind not in "iuO" for x in inputs):
        given = ", ".join(f"{x.dtype} {x.shape}" for x in inputs)
        raise InputError(f"it takes one integer or string for each sample from each input, got {given}.")
    ids = map_elements("HashedCrossing", find, inputs, _narrowest(num_bins))
    return _encode_bins(ids, output_mode, num_bins, dtype)


@layer("TFDConcat")
def feature_concat(inputs: Sequence[Tensor], *, axis: int) -> Tensor:
    return concat(list(inputs), axis=axis)


@layer("TFDIdentity")
def feature_identity(x: Tensor) -> Tensor:
    return x
