"""Resizing, cropping and warping."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.damage import damaged
from kernlet.formats.tensorflow.arguments import integers
from kernlet.formats.tensorflow.registry import op
from kernlet.ops import math
from kernlet.ops.image import resizing, warping

INTERPOLATIONS: dict[str, warping.Interpolation] = {"NEAREST": "nearest", "BILINEAR": "bilinear"}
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
