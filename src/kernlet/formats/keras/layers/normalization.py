"""Layers that scale and shift."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray, normalize_axis
from kernlet.formats.keras.integers import refuse_integers
from kernlet.formats.keras.precision import as_floatx, floatx
from kernlet.formats.keras.registry import Weights, layer
from kernlet.formats.keras.structure import EPSILON, Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph.core import FLOAT32
from kernlet.ops import math, nn, reductions
from kernlet.ops.shapes import Axes, broadcast_to, moveaxis, reshape


def _axes(x: Tensor, axis: Axes) -> list[int]:
    return [] if axis is None else [normalize_axis(item, x.ndim) for item in flatten(axis)]


def _broadcast_shape(x: Tensor, axes: Sequence[int]) -> list[int]:
    return [extent if axis in axes else 1 for axis, extent in enumerate(x.shape)]


def _along(x: Tensor, axes: Sequence[int], values: Tensor) -> Tensor:
    """`values`, shaped to vary along those axes of `x`."""
    return reshape(values, _broadcast_shape(x, axes)[min(axes, default=x.ndim) :])


def _gamma_and_beta(x: Tensor, axes: Sequence[int], weights: Weights) -> list[Tensor | None]:
    shape = [x.shape[item] for item in axes]
    return [_along(x, axes, weights(name, *shape)) if name in weights else None for name in ("gamma", "beta")]


MOVING = ("moving_mean", "moving_variance")
RENORM = ("moving_stddev", "renorm_mean", "renorm_stddev")  # which only training reads


def _from_keras1_mode(layer: Layer) -> None:
    if layer.settings.get("mode", 0) == 0:
        layer.settings.pop("mode", None)
    else:
        layer.kind = "keras1.BatchNormalization"


def _from_keras1_deviation(layer: Layer, version: KerasVersion) -> None:
    """The first releases divided by the stored deviation plus epsilon."""
    if version.saves_standard_deviation:
        deviation, epsilon = layer.weights["moving_variance"], layer.settings["epsilon"]
        with np.errstate(all="ignore"):
            layer.weights = layer.weights | {"moving_variance": (deviation + epsilon) ** 2 - epsilon}


batch_norm_layer = partial(
    layer,
    weights=lambda settings: ["gamma", "beta", *MOVING, *(RENORM if settings.get("renorm") else ())],
    non_trainable=MOVING + RENORM,
    ignores=[
        *("center", "scale", "momentum", "synchronized", "fused"),
        *("renorm", "renorm_clipping", "renorm_momentum"),
    ],
    only={"virtual_batch_size": None, "adjustment": None},
    uses_training=True,
    supports_masking=True,
    keeps_shape=True,
)


@batch_norm_layer("SyncBatchNormalization")
@batch_norm_layer(
    "BatchNormalization",
    mask_is_for_training=True,
    aliases=["BatchNormalizationV1"],  # in TensorFlow 1.13 and the previews of 2.0
    from_keras1_config=_from_keras1_mode,
    from_keras1_weights=_from_keras1_deviation,
)
def batch_normalization(x: Tensor, *, weights: Weights, axis: Axes, epsilon: float) -> Tensor:
    axes = _axes(x, axis)
    shape = [x.shape[axes[0]]] if len(axes) == 1 else _broadcast_shape(x, axes)
    mean, variance = (_along(x, axes, weights(name, *shape)) for name in MOVING)
    gamma, beta = (
        _along(x, axes, weights(name, *shape)) if name in weights else None for name in ("gamma", "beta")
    )
    return nn.batch_norm(as_floatx(x), mean, variance, gamma, beta, epsilon=epsilon)


@layer(
    "LayerNormalization",
    # With rms_scaling there is a gamma and no beta, whatever `scale` and `center` say.
    weights=lambda settings: ["rms_gamma"] if settings.get("rms_scaling") else ["gamma", "beta"],
    ignores=["center", "scale"],
    weight_aliases={"gamma": "rms_gamma"},
    supports_masking=True,
    keeps_shape=True,
    since=(2, 2),
    always_saves="axis",
)
def layer_normalization(
    x: Tensor,
    *,
    weights: Weights,
    version: KerasVersion,
    axis: Axes,
    epsilon: float,
    rms_scaling: bool = False,
) -> Tensor:
    if version.layer_norm_truncates_integers:
        refuse_integers(x)
    axes = _axes(x, axis)
    if not rms_scaling:
        return nn.layer_norm(x, *_gamma_and_beta(x, axes, weights), axis=axes, epsilon=epsilon)
    gamma = weights("rms_gamma", *(x.shape[item] for item in axes))
    return scale_by_deviation(x, _along(x, axes, gamma), axes, epsilon)


def scale_by_deviation(x: Tensor, gamma: Tensor | None, axes: Axes, epsilon: float) -> Tensor:
    """What `rms_scaling` does, despite its name."""
    return nn.scale_and_shift(x * math.rsqrt(reductions.var(x, axes, keepdims=True) + epsilon), gamma, None)


@layer(
    "GroupNormalization",
    weights=["gamma", "beta"],
    ignores=["center", "scale"],
    supports_masking=True,
    keeps_shape=True,
    since=(2, 11),
    always_saves="gamma_initializer",
)
def group_normalization(
    x: Tensor,
    mask: Tensor | None = None,
    *,
    weights: Weights,
    version: KerasVersion,
    groups: int,
    axis: int,
    epsilon: float,
) -> Tensor:
    refuse_integers(x)
    shape, x = x.shape, moveaxis(x, axis, -1)
    groups = x.shape[-1] if groups == -1 else groups
    gamma, beta = _gamma_and_beta(x, [x.ndim - 1], weights)
    if mask is None or not version.group_norm_heeds_mask:
        return moveaxis(nn.group_norm(x, groups, gamma, beta, epsilon=epsilon), -1, axis)

    # What is masked is left out of the statistics.
    grouped = reshape(x, (len(x), -1, groups, x.shape[-1] // groups))
    counted = reshape(moveaxis(broadcast_to(as_floatx(mask), shape), axis, -1), grouped.shape)
    shares = counted / math.maximum(reductions.sum(counted, (1, 3), keepdims=True), 1)
    centred = grouped - reductions.sum(grouped * shares, (1, 3), keepdims=True)
    grouped = centred / math.sqrt(reductions.sum(centred**2 * shares, (1, 3), keepdims=True) + epsilon)
    return moveaxis(nn.scale_and_shift(reshape(grouped, x.shape), gamma, beta), -1, axis)


@layer("UnitNormalization", supports_masking=True, keeps_shape=True, since=(2, 9), always_saves="axis")
def unit_normalization(x: Tensor, *, version: KerasVersion, axis: Axes) -> Tensor:
    axes = None if axis is None else tuple(_axes(x, axis))
    return nn.l2_normalize(as_floatx(x), axis=axes, epsilon=1e-24 if version.epsilon_bounds_length else 1e-12)


@layer("RMSNormalization", weights=["scale"], ignores=["input_dim"], since=(3, 0), always_saves="epsilon")
def rms_normalization(x: Tensor, *, weights: Weights, axis: Axes = -1, epsilon: float = 1e-6) -> Tensor:
    """Keras lines the scale up with the last axes, whichever are normalised."""
    refuse_integers(x)
    axes = _axes(x, axis)
    scale = weights("scale", *(x.shape[item] for item in axes))
    return nn.rms_norm(x, scale, axis=axes, epsilon=epsilon)


def _adapted_extents(layer: Layer, rank: int) -> dict[int, int]:
    if "mean" not in layer.weights:
        return {}
    axes = sorted(axis % rank for axis in flatten(layer.settings["axis"] or []))
    return dict(zip(axes, layer.weights["mean"].shape, strict=False))


@layer(
    "Normalization",
    weights=lambda settings: ["mean", "variance", "count"] if settings.get("mean") is None else [],
    non_trainable=["mean", "variance", "count"],
    supports_masking=lambda version: version.preprocessing_passes_masks,
    keeps_shape=True,
    input_extents=_adapted_extents,
    since=(2, 2),
    always_saves="axis",
)
def normalization(
    x: Tensor,
    *,
    weights: Weights,
    axis: Axes,
    mean: Any = None,
    variance: Any = None,
    invert: bool = False,
) -> Tensor:
    axes = sorted(_axes(x, axis))
    shape = [x.shape[item] for item in axes]
    if mean is None:
        statistics = [weights(name, *shape) for name in ("mean", "variance")]
    else:
        statistics = [asarray(np.broadcast_to(given, shape), floatx()) for given in (mean, variance)]
    centre, spread = (_along(x, axes, values) for values in statistics)
    deviation = math.maximum(math.sqrt(spread), EPSILON)
    x = as_floatx(x)
    return x * deviation + centre if invert else (x - centre) * (1 / deviation)


@layer(
    "Rescaling",
    supports_masking=lambda version: version.preprocessing_passes_masks,
    keeps_shape=True,
    casts_integers=True,
    since=(2, 2),
)
def rescaling(x: Tensor, *, scale: Any, offset: Any = 0) -> Tensor:
    return as_floatx(x) * asarray(scale, FLOAT32) + asarray(offset, FLOAT32)  # Keras rounds them so
