"""Layers that only Keras 1 had. Its others are translated into Keras 2's, in config/keras1.py."""

from collections.abc import Sequence
from typing import Any, Literal

from kernlet.engine.tensor import Tensor, normalize_axis
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.layers.activation import infer_shared_axes
from kernlet.formats.keras.layers.convolution import transposed_layer
from kernlet.formats.keras.layers.merging import dot
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import EPSILON, Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, nn, reductions
from kernlet.ops.shapes import expand_dims, moveaxis, reshape
from kernlet.ops.windows import conv_transpose
from kernlet.support.errors import UnsupportedError


def _highway_weights(settings: dict[str, Any]) -> list[str]:
    return ["kernel", "gate_kernel", *(["bias", "gate_bias"] if settings.get("use_bias", True) else [])]


def _reorder_highway(layer: Layer, version: KerasVersion) -> None:
    weights = layer.weights
    if weights["gate_kernel"].ndim == 1:  # the order until Keras 1.2
        layer.weights = weights | {"gate_kernel": weights["bias"], "bias": weights["gate_kernel"]}


@layer("Highway", weights=_highway_weights, ignores=["use_bias"], from_keras1_weights=_reorder_highway)
def highway(x: Tensor, *, weights: Weights, activation: Activation) -> Tensor:
    x, size = as_floatx(x), x.shape[-1]
    gate = nn.sigmoid(weights.add_bias(x @ weights("gate_kernel", size, size), "gate_bias"))
    return gate * activation(weights.add_bias(x @ weights("kernel", size, size))) + (1 - gate) * x


@layer("MaxoutDense", weights=["kernel", "bias"], ignores=["use_bias"])
def maxout_dense(x: Tensor, *, weights: Weights, units: int, nb_feature: int) -> Tensor:
    kernel = moveaxis(weights("kernel", nb_feature, x.shape[-1], units), 0, 1)
    pieces = reshape(as_floatx(x) @ reshape(kernel, (x.shape[-1], -1)), (-1, nb_feature, units))
    return reductions.max(pieces + weights("bias", nb_feature, units) if "bias" in weights else pieces, 1)


def _per_element(x: Tensor, weights: Weights, names: Sequence[str], shared: Sequence[int]) -> list[Tensor]:
    shape = [1 if axis in shared else extent for axis, extent in enumerate(x.shape[1:], start=1)]
    return [weights(name, *shape) for name in names]


S_SHAPE = ("left", "left_slope", "width", "right_slope")


@layer(
    "SReLU", weights=S_SHAPE, supports_masking=True, keeps_shape=True, from_keras1_weights=infer_shared_axes
)
def s_shaped_relu(x: Tensor, *, weights: Weights, shared_axes: Sequence[int] = ()) -> Tensor:
    left, left_slope, width, right_slope = _per_element(x, weights, S_SHAPE, shared_axes)
    right = left + abs(width)
    middle = math.minimum(math.maximum(x, left), right)
    return middle - left_slope * nn.relu(left - x) + right_slope * nn.relu(x - right)


@layer(
    "ParametricSoftplus",
    weights=["alpha", "sharpness"],
    supports_masking=True,
    keeps_shape=True,
    from_keras1_weights=infer_shared_axes,
)
def parametric_softplus(x: Tensor, *, weights: Weights, shared_axes: Sequence[int] = ()) -> Tensor:
    alpha, sharpness = _per_element(x, weights, ["alpha", "sharpness"], shared_axes)
    return alpha * nn.softplus(sharpness * x)


MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
}


def _translate_merge(layer: Layer) -> None:
    """All modes but the cosine became Keras 2's merging layers."""
    settings = layer.settings
    mode = settings["mode"]
    if settings.get("mode_type", "raw") != "raw":
        layer.kind = "Lambda"
        kept: dict[str, Any] = {key: settings[key] for key in ("arguments", "output_mask") if key in settings}
        layer.settings = {"function": mode, "function_type": settings["mode_type"], **kept}
        return
    axes = flatten(settings.get("dot_axes", -1))
    axes = axes * 2 if len(axes) == 1 else axes
    layer.kind = MERGES.get(mode, "Merge")
    needed = {"concat": {"axis": settings.get("concat_axis", -1)}, "dot": {"axes": axes}}
    layer.settings = needed.get(mode, {}) if mode in MERGES else {"mode": mode, "axes": axes}


@layer("Merge", from_keras1_config=_translate_merge)
def cosine_merge(
    inputs: Sequence[Tensor], *, version: KerasVersion, mode: Literal["cos"], axes: Sequence[int]
) -> Tensor:
    a, b = inputs
    both, first, second = (dot(pair, version=version, axes=axes) for pair in ([a, b], [a, a], [b, b]))
    return expand_dims(both / math.maximum(math.sqrt(first * second), EPSILON), 1)


@layer(
    "keras1.BatchNormalization",
    weights=["gamma", "beta", "moving_mean", "moving_variance"],
    ignores=["momentum"],
    non_trainable=["moving_mean", "moving_variance"],
    uses_training=True,
    supports_masking=True,
    keeps_shape=True,
)
def normalization_without_history(
    x: Tensor, *, weights: Weights, mode: Literal[1, 2], axis: int, epsilon: float
) -> Tensor:
    """Mode 1 uses the statistics of each sample's last axis, and mode 2 those of the batch."""
    x, axis = as_floatx(x), normalize_axis(axis, x.ndim)
    gamma, beta = (weights(name, x.shape[axis]) for name in ("gamma", "beta"))
    if mode == 1:
        centred = x - reductions.mean(x, -1, keepdims=True)
        deviation = math.sqrt(reductions.mean(centred * centred, -1, keepdims=True) + epsilon)
        return gamma * centred / (deviation + epsilon) + beta
    standard = nn.layer_norm(moveaxis(x, axis, -1), axis=tuple(range(x.ndim - 1)), epsilon=epsilon)
    return moveaxis(gamma * standard + beta, -1, axis)


@transposed_layer("Deconvolution2D")
def deconvolution(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    filters: int,
    kernel_size: Sequence[int],
    output_shape: Sequence[int],
    strides: Sequence[int],
    padding: Literal["valid", "same"],
    data_format: DataFormat,
    activation: Activation,
) -> Tensor:
    """A transposed convolution that is told the size of its result."""
    x = channels_last(as_floatx(x), data_format)
    shape = output_shape[-2:] if data_format == "channels_first" else output_shape[-3:-1]
    centred = padding == "same" and version.backend == "theano"
    if centred and not all(size % 2 for size in kernel_size):
        raise UnsupportedError("Theano's Deconvolution2D with border_mode='same' needs a kernel of odd size.")
    margins = [(size // 2, size // 2) for size in kernel_size] if centred else padding
    kernel = weights("kernel", *kernel_size, filters, x.shape[-1])
    result = conv_transpose(x, kernel, shape=shape, strides=strides, padding=margins)
    return activation(restore_format(weights.add_bias(result), data_format))
