"""What layers compute in training, where that is something else. They all follow Keras 3."""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

from kernlet.engine.differentiation import stopped
from kernlet.engine.tensor import Tensor, asarray, normalize_axis
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.training import PASS, dropped, in_training, next_key, once
from kernlet.formats.masked import mask_of
from kernlet.ops import math, nn, reductions, seeded
from kernlet.ops.creation import full, ones
from kernlet.ops.shapes import broadcast_to, reshape
from kernlet.support.errors import UnsupportedError

Usual: TypeAlias = Callable[..., Any]

SELU_FLOOR = -1.7580993408473766


@in_training("Dropout")
def dropout(layer: Layer, usual: Usual, x: Tensor) -> Tensor:
    return dropped(x, layer.settings["rate"], layer.settings.get("noise_shape"))


@in_training("SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D")
def spatial_dropout(layer: Layer, usual: Usual, x: Tensor) -> Tensor:
    channel = 1 if layer.settings.get("data_format") == "channels_first" else x.ndim - 1
    return dropped(x, layer.settings["rate"], [None if axis in (0, channel) else 1 for axis in range(x.ndim)])


@in_training("GaussianNoise")
def gaussian_noise(layer: Layer, usual: Usual, x: Tensor) -> Tensor:
    return x + seeded.normal(x.shape, 0, layer.settings["stddev"], seed=next_key())


@in_training("GaussianDropout")
def gaussian_dropout(layer: Layer, usual: Usual, x: Tensor) -> Tensor:
    rate = layer.settings["rate"]
    return x * seeded.normal(x.shape, 1, (rate / (1 - rate)) ** 0.5, seed=next_key())


@in_training("AlphaDropout")
def alpha_dropout(layer: Layer, usual: Usual, x: Tensor) -> Tensor:
    """What is dropped goes to SELU's lowest value, and then the mean and the variance are restored."""
    rate: float = layer.settings["rate"]
    is_kept = dropped(ones(x.shape), rate, layer.settings.get("noise_shape")) > 0
    scale: float = ((1 - rate) * (1 + rate * SELU_FLOOR**2)) ** -0.5
    return scale * (math.where(is_kept, x, SELU_FLOOR) - SELU_FLOOR * rate)


@in_training("SimpleRNN", "LSTM", "GRU", "SimpleRNNCell", "LSTMCell", "GRUCell", "Lambda")
@in_training("MultiHeadAttention", "GroupedQueryAttention", "GroupQueryAttention", "Attention")
@in_training("AdditiveAttention")
def asks_for_itself(layer: Layer, usual: Usual, *arguments: Any, **keywords: Any) -> Any:
    return usual(*arguments, **keywords)


@in_training("BatchNormalization")
def batch_normalization(layer: Layer, usual: Usual, x: Tensor) -> Tensor:
    """A frozen one keeps to its statistics. Masked steps are left out of the batch's.

    Where Keras calls it for each step of a sequence, each step has statistics of its own.
    """
    current, settings = PASS.get(), layer.settings
    assert current is not None
    role = current.roles.get(layer.variables.get("moving_mean"))  # type: ignore[arg-type]
    if role is None or role.is_frozen:  # it has none in a blank run
        return usual(x)  # type: ignore[no-any-return]
    once("a batch norm")
    if settings.get("renorm"):
        raise UnsupportedError("training with renorm is not implemented.")
    kept, mask = [normalize_axis(axis, x.ndim) for axis in flatten(settings["axis"])], mask_of(x)
    whole, x = x.shape, as_floatx(x)
    own_shape = [extent if axis in kept else 1 for axis, extent in enumerate(whole)]
    if current.steps:
        x = reshape(x, (-1, prod(current.steps), *whole[1:]))
        mask = None if mask is None else reshape(mask, (*x.shape[:2], *mask.shape[1:]))
        kept = [1, *(axis + 1 for axis in kept)]
    axes = [axis for axis in range(x.ndim) if axis not in kept]

    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    gamma, beta = (
        broadcast_to(reshape(layer.weight(name), own_shape), shape)
        if name in layer.weights
        else full(shape, usual_value, dtype=x.dtype)
        for name, usual_value in (("gamma", 1), ("beta", 0))
    )
    if mask is None:
        mean, variance = nn.moments(x, axes)
        result = nn.normalized_by_batch(x, gamma, beta, axes, settings["epsilon"])
    else:
        counted = broadcast_to(reshape(mask, (*mask.shape, *[1] * (x.ndim - mask.ndim))), x.shape)
        count = math.maximum(reductions.sum(counted, axes, keepdims=True), 1)
        mean = reductions.sum(math.where(counted, x, 0), axes, keepdims=True) / count
        variance = reductions.sum(math.where(counted, math.square(x - mean), 0), axes, keepdims=True) / count
        result = nn.batch_norm(x, mean, variance, gamma, beta, epsilon=settings["epsilon"])
    for name, seen in ("moving_mean", mean), ("moving_variance", variance):
        before = current.updates.get(variable := layer.variables[name], layer.weight(name))
        current.updates[variable] = _averaged(
            before, reshape(stopped(seen), (-1, *before.shape)), settings["momentum"]
        )
    return reshape(result, whole)


def _averaged(average: Tensor, seen: Tensor, momentum: float) -> Tensor:
    """A moving average, after each row of `seen` in turn."""
    count = seen.shape[0]
    shares = asarray([(1 - momentum) * momentum**later for later in reversed(range(count))], seen.dtype)
    return average * momentum**count + reductions.sum(seen * reshape(shares, (count, *[1] * average.ndim)), 0)
