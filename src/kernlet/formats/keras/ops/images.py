"""Resizing, cropping, warping and colour. An image may come without a batch axis."""

from collections.abc import Sequence
from typing import Any

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.keras.data_format import DataFormat, on_pictures
from kernlet.formats.keras.integers import refuse_integers, resized_like
from kernlet.formats.keras.layers.images import resizing as resizing_layer
from kernlet.formats.keras.ops.arguments import operation
from kernlet.formats.keras.precision import as_float
from kernlet.formats.keras.registry import layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.tensorflow.ops.image import resize_coordinates
from kernlet.ops import math, reductions, shapes
from kernlet.ops.image import resizing, warping
from kernlet.support.errors import InputError

LUMA = [[0.2989], [0.5870], [0.1140]]  # of red, green and blue


@layer("ops.Resize", forwards=[resizing_layer])
def resize(
    images: Tensor,
    *,
    version: KerasVersion,
    size: Sequence[int],
    interpolation: resizing.Method = "bilinear",
    height: None = None,
    width: None = None,
    **settings: Any,
) -> Tensor:
    """The Resizing layer, with `size` for its height and width."""
    result = resizing_layer(images, height=size[0], width=size[1], interpolation=interpolation, **settings)
    return resized_like(images, result, interpolation, version)


@operation("tf.image.resize")
def resize_call(
    images: Tensor,
    size: Sequence[int],
    method: resizing.Method = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:
    if preserve_aspect_ratio:
        scale = min(new / old for new, old in zip(size, images.shape[-3:-1], strict=True))
        size = [round(old * scale) for old in images.shape[-3:-1]]
    return on_pictures(lambda x: resizing.resize(x, size, method=method, antialias=antialias), images)


def old_resize(
    method: resizing.Method,
    x: Tensor,
    size: Sequence[int],
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    coordinates = resize_coordinates(align_corners, half_pixel_centers)
    return resizing.resize(x, size, method=method, coordinates=coordinates)


def _register_old_resize(method: resizing.Method, kind: str) -> None:
    @operation(kind)
    def called(
        x: Tensor, size: Sequence[int], align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Tensor:
        return old_resize(method, x, size, align_corners, half_pixel_centers)


_register_old_resize("bilinear", "tf.compat.v1.image.resize_bilinear")
_register_old_resize("nearest", "tf.compat.v1.image.resize_nearest_neighbor")


@operation("tf.image.crop_and_resize")
def crop_and_resize(
    image: Tensor,
    boxes: Tensor,
    box_indices: Tensor,
    crop_size: Sequence[int],
    method: warping.Interpolation = "bilinear",
    extrapolation_value: float = 0,
) -> Tensor:
    return warping.crop_and_resize(
        image, as_float(boxes), box_indices, crop_size, method=method, fill=extrapolation_value
    )


@operation("ops.AffineTransform")
def affine_transform(
    images: Tensor,
    transform: Tensor,
    *,
    interpolation: warping.Interpolation = "bilinear",
    fill_mode: warping.FillMode = "constant",
    fill_value: float = 0,
    data_format: DataFormat = None,
) -> Tensor:
    rows = shapes.reshape(as_float(transform), (-1, 8))

    def warp(x: Tensor) -> Tensor:
        return warping.projective_transform(
            x, rows, x.shape[1:3], method=interpolation, fill_mode=fill_mode, fill=fill_value
        )

    return math.astype(on_pictures(warp, images, data_format), images.dtype)


def _margins(before: int | None, after: int | None, total: int | None) -> tuple[int, int]:
    """Any two give the third."""
    if total is not None and before is not None and after is None:
        after = total - before
    if total is not None and before is None and after is not None:
        before = total - after
    if before is None or after is None or min(before, after) < 0:
        raise InputError(f"an image cannot have margins of {before} and {after}.")
    return before, after


@operation("ops.PadImages")
def pad_images(
    images: Tensor,
    *,
    top_padding: int | None = None,
    left_padding: int | None = None,
    bottom_padding: int | None = None,
    right_padding: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: DataFormat = None,
) -> Tensor:
    def pad(x: Tensor) -> Tensor:
        rows = _margins(top_padding, bottom_padding, target_height and target_height - x.shape[1])
        columns = _margins(left_padding, right_padding, target_width and target_width - x.shape[2])
        return shapes.pad(x, [(0, 0), rows, columns, (0, 0)])

    return on_pictures(pad, images, data_format)


@operation("ops.CropImages")
def crop_images(
    images: Tensor,
    *,
    top_cropping: int | None = None,
    left_cropping: int | None = None,
    bottom_cropping: int | None = None,
    right_cropping: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: DataFormat = None,
) -> Tensor:
    def crop(x: Tensor) -> Tensor:
        _, height, width, _ = x.shape
        top, bottom = _margins(top_cropping, bottom_cropping, target_height and height - target_height)
        left, right = _margins(left_cropping, right_cropping, target_width and width - target_width)
        return x[:, top : height - bottom, left : width - right]

    return on_pictures(crop, images, data_format)


@operation("tf.image.pad_to_bounding_box")
def pad_to_box(
    x: Tensor, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Tensor:
    return pad_images(
        x,
        top_padding=offset_height,
        left_padding=offset_width,
        target_height=target_height,
        target_width=target_width,
    )


@operation("tf.image.crop_to_bounding_box")
def crop_to_box(
    x: Tensor, offset_height: int, offset_width: int, target_height: int, target_width: int
) -> Tensor:
    return crop_images(
        x,
        top_cropping=offset_height,
        left_cropping=offset_width,
        target_height=target_height,
        target_width=target_width,
    )


@operation("ops.RGBToGrayscale")
def rgb_to_grayscale(images: Tensor, *, data_format: DataFormat = None) -> Tensor:
    def weigh(x: Tensor) -> Tensor:
        return x if x.shape[-1] == 1 else math.astype(as_float(x) @ asarray(LUMA), x.dtype)

    return on_pictures(weigh, images, data_format)


@operation("tf.image.rgb_to_grayscale")
def rgb_to_grayscale_call(images: Tensor) -> Tensor:
    refuse_integers(images)  # TensorFlow scales them by their dtype's range, and back
    return images @ asarray(LUMA)


operation("tf.image.grayscale_to_rgb")(lambda x: shapes.broadcast_to(x, (*x.shape[:-1], 3)))
operation("tf.image.flip_left_right")(lambda x: shapes.flip(x, -2))
operation("tf.image.flip_up_down")(lambda x: shapes.flip(x, -3))


@operation("tf.image.per_image_standardization")
def standardize(image: Tensor) -> Tensor:
    x, axes = as_float(image), (-3, -2, -1)
    least = (x.shape[-3] * x.shape[-2] * x.shape[-1]) ** -0.5
    deviation = math.maximum(reductions.std(x, axes, keepdims=True), least)
    return (x - reductions.mean(x, axes, keepdims=True)) / deviation
