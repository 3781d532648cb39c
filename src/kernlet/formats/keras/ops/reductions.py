"""Operations that combine or accumulate the elements along axes."""

from collections.abc import Callable
from math import inf, prod

from kernlet.engine.tensor import Tensor, asarray, known, normalize_axis
from kernlet.formats.keras.integers import refuse_integers
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.ops.arguments import along, as_number, as_real, cast, operation, promote
from kernlet.formats.keras.precision import as_float
from kernlet.formats.tensorflow.ops import reduction as graph_ops
from kernlet.formats.tensorflow.ops.normalization import euclidean_norm
from kernlet.ops import math, reductions, shapes, sorting
from kernlet.ops.indexing import segment_sum
from kernlet.ops.math import isnan
from kernlet.ops.shapes import Axes, expand_dims, permute_dims, reshape, slice_along

Reduction = Callable[..., Tensor]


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


def _in_its_dtype(function: Reduction) -> Reduction:
    """Small integers are not widened first, so they wrap."""
    return lambda x, *axis, **keywords: function(as_number(x), *axis, dtype=as_number(x).dtype, **keywords)


def _as_graph_op(function: Reduction) -> Reduction:
    """TensorFlow's own reductions keep their input's dtype."""
    return lambda x, axis, keepdims: function(
        x, asarray(shapes.axes_of(axis, x.ndim), "int32"), keep_dims=keepdims
    )


def _reduction(function: Reduction, *kinds: str) -> None:
    def saved(x: Tensor, *, axis: Axes = None, keepdims: bool = False, dtype: str | None = None) -> Tensor:
        return function(cast(x, dtype), axis, keepdims=keepdims)

    def called(x: Tensor, axis: Axes = None, keepdims: bool = False, keep_dims: bool = False) -> Tensor:
        return function(x, axis, keepdims=bool(keepdims or keep_dims))

    for kind in kinds:
        operation(kind)(called if kind.startswith("tf.") else saved)


_reduction(_of(as_number, reductions.sum), "ops.Sum")
_reduction(_of(as_number, reductions.prod), "ops.Prod")
_reduction(_in_its_dtype(reductions.sum), "tf.math.reduce_sum")
_reduction(_in_its_dtype(reductions.prod), "tf.math.reduce_prod")
_reduction(_of(as_float, reductions.mean), "ops.Mean")
_reduction(_as_graph_op(graph_ops.mean), "tf.math.reduce_mean")
_reduction(reductions.max, "tf.math.reduce_max")
_reduction(reductions.min, "tf.math.reduce_min")
_reduction(_of(lambda x: math.astype(x, bool), reductions.all), "ops.All", "tf.math.reduce_all")
_reduction(_of(lambda x: math.astype(x, bool), reductions.any), "ops.Any", "tf.math.reduce_any")
_reduction(_of(as_real, reductions.var), "ops.Var", "tf.math.reduce_variance")
_reduction(_of(as_real, reductions.std), "ops.Std", "tf.math.reduce_std")
_reduction(_of(as_float, reductions.logsumexp), "ops.Logsumexp", "tf.math.reduce_logsumexp")
_reduction(_of(as_float, _median), "ops.Median")
_reduction(_as_graph_op(euclidean_norm), "tf.math.reduce_euclidean_norm")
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
        return math.astype(result if initial is None else of_two(*promote(result, initial)), x.dtype)


_extreme(reductions.max, math.maximum, "ops.Max", "ops.Amax")
_extreme(reductions.min, math.minimum, "ops.Min", "ops.Amin")


def _position(function: Callable[[Tensor, int], Tensor], worst: float, saved_as: str, called_as: str) -> None:
    def candidates(x: Tensor) -> Tensor:
        """TensorFlow never chooses a NaN over a number."""
        return math.where(isnan(x), worst, x) if x.dtype.kind == "f" else as_number(x)

    @operation(saved_as)
    def saved(x: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        result = function(*along(candidates(x), axis))
        return expand_dims(result, range(x.ndim) if axis is None else axis) if keepdims else result

    @operation(called_as)
    def called(x: Tensor, axis: int | None = None, output_type: str = "int64") -> Tensor:
        return cast(function(candidates(x), axis or 0), output_type)


_position(reductions.argmax, -inf, "ops.Argmax", "tf.math.argmax")
_position(reductions.argmin, inf, "ops.Argmin", "tf.math.argmin")


def _cumulative(function: Callable[[Tensor, int], Tensor], saved_as: str, called_as: str) -> None:
    @operation(saved_as)
    def saved(x: Tensor, *, axis: int | None = None, dtype: str | None = None) -> Tensor:
        return _in_its_dtype(function)(*along(cast(x, dtype), axis))

    @operation(called_as)
    def called(x: Tensor, axis: int = 0, exclusive: bool = False, reverse: bool = False) -> Tensor:
        return reductions.accumulate(_in_its_dtype(function), x, axis, exclusive=exclusive, reverse=reverse)


_cumulative(reductions.cumulative_sum, "ops.Cumsum", "tf.math.cumsum")
_cumulative(reductions.cumulative_prod, "ops.Cumprod", "tf.math.cumprod")


@operation("tf.math.count_nonzero")
def count_nonzero(x: Tensor, axis: Axes = None, keepdims: bool = False, dtype: str = "int64") -> Tensor:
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
    refuse_integers(x)
    return moments_call(x, axes, keepdims)


@operation("tf.nn.moments", "tf.compat.v1.nn.moments", unused=["shift"])
def moments_call(x: Tensor, axes: Axes, keepdims: bool = False, keep_dims: bool = False) -> list[Tensor]:
    return [of(as_real(x), axes, keepdims=keepdims or keep_dims) for of in (reductions.mean, reductions.var)]


@operation("ops.Diff")
def diff(a: Tensor, *, n: int = 1, axis: int = -1) -> Tensor:
    for _ in range(min(n, a.shape[normalize_axis(axis, a.ndim)])):
        later, earlier = slice_along(a, axis, 1, None), slice_along(a, axis, 0, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a if n else unchanged(a)


@operation("ops.SegmentSum", unused=["sorted"])
def segment_sum_operation(data: Tensor, segment_ids: Tensor, *, num_segments: int | None = None) -> Tensor:
    count = int(known(segment_ids).max()) + 1 if num_segments is None else num_segments
    return segment_sum(data, segment_ids, count)
