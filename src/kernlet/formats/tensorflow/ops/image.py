"""Resizing, cropping, warping and colours."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from kernlet.engine.tensor import Tensor, known
from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.arguments import integers
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import math, reductions, shapes
from kernlet.ops.image import colors, resizing, warping

INTERPOLATIONS: dict[str, warping.Interpolation] = {"NEAREST": "nearest", "BILINEAR": "bilinear"}
KERNELS = {"triangle": "bilinear", "keyscubic": "bicubic"}  # those that have other names here
FILL_MODES: dict[str, warping.FillMode] = {
    "CONSTANT": "constant",
    "NEAREST": "nearest",
    "REFLECT": "reflect",
    "WRAP": "wrap",
}


def resize_coordinates(align_corners: bool, half_pixel_centers: bool) -> resizing.Coordinates:
    if align_corners and half_pixel_centers:
        raise damaged("a resize has both align_corners and half_pixel_centers")
    return "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "legacy"


def resize_op(method: resizing.Method, precision: type = np.float32) -> Callable[..., Tensor]:
    """`precision` is that in which it finds its pixels."""

    def resize(
        images: Tensor, size: Tensor, *, align_corners: bool = False, half_pixel_centers: bool = False
    ) -> Tensor:
        coordinates = resize_coordinates(align_corners, half_pixel_centers)
        extents = integers(size)
        return resizing.resize(images, extents, method=method, coordinates=coordinates, precision=precision)

    return resize


op("ResizeNearestNeighbor")(resize_op("nearest"))
op("ResizeBilinear")(resize_op("bilinear"))
op("ResizeBicubic")(resize_op("bicubic"))


@op("ResizeArea")
def resize_area(images: Tensor, size: Tensor, *, align_corners: bool = False) -> Tensor:
    if align_corners:
        return resizing.aligned_area_resize(images, integers(size))
    return resizing.resize(images, integers(size), method="area")


@op("ScaleAndTranslate")
def scale_and_translate(
    images: Tensor,
    size: Tensor,
    scale: Tensor,
    translation: Tensor,
    *,
    kernel_type: Literal[
        "box", "triangle", "keyscubic", "mitchellcubic", "gaussian", "lanczos1", "lanczos3", "lanczos5"
    ] = "lanczos3",
    antialias: bool = True,
) -> Tensor:
    kernel = KERNELS.get(kernel_type, kernel_type)
    return resizing.scale_and_translate(
        images, integers(size), known(scale), known(translation), kernel, antialias
    )


@op("CropAndResize")
def crop_and_resize(
    images: Tensor,
    boxes: Tensor,
    which: Tensor,
    size: Tensor,
    *,
    method: warping.Interpolation = "bilinear",
    extrapolation_value: float = 0,
) -> Tensor:
    extents = integers(size)
    return warping.crop_and_resize(images, boxes, which, extents, method=method, fill=extrapolation_value)


@op("ImageProjectiveTransformV2", "ImageProjectiveTransformV3", ignores=["dtype"])
def projective_transform(
    images: Tensor,
    transforms: Tensor,
    size: Tensor,
    fill: Tensor | float = 0,
    *,
    interpolation: Literal["NEAREST", "BILINEAR"],
    fill_mode: Literal["CONSTANT", "NEAREST", "REFLECT", "WRAP"] = "CONSTANT",
) -> Tensor:
    result = warping.projective_transform(
        images,
        transforms,
        integers(size),
        method=INTERPOLATIONS[interpolation],
        fill_mode=FILL_MODES[fill_mode],
        fill=fill,
    )
    return math.astype(result, images.dtype)


op("RGBToHSV")(colors.rgb_to_hsv)
op("HSVToRGB")(colors.hsv_to_rgb)


@op("AdjustContrastv2")
def adjust_contrast(images: Tensor, factor: Tensor) -> Tensor:
    mean = reductions.mean(images, (-3, -2), keepdims=True)
    return (images - mean) * factor + mean


@op("AdjustHue")
def adjust_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Each pixel keeps its least and its largest channel, even if those are negative."""
    least, largest = (end(images, -1, keepdims=True) for end in (reductions.min, reductions.max))
    return least + (largest - least) * colors.pure_color((colors.rgb_to_hsv(images)[..., :1] + turns) % 1)


@op("AdjustSaturation")
def adjust_saturation(images: Tensor, factor: Tensor) -> Tensor:
    hue, saturation, value = shapes.unstack(colors.rgb_to_hsv(images), -1)
    return colors.hsv_to_rgb(shapes.stack([hue, math.clip(saturation * factor, 0, 1), value], -1))
