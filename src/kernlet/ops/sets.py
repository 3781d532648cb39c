"""Functions whose results' sizes depend on the data. They are host steps, and cannot be inside `jit`."""

from typing import NamedTuple

import numpy as np

from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.graph.core import INT32
from kernlet.support.errors import InputError


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


@operation
def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    if not x.ndim:
        raise InputError("nonzero needs a tensor with at least one axis.")
    return tuple(asarray(indices, INT32) for indices in known(x).nonzero())


@operation
def unique_all(x: Tensor, /) -> UniqueAll:
    """The values are in rising order, and every NaN is one of its own."""
    values, indices, inverse, counts = np.unique(
        known(x), return_index=True, return_inverse=True, return_counts=True, equal_nan=False
    )
    return UniqueAll(
        asarray(values), *(asarray(item, INT32) for item in (indices, inverse.reshape(x.shape), counts))
    )


@operation
def unique_counts(x: Tensor, /) -> UniqueCounts:
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


@operation
def unique_inverse(x: Tensor, /) -> UniqueInverse:
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


@operation
def unique_values(x: Tensor, /) -> Tensor:
    return unique_all(x).values
