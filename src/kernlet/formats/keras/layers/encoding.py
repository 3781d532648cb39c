"""Layers that turn numbers into categories, and categories into vectors."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.integers import as_ids
from kernlet.formats.keras.registry import Weights, layer, refuse
from kernlet.formats.keras.structure import DTYPES, dtype_name
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.vocabulary import idf_vector
from kernlet.graph.core import FLOAT32, INT32, INT64, Array, DType
from kernlet.ops import math, reductions
from kernlet.ops.creation import one_hot, zeros
from kernlet.ops.indexing import gather
from kernlet.ops.shapes import lookup
from kernlet.ops.sorting import searchsorted
from kernlet.ops.strings.hashing import hasher
from kernlet.ops.strings.mapping import map_elements
from kernlet.support.errors import UnsupportedError

Mode: TypeAlias = Literal["int", "one_hot", "multi_hot", "count", "binary"]  # "binary" became "multi_hot"
LookupMode: TypeAlias = Literal["int", "one_hot", "multi_hot", "count", "tf_idf"]
DENSE = {"sparse": False}


def held_as(dtype: Any) -> DType:
    return DTYPES.get(dtype_name(dtype), FLOAT32)


def encode(ids: Tensor, mode: Mode, depth: int, dtype: DType, shares: Tensor | None = None) -> Tensor:
    if mode == "int":
        return ids
    if mode == "one_hot":
        return one_hot(ids[..., 0] if ids.ndim > 1 and ids.shape[-1] == 1 else ids, depth, dtype=dtype)
    marks = one_hot(ids, depth)
    if shares is not None:
        marks = marks * math.inexact(shares)[..., None]
    combine = reductions.sum if mode == "count" else reductions.max
    return math.astype(combine(marks, min(ids.ndim - 1, 1)), dtype)


def _checked(ids: Tensor, depth: int) -> Tensor:
    """The same ids, but one that is out of range is an error."""
    return ids | gather(zeros((depth,), ids.dtype), ids)


@layer("CategoryEncoding", only=DENSE, autocast=False)
def category_encoding(
    x: Tensor,
    count_weights: Tensor | None = None,
    *,
    version: KerasVersion,
    num_tokens: int,
    output_mode: Mode,
    dtype: Any = None,
) -> Tensor:
    """An id that is out of range is an error, or counts for nothing."""
    ids = as_ids(x)
    if version.category_encoding_checks_ids:
        ids = _checked(ids, num_tokens)
    return encode(ids, output_mode, num_tokens, held_as(dtype), count_weights)


def quantiles(summary: Array, bins: int) -> Array:
    """Keras 2 saves values with their weights, and finds the boundaries again when it loads them."""
    values, shares = summary
    if len(values) >= bins:
        totals = shares.cumsum()
        values = np.interp(1 / bins + np.arange(0, 1, 1 / bins), totals / totals[-1], values)
    return np.asarray(values[:-1])


@layer(
    "Discretization",
    weights=lambda settings: ["summary"] if settings.get("bin_boundaries") is None else [],
    ignores=["epsilon"],
    only=DENSE,
)
def discretization(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    bin_boundaries: Sequence[float] | None,
    num_bins: int = 1,
    output_mode: Mode = "int",
    dtype: Any = None,
) -> Tensor:
    given = quantiles(weights.array("summary"), num_bins) if bin_boundaries is None else bin_boundaries
    ids = searchsorted(asarray(given, FLOAT32), math.inexact(x), side="right")
    ids = math.astype(ids, INT64) if version.discretization_gives_int64 else ids
    return encode(ids, output_mode, len(given) + 1, held_as(dtype))


def _tokens(vocabulary: Any, special: list[int | None]) -> Array:
    """The vocabulary, without the special tokens that it may start with."""
    if not isinstance(vocabulary, list | np.ndarray):
        raise UnsupportedError(
            "its vocabulary was adapted, or is in a file of its own. "
            "Save the model as .keras, or rebuild the layer with vocabulary=layer.get_vocabulary()."
        )
    start = len(special) if list(vocabulary[: len(special)]) == special else 0
    return np.array(vocabulary[start:], INT64)


def _hashed_digits(x: Tensor, salt: int | Sequence[int] | None, bins: int) -> Tensor:
    hashed = hasher(salt)
    return map_elements("IntegerLookup", lambda value: hashed(b"%d" % value) % bins, [x], INT32)


@layer(
    "IntegerLookup",
    ignores=["vocabulary_dtype", "vocabulary_size", "has_input_vocabulary"],
    only=DENSE,
    autocast=False,
    vocabulary_dtype=INT64,
)
def integer_lookup(
    x: Tensor,
    *,
    version: KerasVersion,
    vocabulary: Any = None,
    idf_weights: Any = None,
    num_oov_indices: int = 1,
    oov_method: Literal["floormod", "farmhash"] = "floormod",
    salt: int | Sequence[int] | None = None,
    mask_token: int | None = None,
    oov_token: int = -1,
    invert: bool = False,
    output_mode: Literal[Mode, "tf_idf"] = "int",
    max_tokens: int = 0,
    pad_to_max_tokens: bool = False,
    dtype: Any = None,
) -> Tensor:
    """Ids go first to the mask token (in "int" mode), then to unknown tokens, then to the vocabulary."""
    x = math.astype(x, INT64)
    mask_ids = int(mask_token is not None and output_mode == "int")
    start = mask_ids + num_oov_indices
    tokens = _tokens(vocabulary, [*[mask_token] * mask_ids, *[oov_token] * num_oov_indices])
    last = len(tokens) - 1
    if invert:
        listed = lookup(asarray(tokens), math.astype(math.clip(x, start, start + last), INT32) - start)
        found = math.where((x >= start) & (x <= start + last), listed, oov_token)
        return found if mask_token is None else math.where(x == 0, mask_token, found)

    order = np.argsort(tokens).astype(INT32)
    ordered = asarray(tokens[order])
    place = math.minimum(searchsorted(ordered, x), last)
    unknown: Tensor | int
    if oov_method == "farmhash" and num_oov_indices > 1:
        unknown = mask_ids + _hashed_digits(x, salt, num_oov_indices)
    else:
        unknown = mask_ids + math.astype(x % num_oov_indices, INT32) if num_oov_indices else -1
    ids = math.where(lookup(ordered, place) == x, lookup(asarray(order + start), place), unknown)
    if mask_token is not None:
        ids = math.where(x == mask_token, 0, ids)
    if not num_oov_indices:
        ids = _checked(ids, start + len(tokens))
    if mask_token is not None and not mask_ids:
        ids = math.where(x == mask_token, -1, ids)  # counts for nothing
    depth = max_tokens if pad_to_max_tokens else start + len(tokens)
    if output_mode == "tf_idf":
        size = start + len(tokens)
        weights = idf_vector(idf_weights, size, size - len(vocabulary), depth)
        return encode(ids, "count", depth, FLOAT32) * asarray(weights)
    held = INT64 if version.lookup_encodes_in_int64 else held_as(dtype)
    return encode(math.astype(ids, INT64), output_mode, depth, held)


refuse("DenseFeatures", because="reads TensorFlow's feature columns")
