"""Activations, normalisation and attention."""

from collections.abc import Callable
from typing import Literal

from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.formats.keras.activations import ACTIVATIONS, hard_shrink, soft_shrink, squareplus
from kernlet.formats.keras.integers import refuse_integers
from kernlet.formats.keras.layers.normalization import scale_by_deviation
from kernlet.formats.keras.ops.arguments import Integers, operation
from kernlet.formats.keras.precision import as_float
from kernlet.formats.keras.structure import EPSILON, flatten
from kernlet.formats.tensorflow.ops.arithmetic import bias_add
from kernlet.ops import math, nn
from kernlet.ops.shapes import Axes, moveaxis, repeat, reshape


def _activation(name: str, *kinds: str) -> None:
    """One that a layer can name too, as the latest Keras means it."""
    function = next(group[name] for group in reversed(ACTIVATIONS.values()) if name in group)
    operation(*kinds)(lambda x: function(x if name in ("relu", "relu6") else as_float(x)))


_activation("relu", "ops.Relu", "tf.nn.relu")
_activation("relu6", "ops.Relu6", "tf.nn.relu6")
_activation("elu", "tf.nn.elu")
_activation("selu", "ops.Selu", "tf.nn.selu")
_activation("sigmoid", "ops.Sigmoid", "tf.math.sigmoid")
_activation("softplus", "ops.Softplus", "tf.math.softplus")
_activation("softsign", "ops.Softsign", "tf.nn.softsign")
_activation("log_sigmoid", "ops.LogSigmoid", "tf.math.log_sigmoid")
_activation("silu", "ops.Silu")
_activation("hard_sigmoid", "ops.HardSigmoid")
_activation("hard_silu", "ops.HardSilu")
_activation("hard_tanh", "ops.HardTanh")
_activation("sparse_plus", "ops.SparsePlus")
_activation("sparse_sigmoid", "ops.SparseSigmoid")
_activation("tanh_shrink", "ops.TanhShrink")
operation("ops.HardShrink")(hard_shrink)
operation("ops.SoftShrink")(soft_shrink)
operation("ops.Squareplus")(squareplus)


@operation("ops.LeakyRelu")
def leaky_relu(x: Tensor, *, negative_slope: float = 0.2) -> Tensor:
    return nn.leaky_relu(x, slope=negative_slope)


@operation("tf.nn.leaky_relu")
def leaky_relu_call(x: Tensor, alpha: float = 0.2) -> Tensor:
    return nn.leaky_relu(as_float(x), slope=alpha)


@operation("ops.Elu")
def elu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return nn.elu(x, alpha=alpha)


@operation("ops.Celu")
def celu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return math.where(x > 0, x, alpha * math.expm1(x / alpha))


@operation("ops.Gelu")
def gelu(x: Tensor, *, approximate: bool = True) -> Tensor:
    return nn.gelu(x, approximate=approximate)


@operation("tf.nn.gelu")
def gelu_call(x: Tensor, approximate: bool = False) -> Tensor:
    return nn.gelu(x, approximate=approximate)


@operation("tf.nn.silu")
def silu_call(x: Tensor, beta: float = 1) -> Tensor:
    return nn.silu(x) if beta == 1 else x * nn.sigmoid(beta * x)


@operation("ops.Threshold")
def threshold_operation(x: Tensor, *, threshold: float, default_value: float) -> Tensor:
    return math.where(x > threshold, x, default_value)


def _along_last(function: Callable[[Tensor], Tensor], kind: str) -> None:
    @operation(kind)
    def saved(x: Tensor, *, axis: int = -1) -> Tensor:
        return moveaxis(function(moveaxis(x, axis, -1)), -1, axis)


_along_last(nn.glu, "ops.Glu")
_along_last(nn.sparsemax, "ops.Sparsemax")


def _over_axes(function: Callable[..., Tensor], saved_as: str, called_as: str) -> None:
    @operation(saved_as)
    def saved(x: Tensor, *, axis: Axes = -1) -> Tensor:
        return function(x, axis=axis)

    @operation(called_as)
    def called(x: Tensor, axis: int | None = None) -> Tensor:
        return function(x, axis=-1 if axis is None else axis)


_over_axes(nn.softmax, "ops.Softmax", "tf.nn.softmax")
_over_axes(nn.log_softmax, "ops.LogSoftmax", "tf.nn.log_softmax")


@operation("tf.nn.bias_add")
def bias_add_call(x: Tensor, bias: Tensor, data_format: str | None = None) -> Tensor:
    return bias_add(x, as_float(bias), data_format="NCHW" if (data_format or "").startswith("NC") else "NHWC")


@operation("tf.nn.batch_normalization")
def batch_norm_call(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor | None,
    scale: Tensor | None,
    variance_epsilon: float,
) -> Tensor:
    return nn.batch_norm(x, mean, variance, scale, offset, epsilon=variance_epsilon)


def _spread(values: Tensor, x: Tensor, axis: Integers) -> Tensor:
    """Values for these axes of `x`, in a shape that broadcasts over the others."""
    axes = {normalize_axis(item, x.ndim) for item in flatten(axis)}
    shape = [extent if item in axes else 1 for item, extent in enumerate(x.shape)]
    return values if values.ndim == x.ndim or values.size == 1 else reshape(values, shape)


@operation("ops.BatchNorm")
def batch_norm(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    offset: Tensor | None = None,
    scale: Tensor | None = None,
    *,
    axis: int,
    epsilon: float = 1e-3,
) -> Tensor:
    offset, scale = (None if item is None else _spread(item, x, axis) for item in (offset, scale))
    return batch_norm_call(x, _spread(mean, x, axis), _spread(variance, x, axis), offset, scale, epsilon)


@operation("ops.LayerNorm")
def layer_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    axis: Integers = -1,
    epsilon: float | None = None,
    rms_scaling: bool = False,
) -> Tensor:
    refuse_integers(x)
    epsilon = EPSILON if epsilon is None else epsilon
    gamma, beta = (None if item is None else _spread(item, x, axis) for item in (gamma, beta))
    if rms_scaling:
        return scale_by_deviation(x, gamma, axis, epsilon)
    return nn.layer_norm(x, gamma, beta, axis=axis, epsilon=epsilon)


@operation("ops.RMSNorm")
def rms_norm(
    x: Tensor, scale: Tensor | None = None, *, axis: Axes = -1, epsilon: float | None = None
) -> Tensor:
    refuse_integers(x)
    return nn.rms_norm(x, scale, axis=axis, epsilon=EPSILON if epsilon is None else epsilon)


@operation("tf.nn.local_response_normalization")
def local_response_norm(
    x: Tensor, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    return nn.local_response_norm(x, radius=depth_radius, bias=bias, alpha=alpha, beta=beta)


@operation("ops.DotProductAttention", unused=["flash_attention"])
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    scale: float | None = None,
    *,
    is_causal: bool = False,
    attn_logits_soft_cap: Literal[None] = None,
) -> Tensor:
    """On (batch, tokens, heads, features). Several heads of the query may share one of the key."""
    sharing = query.shape[2] // key.shape[2]
    key, value = (repeat(x, repeats=sharing, axis=2) for x in (key, value))
    heads = (moveaxis(x, 1, 2) for x in (query, key, value))
    return moveaxis(nn.attention(*heads, mask=mask, bias=bias, causal=is_causal, scale=scale), 2, 1)
