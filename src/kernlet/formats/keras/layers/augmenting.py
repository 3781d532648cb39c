"""What the common layers for augmentation do in training. Each picture gets its own draw, as in Keras 3."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import on_pictures
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.training import in_training, next_key
from kernlet.ops import math as m
from kernlet.ops import reductions, seeded
from kernlet.ops.creation import arange, zeros
from kernlet.ops.image.resizing import resize
from kernlet.ops.image.warping import projective_transform
from kernlet.ops.indexing import take
from kernlet.ops.shapes import flip, stack
from kernlet.support.errors import UnsupportedError

FLIPPED_AXES = {"horizontal": [2], "vertical": [1], "horizontal_and_vertical": [1, 2]}
BYTES = 0, 255


def augmentation(kind: str) -> Callable[[Callable[..., Tensor]], None]:
    """The function gets a batch with its channels last, and the layer's settings."""

    def register(function: Callable[..., Tensor]) -> None:
        @in_training(kind)
        def augment(layer: Layer, usual: Any, x: Tensor) -> Tensor:
            altered = partial(function, **layer.settings)
            return on_pictures(altered, as_floatx(x), layer.settings.get("data_format"))

    return register


def _drawn(x: Tensor, factor: Any) -> Tensor:
    """One for each picture: between two bounds, or within one number of zero."""
    low, high = sorted(factor) if isinstance(factor, list | tuple) else (-abs(factor), abs(factor))
    return seeded.uniform(x.shape[:1], low, high, seed=next_key())


def _warped(
    x: Tensor,
    matrix: list[Any],
    shift: tuple[Any, Any] = (0, 0),
    /,
    interpolation: Any = "bilinear",
    fill_mode: Any = "reflect",
    fill_value: float = 0,
    **others: Any,
) -> Tensor:
    """Each pixel is read where the matrix, about the picture's middle, and then the shift take it."""
    (a, b, c, d), column, row = matrix, (x.shape[2] - 1) / 2, (x.shape[1] - 1) / 2
    terms = a, b, column - a * column - b * row + shift[0], c, d, row - c * column - d * row + shift[1], 0, 0
    transforms = stack([zeros(x.shape[:1]) + term for term in terms], 1)
    return projective_transform(
        x, transforms, x.shape[1:3], method=interpolation, fill_mode=fill_mode, fill=fill_value
    )


@augmentation("RandomFlip")
def random_flip(x: Tensor, *, mode: str = "horizontal_and_vertical", **others: Any) -> Tensor:
    """Each axis has its own draw, as in Keras 2. Keras 3 flips both or neither."""
    if mode not in FLIPPED_AXES:
        raise UnsupportedError(f"RandomFlip has no mode {mode!r}. It has {list(FLIPPED_AXES)}.")
    for axis in FLIPPED_AXES[mode]:
        x = m.where(_drawn(x, 1)[:, None, None, None] < 0, flip(x, axis), x)
    return x


@augmentation("RandomRotation")
def random_rotation(x: Tensor, *, factor: Any, **others: Any) -> Tensor:
    angle = _drawn(x, factor) * math.tau
    return _warped(x, [m.cos(angle), -m.sin(angle), m.sin(angle), m.cos(angle)], **others)


@augmentation("RandomTranslation")
def random_translation(x: Tensor, *, height_factor: Any, width_factor: Any, **others: Any) -> Tensor:
    shift = -_drawn(x, width_factor) * x.shape[2], -_drawn(x, height_factor) * x.shape[1]
    return _warped(x, [1, 0, 0, 1], shift, **others)


@augmentation("RandomZoom")
def random_zoom(x: Tensor, *, height_factor: Any, width_factor: Any = None, **others: Any) -> Tensor:
    down = 1 + _drawn(x, height_factor)
    return _warped(x, [down if width_factor is None else 1 + _drawn(x, width_factor), 0, 0, down], **others)


@augmentation("RandomContrast")
def random_contrast(x: Tensor, *, factor: Any, value_range: Any = BYTES, **others: Any) -> Tensor:
    """In Keras 3 one number only raises the contrast."""
    less, more = sorted(factor) if isinstance(factor, list | tuple) else (0, factor)
    mean = reductions.mean(x, (1, 2), keepdims=True)
    return m.clip((x - mean) * _drawn(x, (1 - less, 1 + more))[:, None, None, None] + mean, *value_range)


@augmentation("RandomBrightness")
def random_brightness(x: Tensor, *, factor: Any, value_range: Any = BYTES, **others: Any) -> Tensor:
    low, high = value_range
    return m.clip(x + _drawn(x, factor)[:, None, None, None] * (high - low), low, high)


@augmentation("RandomCrop")
def random_crop(x: Tensor, *, height: int, width: int, **others: Any) -> Tensor:
    """One place serves the whole batch. A picture that is not larger has a middle part resized."""
    _, rows, columns, _ = x.shape
    if rows <= height or columns <= width:
        top, left = (
            max(rows - columns * height // width, 0) // 2,
            max(columns - rows * width // height, 0) // 2,
        )
        return resize(x[:, top : top + height, left : left + width], (height, width))
    for axis, extent in (1, height), (2, width):
        start = seeded.integers((), 0, int(x.shape[axis]) - extent + 1, seed=next_key())
        x = take(x, start + arange(extent), axis=axis)
    return x
