"""Layers that prepare pictures: their size and their contrast. They also take one picture without a batch."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, on_pictures
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, reductions
from kernlet.ops.image.clahe import equalize_tiles
from kernlet.ops.image.resizing import Method, resize
from kernlet.ops.shapes import pad

image_layer = partial(layer, ignores=["bounding_box_format"])


def _proportioned(x: Tensor, height: int, width: int) -> tuple[int, int]:
    """The height that suits the picture's width, and the width that suits its height."""
    return max(x.shape[2] * height // width, 1), max(x.shape[1] * width // height, 1)


def _middle(x: Tensor, height: int, width: int) -> Tensor:
    top, left = max(x.shape[1] - height, 0) // 2, max(x.shape[2] - width, 0) // 2
    return x[:, top : top + height, left : left + width]


def _filled(x: Tensor, height: int, width: int) -> Tensor:
    """The largest middle part with these proportions, resized."""
    return resize(_middle(x, *_proportioned(x, height, width)), (height, width))


def _resized(function: Callable[[Tensor], Tensor], x: Tensor, data_format: DataFormat) -> Tensor:
    """TensorFlow interpolates in float32, whatever the layer's type."""
    return as_floatx(on_pictures(function, as_floatx(x), data_format))


@image_layer("Resizing", casts_integers=True, since=(2, 2))
def resizing(
    x: Tensor,
    *,
    height: int,
    width: int,
    interpolation: Method = "bilinear",
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: Literal["constant"] = "constant",
    fill_value: float = 0,
    antialias: bool = False,
    data_format: DataFormat = None,
) -> Tensor:
    def fit(images: Tensor) -> Tensor:
        if crop_to_aspect_ratio:
            images = _middle(images, *_proportioned(images, height, width))
        elif pad_to_aspect_ratio:
            extents = _proportioned(images, height, width)
            margins = (max(new - old, 0) // 2 for new, old in zip(extents, images.shape[1:3], strict=True))
            images = pad(images, [(0, 0), *((margin, margin) for margin in margins), (0, 0)], fill_value)
        return resize(images, (height, width), method=interpolation, antialias=antialias)

    return _resized(fit, x, data_format)


@image_layer("CenterCrop", casts_integers=True, since=(2, 2))
def center_crop(x: Tensor, *, height: int, width: int, data_format: DataFormat = None) -> Tensor:
    """A picture that is too small is enlarged."""

    def crop(images: Tensor) -> Tensor:
        fits = images.shape[1] >= height and images.shape[2] >= width
        return (_middle if fits else _filled)(images, height, width)

    return _resized(crop, x, data_format)


@image_layer("RandomCrop", uses_training=True, casts_integers=True)
def random_crop(
    x: Tensor, *, version: KerasVersion, height: int, width: int, data_format: DataFormat = None
) -> Tensor:
    if version.random_crop_does_nothing:
        return as_floatx(x)

    def crop(images: Tensor) -> Tensor:
        extents = _proportioned(images, height, width)
        if version.random_crop_starts_at_corner:
            top, left = (max(old - new, 0) // 2 for old, new in zip(images.shape[1:3], extents, strict=True))
            return resize(images[:, top : top + height, left : left + width], (height, width))
        if version.random_crop_resizes_middle:
            return _filled(images, height, width)
        _, old_height, old_width, _ = images.shape
        covering = max(width * old_height // old_width, height), max(height * old_width // old_height, width)
        return _middle(resize(images, covering), height, width)

    return _resized(crop, x, data_format)


@layer("AutoContrast", ignores=["bounding_box_format", "data_format"])  # Keras ignores the format too
def auto_contrast(x: Tensor, *, value_range: Sequence[float]) -> Tensor:
    """Stretches each channel over the whole range. A flat one is left as it is."""
    x, (bottom, top) = as_floatx(x), value_range
    low, high = (extreme(x, (-3, -2), keepdims=True) for extreme in (reductions.min, reductions.max))
    stretched = (x - low) / (high - low) * (top - bottom) + bottom
    return math.where(math.isnan(stretched), x, stretched)


@image_layer("ContrastLimitedAdaptiveHistogramEqualization")
def adaptive_equalization(
    x: Tensor,
    *,
    value_range: Sequence[float],
    clip_limit: float,
    tile_grid_size: Sequence[int],
    data_format: DataFormat = None,
) -> Tensor:
    bottom, top = value_range
    levels, rescales = as_floatx(x), (bottom, top) != (0, 255)
    if rescales:
        levels = (levels - bottom) / (top - bottom) * 255
    equalize = partial(equalize_tiles, grid=tile_grid_size, clip_limit=clip_limit)
    levels = on_pictures(equalize, levels, data_format)
    return math.astype(levels / 255 * (top - bottom) + bottom if rescales else levels, x.dtype)
