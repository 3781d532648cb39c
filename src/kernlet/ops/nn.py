"""Activations, normalisation and attention."""

from kernlet.engine.control import scan
from kernlet.engine.differentiation import stopped, with_gradient, with_slope
from kernlet.engine.dispatch import operation
from kernlet.engine.tensor import Operand, Tensor
from kernlet.engine.tracing import composite
from kernlet.ops import math, reductions
from kernlet.ops.creation import diagonal_offsets, zeros
from kernlet.ops.math import sigmoid as sigmoid
from kernlet.ops.shapes import Axes, pad, reshape, split
from kernlet.support.errors import InputError

HIDDEN = -1e30  # a score so low that it gets no weight, but finite, so that a row of them gives no NaN


@operation
def relu(x: Tensor) -> Tensor:
    result = math.maximum(x, 0)
    return with_gradient("relu", result, [x], lambda gradient: [math.where(result > 0, gradient, 0)])


@operation
def relu6(x: Tensor) -> Tensor:
    result = math.clip(x, 0, 6)
    return with_slope("relu6", result, x, lambda: (result > 0) & (result < 6))


@operation
def leaky_relu(x: Tensor, slope: Operand = 0.2) -> Tensor:
    return math.where(x <= 0, x * slope, x)  # at 0 the gradient is `slope`, as in TensorFlow


@operation
def prelu(x: Tensor, slopes: Tensor) -> Tensor:
    return math.where(x < 0, x * slopes, x)


@operation
def step(x: Tensor, low: float = 0) -> Tensor:
    """1 above zero, and `low` elsewhere. NaN stays."""
    return math.where(x > 0, 1, math.where(x != x, x, low))


@operation
def elu(x: Tensor, alpha: float = 1) -> Tensor:
    return math.where(x > 0, x, alpha * math.expm1(x))


@operation
def selu(x: Tensor) -> Tensor:
    return 1.0507009873554805 * math.where(x >= 0, x, 1.6732632423543772 * math.expm1(x))


@operation
def softsign(x: Tensor) -> Tensor:
    x = math.inexact(x)
    return x / (1 + abs(x))


@operation
def softplus(x: Tensor) -> Tensor:
    """log(1 + exp(x)), arranged so that the exponential cannot overflow."""
    x = math.inexact(x)
    return with_slope("softplus", relu(x) + math.log1p(math.exp(-abs(x))), x, lambda: sigmoid(x))


@operation
def silu(x: Tensor) -> Tensor:
    return x * sigmoid(x)


@operation
def gelu(x: Tensor, *, approximate: bool = False) -> Tensor:
    if approximate:
        return 0.5 * x * (1 + math.tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)))  # sqrt(2 / pi)
    return 0.5 * x * (1 + math.erf(x * 0.5**0.5))


def below_largest(x: Tensor, axis: Axes) -> Tensor:
    """Each value less the largest, so that its exponential cannot overflow. A softmax ignores the shift."""
    x = math.inexact(x)
    return x - stopped(reductions.max(x, axis, keepdims=True))


@operation
@composite
def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    powers = math.exp(below_largest(x, axis))
    shares = powers * (1 / reductions.sum(powers, axis, keepdims=True))

    def pullback(gradient: Tensor) -> list[Tensor]:
        return [shares * (gradient - reductions.sum(gradient * shares, axis, keepdims=True))]

    return with_gradient("softmax" if axis in (-1, x.ndim - 1) else "inner softmax", shares, [x], pullback)


@operation
@composite
def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    shifted = below_largest(x, axis)
    return shifted - math.log(reductions.sum(math.exp(shifted), axis, keepdims=True))


@operation
def glu(x: Tensor) -> Tensor:
    """The first half of the last axis, gated by the second."""
    values, gates = split(x, 2)
    return values * sigmoid(gates)


@operation
def sparsemax(x: Tensor) -> Tensor:
    """The nearest probabilities to the last axis: what is left of each value above a common level.

    Michelot's iteration finds the level without sorting. It only rises, and each step that changes it drops
    a value, so as many steps as there are values always reach it.
    """
    x = below_largest(x, -1)

    def raise_level(carries: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        above = x > carries[0]
        count = reductions.sum(math.astype(above, x.dtype), -1, keepdims=True)
        return [(reductions.sum(math.where(above, x, 0), -1, keepdims=True) - 1) / count], []

    (level,), _ = scan(raise_level, [zeros((*x.shape[:-1], 1), x.dtype) - 1], [zeros(x.shape[-1:])])
    return relu(x - level)


def scale_and_shift(x: Tensor, gamma: Tensor | None, beta: Tensor | None) -> Tensor:
    x = x if gamma is None else x * gamma
    return x if beta is None else x + beta


@operation
@composite
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    epsilon: float = 1e-3,
) -> Tensor:
    """One scale and one shift, which fold into a product before it. The statistics broadcast against `x`."""
    scale = scale_and_shift(math.rsqrt(variance + epsilon), gamma, None)
    return x * scale + scale_and_shift(-math.inexact(mean), scale, beta)


