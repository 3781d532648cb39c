"""A picture at a model's size, with the arithmetic of the loader that the model was trained with."""

import math
from dataclasses import dataclass
from enum import StrEnum
from typing import TypeAlias

import numpy as np
from PIL import Image

from kernlet.graph.core import FLOAT32, Array
from kernlet.ops.image.resizing import Coordinates, resize_taps
from kernlet.pictures.reading import as_bytes

Size: TypeAlias = tuple[int, int]  # width and height
Window: TypeAlias = tuple[float, float, float, float]  # left, top, right and bottom


class Resize(StrEnum):
    STRETCH = "stretch"
    CROP = "crop"  # keep the proportions, and cut off the sides
    PAD = "pad"  # keep the proportions, and add black bars


class Interpolation(StrEnum):
    # tf.image.resize's, and so image_dataset_from_directory's: in floats, without antialiasing.
    BILINEAR = "bilinear"
    NEAREST = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"
    # Pillow's, and so load_img's and ImageDataGenerator's: in bytes, antialiased but for the first.
    PILLOW_NEAREST = "pillow-nearest"
    PILLOW_BILINEAR = "pillow-bilinear"
    PILLOW_BICUBIC = "pillow-bicubic"
    PILLOW_LANCZOS = "pillow-lanczos"
    PILLOW_BOX = "pillow-box"
    PILLOW_HAMMING = "pillow-hamming"
    # TF.js's and TensorFlow 1's, which lines up the first pixels rather than the edges.
    TFJS_BILINEAR = "tfjs-bilinear"


_WORDS = {Resize.STRETCH: "whole picture", Resize.CROP: "centre crop", Resize.PAD: "black bars"}


@dataclass(frozen=True)
class Resizer:
    fit: Resize = Resize.STRETCH
    interpolation: Interpolation = Interpolation.BILINEAR
    splits_pixels: bool = False  # a crop may end inside a pixel, as that of Pillow's ImageOps.fit does

    def __call__(self, pixels: Array, size: Size) -> Array:
        """Both are (height, width, channels), from 0 to 255. A sharp filter may overshoot that."""
        own = pixels.shape[1], pixels.shape[0]
        if own == size:
            return pixels
        if self.fit is Resize.PAD:
            (left, top), (width, height) = _letterbox(own, size)
            inner = self._resampled(pixels, (0, 0, *own), (width, height))
            return np.pad(inner, [(top, size[1] - height - top), (left, size[0] - width - left), (0, 0)])
        return self._resampled(pixels, self.window(own, size), size)

    def describe(self, own: Size, size: Size) -> str:
        before, after = (f"{width}x{height}" for width, height in (own, size))
        if own == size:
            return f"none, already {after}"
        return f"{_WORDS[self.fit]}, {before} to {after}, {self.interpolation}"

    def window(self, own: Size, size: Size) -> Window:
        """What the model sees, in the picture's pixels. Black bars lie outside the picture."""
        (width, height), (new_width, new_height) = own, size
        if self.fit is Resize.STRETCH:
            return 0, 0, width, height
        if self.fit is Resize.PAD:
            (left, top), inner = _letterbox(own, size)
            across, down = width / inner[0], height / inner[1]
            return -left * across, -top * down, (new_width - left) * across, (new_height - top) * down
        across, down = (
            min(height * new_width / new_height, width),
            min(width * new_height / new_width, height),
        )
        if self.splits_pixels:
            left_edge, top_edge = (width - across) / 2, (height - down) / 2
        else:  # as Keras's smart_resize and load_img
            across, down = max(int(across), 1), max(int(down), 1)
            left_edge, top_edge = (width - across) // 2, (height - down) // 2
        return left_edge, top_edge, left_edge + across, top_edge + down

    def _resampled(self, pixels: Array, window: Window, size: Size) -> Array:
        library, _, method = self.interpolation.rpartition("-")
        if library == "pillow":
            whole = as_bytes(pixels)
            image = Image.fromarray(whole[..., 0] if whole.shape[2] == 1 else whole)
            return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling[method.upper()], window)))
        left, top, right, bottom = map(int, window)
        pixels = pixels[top:bottom, left:right]
        coordinates: Coordinates = "legacy" if library == "tfjs" else "half_pixel"
        axes = sorted(enumerate(size[::-1]), key=lambda pair: pair[1] / pixels.shape[pair[0]])
        for axis, new in axes:  # the one that shrinks most goes first, so that no step needs more memory
            pixels = _weighted(pixels, axis, *resize_taps(method, pixels.shape[axis], new, coordinates))
        return pixels


def _letterbox(own: Size, size: Size) -> tuple[Size, Size]:
    """The picture's corner and size among the bars, rounded as tf.image.resize_with_pad rounds them."""
    sides, room = np.array(own, FLOAT32), np.array(size, FLOAT32)
    sides = sides / (sides / room).max()
    (left, top), (width, height) = (map(math.floor, pair) for pair in ((room - sides) / 2, sides))
    return (max(left, 0), max(top, 0)), (max(width, 1), max(height, 1))


def _weighted(pixels: Array, axis: int, positions: Array, weights: Array) -> Array:
    shape = (-1, *[1] * (pixels.ndim - 1 - axis))
    terms = (
        np.take(pixels, tap.astype(np.intp), axis, mode="clip") * weight.astype(FLOAT32).reshape(shape)
        for tap, weight in zip(positions.T, weights.T, strict=True)
    )
    return np.asarray(sum(terms))
