"""Losses. A function gives one for each sample, and a class weighs those and takes their mean."""

import difflib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, TypeAlias

from kernlet.engine.dispatch import internal_operation
from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.structure import EPSILON
from kernlet.graph.markers import Custom
from kernlet.graph.nested import Composite
from kernlet.ops import math as m
from kernlet.ops import nn, reductions
from kernlet.ops.creation import ones_like
from kernlet.ops.indexing import gather
from kernlet.ops.shapes import broadcast_to, moveaxis, squeeze
from kernlet.support.errors import InputError

__all__ = [
    "BinaryCrossentropy", "CategoricalCrossentropy", "CategoricalHinge", "CosineSimilarity", "Hinge", "Huber",
    "KLDivergence", "LogCosh", "Loss", "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredError",
    "MeanSquaredLogarithmicError", "Poisson", "SparseCategoricalCrossentropy", "SquaredHinge",
    "binary_crossentropy", "categorical_crossentropy", "categorical_hinge", "cosine_similarity", "hinge",
    "huber", "kl_divergence", "log_cosh", "mean_absolute_error", "mean_absolute_percentage_error",
    "mean_squared_error", "mean_squared_logarithmic_error", "poisson", "sparse_categorical_crossentropy",
    "squared_hinge",
]  # fmt: skip

Function: TypeAlias = Callable[..., Tensor]

REDUCTIONS = "sum_over_batch_size", "mean", "mean_with_sample_weight", "sum", "none", None
SHORT_NAMES = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "msle": "mean_squared_logarithmic_error",
    "bce": "binary_crossentropy",
    "kld": "kl_divergence",
    "kullback_leibler_divergence": "kl_divergence",
    "logcosh": "log_cosh",
}


