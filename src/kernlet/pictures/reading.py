"""Pictures from files, Pillow and arrays, as a viewer would show them."""

import io
import math
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import BITSPERSAMPLE, TiffImageFile

from kernlet.graph.core import Array
from kernlet.pictures.frames import frame_places
from kernlet.support.errors import InputError

Picture: TypeAlias = Any  # a path, a file's bytes or stream, a PIL image, or an array from 0 to 255

MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # Pillow's mode for each number of channels

# In a folder. Pillow opens some other files too, such as a model's .h5.
_ENDINGS = re.compile(r"\.(a?png|avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|jpe|mpo|p[bgnp]m|tiff?|webp)")
_LEAST_FLOAT_PEAK = 2  # a picture from 0 to 1 passes 1 after a sharp resize
_LEAST_DEEP_PEAK = 2**12  # cameras and scanners put 8 to 12 bits in 16

# What Pillow raises for damaged pixels, frames or EXIF tags.
_UNREADABLE = (EOFError, LookupError, OSError, SyntaxError, TypeError, ValueError, struct.error)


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


def has_picture_ending(path: Path) -> bool:
    return bool(_ENDINGS.fullmatch(path.suffix.lower()))


def image_of(picture: Picture, channels: int) -> Image.Image:
    """Upright, with 8 bits in each channel. Without an alpha channel, what is transparent becomes white."""
    picture = _as_file(picture) or picture
    if not isinstance(picture, PictureFile | Image.Image):
        return _converted(_from_array(picture), channels)
    with _opened(picture) as stored:
        is_chosen = stored.tell() > 0  # by the caller's own `seek`
        if not is_chosen:
            place, *others = frame_places(stored)
            if others:
                raise InputError(
                    f"{_name(picture)} has {len(others) + 1:,} frames or pages, and this call takes one. Go "
                    "through kernlet.tasks.frames(picture), or pass a PIL image's copy() for one frame."
                )
            stored.seek(place)
        return _converted(_upright(stored), channels)


def frames(picture: Picture) -> Iterator[Image.Image]:
    """Each frame of an animation or page of a TIFF, as a PIL image of its own. Any other picture is one."""
    return (image for _, image in numbered_frames(picture))


def numbered_frames(picture: Picture) -> Iterator[tuple[int | None, Image.Image]]:
    """From 0, or None for a picture that has just one."""
    picture = _as_file(picture) or picture
    if not isinstance(picture, PictureFile | Image.Image):
        yield None, _from_array(picture)
        return
    with _opened(picture) as stored:
        start, places = stored.tell(), frame_places(stored)
        for number, place in enumerate(places):
            stored.seek(place)
            image = _upright(stored)
            if number == len(places) - 1 and stored is picture:
                stored.seek(start)
            yield number if len(places) > 1 else None, image


def frame_name(file: str, number: int | None) -> str:
    return file if number is None else f"{file}, frame {number}"


def values_of(picture: Picture, channels: int) -> Array:
    """Of shape (height, width, channels), not to be changed. An array of floats keeps its fractions."""
    if isinstance(picture, np.ndarray) and (array := np.atleast_3d(_checked(picture))).shape[2] == channels:
        return array if array.dtype == np.uint8 else array.astype(np.float32)
    return np.atleast_3d(np.asarray(image_of(picture, channels)))


def pixels_of(picture: Picture) -> Array:
    """Bytes of shape (height, width, 3), not to be changed."""
    return as_bytes(values_of(picture, 3))


def as_bytes(values: Array) -> Array:
    return values if values.dtype == np.uint8 else np.rint(values).clip(0, 255).astype(np.uint8)


def most_pixels() -> float:
    """Above this, Pillow refuses to open a file."""
    return 2 * (Image.MAX_IMAGE_PIXELS or math.inf)


def too_many_pixels(what: str, remedy: str) -> InputError:
    return InputError(
        f"{what} has more than {most_pixels():,} pixels, which is Pillow's limit. "
        f"{remedy}, or if you trust it raise PIL.Image.MAX_IMAGE_PIXELS."
    )


