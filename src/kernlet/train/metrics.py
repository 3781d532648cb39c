"""Metrics that are a mean over the samples. Any loss is one too."""

from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.ops import math, reductions
from kernlet.ops.indexing import gather
from kernlet.train.losses import Function, classes_of, function_from, like

TOP = 5


def binary_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return reductions.mean(like(y_true, y_pred) == (y_pred > 0.5), -1)


def categorical_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return reductions.argmax(like(y_true, y_pred), -1) == reductions.argmax(y_pred, -1)


def sparse_categorical_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return classes_of(y_true, y_pred) == reductions.argmax(y_pred, -1)


def sparse_top_k_categorical_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    classes = classes_of(y_true, y_pred)
    own = gather(y_pred, classes, axis=-1, batch_axes=classes.ndim)
    return (reductions.sum(y_pred > own[..., None], -1) < TOP) & math.isfinite(own)


def top_k_categorical_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return sparse_top_k_categorical_accuracy(reductions.argmax(like(y_true, y_pred), -1), y_pred)


def accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """The kind that the shapes suggest."""
    if y_pred.shape[-1] == 1:
        return binary_accuracy(y_true, y_pred)
    is_sparse = y_true.ndim < y_pred.ndim or y_true.shape[-1] == 1
    return (sparse_categorical_accuracy if is_sparse else categorical_accuracy)(y_true, y_pred)


_KINDS = accuracy, binary_accuracy, categorical_accuracy, sparse_categorical_accuracy
_TOP_KINDS = top_k_categorical_accuracy, sparse_top_k_categorical_accuracy
METRICS: dict[str, Function] = {"acc": accuracy, **{x.__name__: x for x in (*_KINDS, *_TOP_KINDS)}}


def metric_from(given: Any) -> tuple[str, Function]:
    """With its name in the logs."""
    if isinstance(given, str):
        return given, METRICS.get(given) or function_from(given)
    function = function_from(given)
    name = getattr(given, "name", None) or getattr(
        getattr(type(given), "function", given), "__name__", "metric"
    )
    return name, function