def like(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Targets may lack or add a last axis of 1. They do not broadcast, which would compare all with all."""
    if y_true.ndim == y_pred.ndim - 1 and y_pred.shape[-1] == 1:
        y_true = y_true[..., None]
    elif y_true.ndim == y_pred.ndim + 1 and y_true.shape[-1] == 1:
        y_true = y_true[..., 0]
    if y_true.shape != y_pred.shape:
        raise InputError(
            f"targets of shape {y_true.shape} do not fit outputs of shape {y_pred.shape}. "
            "For the numbers of classes, use sparse_categorical_crossentropy."
        )
    return m.astype(y_true, y_pred.dtype)


def _mean(x: Tensor) -> Tensor:
    return reductions.mean(x, -1)


def _logits(y_pred: Tensor, from_logits: bool, axis: int = -1) -> Tensor | None:
    """A loss looks through the activation that made its input, whose tails have lost digits.

    As in Keras on TensorFlow, it does not matter whether that is the one that goes with the loss.
    """
    op, is_last = y_pred.node.op, axis in (-1, y_pred.ndim - 1)
    is_softmax = op.name == "softmax" and (not isinstance(op, Composite) or op.attributes["axis"] == -1)
    if op.name == "sigmoid" or (is_softmax and is_last):
        return Tensor(y_pred.node.inputs[isinstance(op, Custom)])
    return y_pred if from_logits else None


def _logarithms(shares: Tensor) -> Tensor:
    return m.log(m.clip(shares, EPSILON, 1 - EPSILON))


@internal_operation
def mean_squared_error(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return _mean(m.square(like(y_true, y_pred) - y_pred))


@internal_operation
def mean_absolute_error(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return _mean(abs(like(y_true, y_pred) - y_pred))


@internal_operation
def mean_absolute_percentage_error(y_true: Tensor, y_pred: Tensor) -> Tensor:
    y_true = like(y_true, y_pred)
    return 100 * _mean(abs(y_true - y_pred) / m.maximum(abs(y_true), EPSILON))


@internal_operation
def mean_squared_logarithmic_error(y_true: Tensor, y_pred: Tensor) -> Tensor:
    wanted, found = (m.log1p(m.maximum(x, EPSILON)) for x in (like(y_true, y_pred), y_pred))
    return _mean(m.square(wanted - found))


@internal_operation
def huber(y_true: Tensor, y_pred: Tensor, delta: float = 1.0) -> Tensor:
    error = y_pred - like(y_true, y_pred)
    return _mean(m.where(abs(error) <= delta, error * error / 2, delta * (abs(error) - delta / 2)))


@internal_operation
def log_cosh(y_true: Tensor, y_pred: Tensor) -> Tensor:
    error = y_pred - like(y_true, y_pred)
    return _mean(error + nn.softplus(-2 * error) - math.log(2))


@internal_operation
def poisson(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return _mean(y_pred - like(y_true, y_pred) * m.log(y_pred + EPSILON))


@internal_operation
def kl_divergence(y_true: Tensor, y_pred: Tensor) -> Tensor:
    wanted, found = (m.clip(x, EPSILON, 1) for x in (like(y_true, y_pred), y_pred))
    return reductions.sum(wanted * m.log(wanted / found), -1)


@internal_operation
def cosine_similarity(y_true: Tensor, y_pred: Tensor, axis: int = -1) -> Tensor:
    wanted, found = (nn.l2_normalize(x, axis, epsilon=EPSILON**2) for x in (like(y_true, y_pred), y_pred))
    return -reductions.sum(wanted * found, axis)


def _margins(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """Targets that are all 0 or 1 stand for -1 and 1."""
    y_true = like(y_true, y_pred)
    return nn.relu(
        1 - m.where(reductions.all((y_true == 0) | (y_true == 1)), 2 * y_true - 1, y_true) * y_pred
    )


@internal_operation
def hinge(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return _mean(_margins(y_true, y_pred))


@internal_operation
def squared_hinge(y_true: Tensor, y_pred: Tensor) -> Tensor:
    return _mean(m.square(_margins(y_true, y_pred)))


@internal_operation
def categorical_hinge(y_true: Tensor, y_pred: Tensor) -> Tensor:
    y_true = like(y_true, y_pred)
    return nn.relu(reductions.max((1 - y_true) * y_pred, -1) - reductions.sum(y_true * y_pred, -1) + 1)


@internal_operation
def binary_crossentropy(
    y_true: Tensor, y_pred: Tensor, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Tensor:
    y_true = like(y_true, y_pred) * (1 - label_smoothing) + label_smoothing / 2
    if (logits := _logits(y_pred, from_logits)) is not None:
        return reductions.mean(y_true * nn.softplus(-logits) + (1 - y_true) * nn.softplus(logits), axis)
    y_pred = m.clip(y_pred, EPSILON, 1 - EPSILON)
    return -reductions.mean(y_true * m.log(y_pred) + (1 - y_true) * m.log(1 - y_pred), axis)


@internal_operation
def categorical_crossentropy(
    y_true: Tensor, y_pred: Tensor, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Tensor:
    y_true = like(y_true, y_pred) * (1 - label_smoothing) + label_smoothing / y_pred.shape[axis]
    if (logits := _logits(y_pred, from_logits, axis)) is not None:
        return -reductions.sum(y_true * nn.log_softmax(logits, axis), axis)
    return -reductions.sum(y_true * _logarithms(y_pred / reductions.sum(y_pred, axis, keepdims=True)), axis)


def classes_of(y_true: Tensor, y_pred: Tensor, axis: int = -1) -> Tensor:
    """Their numbers, without the axis of the classes."""
    classes = squeeze(y_true, axis) if y_true.ndim == y_pred.ndim and y_true.shape[axis] == 1 else y_true
    if classes.shape != moveaxis(y_pred, axis, -1).shape[:-1]:
        raise InputError(
            f"outputs of shape {y_pred.shape} need one class number for each row, got shape {y_true.shape}. "
            "For one-hot targets, use categorical_crossentropy."
        )
    return classes


@internal_operation
def sparse_categorical_crossentropy(
    y_true: Tensor, y_pred: Tensor, from_logits: bool = False, ignore_class: int | None = None, axis: int = -1
) -> Tensor:
    """Any other class that the outputs do not have, or that is no whole number, is an InputError."""
    classes, logits = classes_of(y_true, y_pred, axis), _logits(y_pred, from_logits, axis)
    logarithms = moveaxis(nn.log_softmax(_logarithms(y_pred) if logits is None else logits, axis), axis, -1)
    is_ignored = asarray(False) if ignore_class is None else classes == ignore_class
    classes = m.where(is_ignored, 0, m.where(classes == m.floor(classes), classes, -1))
    return m.where(is_ignored, 0, -gather(logarithms, classes, axis=-1, batch_axes=classes.ndim))


def weighted(
    values: Tensor, weights: Tensor | None, mask: Tensor | None, reduction: str | None = "mean"
) -> Tensor:
    """Weights and masks line up with the first axes. What is masked does not count toward a mean."""
    if not values.ndim:  # a function has reduced them itself
        values = broadcast_to(
            values, max((x.shape for x in (values, weights, mask) if x is not None), key=len)
        )

    def lined_up(x: Tensor) -> Tensor:
        x = x[..., 0] if x.ndim == values.ndim + 1 and x.shape[-1] == 1 else x
        if x.shape != values.shape[: x.ndim]:
            raise InputError(
                f"weights or a mask of shape {x.shape} do not fit losses of shape {values.shape}."
            )
        return broadcast_to(x[(..., *[None] * (values.ndim - x.ndim))], values.shape)

    counted = ones_like(values) if mask is None else m.astype(lined_up(mask), values.dtype)
    shares = counted if weights is None else counted * m.astype(lined_up(weights), values.dtype)
    values = values if weights is None and mask is None else m.where(counted > 0, values, 0) * shares
    if reduction in ("none", None):
        return values
    count = reductions.sum(shares if reduction == "mean_with_sample_weight" else counted)
    return reductions.sum(values) if reduction == "sum" else m.divide_no_nan(reductions.sum(values), count)


@dataclass(kw_only=True)
class Loss:
    """Your own needs a `call(y_true, y_pred)`."""

    function: ClassVar[Function]
    reduction: str | None = "sum_over_batch_size"
    name: str | None = None

    def __post_init__(self) -> None:
        if self.reduction not in REDUCTIONS:
            raise InputError(f"reduction must be one of {REDUCTIONS}, got {self.reduction!r}.")

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        settings = {key: value for key, value in vars(self).items() if key not in ("reduction", "name")}
        return type(self).function(y_true, y_pred, **settings)

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> Tensor:
        y_true, y_pred = asarray(y_true), asarray(y_pred)
        weights = None if sample_weight is None else asarray(sample_weight)
        return weighted(self.call(y_true, y_pred), weights, counted_by(self, y_true, y_pred), self.reduction)


@dataclass
class Huber(Loss):
    function = huber
    delta: float = 1.0


@dataclass
class CosineSimilarity(Loss):
    function = cosine_similarity
    axis: int = -1


@dataclass
class _Crossentropy(Loss):
    from_logits: bool = False
    label_smoothing: float = 0.0
    axis: int = -1


class BinaryCrossentropy(_Crossentropy):
    function = binary_crossentropy


class CategoricalCrossentropy(_Crossentropy):
    function = categorical_crossentropy


@dataclass
class SparseCategoricalCrossentropy(Loss):
    function = sparse_categorical_crossentropy
    from_logits: bool = False
    ignore_class: int | None = None
    axis: int = field(default=-1, kw_only=True)


def counted_by(loss: Any, y_true: Tensor, y_pred: Tensor, mask: Tensor | None = None) -> Tensor | None:
    """The mask, less the targets that a loss ignores."""
    if not isinstance(loss, SparseCategoricalCrossentropy) or loss.ignore_class is None:
        return mask
    is_counted = classes_of(y_true, y_pred, loss.axis) != loss.ignore_class
    return is_counted if mask is None else is_counted & mask


class MeanSquaredError(Loss):
    function = mean_squared_error


class MeanAbsoluteError(Loss):
    function = mean_absolute_error


class MeanAbsolutePercentageError(Loss):
    function = mean_absolute_percentage_error


class MeanSquaredLogarithmicError(Loss):
    function = mean_squared_logarithmic_error


class LogCosh(Loss):
    function = log_cosh


class Poisson(Loss):
    function = poisson


class KLDivergence(Loss):
    function = kl_divergence


class Hinge(Loss):
    function = hinge


class SquaredHinge(Loss):
    function = squared_hinge


class CategoricalHinge(Loss):
    function = categorical_hinge


def function_from(given: Any) -> Function:
    """From a name, a Loss or its class's name, or a function."""
    if isinstance(given, str):
        name = SHORT_NAMES.get(given.lower(), given)
        if name not in __all__ or name == "Loss":
            similar = difflib.get_close_matches(name, [*__all__, *SHORT_NAMES])
            raise InputError(f"Kernlet has no loss or metric named {given!r}. Similar names: {similar}.")
        given = globals()[name]() if name[0].isupper() else globals()[name]
    if not callable(given) or isinstance(given, type):
        raise InputError(f"a loss or a metric must be a name, a Loss or a function, got {given!r}.")
    function: Function = given.call if isinstance(given, Loss) else given
    is_own = (getattr(function, "__module__", None) or "").startswith(f"{__package__}.")
    return function if is_own else partial(_at_one_rank, function)


def _at_one_rank(function: Function, y_true: Tensor, y_pred: Tensor, /, **settings: Any) -> Tensor:
    """Keras evens out a last axis of 1 for the user's function, which would else compare all with all."""
    low, high = sorted((y_true, y_pred), key=lambda x: x.ndim)
    if high.ndim == low.ndim + 1 and high.shape[-1] == 1:
        if low.ndim == 1:
            y_true, y_pred = (x[..., None] if x is low else x for x in (y_true, y_pred))
        else:
            y_true, y_pred = (x[..., 0] if x is high else x for x in (y_true, y_pred))
    return function(y_true, y_pred, **settings)