def _name(picture: PictureFile | Image.Image) -> str:
    return str(picture) if isinstance(picture, PictureFile) else "the picture"


def _as_file(picture: Picture) -> PictureFile | None:
    if isinstance(picture, str | os.PathLike):
        return PictureFile(Path(picture))
    content = picture.read() if hasattr(picture, "read") else picture
    return PictureFile(Path("the file"), bytes(content)) if isinstance(content, bytes | bytearray) else None


@contextmanager
def _opened(picture: PictureFile | Image.Image) -> Iterator[Image.Image]:
    """Never by name: Pillow then maps an uncompressed TIFF into memory, and scrambles one that is turned."""
    try:
        if isinstance(picture, PictureFile):
            with picture.open() as stream, Image.open(stream) as stored:
                if stored.format == "EPS":  # Pillow would have Ghostscript run it
                    raise ValueError(
                        "PostScript is a program, which Kernlet does not run. Convert it to PNG."
                    )
                yield stored
        elif isinstance(picture, TiffImageFile) and picture.tile and picture.fp:  # not read yet
            with Image.open(picture.fp) as stored:
                stored.seek(picture.tell())
                yield stored
        else:
            yield picture
    except InputError:
        raise
    except UnidentifiedImageError as problem:
        raise NotPictureError(
            f"{picture} is not a picture, or is of a kind such as HEIC that needs converting to JPEG or PNG."
        ) from problem
    except Image.DecompressionBombError as problem:
        raise too_many_pixels(_name(picture), "Shrink it") from problem
    except _UNREADABLE as problem:
        cause = getattr(problem, "strerror", None) or problem
        raise InputError(f"cannot read {_name(picture)}: {cause}") from problem


def _upright(stored: Image.Image) -> Image.Image:
    """A copy of the present frame, with 8 bits in each channel."""
    if not stored.width or not stored.height:
        raise ValueError("it has no pixels")
    return _eight_bit(ImageOps.exif_transpose(stored), stored)


def _converted(picture: Image.Image, channels: int) -> Image.Image:
    if channels < 4 and picture.has_transparency_data:
        layered = picture.convert("RGBA")
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), layered)
        faintest, strongest = layered.getchannel("A").getextrema()
        if faintest != strongest and picture.getextrema() == ((255, 255),) * 4:
            raise InputError(
                "the picture is white on a transparent ground, so on white nothing is left of it. "
                "Give it the background that the model knows."
            )
    return picture if picture.mode == MODES[channels] else picture.convert(MODES[channels])


def _from_array(values: Any) -> Image.Image:
    return Image.fromarray(as_bytes(_checked(values)))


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
        if not 0 <= low <= high <= 255 or (array.dtype.kind == "f" and 0 < high < _LEAST_FLOAT_PEAK):
            raise InputError(
                f"a picture's values must go from 0 to 255, got {array.dtype} from {low} to {high}. "
                "Scale them, and convert to uint8."
            )
    return array[..., 0] if array.shape[2:] == (1,) else array


def _eight_bit(picture: Image.Image, stored: Image.Image) -> Image.Image:
    """Pillow's own conversion would clip deep grey at 255, where it needs scaling."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    # Pillow opens 16-bit PGM, and before 10.3 PNG, in its mode for 32 bits.
    if not picture.mode.startswith("I;16") and (picture.mode == "F" or stored.format not in ("PNG", "PPM")):
        raise ValueError("its pixels are not 8 or 16 bits, so their range is unknown. Convert them to uint8.")
    values = np.asarray(picture)
    bits = stored.tag_v2[BITSPERSAMPLE][0] if isinstance(stored, TiffImageFile) else 16
    if bits == 16 and 0 < values.max() < _LEAST_DEEP_PEAK:
        raise ValueError(
            f"its 16-bit pixels end at {values.max()}, so it is nearly black or uses fewer bits. "
            "Scale them, and convert to uint8."
        )
    grey = Image.fromarray(as_bytes(values * (255 / (2**bits - 1))))
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return grey
