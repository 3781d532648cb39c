"""Activations that are layers of their own."""

from collections.abc import Sequence

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.masks import HIDDEN
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, nn, reductions
from kernlet.ops.shapes import Axes


@layer("Activation", supports_masking=True, keeps_shape=True)
def activate(x: Tensor, *, activation: Activation) -> Tensor:
    return activation(x)


@layer("ReLU", supports_masking=True, keeps_shape=True, always_saves="max_value")
def relu(
    x: Tensor,
    *,
    version: KerasVersion,
    max_value: float | None = None,
    negative_slope: float = 0,
    threshold: float = 0,
) -> Tensor:
    if max_value is not None and x.dtype.kind == "i":  # Keras casts the limit to its input's dtype
        max_value = int(max_value)
    if negative_slope and max_value is None and not threshold and x.dtype.kind == "f":
        return nn.leaky_relu(x, slope=negative_slope)  # whose slope at 0 is not the sum's
    if not threshold:
        result = nn.relu(x)
    else:
        result = (
            thresholded_relu(x, theta=threshold)
            if version.relu_threshold_keeps_nan
            else math.where(x > threshold, x, 0)
        )
    if max_value is not None:
        result = math.clip(result, 0, max_value) if threshold else math.minimum(result, max_value)
    return result - negative_slope * nn.relu(threshold - x) if negative_slope else result


@layer("LeakyReLU", supports_masking=True, keeps_shape=True)
def leaky_relu(x: Tensor, *, negative_slope: float = 0.3, alpha: float | None = None) -> Tensor:
    return nn.leaky_relu(x, slope=negative_slope if alpha is None else alpha)  # `alpha` in Keras 2


def infer_shared_axes(layer: Layer, version: KerasVersion) -> None:
    """Keras 1 did not save them."""
    if version.saves_keras_1_config:
        shape = next(iter(layer.weights.values())).shape
        layer.settings["shared_axes"] = [axis for axis, extent in enumerate(shape, start=1) if extent == 1]


@layer(
    "PReLU", weights=["alpha"], supports_masking=True, keeps_shape=True, from_keras1_weights=infer_shared_axes
)
def parametric_relu(x: Tensor, *, weights: Weights, shared_axes: Sequence[int] | None = None) -> Tensor:
    shape = list(x.shape[1:])
    for axis in shared_axes or ():
        shape[axis - 1] = 1
    return nn.relu(x) - weights("alpha", *shape) * nn.relu(-x)  # as in Keras, with the slope 0 at 0


@layer("ThresholdedReLU", supports_masking=True, keeps_shape=True)
def thresholded_relu(x: Tensor, *, theta: float) -> Tensor:
    return x * (x > theta)  # so a NaN stays


@layer("ELU", supports_masking=True, keeps_shape=True)
def elu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return nn.elu(x, alpha=alpha)


def _shares(x: Tensor, axis: Axes) -> Tensor:
    """Over several axes Keras has a formula of its own, in which an infinity leaves the others 0."""
    if len(flatten(axis)) > 1:
        return math.exp(x - reductions.logsumexp(x, axis, keepdims=True))
    return nn.softmax(x, axis=axis)


@layer(
    "Softmax",
    supports_masking=True,
    keeps_shape=True,
    # It lines a mask up with its last axes, so a mask of steps would not fit.
    mask_fits=lambda x, mask: mask.ndim == x.ndim,
    always_saves="axis",
)
def softmax(
    x: Tensor,
    mask: Tensor | None = None,
    *,
    version: KerasVersion,
    axis: Axes = -1,
    robust_masking: bool = False,
) -> Tensor:
    if mask is None:
        return _shares(x, axis)
    mask = math.astype(mask, x.dtype)
    if not (robust_masking or version.softmax_replaces_masked):
        return _shares(x + (1 - mask) * HIDDEN, axis)
    shares = _shares(math.where(mask > 0.5, x, HIDDEN), axis)
    return math.where(mask > 0.5, shares, 0) if version.softmax_zeroes_masked else shares