def moments(x: Tensor, axes: Axes) -> tuple[Tensor, Tensor]:
    """The mean and the variance. The axes stay."""
    mean = reductions.mean(x, axes, keepdims=True)
    return mean, reductions.mean(math.square(mean - x), axes, keepdims=True)


def normalized_by_batch(x: Tensor, gamma: Tensor, beta: Tensor, axes: Axes, epsilon: float) -> Tensor:
    """A batch norm by the batch's own `moments`. Its gradient is two sums and one pass over `x`."""

    def pullback(gradient: Tensor) -> list[Tensor]:
        mean, variance = moments(x, axes)
        inverse, terms = math.rsqrt(variance + epsilon), (gradient * (x - mean), gradient)
        by_gamma, by_beta = (reductions.sum(term, axes, keepdims=True) for term in terms)
        along, level = (reductions.mean(term, axes, keepdims=True) for term in terms)
        along = along * inverse * inverse
        return [
            (gradient - x * along + (mean * along - level)) * (gamma * inverse),
            by_gamma * inverse,
            by_beta,
        ]

    result = batch_norm(x, *moments(x, axes), gamma, beta, epsilon=epsilon)
    return with_gradient("batch_norm", result, [x, gamma, beta], pullback)


@operation
@composite
def layer_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    axis: Axes = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Zero mean and unit variance. The mean goes first, so that a large one cannot cancel the variance."""
    x = math.inexact(x)

    def centred(values: Tensor) -> Tensor:
        return values - reductions.mean(values, axis, keepdims=True)

    def pullback(gradient: Tensor) -> list[Tensor]:
        """One pass over each row, where the steps' own rules take several."""
        along = result * reductions.mean(gradient * result, axis, keepdims=True)
        return [(centred(gradient) - along) * _inverse_rms(centred(x), axis, epsilon)]

    result = rms_norm(centred(x), axis=axis, epsilon=epsilon)
    return scale_and_shift(with_gradient("layer_norm", result, [x], pullback), gamma, beta)


def _inverse_rms(x: Tensor, axis: Axes, epsilon: float) -> Tensor:
    return math.rsqrt(reductions.mean(x * x, axis, keepdims=True) + epsilon)


@operation
@composite
def group_norm(
    x: Tensor, groups: int, gamma: Tensor | None = None, beta: Tensor | None = None, *, epsilon: float = 1e-5
) -> Tensor:
    """A layer norm over each group of channels of each sample, on (batch, ..., channels)."""
    if x.ndim < 2 or groups < 1 or x.shape[-1] % groups:
        raise InputError(
            f"cannot cut the channels of shape {x.shape}, which come last, into {groups} groups."
        )
    grouped = reshape(x, (*x.shape[:-1], groups, x.shape[-1] // groups))
    normalized = layer_norm(grouped, axis=(*range(1, x.ndim - 1), -1), epsilon=epsilon)
    return scale_and_shift(reshape(normalized, x.shape), gamma, beta)


@operation
@composite
def rms_norm(x: Tensor, gamma: Tensor | None = None, *, axis: Axes = -1, epsilon: float = 1e-6) -> Tensor:
    x = math.inexact(x)
    return scale_and_shift(x * _inverse_rms(x, axis, epsilon), gamma, None)


@operation
@composite
def l2_normalize(x: Tensor, axis: Axes = -1, *, epsilon: float = 1e-12) -> Tensor:
    """Unit length. `epsilon` is the least that the squared length counts as."""
    x = math.inexact(x)
    return x * math.rsqrt(math.maximum(reductions.sum(x * x, axis, keepdims=True), epsilon))


@operation
def local_response_norm(
    x: Tensor, *, radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    """x / (bias + alpha * the sum of squares of the channels within `radius`) ** beta."""
    x, channels = math.inexact(x), x.shape[-1]
    radius = min(radius, channels)
    squares = pad(x * x, [*[(0, 0)] * (x.ndim - 1), (radius, radius)])
    first, *others = (squares[..., start : start + channels] for start in range(2 * radius + 1))
    return x * (bias + alpha * sum(others, first)) ** -beta


@operation
@composite
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    mask: Tensor | None = None,
    bias: Tensor | None = None,
    causal: bool = False,
    scale: float | None = None,
) -> Tensor:
    """Dot-product attention on (..., tokens, features). `scale` is 1 / sqrt(features) by default.

    `mask` is true where a query may see a key, and `bias` is added to the scores. Both broadcast against
    (..., queries, keys). With `causal`, a query sees no later key.
    """
    scores = attention_scores(query, key, bias, scale)
    if causal:
        scores = math.where(diagonal_offsets(scores.shape) <= 0, scores, HIDDEN)
    return softmax(scores if mask is None else math.where(mask, scores, HIDDEN)) @ value


def attention_scores(query: Tensor, key: Tensor, bias: Tensor | None, scale: float | None) -> Tensor:
    scores = (math.inexact(query) @ key.mT) * (query.shape[-1] ** -0.5 if scale is None else scale)
    return scores if bias is None else scores + bias
