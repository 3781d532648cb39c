"""Layers that move elements without changing them."""

import math
from collections.abc import Sequence
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, channels_last, restore_format
from kernlet.formats.keras.integers import resized_like
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops.image.resizing import Method, resize
from kernlet.ops.shapes import pad, permute_dims, repeat, reshape, tile
from kernlet.support.errors import InputError, UnsupportedError


@layer("Flatten")
def flatten_layer(x: Tensor, *, data_format: DataFormat = None) -> Tensor:
    return reshape(channels_last(x, data_format) if x.ndim > 1 else x, (x.shape[0], math.prod(x.shape[1:])))


@layer("Reshape")
def reshape_layer(x: Tensor, *, target_shape: Sequence[int]) -> Tensor:
    return reshape(x, (x.shape[0], *target_shape))


@layer("Permute")
def permute(x: Tensor, *, dims: Sequence[int]) -> Tensor:
    return permute_dims(x, (0, *dims))


@layer("RepeatVector")
def repeat_vector(x: Tensor, *, n: int) -> Tensor:
    return tile(x[:, None, :], repetitions=(1, n, 1))


def _pairs(amounts: Any, x: Tensor) -> list[Any]:
    """Before and after, for each spatial axis. A 1-D layer saves its one pair bare, and old ones a number."""
    if isinstance(amounts, int):
        amounts = [amounts] * (x.ndim - 2)
    elif x.ndim == 3 and len(amounts) == 2:
        amounts = [amounts]
    return [(item, item) if isinstance(item, int) else item for item in amounts]


def _rank(layer: Layer) -> int:
    return int(layer.kind[-2])


def _from_keras1_format(layer: Layer) -> None:
    """Keras 1 did not save it here. None takes that of the model's other layers."""
    if _rank(layer) > 1:
        layer.settings.setdefault("data_format", None)


def _from_keras1_padding(layer: Layer) -> None:
    _from_keras1_format(layer)
    padding, rank = layer.settings["padding"], _rank(layer)
    if isinstance(padding, dict):
        sides = ("top_pad", "bottom_pad", "left_pad", "right_pad")[-2 * rank :]
        padding = [padding.get(side, 0) for side in sides]
    amounts = flatten(padding)
    if len(amounts) == rank:
        amounts = [amount for amount in amounts for _ in range(2)]
    pairs = [amounts[start : start + 2] for start in range(0, len(amounts), 2)]
    layer.settings["padding"] = amounts if rank == 1 else pairs


@layer("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D", from_keras1_config=_from_keras1_padding)
def zero_padding(x: Tensor, *, padding: Any, data_format: DataFormat = None) -> Tensor:
    return restore_format(
        pad(channels_last(x, data_format), [(0, 0), *_pairs(padding, x), (0, 0)]), data_format
    )


@layer("Cropping1D", "Cropping2D", "Cropping3D", from_keras1_config=_from_keras1_format)
def crop(x: Tensor, *, cropping: Any, data_format: DataFormat = None) -> Tensor:
    kept = (slice(before, -after or None) for before, after in _pairs(cropping, x))
    result = channels_last(x, data_format)[(slice(None), *kept)]
    if 0 in result.shape[1:]:
        raise InputError(f"cropping {cropping} leaves nothing of shape {x.shape}.")
    return restore_format(result, data_format)


def _resizes_the_legacy_way(version: KerasVersion) -> bool:
    """TF.js's layers and the multi-backend Keras call TensorFlow 1's resize, which shifts the image."""
    return version.backend == "tfjs" or version.is_multi_backend


@layer("UpSampling1D", "UpSampling2D", "UpSampling3D", from_keras1_config=_from_keras1_format)
def up_sampling(
    x: Tensor,
    *,
    version: KerasVersion,
    size: int | Sequence[int],
    interpolation: Method = "nearest",
    data_format: DataFormat = None,
) -> Tensor:
    x = channels_last(x, data_format)
    factors = [size] * (x.ndim - 2) if isinstance(size, int) else size
    if interpolation == "nearest":
        for axis, repeats in enumerate(factors, start=1):
            x = repeat(x, repeats=repeats, axis=axis)
    elif version.backend in ("theano", "cntk"):
        raise UnsupportedError(f"{interpolation} upsampling is not implemented as {version.backend} did it.")
    else:
        extents = [extent * factor for extent, factor in zip(x.shape[1:-1], factors, strict=True)]
        legacy = _resizes_the_legacy_way(version)
        result = resize(x, extents, method=interpolation, coordinates="legacy" if legacy else "half_pixel")
        x = resized_like(x, result, interpolation, version)
    return restore_format(x, data_format)
