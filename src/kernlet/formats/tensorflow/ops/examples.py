"""Ops that parse Examples and SequenceExamples. For a scalar, the results have no batch axis."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor, known
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.features import Column, parsed
from kernlet.formats.tensorflow.host import check_strings, groups, of_arrays, repeated, untraceable
from kernlet.formats.tensorflow.registry import op
from kernlet.formats.tensorflow.rows import lengths_of, nested_indices, splits_of
from kernlet.graph.core import STRING, Array, DType
from kernlet.support.errors import InputError

Types = Sequence[DType]
Shapes = Sequence[tuple[Any, ...]]  # a first extent of None is as many as the examples have


class Wanted(NamedTuple):
    """The features to give, with their names and what they are to become."""

    sparse: list[tuple[str, DType]]
    dense: list[tuple[str, tuple[Any, ...]]]
    ragged: list[tuple[str, DType, DType]]


def _names(*keys: Tensor | Array) -> list[str]:
    return [name.decode() for x in keys for name in (known(x) if isinstance(x, Tensor) else x).flat]


def _zipped(*lists: Sequence[Any]) -> list[Any]:
    return list(zip(*lists, strict=True))


def _by_part(tensors: Sequence[Sequence[Array]]) -> list[Array]:
    """The ops give the first part of each sparse or ragged tensor, then the second of each, and so on."""
    return [part for parts in zip(*tensors, strict=True) for part in parts]


def _sparse(column: Column, levels: Sequence[Array], is_batch: bool) -> list[Array]:
    indices, shape = nested_indices([*levels, column.lengths])
    first = int(not is_batch)
    return [indices[:, first:], column.values, shape[first:]]


def _features(
    examples: list[Any], batch: Sequence[int], wanted: Wanted, defaults: Sequence[Array]
) -> list[Array]:
    maps = [example.features.feature for example in examples]

    def column(name: str, dtype: DType) -> Column:
        return Column.of(name, [features.get(name) for features in maps], dtype)

    def dense(name: str, shape: tuple[Any, ...], default: Array) -> Array:
        found = column(name, default.dtype)
        rows = found.padded(shape[1:], default) if None in shape else found.fixed(shape, default)
        return rows.reshape((*batch, *rows.shape[1:]))

    def ragged(name: str, dtype: DType, of_splits: DType) -> list[Array]:
        found = column(name, dtype)
        return [found.values, splits_of(found.lengths, of_splits)]

    return [
        *_by_part([_sparse(column(*x), [], bool(batch)) for x in wanted.sparse]),
        *(dense(*x, default) for x, default in zip(wanted.dense, defaults, strict=True)),
        *_by_part([ragged(*x) for x in wanted.ragged]),
    ]


def _check_serialized(serialized: Tensor | Array) -> None:
    check_strings(serialized)
    if serialized.ndim > 1:
        raise InputError(f"it takes a vector of serialized examples, got shape {serialized.shape}.")


def _parse(serialized: Tensor, wanted: Wanted, defaults: Sequence[Tensor]) -> list[Tensor]:
    """If all features have fixed shapes, it is a host step, and what follows is compiled."""
    _check_serialized(serialized)

    def compute(texts: Array, *given: Array) -> list[Array]:
        return _features(parsed(texts, "Example"), texts.shape, wanted, given)

    if wanted.sparse or wanted.ragged or any(None in shape for _, shape in wanted.dense):
        return of_arrays(compute)(serialized, *defaults)
    types = [((*serialized.shape, *shape), x.dtype) for (_, shape), x in _zipped(wanted.dense, defaults)]
    return on_host("ParseExample", compute, [serialized, *defaults], types)


def _outputs(prefix: str, sparse: int, dense: int, ragged: int) -> list[str]:
    names = repeated(
        sparse_indices=sparse,
        sparse_values=sparse,
        sparse_shapes=sparse,
        dense_values=dense,
        ragged_values=ragged,
        ragged_row_splits=ragged,
    )
    return [prefix + name for name in names]


def _counts(attributes: Mapping[str, Any], prefix: str = "") -> list[int]:
    lists = "sparse_types", "dense_shapes", "ragged_value_types"
    return [len(attributes.get(prefix + name) or ()) for name in lists]


def _example_outputs(attributes: Mapping[str, Any]) -> list[str]:
    return _outputs("", *_counts(attributes))


@op("ParseExampleV2", outputs=_example_outputs, ignores=["num_sparse"])
@untraceable
def parse_example(
    serialized: Tensor,
    names: Tensor,
    sparse_keys: Tensor,
    dense_keys: Tensor,
    ragged_keys: Tensor,
    *defaults: Tensor,
    sparse_types: Types,
    dense_shapes: Shapes,
    ragged_value_types: Types,
    ragged_split_types: Types,
) -> list[Tensor]:
    wanted = Wanted(
        _zipped(_names(sparse_keys), sparse_types),
        _zipped(_names(dense_keys), dense_shapes),
        _zipped(_names(ragged_keys), ragged_value_types, ragged_split_types),
    )
    return _parse(serialized, wanted, defaults)


@op("ParseExample", outputs=_example_outputs, ignores=["Nsparse", "Ndense"])
@untraceable
def parse_example_v1(
    serialized: Tensor, names: Tensor, *inputs: Tensor, sparse_types: Types, dense_shapes: Shapes
) -> list[Tensor]:
    sparse_keys, dense_keys, defaults = groups(inputs, len(sparse_types), len(dense_shapes))
    wanted = Wanted(
        _zipped(_names(*sparse_keys), sparse_types), _zipped(_names(*dense_keys), dense_shapes), []
    )
    return _parse(serialized, wanted, defaults)


@op("ParseSingleExample", outputs=_example_outputs, ignores=["num_sparse"])
@untraceable
def parse_single_example(
    serialized: Tensor,
    *defaults: Tensor,
    sparse_keys: Sequence[str],
    dense_keys: Sequence[str],
    sparse_types: Types,
    dense_shapes: Shapes,
) -> list[Tensor]:
    wanted = Wanted(_zipped(sparse_keys, sparse_types), _zipped(dense_keys, dense_shapes), [])
    return _parse(serialized, wanted, defaults)


def _feature_lists(
    examples: list[Any], batch: Sequence[int], wanted: Wanted, dense: Sequence[tuple[DType, bool]]
) -> list[Array]:
    """`dense` has the dtype of each that is, and whether an example may lack it."""
    maps = [example.feature_lists.feature_list for example in examples]

    def steps(name: str, dtype: DType) -> tuple[Column, list[Array]]:
        rows = [lists[name].feature if name in lists else () for lists in maps]
        return Column.of(name, [feature for row in rows for feature in row], dtype), [lengths_of(rows)]

    def padded(name: str, shape: tuple[int, ...], dtype: DType, is_optional: bool) -> list[Array]:
        if not is_optional and not all(name in lists for lists in maps):
            raise InputError(f"the feature list {name!r} is required, but an example lacks it.")
        column, (counts,) = steps(name, dtype)
        column.fixed(shape, np.empty(0, dtype))  # which checks each step
        whole = column._replace(lengths=counts * int(np.prod(shape)))
        rows = whole.padded(shape, np.array(b"" if dtype == STRING else 0, dtype))
        return [rows.reshape((*batch, *rows.shape[1:])), counts.reshape(batch)]

    def ragged(name: str, dtype: DType, of_splits: DType) -> list[Array]:
        column, (counts,) = steps(name, dtype)
        return [column.values, splits_of(counts, of_splits), splits_of(column.lengths, of_splits)]

    return [
        *_by_part([_sparse(*steps(*x), bool(batch)) for x in wanted.sparse]),
        *_by_part([padded(*x, *more) for x, more in zip(wanted.dense, dense, strict=True)]),
        *_by_part([ragged(*x) for x in wanted.ragged]),
    ]


def _sequence_outputs(attributes: Mapping[str, Any]) -> list[str]:
    sparse, dense, ragged = _counts(attributes, "feature_list_")
    return [
        *_outputs("context_", *_counts(attributes, "context_")),
        *_outputs("feature_list_", sparse, dense, 0),
        *repeated(
            feature_list_dense_lengths=dense,
            feature_list_ragged_values=ragged,
            feature_list_ragged_outer_splits=ragged,
            feature_list_ragged_inner_splits=ragged,
        ),
    ]


@op(
    "ParseSequenceExampleV2",
    outputs=_sequence_outputs,
    ignores=["Ncontext_sparse", "Nfeature_list_sparse", "Nfeature_list_dense"],
)
@of_arrays
def parse_sequence_example(
    serialized: Array,
    names: Array,
    *inputs: Array,
    context_sparse_types: Types = (),
    context_dense_shapes: Shapes = (),
    context_ragged_value_types: Types = (),
    context_ragged_split_types: Types = (),
    feature_list_sparse_types: Types = (),
    feature_list_dense_types: Types = (),
    feature_list_dense_shapes: Shapes = (),
    feature_list_ragged_value_types: Types = (),
    feature_list_ragged_split_types: Types = (),
) -> list[Array]:
    _check_serialized(serialized)
    keys, (are_optional,), defaults = groups(inputs, 6, 1)
    listed = list(map(_names, keys))
    context = Wanted(
        _zipped(listed[0], context_sparse_types),
        _zipped(listed[1], context_dense_shapes),
        _zipped(listed[2], context_ragged_value_types, context_ragged_split_types),
    )
    lists = Wanted(
        _zipped(listed[3], feature_list_sparse_types),
        _zipped(listed[4], feature_list_dense_shapes),
        _zipped(listed[5], feature_list_ragged_value_types, feature_list_ragged_split_types),
    )
    examples, dense = (
        parsed(serialized, "SequenceExample"),
        _zipped(feature_list_dense_types, are_optional.tolist()),
    )
    return [
        *_features(examples, serialized.shape, context, defaults),
        *_feature_lists(examples, serialized.shape, lists, dense),
    ]
