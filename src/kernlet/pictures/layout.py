"""How a model's input holds a picture, and a picture resized to suit it."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from kernlet.errors import InputError
from kernlet.formats.network import TensorSpec
from kernlet.graph.core import Array
from kernlet.pictures.reading import MODES


class Resize(StrEnum):
    STRETCH = "stretch"
    CROP = "crop"  # keep the proportions, and cut off the sides
    PAD = "pad"  # keep the proportions, and add black bars


@dataclass(frozen=True)
class Layout:
    height: int | None
    width: int | None
    channels: int
    channel_axis: int | None  # from the end; None for grey pictures that have no such axis
    batched: bool = True

    @classmethod
    def of(cls, spec: TensorSpec, *, may_lack_batch: bool = False) -> Self:
        match spec.shape:
            case None:
                return cls(None, None, 3, -1)
            case (_, height, width, int(channels)) if channels in MODES:
                return cls(height, width, channels, -1)
            case (_, int(channels), height, width) if channels in MODES:
                return cls(height, width, channels, -3)
            case (height, width, int(channels)) if channels in MODES and may_lack_batch:
                return cls(height, width, channels, -1, batched=False)
            case (_, int(height), width) if height == width != 1:  # any other is more likely a sequence
                return cls(height, width, 1, None)
        raise InputError(
            f"input {spec.name!r} has shape {spec.shape}, which is not that of a picture. "
            "Give its values in a .npy, .json or .csv file."
        )

    def resize(
        self, picture: Image.Image, how: Resize, wish: tuple[int, int] | None = None
    ) -> tuple[Image.Image, str]:
        """The picture at the model's size, or else at the size wished for, and what was done, in words."""
        width, height = wish or picture.size
        size = (self.width or width, self.height or height)
        before, after = f"{picture.width}x{picture.height}", f"{size[0]}x{size[1]}"
        if wish not in (None, size):
            raise InputError(f"the model takes pictures of {after}, not {width}x{height}. Leave out --size.")
        if size == picture.size:
            return picture, f"none, already {after}"
        if how is Resize.CROP:
            return ImageOps.fit(picture, size, Image.Resampling.LANCZOS), f"centre crop, {before} to {after}"
        if how is Resize.PAD:
            return _padded(picture, size), f"black bars, {before} to {after}"
        return picture.resize(size, Image.Resampling.BILINEAR), f"whole picture, {before} to {after}"

    def batch(self, picture: Image.Image) -> Array:
        """A batch of one, with pixels from 0 to 255."""
        pixels = np.atleast_3d(np.asarray(picture))
        pixels = pixels[..., 0] if self.channel_axis is None else np.moveaxis(pixels, -1, self.channel_axis)
        return pixels[None] if self.batched else pixels


def _padded(picture: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Not ImageOps.pad, which fails where a thin picture would shrink to less than a pixel."""
    ratio = min(size[0] / picture.width, size[1] / picture.height)
    width, height = (max(round(side * ratio), 1) for side in picture.size)
    result = Image.new(picture.mode, size, "black")
    corner = ((size[0] - width) // 2, (size[1] - height) // 2)
    result.paste(picture.resize((width, height), Image.Resampling.BILINEAR), corner)
    return result
