"""Pictures from files, Pillow and arrays, as a viewer would show them."""

import io
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from kernlet.errors import InputError
from kernlet.graph.core import Array

Picture: TypeAlias = Any  # a path, a file's bytes or stream, a PIL image, or an array from 0 to 255

MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # Pillow's mode for each number of channels

# What Pillow raises for damaged pixels or EXIF tags, and for an absurd size.
_UNREADABLE = (OSError, SyntaxError, TypeError, ValueError, struct.error, Image.DecompressionBombError)


class NotPictureError(InputError):
    """A file is in no format that Pillow knows."""


@dataclass(frozen=True)
class PictureFile:
    """A pickled one has its content with it, for a machine that does not see the file."""

    path: Path
    content: bytes | OSError | None = None

    def __str__(self) -> str:
        return str(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            with self.open() as stream:
                return PictureFile, (self.path, stream.read())
        except OSError as problem:
            return PictureFile, (self.path, problem)

    def open(self) -> BinaryIO:
        if isinstance(self.content, OSError):
            raise self.content
        return self.path.open("rb") if self.content is None else io.BytesIO(self.content)


def image_of(picture: Picture, channels: int) -> Image.Image:
    """Upright, with 8 bits in each channel. Without an alpha channel, what is transparent becomes white."""
    picture = _as_file(picture) or picture
    is_file = isinstance(picture, PictureFile)
    if not is_file and not isinstance(picture, Image.Image):
        return _converted(Image.fromarray(_checked(picture)), channels)
    try:
        with _opened(picture) if is_file else nullcontext(picture) as stored:
            if not stored.width or not stored.height:
                raise ValueError("it has no pixels")
            if is_file and stored.format == "EPS":  # Pillow would have Ghostscript run it
                raise ValueError("PostScript is a program, which Kernlet does not run. Convert it to PNG.")
            return _converted(_eight_bit(ImageOps.exif_transpose(stored)), channels)
    except UnidentifiedImageError as problem:
        raise NotPictureError(
            f"{picture} is not a picture, or is of a kind such as HEIC that needs converting to JPEG or PNG."
        ) from problem
    except _UNREADABLE as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise InputError(f"cannot read {picture if is_file else 'the picture'}: {cause}") from problem


def pixels_of(picture: Picture) -> Array:
    """Bytes of shape (height, width, 3), not to be changed."""
    if isinstance(picture, np.ndarray) and (array := _checked(picture)).shape[2:] == (3,):
        return array
    return np.asarray(image_of(picture, 3))


def _as_file(picture: Picture) -> PictureFile | None:
    if isinstance(picture, str | os.PathLike):
        return PictureFile(Path(picture))
    content = picture.read() if hasattr(picture, "read") else picture
    return PictureFile(Path("the file"), bytes(content)) if isinstance(content, bytes | bytearray) else None


@contextmanager
def _opened(file: PictureFile) -> Iterator[Image.Image]:
    """Given a name, Pillow maps an uncompressed TIFF into memory, and scrambles one that is stored turned."""
    with file.open() as stream, Image.open(stream) as stored:
        yield stored


def _converted(picture: Image.Image, channels: int) -> Image.Image:
    if channels < 4 and picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture if picture.mode == MODES[channels] else picture.convert(MODES[channels])


def _checked(values: Any) -> Array:
    if not hasattr(values, "__array__"):
        raise InputError(
            f"a picture must be a path, a file's bytes, a PIL image or an array, got {type(values).__name__}."
        )
    array: Array = np.asarray(values)
    if array.ndim not in (2, 3) or array.shape[2:] not in ((), (1,), (3,), (4,)) or not array.size:
        raise InputError(
            f"a picture's array needs shape (height, width, 3), with 1 or 4 channels or none also taken, "
            f"got {array.shape}. Pass one picture, with its channels last."
        )
    if array.dtype != np.uint8:
        low, high = (array.min(), array.max()) if array.dtype.kind in "iuf" else (np.nan, np.nan)
        if not 0 <= low <= high <= 255 or (array.dtype.kind == "f" and 0 < high <= 1):
            raise InputError(
                f"a picture's values must go from 0 to 255, got {array.dtype} from {low} to {high}. "
                "Scale them, and convert to uint8."
            )
        array = np.rint(array).astype(np.uint8)
    return array[..., 0] if array.shape[2:] == (1,) else array


def _eight_bit(picture: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip 16-bit grey at 255, where it needs scaling."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    values = np.asarray(picture)
    if picture.mode == "F" or values.min() < 0 or values.max() > 65535:
        raise ValueError("its pixels are not 8 or 16 bits, so their range is unknown. Save them as .npy.")
    if picture.mode == "I" and 0 < values.max() <= 255:  # taken as 16 bits, it would be black
        raise ValueError("its pixels are stored in 32 bits, but look like 8. Convert them to uint8.")
    return Image.fromarray(np.round(values / 257).astype(np.uint8))
