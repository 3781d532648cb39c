"""Ops on the rows of a tensor that have the same number: its *segments*, or its partitions."""

from collections.abc import Callable
from functools import partial

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.engine.tracing import on_host
from kernlet.formats.limits import NODES
from kernlet.formats.tensorflow.arguments import integer
from kernlet.formats.tensorflow.host import check_places, groups, untraceable
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT32, STRING, Array, DType
from kernlet.ops import math
from kernlet.ops.creation import ones
from kernlet.ops.indexing import gather, segment_sum
from kernlet.ops.shapes import concat, lookup, reshape
from kernlet.support.errors import InputError
from kernlet.support.resources import check_memory

Reduction = Callable[[Tensor, Tensor, int], Tensor]  # of the rows, their ids, and the number of segments


def _sizes(x: Tensor, ids: Tensor, count: int) -> Tensor:
    """At least 1, so that an empty segment's mean is 0."""
    sizes = math.maximum(segment_sum(ones(ids.shape, x.dtype), ids, count), 1)
    return reshape(sizes, (count, *[1] * (x.ndim - 1)))


def _mean(x: Tensor, ids: Tensor, count: int) -> Tensor:
    sums, sizes = segment_sum(x, ids, count), _sizes(x, ids, count)
    return sums / sizes if x.dtype.kind in "fc" else math.truncate_divide(sums, sizes)


def _sum_over_root(x: Tensor, ids: Tensor, count: int) -> Tensor:
    return segment_sum(x, ids, count) / math.sqrt(_sizes(x, ids, count))


def _identity(combine: np.ufunc, dtype: DType) -> float:
    if combine is np.multiply:
        return 1
    limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    return limits.min if combine is np.maximum else limits.max


def _combined(combine: np.ufunc, x: Tensor, ids: Tensor, count: int, *, empty: int | None = None) -> Tensor:
    """An empty segment gives `empty`, or else the identity. Rows with a negative id are left out."""
    if x.shape[: ids.ndim] != ids.shape:
        raise InputError(f"segment ids of shape {ids.shape} do not fit shape {x.shape}.")
    count = int(count)

    @np.errstate(all="ignore")
    def compute(rows: Array, numbers: Array) -> list[Array]:
        rows, numbers = rows[numbers >= 0], numbers[numbers >= 0]
        check_places(numbers, count, "segment ids")
        check_memory(count * rows.itemsize * int(np.prod(rows.shape[1:])), "a result for each segment")
        start = _identity(combine, rows.dtype) if empty is None else empty
        result = np.full((count, *rows.shape[1:]), start, rows.dtype)
        if empty is not None:
            result[numbers] = rows
        combine.at(result, numbers, rows)
        return [result]

    shape = (count, *x.shape[ids.ndim :])
    return on_host(f"{combine.__name__} of segments", compute, [x, ids], [(shape, x.dtype)])[0]


def _count(ids: Tensor, given: Tensor | None) -> int:
    """Unless it is given, there are as many segments as the last id says."""
    if given is not None:
        return integer(given)
    numbers = known(ids)
    if (np.diff(numbers, prepend=0) < 0).any():
        raise InputError(f"its segment ids must be in order, from 0 up, got {numbers}.")
    return int(numbers.max(initial=-1)) + 1


def _of_all(reduction: Reduction) -> Callable[..., Tensor]:
    return untraceable(lambda x, ids, count=None: reduction(x, ids, _count(ids, count)))


def _of_chosen(reduction: Reduction) -> Callable[..., Tensor]:
    return untraceable(lambda x, rows, ids, count=None: reduction(gather(x, rows), ids, _count(ids, count)))


op("SegmentSum")(_of_all(segment_sum))
op("SegmentMean")(_of_all(_mean))
op("SegmentMax")(_of_all(partial(_combined, np.maximum, empty=0)))
op("SegmentMin")(_of_all(partial(_combined, np.minimum, empty=0)))
op("UnsortedSegmentMax")(_of_all(partial(_combined, np.maximum)))
op("UnsortedSegmentMin")(_of_all(partial(_combined, np.minimum)))
op("SegmentProd", "UnsortedSegmentProd")(_of_all(partial(_combined, np.multiply)))

for _name, _reduction in {"Sum": segment_sum, "Mean": _mean, "SqrtN": _sum_over_root}.items():
    _names = f"SparseSegment{_name}", f"SparseSegment{_name}WithNumSegments"
    op(*_names, ignores=["sparse_gradient"])(_of_chosen(_reduction))


def _as_rows(x: Tensor, numbers: Array) -> Tensor:
    """One for each of the numbers."""
    if x.shape[: numbers.ndim] != numbers.shape:
        raise InputError(f"indices of shape {numbers.shape} do not fit shape {x.shape}.")
    return reshape(x, (numbers.size, *x.shape[numbers.ndim :]))


@op("DynamicPartition")
@untraceable
def partition(x: Tensor, partitions: Tensor, *, num_partitions: int) -> list[Tensor]:
    check_places(numbers := known(partitions), num_partitions, "its partitions")
    NODES.check(num_partitions, "with one for each partition, the graph has")
    rows = _as_rows(x, numbers)
    return [
        lookup(rows, asarray(np.flatnonzero(numbers == number), INT32)) for number in range(num_partitions)
    ]


@op("DynamicStitch", "ParallelDynamicStitch")
@untraceable
def stitch(*inputs: Tensor) -> Tensor:
    """The last row for a place wins. A place that none is for gets zeros."""
    indices, parts = groups(inputs, len(inputs) // 2)
    numbers = list(map(known, indices))
    rows, places = list(map(_as_rows, parts, numbers)), np.concatenate([x.ravel() for x in numbers])
    check_places(places, count := int(places.max(initial=-1)) + 1, "its indices")
    check_memory(4 * count, "DynamicStitch")
    sources = np.full(count, len(places), INT32)
    sources[places] = np.arange(len(places))
    blank = np.full((1, *rows[0].shape[1:]), b"" if parts[0].dtype == STRING else 0, parts[0].dtype)
    return lookup(concat([*rows, asarray(blank)]), asarray(sources))
