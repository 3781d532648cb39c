"""Examples: protocol buffers that give a list of values for each feature's name.

A SequenceExample has those as its context, and for other names a list of such lists, one for each step.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernlet.formats.containers.protobuf import message_classes
from kernlet.formats.tensorflow.rows import coordinates, lengths_of, values_of
from kernlet.graph.core import FLOAT32, INT64, STRING, Array, DType
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

SCHEMA = {
    "Example": {1: "Features features"},
    "SequenceExample": {1: "Features features", 2: "FeatureLists feature_lists"},
    "Features": {1: "map Feature feature"},
    "FeatureLists": {1: "map FeatureList feature_list"},
    "FeatureList": {1: "repeated Feature feature"},
    "Feature": {1: "oneof Bytes bytes_list", 2: "oneof Floats float_list", 3: "oneof Integers int64_list"},
    "Bytes": {1: "repeated bytes value"},
    "Floats": {1: "repeated float value"},
    "Integers": {1: "repeated int64 value"},
}
KINDS = {STRING: "bytes_list", FLOAT32: "float_list", INT64: "int64_list"}


@cache
def _messages() -> Any:
    return message_classes(SCHEMA)


def parsed(serialized: Array, kind: str) -> list[Any]:
    from google.protobuf.message import DecodeError

    parse, found = getattr(_messages(), kind).FromString, []
    for text in serialized.flat:
        try:
            found.append(parse(text))
        except (DecodeError, UnicodeDecodeError):
            raise InputError(f"{text[:60]!r} is not a serialized tf.train.{kind}.") from None
    return found


class Column(NamedTuple):
    """One feature, of each example or of each step."""

    name: str
    values: Array
    lengths: Array
    is_given: Array

    @classmethod
    def of(cls, name: str, features: Sequence[Any], dtype: DType) -> "Column":
        """None stands for a feature that is missing."""
        wanted = KINDS.get(dtype)
        kinds = [None if feature is None else feature.WhichOneof("kind") for feature in features]
        if others := set(kinds) - {wanted, None}:
            raise InputError(f"feature {name!r} must be a {wanted}, got a {others.pop()}.")
        rows = [getattr(x, kind).value if kind else () for x, kind in zip(features, kinds, strict=True)]
        return cls(name, values_of(rows, dtype), lengths_of(rows), np.fromiter(map(bool, kinds), bool))

    def fixed(self, shape: Sequence[int], default: Array) -> Array:
        """A feature whose default is empty is required."""
        size, count = math.prod(shape), len(self.lengths)
        if (wrong := self.lengths[self.is_given & (self.lengths != size)]).size:
            raise InputError(f"feature {self.name!r} must have {size} values, got {wrong[0]}.")
        if self.is_given.all():
            return self.values.reshape(count, *shape)
        if default.size != size:
            raise InputError(
                f"feature {self.name!r} is required, but number {self.is_given.argmin()} lacks it."
            )
        result = np.tile(default.ravel(), (count, 1))
        result[self.is_given] = self.values.reshape(self.is_given.sum(), size)
        return result.reshape(count, *shape)

    def padded(self, shape: Sequence[int], filler: Array) -> Array:
        """Any number of items of that shape, made as many as the most that one has."""
        size, longest = math.prod(shape), int(self.lengths.max(initial=0))
        if (wrong := self.lengths[self.lengths % size != 0]).size:
            raise InputError(f"feature {self.name!r} must have a multiple of {size} values, got {wrong[0]}.")
        check_memory(8 * len(self.lengths) * longest, f"feature {self.name!r}")
        result = np.full((len(self.lengths), longest), filler.reshape(()), self.values.dtype)
        result[coordinates(self.lengths)] = self.values
        return result.reshape(len(self.lengths), longest // size, *shape)
