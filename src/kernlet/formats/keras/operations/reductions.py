"""Operations that combine, accumulate or order the elements along axes."""

from collections.abc import Callable
from math import inf, prod
from typing import Literal

from kernlet.errors import UnsupportedError
from kernlet.formats.keras.operations.calling import along, as_float, as_number, cast, operation
from kernlet.formats.tfjs.ops import reduction as graph_ops
from kernlet.tensor import math, nn, reductions, shapes, sorting
from kernlet.tensor.core import Tensor, asarray, known, normalize_axis
from kernlet.tensor.indexing import segment_sum, take_along_axis
from kernlet.tensor.math import isnan
from kernlet.tensor.shapes import Axes, expand_dims, permute_dims, reshape, slice_along

Reduction = Callable[..., Tensor]
Direction = Literal["ASCENDING", "DESCENDING"]


def _of(prepare: Callable[[Tensor], Tensor], function: Reduction) -> Reduction:
    return lambda x, axis, keepdims: function(prepare(x), axis, keepdims=keepdims)


def _without_nan(function: Reduction, neutral: float) -> Reduction:
    return _of(lambda x: math.where(isnan(x), neutral, x) if x.dtype.kind == "f" else as_number(x), function)


def _nan_mean(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    count = reductions.count_nonzero(~isnan(x), axis, keepdims=keepdims)
    return _without_nan(reductions.sum, 0)(as_float(x), axis, keepdims) / as_float(count)


def _nan_extreme(function: Reduction, neutral: float) -> Reduction:
    def reduce(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
        result = _without_nan(function, neutral)(x, axis, keepdims)
        undefined = reductions.all(isnan(x), axis, keepdims=keepdims)
        return math.where(undefined, float("nan"), result) if x.dtype.kind == "f" else result

    return reduce


def _median(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    axes = sorted(shapes.axes_of(axis, x.ndim))
    others = [item for item in range(x.ndim) if item not in axes]
    count = prod(x.shape[item] for item in axes)
    rows = reshape(permute_dims(x, others + axes), (*(x.shape[item] for item in others), count))
    ordered = sorting.sort(rows)
    middle = reductions.mean(ordered[..., (count - 1) // 2 : count // 2 + 1], -1)
    result = math.where(isnan(ordered[..., -1]), ordered[..., -1], middle)
    return expand_dims(result, axes) if keepdims else result


def _range(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return reductions.max(x, axis, keepdims=keepdims) - reductions.min(x, axis, keepdims=keepdims)


def _mean_in_own_dtype(x: Tensor, axis: Axes, keepdims: bool) -> Tensor:
    return graph_ops.mean(x, asarray(sorted(shapes.axes_of(axis, x.ndim)), "int32"), keep_dims=keepdims)


def _reduction(function: Reduction, *kinds: str) -> None:
    def saved(x: Tensor, *, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Tensor:
        return function(cast(x, dtype), axis, keepdims=keepdims)

    def called(x: Tensor, axis: Axes = None, keepdims: bool = False, keep_dims: bool = False) -> Tensor:
        return function(x, axis, keepdims=bool(keepdims or keep_dims))

    for kind in kinds:
        operation(kind)(called if kind.startswith("tf.") else saved)


_reduction(_of(as_number, reductions.sum), "ops.Sum", "tf.math.reduce_sum")
_reduction(_of(as_number, reductions.prod), "ops.Prod", "tf.math.reduce_prod")
_reduction(_of(as_float, reductions.mean), "ops.Mean")
_reduction(_mean_in_own_dtype, "tf.math.reduce_mean")
_reduction(reductions.max, "tf.math.reduce_max")
_reduction(reductions.min, "tf.math.reduce_min")
_reduction(_of(lambda x: math.astype(x, bool), reductions.all), "ops.All", "tf.math.reduce_all")
_reduction(_of(lambda x: math.astype(x, bool), reductions.any), "ops.Any", "tf.math.reduce_any")
_reduction(_of(as_float, reductions.var), "ops.Var", "tf.math.reduce_variance")
_reduction(_of(as_float, reductions.std), "ops.Std", "tf.math.reduce_std")
_reduction(_of(as_float, reductions.logsumexp), "ops.Logsumexp", "tf.math.reduce_logsumexp")
_reduction(_of(as_float, _median), "ops.Median")
_reduction(reductions.vector_norm, "tf.math.reduce_euclidean_norm")
_reduction(reductions.count_nonzero, "ops.CountNonzero")
_reduction(_range, "ops.Ptp")
_reduction(_without_nan(reductions.sum, 0), "ops.Nansum")
_reduction(_without_nan(reductions.prod, 1), "ops.Nanprod")
_reduction(_nan_mean, "ops.Nanmean")
_reduction(_nan_extreme(reductions.max, -inf), "ops.Nanmax")
_reduction(_nan_extreme(reductions.min, inf), "ops.Nanmin")


def _extreme(function: Reduction, of_two: Callable[[Tensor, Tensor], Tensor], *kinds: str) -> None:
    @operation(*kinds)
    def extreme(
        x: Tensor, *, axis: Axes = None, keepdims: bool = False, initial: Tensor | None = None
    ) -> Tensor:
        result = function(as_number(x), axis, keepdims=keepdims)
        return math.astype(result if initial is None else of_two(*math.promote(result, initial)), x.dtype)


_extreme(reductions.max, math.maximum, "ops.Max", "ops.Amax")
_extreme(reductions.min, math.minimum, "ops.Min", "ops.Amin")


def _position(function: Callable[[Tensor, int], Tensor], saved_as: str, called_as: str) -> None:
    @operation(saved_as)
    def saved(x: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        result = function(*along(as_number(x), axis))
        return expand_dims(result, range(x.ndim) if axis is None else axis) if keepdims else result

    @operation(called_as, unused=["output_type"])
    def called(x: Tensor, axis: int | None = None) -> Tensor:
        return function(as_number(x), axis or 0)


_position(reductions.argmax, "ops.Argmax", "tf.math.argmax")
_position(reductions.argmin, "ops.Argmin", "tf.math.argmin")


def _cumulative(function: Callable[[Tensor, int], Tensor], saved_as: str, called_as: str) -> None:
    @operation(saved_as)
    def saved(x: Tensor, *, axis: int | None = None, dtype: str | None = None) -> Tensor:
        return function(*along(as_number(cast(x, dtype)), axis))

    @operation(called_as)
    def called(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
        return reductions.accumulate(function, x, axis, exclusive=exclusive, reverse=reverse)


_cumulative(reductions.cumulative_sum, "ops.Cumsum", "tf.math.cumsum")
_cumulative(reductions.cumulative_prod, "ops.Cumprod", "tf.math.cumprod")


@operation("tf.math.count_nonzero")
def count_nonzero(x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Tensor:
    return cast(reductions.count_nonzero(x, axis, keepdims=keepdims), dtype)


@operation("ops.Average")
def average(x: Tensor, weights: Tensor | None = None, *, axis: Axes = None) -> Tensor:
    if weights is None:
        return reductions.mean(as_float(x), axis)
    if weights.ndim != x.ndim:
        weights = expand_dims(
            weights, [item for item in range(x.ndim) if item not in shapes.axes_of(axis, x.ndim)]
        )
    return reductions.sum(as_float(x) * as_float(weights), axis) / reductions.sum(as_float(weights), axis)


@operation("ops.Moments", unused=["synchronized"])
def moments(x: Tensor, *, axes: Axes, keepdims: bool = False) -> list[Tensor]:
    return [reductions.mean(x, axes, keepdims=keepdims), reductions.var(x, axes, keepdims=keepdims)]


@operation("tf.nn.moments", "tf.compat.v1.nn.moments", unused=["shift"])
def moments_call(x: Tensor, axes: Axes, keepdims: bool = False, keep_dims: bool = False) -> list[Tensor]:
    return moments(x, axes=axes, keepdims=keepdims or keep_dims)


@operation("ops.Norm")
def norm(x: Tensor, *, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Of vectors, and of matrices where that needs no singular values."""
    x, axes = as_float(x), range(x.ndim) if axis is None else [axis] if isinstance(axis, int) else axis
    if ord in (None, "fro", "euclidean"):
        return reductions.vector_norm(x, axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str | None):
        return reductions.vector_norm(x, axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or isinstance(ord, str | None) or abs(ord) not in (1, inf):
        raise UnsupportedError(f"a norm of order {ord!r} over axes {list(axes)} is not implemented.")
    sums = reductions.sum(abs(x), axes[abs(ord) == inf], keepdims=True)
    return (reductions.max if ord > 0 else reductions.min)(sums, axes, keepdims=keepdims)


@operation("tf.norm", "tf.compat.v1.norm")
def norm_call(x: Tensor, ord: float | str = "euclidean", axis: Axes = None, keepdims: bool = False) -> Tensor:
    if axis is None:  # the whole tensor is one vector
        return reshape(norm(reshape(x, (x.size,)), ord=ord), [1] * x.ndim if keepdims else [])
    return norm(x, ord=ord, axis=axis, keepdims=keepdims)


@operation("tf.linalg.normalize")
def normalize_call(x: Tensor, ord: float | str = "euclidean", axis: Axes = None) -> list[Tensor]:
    length = norm_call(x, ord, axis, keepdims=True)
    return [x / length, length]


@operation("tf.math.l2_normalize")
def l2_normalize(x: Tensor, axis: Axes = None, epsilon: float = 1e-12, dim: Axes = None) -> Tensor:
    return nn.l2_normalize(x, axis=dim if axis is None else axis, epsilon=epsilon)


@operation("ops.Normalize")
def normalize(x: Tensor, *, axis: Axes = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    length = reductions.vector_norm(as_float(x), axis, keepdims=True, ord=order)
    return as_float(x) / math.maximum(length, 1e-7 if epsilon is None else epsilon)


@operation("tf.clip_by_norm")
def clip_by_norm(t: Tensor, clip_norm: Tensor, axes: Axes = None) -> Tensor:
    limit = as_float(clip_norm)
    return t * limit / math.maximum(reductions.vector_norm(t, axes, keepdims=True), limit)


@operation("ops.Diff")
def diff(a: Tensor, *, n: int = 1, axis: int = -1) -> Tensor:
    for _ in range(min(n, a.shape[normalize_axis(axis, a.ndim)])):
        later, earlier = slice_along(a, axis, 1, None), slice_along(a, axis, 0, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@operation("ops.SegmentSum", unused=["sorted"])
def segment_sum_operation(data: Tensor, segment_ids: Tensor, *, num_segments: int | None = None) -> Tensor:
    count = int(known(segment_ids).max()) + 1 if num_segments is None else num_segments
    return segment_sum(data, segment_ids, count)


@operation("ops.Sort")
def sort(x: Tensor, *, axis: int | None = -1) -> Tensor:
    return sort_call(*along(x, axis))


@operation("tf.sort")
def sort_call(values: Tensor, axis: int = -1, direction: Direction = "ASCENDING") -> Tensor:
    return take_along_axis(values, argsort_call(values, axis, direction), axis=axis)


@operation("ops.Argsort")
def argsort(x: Tensor, *, axis: int | None = -1) -> Tensor:
    return argsort_call(*along(x, axis))


@operation("tf.argsort", unused=["stable"])
def argsort_call(values: Tensor, axis: int = -1, direction: Direction = "ASCENDING") -> Tensor:
    return sorting.argsort(as_number(values), axis, descending=direction == "DESCENDING")


@operation("ops.TopK", unused=["sorted", "is_stable"])
def top_k(x: Tensor, *, k: int) -> list[Tensor]:
    return list(sorting.top_k(x, k))


@operation("tf.math.top_k", unused=["sorted", "index_type"])
def top_k_call(x: Tensor, k: int = 1) -> list[Tensor]:
    return top_k(x, k=k)


@operation("ops.SearchSorted")
def searchsorted(
    sorted_sequence: Tensor, values: Tensor, *, side: Literal["left", "right"] = "left"
) -> Tensor:
    return sorting.searchsorted(sorted_sequence, values, side=side)


@operation("tf.searchsorted", unused=["out_type"])
def searchsorted_call(
    sorted_sequence: Tensor, values: Tensor, side: Literal["left", "right"] = "left"
) -> Tensor:
    return sorting.searchsorted(sorted_sequence, values, side=side)


@operation("ops.Digitize")
def digitize(x: Tensor, bins: Tensor) -> Tensor:
    return sorting.searchsorted(bins, x, side="right")
