"""From a file's bytes to pixels, as TensorFlow has them: EXIF is not read, and alpha is simply dropped."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageSequence, UnidentifiedImageError
from PIL.JpegImagePlugin import JpegImageFile

from kernlet.graph.core import Array, DType
from kernlet.ops.image.jpeg import jpeg_pixels
from kernlet.support.errors import InputError, KernletError, UnsupportedError
from kernlet.support.resources import check_memory

FORMATS = "JPEG", "PNG", "GIF", "BMP"
GRAY = 9797, 19234, 3737  # libpng's weights for red, green and blue, out of 2**15
SRGB_GAMMA = 0.45455
PNG_DEPTH = 24  # where the file has its bits for each channel, and then its kind of colour
PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # for each kind but a palette
WORKING_BYTES = 40  # for each pixel, at most


@contextmanager
def opened(content: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(content), formats=FORMATS) as picture:
            check_memory(picture.width * picture.height * WORKING_BYTES, "decoding the picture")
            yield picture
    except KernletError:
        raise
    except UnidentifiedImageError as problem:
        raise InputError(
            f"the model needs a JPEG, PNG, GIF or BMP file, got bytes that start with {content[:12]!r}."
        ) from problem
    except (
        Image.DecompressionBombError,
        EOFError,
        LookupError,
        OSError,
        SyntaxError,
        ValueError,
        struct.error,
    ) as problem:
        raise InputError(f"cannot decode the picture: {problem}") from problem


def decode(
    content: bytes, channels: int, dtype: DType, *, ratio: int = 1, fast: bool = True, smooth: bool = True
) -> Array:
    """(height, width, channels), and a GIF's frames before those. 0 channels stands for the file's own."""
    with opened(content) as picture:
        if isinstance(picture, JpegImageFile) and channels in (0, 1, 3):
            pixels = jpeg_pixels(picture, channels, ratio, fast=fast, smooth=smooth)
        elif picture.format == "PNG":
            pixels = _png(picture, content, channels, wide=dtype.itemsize > 1)
        elif picture.format == "GIF" and channels in (0, 3):
            pixels = _frames(picture)
        elif picture.format == "BMP":
            pixels = _bmp(picture, content, channels)
        else:
            raise InputError(f"the model asks for {channels} channels, which a {picture.format} cannot give.")
    white = 1 if dtype.kind == "f" else np.iinfo(dtype).max
    return np.asarray(pixels * dtype.type(white / np.iinfo(pixels.dtype).max), dtype)


def _png(picture: Image.Image, content: bytes, channels: int, *, wide: bool) -> Array:
    depth, kind = content[PNG_DEPTH : PNG_DEPTH + 2]
    channels = channels or PNG_CHANNELS.get(kind, 3 + picture.has_transparency_data)
    if depth == 16 and kind == 0:
        gray = np.asarray(picture).astype(np.uint16)
        alpha = np.where(gray == picture.info.get("transparency"), 0, 2**16 - 1).astype(np.uint16)
        rgba = np.stack([gray, gray, gray, alpha], -1)
        rgba = rgba if wide else (rgba >> 8).astype(np.uint8)
    elif depth == 16 and wide:
        raise UnsupportedError("Pillow reads only 8 of the 16 bits of a PNG with colour or alpha.")
    else:
        rgba = np.array(picture.convert("RGBA"))
        if depth < 8 and not picture.has_transparency_data:
            rgba[..., 3] = 2**depth - 1  # TensorFlow does not scale the alpha that it adds
    if channels > 2:
        return rgba[..., :channels]
    gamma = SRGB_GAMMA if "srgb" in picture.info else picture.info.get("gamma") or 1
    return np.stack([_gray(rgba[..., :3], gamma) if kind & 2 else rgba[..., 0], rgba[..., 3]][:channels], -1)


def _gray(rgb: Array, gamma: float) -> Array:
    """If the file tells its gamma, libpng mixes linear light, though in only 8 bits."""
    if abs(gamma - 1) <= 0.05:
        return np.asarray(np.dot(rgb, GRAY) >> 15, np.uint8)
    linear, encoded = ((255 * np.linspace(0, 1, 256) ** x + 0.5).astype(np.uint8) for x in (1 / gamma, gamma))
    return np.where(np.ptp(rgb, -1) > 0, encoded[(linear[rgb] @ GRAY + 2**14) >> 15], rgb[..., 0])


def _bmp(picture: Image.Image, content: bytes, channels: int) -> Array:
    """TensorFlow takes the stored bytes as they are: it reads no palette, and the fourth is always alpha."""
    start, height, bits, compression = struct.unpack_from("<10xI8xi2xHI", content)
    if bits not in (8, 24, 32) or compression not in (0, 3):
        raise InputError(f"the model reads uncompressed BMP files of 8, 24 or 32 bits, and this has {bits}.")
    own = bits // 8
    length = -(-picture.width * own // 4) * 4
    rows = np.frombuffer(content, np.uint8, picture.height * length, start).reshape(-1, length)
    stored = rows[:: -1 if height > 0 else 1, : picture.width * own].reshape(picture.height, -1, own)
    if channels == 1 != own:
        raise UnsupportedError("decoding a colour BMP to one channel is not implemented.")
    alpha = stored[..., 3:] if own == 4 else np.full_like(stored[..., :1], 255)
    return np.concatenate([stored[..., [2, 1, 0] if own > 1 else [0, 0, 0]], alpha], -1)[
        ..., : channels or own
    ]


def _frames(picture: Image.Image) -> Array:
    """What is transparent shows the frame before, or black."""
    frames = [np.zeros((picture.height, picture.width, 3), np.uint8)]
    for frame in ImageSequence.Iterator(picture):
        if len(frames) * frame.width * frame.height > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
            raise Image.DecompressionBombError("its frames have more pixels than Pillow's limit.")
        check_memory(len(frames) * frames[0].size * 6, "decoding the animation")
        rgba = np.asarray(frame.convert("RGBA"))
        frames.append(np.where(rgba[..., 3:] > 0, rgba[..., :3], frames[-1]))
    return np.stack(frames[1:])
