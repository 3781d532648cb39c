"""The losses that models compute among their layers, as distances or for `add_loss`, and CTC's decoding.

The cross-entropies of probabilities are left out, as Keras looks behind those for their logits.
"""

from typing import Any

import numpy as np

from kernlet.engine.control import scan
from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.namespace.members import function, tensorflow
from kernlet.formats.keras.namespace.operations import tf
from kernlet.formats.keras.ops.arguments import as_tensor, cast
from kernlet.formats.keras.structure import EPSILON
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import creation, math, nn, reductions, shapes, sorting
from kernlet.ops.indexing import take_along_axis
from kernlet.support.errors import UnsupportedError


def _pair(y_true: Any, y_pred: Any) -> tuple[Tensor, Tensor]:
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    if y_true.ndim != y_pred.ndim:  # Keras 3 lines them up, and Keras 2 broadcasts
        raise UnsupportedError(f"it is not implemented for the shapes {y_true.shape} and {y_pred.shape}.")
    return math.astype(y_true, y_pred.dtype), y_pred


@function(*(f"keras.losses.{name}" for name in ("mean_squared_error", "mse", "MSE")))
def mean_squared_error(y_true: Any, y_pred: Any) -> Any:
    return tf("reduce_mean", tf("math.squared_difference", *_pair(y_true, y_pred)), -1)


@function(*(f"keras.losses.{name}" for name in ("mean_absolute_error", "mae", "MAE")))
def mean_absolute_error(y_true: Any, y_pred: Any) -> Any:
    return tf("reduce_mean", abs(tf("subtract", *_pair(y_true, y_pred))), -1)


@function("keras.losses.cosine_similarity")
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1, *, version: KerasVersion) -> Tensor:
    if version.may_be_tensorflow_1:
        raise UnsupportedError("its sign changed between releases of this age.")
    least = EPSILON**2 if version.epsilon_bounds_length else 1e-12
    one, other = (nn.l2_normalize(x, axis, epsilon=least) for x in _pair(y_true, y_pred))
    return -reductions.sum(one * other, axis)


@tensorflow("nn.sigmoid_cross_entropy_with_logits")
def sigmoid_cross_entropy(labels: Any, logits: Any, name: Any = None) -> Tensor:
    labels, logits = _pair(labels, logits)
    # One choice serves both terms: the slopes of relu and abs do not add up to the right one at zero.
    above = math.where(logits >= 0, logits, 0)
    return math.add(above - logits * labels, nn.softplus(math.where(logits >= 0, -logits, logits)))


@tensorflow("nn.softmax_cross_entropy_with_logits")
def softmax_cross_entropy(labels: Any, logits: Any, axis: int = -1, name: Any = None) -> Tensor:
    labels, logits = _pair(labels, logits)
    return -reductions.sum(labels * nn.log_softmax(logits, axis), axis)


def _column(lengths: Any) -> Tensor:
    return shapes.reshape(cast(as_tensor(lengths), "int32"), (-1, 1))


@function("keras.backend.ctc_batch_cost")
def ctc_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Tensor:
    """The forward algorithm, over the labels with a blank, which is the last class, before and after each."""
    scores, labels = nn.log_softmax(math.log(as_tensor(y_pred) + EPSILON)), cast(as_tensor(y_true), "int32")
    (_, steps, classes), blank = scores.shape, scores.shape[-1] - 1
    places, counts = creation.arange(2 * labels.shape[1] + 1), _column(label_length)
    # As in TensorFlow, the labels also end where the blank pads them.
    counts = math.minimum(counts, reductions.sum(labels < blank, 1, keepdims=True, dtype=counts.dtype))
    spread = shapes.pad(shapes.repeat(labels, 2, axis=1), [(0, 0), (0, 1)])
    wanted = math.where((places % 2 == 1) & (places < 2 * counts), spread, classes - 1)
    may_skip = wanted != _shifted(wanted, 2, -1)

    def step(carries: list[Tensor], items: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        (before,), (row, time) = carries, items
        skipping = math.where(may_skip, _shifted(before, 2, -np.inf), -np.inf)
        ways = reductions.logsumexp(shapes.stack([before, _shifted(before, 1, -np.inf), skipping]), 0)
        return [math.where(time < _column(input_length), ways + take_along_axis(row, wanted), before)], []

    first = shapes.broadcast_to(
        math.astype(math.where(places == 0, 0.0, -np.inf), scores.dtype), wanted.shape
    )
    (last,), _ = scan(step, [first], [shapes.moveaxis(scores, 1, 0), creation.arange(steps)])
    is_end = (places == 2 * counts) | (places == 2 * counts - 1)
    return -reductions.logsumexp(math.where(is_end, last, -np.inf), 1)[:, None]


def _shifted(x: Tensor, count: int, fill: float) -> Tensor:
    return shapes.pad(x, [(0, 0), (count, 0)], fill)[:, : x.shape[1]]


@function("keras.backend.ctc_decode")
def ctc_decode(
    y_pred: Any,
    input_length: Any,
    greedy: bool = True,
    beam_width: int = 100,
    top_paths: int = 1,
    *,
    version: KerasVersion,
) -> tuple[list[Tensor], Tensor]:
    """Each step's likeliest class, without repeats and blanks and padded with -1, and that path's cost."""
    if not greedy:
        raise UnsupportedError("greedy=False is not implemented.")
    if version.may_be_tensorflow_1:
        raise UnsupportedError(f"in Keras {version.release} the width of its result depended on the data.")
    scores = math.log(as_tensor(y_pred) + EPSILON)
    best, is_read = reductions.argmax(scores, -1), creation.arange(scores.shape[1]) < _column(input_length)
    is_kept = is_read & (best != scores.shape[-1] - 1) & (best != _shifted(best, 1, -1))
    labels = take_along_axis(math.where(is_kept, best, -1), sorting.argsort(cast(~is_kept, "int32"), -1))
    cost = -reductions.sum(math.where(is_read, reductions.max(scores, -1), 0), 1, keepdims=True)
    return [cast(labels, "int64")], cost
