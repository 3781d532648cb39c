"""Ops that combine the elements along axes, or in groups."""

from collections.abc import Callable

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.tensorflow.arguments import integer, integers
from kernlet.formats.tensorflow.registry import op
from kernlet.graph.core import INT64, DType
from kernlet.ops import indexing, math, reductions
from kernlet.ops.creation import ones, zeros
from kernlet.ops.reductions import accumulate
from kernlet.ops.shapes import reshape


def _wrapped(result: Tensor, x: Tensor) -> Tensor:
    """Small integers are added in 32 bits, but TensorFlow keeps their dtype."""
    return math.cast(result, x.dtype) if x.dtype.kind == result.dtype.kind else result


def _reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, axes, *, keep_dims=False: _wrapped(function(x, integers(axes), keepdims=keep_dims), x)


op("Sum")(_reduction(reductions.sum))
op("Prod")(_reduction(reductions.prod))
op("Max")(_reduction(reductions.max))
op("Min")(_reduction(reductions.min))
op("All")(_reduction(reductions.all))
op("Any")(_reduction(reductions.any))


@op("Mean")
def mean(x: Tensor, axes: Tensor, *, keep_dims: bool = False) -> Tensor:
    """The mean of integers is rounded toward zero, as in TensorFlow. TF.js gives a float."""
    if x.dtype.kind in "fc":
        return reductions.mean(x, integers(axes), keepdims=keep_dims)
    total = reductions.sum(x, integers(axes), keepdims=keep_dims)
    return math.astype(math.truncate_divide(total, asarray(x.size // max(total.size, 1))), x.dtype)


@op("ArgMax")
def argmax(x: Tensor, axis: Tensor, *, output_type: DType = INT64) -> Tensor:
    return math.cast(reductions.argmax(_ordered(x, -np.inf), integer(axis)), output_type)


@op("ArgMin")
def argmin(x: Tensor, axis: Tensor, *, output_type: DType = INT64) -> Tensor:
    return math.cast(reductions.argmin(_ordered(x, np.inf), integer(axis)), output_type)


def _ordered(x: Tensor, worst: float) -> Tensor:
    """A NaN is never chosen over a number."""
    return math.where(math.isnan(x), worst, x) if x.dtype.kind == "f" else math.promote(x, 0)[0]


@op("Cumsum")
def cumsum(x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    sums = accumulate(reductions.cumulative_sum, x, integer(axis), exclusive=exclusive, reverse=reverse)
    return _wrapped(sums, x)


@op("Cumprod")
def cumprod(x: Tensor, axis: Tensor, *, exclusive: bool = False, reverse: bool = False) -> Tensor:
    products = accumulate(reductions.cumulative_prod, x, integer(axis), exclusive=exclusive, reverse=reverse)
    return _wrapped(products, x)


@op("L2Loss")
def l2_loss(x: Tensor) -> Tensor:
    return reductions.sum(math.square(x)) / 2


@op("UnsortedSegmentSum")
def unsorted_segment_sum(x: Tensor, segments: Tensor, count: Tensor) -> Tensor:
    return indexing.segment_sum(x, segments, integer(count))


@op("Bincount")
def bincount(x: Tensor, size: Tensor, weights: Tensor) -> Tensor:
    return dense_bincount(reshape(x, (x.size,)), size, weights)


@op("DenseBincount")
def dense_bincount(x: Tensor, size: Tensor, weights: Tensor, *, binary_output: bool = False) -> Tensor:
    if binary_output:
        return math.minimum(dense_bincount(x, size, ones(x.shape, weights.dtype)), 1)
    x = x if x.ndim else x[None]
    x = x | indexing.gather(zeros((1,), x.dtype), math.minimum(x, 0))  # a negative value is an error
    amounts = reshape(weights, x.shape) if weights.size else ones(x.shape, weights.dtype)
    return indexing.bincount(x, integer(size), amounts)
