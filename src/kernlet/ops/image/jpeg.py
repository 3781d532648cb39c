"""A JPEG's pixels, to the bit as TensorFlow has them.

Both use libjpeg-turbo. TensorFlow takes its fast inverse DCT and its smooth enlargement of the chroma, and
Pillow offers the first only without the second. So the last two steps of decoding are done again here.
"""

import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from kernlet.graph.core import INT32, Array
from kernlet.support.errors import UnsupportedError


def jpeg_pixels(picture: JpegImageFile, channels: int, ratio: int, *, fast: bool, smooth: bool) -> Array:
    """(height, width, channels), at one `ratio`th of the size."""
    factors = _chroma_factors(picture, ratio) if fast and smooth and channels != 1 else (1, 1)
    mode = "L" if channels == 1 else "YCbCr" if factors != (1, 1) else picture.mode
    picture.draft(mode, (max(picture.width // ratio, 1), max(picture.height // ratio, 1)))
    if picture.decoderconfig[0] != ratio or (picture.mode == "CMYK" and channels == 1):
        raise UnsupportedError(
            f"this {picture.mode} JPEG cannot be decoded to {channels} channels at 1/{ratio}."
        )
    picture.decoderconfig = ratio, int(fast)
    pixels = np.atleast_3d(np.asarray(picture))
    if picture.mode == "CMYK":
        inks = (~pixels if "adobe" in picture.info else pixels).astype(INT32)
        return np.asarray(inks[..., :3] * inks[..., 3:] // 255, np.uint8)
    if picture.mode == "YCbCr":
        return _rgb(pixels[..., 0], *(_smoothed(pixels[..., plane], *factors) for plane in (1, 2)))
    return pixels.repeat(3, 2) if picture.mode == "L" and channels == 3 else pixels


def _chroma_factors(picture: JpegImageFile, ratio: int) -> tuple[int, int]:
    """By how much libjpeg would enlarge it smoothly, down and across."""
    match [(down, across) for _, across, down, _ in picture.layer]:
        case [(2, 2), (1, 1), (1, 1)] if ratio == 1:  # otherwise the inverse DCT does it
            return 2, 2
        case [(1, 2) | (2, 1) as factors, (1, 1), (1, 1)] if ratio < 8:
            return factors
    return 1, 1


def _doubled(plane: Array) -> Array:
    """Along the first axis, and times 4: three parts of the nearest sample and one of the next."""
    edged, result = np.concatenate([plane[:1], plane, plane[-1:]]), (3 * plane).repeat(2, 0)
    result[::2] += edged[:-2]
    result[1::2] += edged[2:]
    return result


def _smoothed(repeated: Array, down: int, across: int) -> Array:
    """libjpeg rounds up and down by turns."""
    plane = repeated[::down, ::across].astype(np.int16)
    if across == 2 and plane.shape[1] <= 2:
        return repeated
    plane = _doubled(plane) if down == 2 else plane
    if across == 1:
        plane = (plane + np.resize([1, 2], len(plane))[:, None]) >> 2
    else:
        plane = _doubled(plane.T).T
        plane = (plane + np.resize([8, 7] if down == 2 else [1, 2], plane.shape[1])) >> 2 * down
    return np.asarray(plane[: len(repeated), : repeated.shape[1]])


def _rgb(luma: Array, blue: Array, red: Array) -> Array:
    """JFIF's matrix, with 16 bits after the point."""
    blue, red = blue.astype(INT32) - 128, red.astype(INT32) - 128
    offsets = 91881 * red, -22554 * blue - 46802 * red, 116130 * blue
    return np.stack([(luma + ((x + 2**15) >> 16)).clip(0, 255).astype(np.uint8) for x in offsets], -1)
