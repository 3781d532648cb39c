"""Ops that make categories for feature columns: of ranges of numbers, and of each combination of others."""

import math
from collections.abc import Callable, Sequence
from functools import cache, reduce
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.tensorflow.host import check_places, groups, of_arrays
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.rows import as_lists, as_sparse, lengths_of, splits_of, values_of
from kernlet.graph.core import FLOAT32, INT64, STRING, Array, DType
from kernlet.ops import reductions
from kernlet.ops.math import promote
from kernlet.ops.shapes import reshape
from kernlet.ops.strings.farmhash import fingerprint, joined_fingerprint
from kernlet.ops.strings.hashing import hasher
from kernlet.ops.strings.words import WORD
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

Rows: TypeAlias = list[list[Any]]  # of one feature, the values that each sample has

SPARSE_OUTPUTS = ["output_indices", "output_values", "output_shape"]
SEPARATOR = b"_X_"
MOST_BUCKETS = 2**63 - 1


@op("Bucketize")
def bucketize(x: Tensor, *, boundaries: Sequence[float]) -> Tensor:
    """The boundaries are few, so that comparing with all is quicker than a search."""
    values, edges = promote(x[..., None], asarray(np.array(boundaries, FLOAT32)))
    return reductions.sum(~(values < edges), -1)


@op("BoostedTreesBucketize", ignores=["num_features"])
def bucketize_by_quantiles(*inputs: Tensor) -> list[Tensor]:
    """Of older TF Transform. A value's bucket is the first boundary that is not below it, or the last."""
    pairs = zip(*groups(inputs, len(inputs) // 2), strict=True)
    return [reductions.sum(edges[:-1] < reshape(x, (x.size, 1)), -1) for x, edges in pairs]


def _sparse_rows(indices: Array, values: Array, shape: Array) -> Rows:
    check_places(indices[:, 0], count := int(shape[0]), "its rows")
    check_memory(64 * count, "a sparse tensor's rows")
    return as_lists(values, splits_of(np.bincount(indices[:, 0], minlength=count)))


def _features(inputs: Sequence[Array], sparse_count: int) -> tuple[list[Rows], list[Rows]]:
    """The sparse ones and the dense ones."""
    indices, values, shapes, dense = groups(inputs, *[sparse_count] * 3)
    return list(map(_sparse_rows, indices, values, shapes)), [x.tolist() for x in dense]


def _mapped(function: Callable[[Any], Any], features: Sequence[Rows]) -> list[Rows]:
    function = cache(function)
    return [[list(map(function, row)) for row in rows] for rows in features]


def _crossed(join: Callable[[Sequence[Any]], Any], features: Sequence[Rows]) -> Rows:
    if len(counts := set(map(len, features))) > 1:
        raise InputError(f"its features must have one batch size, got {sorted(counts)}.")
    samples = list(zip(*features, strict=True))
    check_memory(64 * sum(math.prod(map(len, sample)) for sample in samples), "a cross of features")
    return [list(map(join, product(*sample))) for sample in samples]


def _as_texts(features: Sequence[Rows], separator: bytes = SEPARATOR) -> Rows:
    return _crossed(separator.join, _mapped(lambda x: x if isinstance(x, bytes) else b"%d" % x, features))


def _as_buckets(hashes: Sequence[Rows], count: int, *key: int) -> Rows:
    return _crossed(
        lambda words: reduce(joined_fingerprint, (*key, *words)) % (count or MOST_BUCKETS), hashes
    )


def _word(value: bytes | int) -> int:
    return fingerprint(value) if isinstance(value, bytes) else value & WORD


def _cross(features: Sequence[Rows], is_hashed: bool, count: int, key: int) -> tuple[Rows, DType]:
    if is_hashed:
        return _as_buckets(_mapped(_word, features), count, key & WORD), INT64
    return _as_texts(features), STRING


@op(
    "SparseCross",
    outputs=SPARSE_OUTPUTS,
    ignores=["sparse_types", "dense_types", "out_type", "internal_type"],
)
@of_arrays
def sparse_cross(*inputs: Array, N: int, hashed_output: bool, num_buckets: int, hash_key: int) -> list[Array]:
    sparse, dense = _features(inputs, N)
    return as_sparse(*_cross(sparse + dense, hashed_output, num_buckets, hash_key))


@op("SparseCrossV2", outputs=SPARSE_OUTPUTS, ignores=["sparse_types", "dense_types"])
@of_arrays
def sparse_cross_texts(*inputs: Array, N: int) -> list[Array]:
    sparse, dense = _features(inputs[:-1], N)
    return as_sparse(_as_texts(sparse + dense, inputs[-1].item()), STRING)


@op("SparseCrossHashed", outputs=SPARSE_OUTPUTS, ignores=["sparse_types", "dense_types"])
@of_arrays
def sparse_cross_hashed(*inputs: Array, N: int) -> list[Array]:
    """TensorFlow hashes an integer's low four bytes, but its fast hash takes a dense one as it is."""
    *tensors, count, is_strong, salt = inputs
    sparse, dense = _features(tensors, N)
    of_bytes = hasher(salt.tolist() if is_strong else None)

    def hashed(value: bytes | int) -> int:
        return of_bytes(value if isinstance(value, bytes) else (value % 2**32).to_bytes(4, "little"))

    hashes = _mapped(hashed, sparse) + _mapped(hashed if is_strong else _word, dense)
    return as_sparse(_as_buckets(hashes, int(count)), INT64)


@op(
    "RaggedCross",
    outputs=["output_values", "output_row_splits"],
    ignores=[
        *("Nsparse", "ragged_values_types", "ragged_splits_types"),
        *("sparse_values_types", "dense_types", "out_values_type"),
    ],
)
@of_arrays
def ragged_cross(
    *inputs: Array,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_row_splits_type: DType,
) -> list[Array]:
    """`input_order` has a letter for each feature: R for ragged, S for sparse and D for dense."""
    values, splits, others = groups(inputs, *[input_order.count("R")] * 2)
    sparse, dense = _features(others, input_order.count("S"))
    sources = {"R": map(as_lists, values, splits), "S": iter(sparse), "D": iter(dense)}
    rows, dtype = _cross([next(sources[kind]) for kind in input_order], hashed_output, num_buckets, hash_key)
    return [values_of(rows, dtype), splits_of(lengths_of(rows), out_row_splits_type)]
