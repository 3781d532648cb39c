"""How a model's input holds a picture."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kernlet.graph.core import Array
from kernlet.pictures.reading import MODES
from kernlet.pictures.scaling import USUAL, Scaling
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError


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
            case (height, width, int(channels)) if channels in MODES and may_lack_batch and height != 1:
                return cls(height, width, channels, -1, batched=False)
            case (_, int(height), width) if height == width != 1:  # any other is more likely a sequence
                return cls(height, width, 1, None)
        raise InputError(
            f"input {spec.name!r} has shape {spec.shape}, which is not that of a picture. "
            "Give its values in a .npy, .json or .csv file."
        )

    @property
    def scalings(self) -> list[Scaling]:
        """The usual ones that suit its channels."""
        return [scaling for scaling in USUAL if self.channels == 3 or not scaling.needs_colour]

    def batch(self, pixels: Array) -> Array:
        """A batch of one, from (height, width, channels)."""
        pixels = pixels[..., 0] if self.channel_axis is None else np.moveaxis(pixels, -1, self.channel_axis)
        return pixels[None] if self.batched else pixels
