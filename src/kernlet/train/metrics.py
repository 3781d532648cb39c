"""Metrics. Each adds up a few sums over the batches, and gives its result from those."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.structure import EPSILON
from kernlet.graph.core import FLOAT32, Array
from kernlet.ops import math, nn, reductions
from kernlet.ops.creation import arange, ones_like
from kernlet.ops.indexing import gather
from kernlet.ops.shapes import reshape, stack
from kernlet.ops.sorting import argsort
from kernlet.support.errors import InputError
from kernlet.train import losses
from kernlet.train.losses import Function, classes_of, function_from, like, weighted

__all__ = [
    "AUC", "BinaryAccuracy", "CategoricalAccuracy", "MeanMetricWrapper", "Precision", "Recall",
    "RootMeanSquaredError", "SparseCategoricalAccuracy", "SparseTopKCategoricalAccuracy",
    "TopKCategoricalAccuracy",
]  # fmt: skip


class Tally(NamedTuple):
    sums: Tensor  # a vector, for one batch
    result: Callable[[Array], float]  # from the total of those


def _ratio(above: Any, below: Any) -> Any:
    return np.divide(above, below, out=np.zeros_like(above), where=below != 0)


def _quotient(sums: Array) -> float:
    return float(sums[0] / (sums[1] or 1))


def mean_of(value: Tensor, count: Any) -> Tally:
    count = asarray(count, FLOAT32)
    return Tally(stack([asarray(value, FLOAT32) * count, count]), _quotient)


def binary_accuracy(y_true: Tensor, y_pred: Tensor, threshold: float = 0.5) -> Tensor:
    return reductions.mean(like(y_true, y_pred) == (y_pred > threshold), -1)


def categorical_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return reductions.argmax(like(y_true, y_pred), -1) == reductions.argmax(y_pred, -1)


def sparse_categorical_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return classes_of(y_true, y_pred) == reductions.argmax(y_pred, -1)


def sparse_top_k_categorical_accuracy(y_true: Tensor, y_pred: Tensor, k: int = 5) -> Tensor:
    classes = classes_of(y_true, y_pred)
    own = gather(y_pred, classes, axis=-1, batch_axes=classes.ndim)
    return (reductions.sum(y_pred > own[..., None], -1) < k) & math.isfinite(own)


def top_k_categorical_accuracy(y_true: Tensor, y_pred: Tensor, k: int = 5) -> Tensor:
    return sparse_top_k_categorical_accuracy(reductions.argmax(like(y_true, y_pred), -1), y_pred, k)


def accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """The kind that the shapes suggest."""
    if y_pred.shape[-1] == 1:
        return binary_accuracy(y_true, y_pred)
    is_sparse = y_true.ndim < y_pred.ndim or y_true.shape[-1] == 1
    return (sparse_categorical_accuracy if is_sparse else categorical_accuracy)(y_true, y_pred)


class Metric:
    """It holds only settings."""

    name: str

    def tally(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tally:
        raise NotImplementedError


class MeanMetricWrapper(Metric):
    """The mean of a function that gives one value for each sample, as any loss does."""

    def __init__(self, fn: Any, name: str | None = None, dtype: Any = None, **settings: Any) -> None:
        own = getattr(type(fn), "function", fn)
        self.name = name or getattr(fn, "name", None) or getattr(own, "__name__", "metric")
        self.function = partial(function_from(fn), **settings)

    def tally(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tally:
        values = asarray(self.function(y_true, y_pred), FLOAT32)
        return Tally(
            stack([weighted(x, weights, mask, "sum") for x in (values, ones_like(values))]), _quotient
        )


BinaryAccuracy = partial(MeanMetricWrapper, binary_accuracy)
CategoricalAccuracy = partial(MeanMetricWrapper, categorical_accuracy)
SparseCategoricalAccuracy = partial(MeanMetricWrapper, sparse_categorical_accuracy)


class TopKCategoricalAccuracy(MeanMetricWrapper):
    def __init__(self, k: int = 5, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(top_k_categorical_accuracy, name, k=k)


class SparseTopKCategoricalAccuracy(MeanMetricWrapper):
    def __init__(self, k: int = 5, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(sparse_top_k_categorical_accuracy, name, k=k)


class RootMeanSquaredError(MeanMetricWrapper):
    def __init__(self, name: str = "root_mean_squared_error", dtype: Any = None) -> None:
        super().__init__(losses.mean_squared_error, name)

    def tally(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tally:
        return Tally(super().tally(y_true, y_pred, weights, mask).sums, lambda sums: _quotient(sums) ** 0.5)


def _confusion(y_true: Tensor, y_pred: Tensor, shares: Tensor, thresholds: Any) -> Tensor:
    """For each threshold: the true positives, the false ones, and then all positives and all negatives."""
    positives, negatives = (reshape(math.where(x, shares, 0), (-1, 1)) for x in (y_true != 0, y_true == 0))
    is_above = reshape(y_pred, (-1, 1)) > asarray(np.array(thresholds, FLOAT32))
    counted = (math.where(x, y, 0) for x in (is_above, ones_like(is_above)) for y in (positives, negatives))
    return reshape(stack([reductions.sum(x, 0) for x in counted]), (-1,))


@dataclass
class _AtThreshold(Metric):
    thresholds: float | None = None  # 0.5, unless `top_k` is given
    top_k: int | None = None
    class_id: int | None = None
    name: str = ""
    dtype: Any = None

    def __post_init__(self) -> None:
        self.name = self.name or type(self).__name__.lower()
        if isinstance(self.thresholds, list | tuple):
            raise InputError(f"{type(self).__name__} takes one threshold. List a metric for each.")

    def counts(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tensor:
        y_true, shares = like(y_true, y_pred), weighted(ones_like(y_pred), weights, mask, None)
        if self.top_k is not None:
            is_among = argsort(argsort(-y_pred, -1), -1) < self.top_k
            y_pred = math.where(is_among, y_pred, -np.inf)
        if self.class_id is not None:
            if not 0 <= self.class_id < y_pred.shape[-1]:
                raise InputError(f"class_id is {self.class_id}, but the outputs have shape {y_pred.shape}.")
            shares = math.where(arange(y_pred.shape[-1]) == self.class_id, shares, 0)
        usual = 0.5 if self.top_k is None else -np.inf
        return _confusion(y_true, y_pred, shares, [usual if self.thresholds is None else self.thresholds])


class Precision(_AtThreshold):
    def tally(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tally:
        hits, false_alarms, _, _ = self.counts(y_true, y_pred, weights, mask)
        return Tally(stack([hits, hits + false_alarms]), _quotient)


class Recall(_AtThreshold):
    def tally(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tally:
        hits, _, positives, _ = self.counts(y_true, y_pred, weights, mask)
        return Tally(stack([hits, positives]), _quotient)


@dataclass
class AUC(Metric):
    """The area under a curve, from its points at evenly spaced thresholds."""

    num_thresholds: int = 200
    curve: Literal["ROC", "PR"] = "ROC"
    _: KW_ONLY
    name: str = "auc"
    dtype: Any = None
    from_logits: bool = False

    def __post_init__(self) -> None:
        if self.num_thresholds < 2 or self.curve.upper() not in ("ROC", "PR"):
            raise InputError(f"AUC needs at least two thresholds, and the curve 'ROC' or 'PR'. Got {self!r}.")

    def tally(self, y_true: Tensor, y_pred: Tensor, weights: Tensor | None, mask: Tensor | None) -> Tally:
        thresholds = [-EPSILON, *np.linspace(0, 1, self.num_thresholds)[1:-1], 1 + EPSILON]
        scores = nn.sigmoid(y_pred) if self.from_logits else math.clip(y_pred, 0, 1)
        shares = weighted(ones_like(y_pred), weights, mask, None)
        area = _roc_area if self.curve.upper() == "ROC" else _precision_recall_area
        return Tally(_confusion(like(y_true, y_pred), scores, shares, thresholds), area)


def _roc_area(sums: Array) -> float:
    recall, fallout = _ratio(*sums.reshape(2, 2, -1))
    return float(-np.diff(fallout) @ (recall[1:] + recall[:-1]) / 2)


def _precision_recall_area(sums: Array) -> float:
    """Between two points, hits grow linearly with alarms. Their ratio is integrated exactly."""
    hits, false_alarms, positives, _ = sums.reshape(4, -1)
    alarms = hits + false_alarms
    slope, growth = _ratio(np.diff(hits), np.diff(alarms)), _ratio(alarms[:-1], alarms[1:])
    areas = -np.diff(hits) + (hits[1:] - slope * alarms[1:]) * np.log(np.where(growth > 0, growth, 1))
    return float(_ratio(slope * areas, positives[1:]).sum())


_KINDS = accuracy, binary_accuracy, categorical_accuracy, sparse_categorical_accuracy
_TOP_KINDS = top_k_categorical_accuracy, sparse_top_k_categorical_accuracy
FUNCTIONS: dict[str, Function] = {"acc": accuracy, **{x.__name__: x for x in (*_KINDS, *_TOP_KINDS)}}


def metric_class(name: str) -> Callable[..., Metric] | None:
    """By Keras's name. Each loss's class has a namesake here."""
    for own in __all__:
        if name in (own, re.sub(r"(?<=[a-zK])(?=[A-Z])", "_", own).lower()) and name not in FUNCTIONS:
            return globals()[own]  # type: ignore[no-any-return]
    function = getattr(getattr(losses, name, None), "function", None)
    if function is losses.cosine_similarity:  # which as a loss is negated
        return partial(
            MeanMetricWrapper, lambda *pair, **axis: -function(*pair, **axis), name=function.__name__
        )
    return function and partial(MeanMetricWrapper, function)


def metric_from(given: Any) -> Metric:
    """From a name, which the logs then have, a Metric, a Loss or a function."""
    if not isinstance(given, str):
        return given if isinstance(given, Metric) else MeanMetricWrapper(given)
    if kind := metric_class("CosineSimilarity" if given == "cosine_similarity" else given):
        return kind(name=given)
    return MeanMetricWrapper(FUNCTIONS.get(given, given), given)
