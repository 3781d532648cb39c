"""Ops that read and write the bytes of picture files. Pillow is imported only when one of them runs."""

import io
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kernlet.engine.context import Trace, changed
from kernlet.engine.tensor import Tensor, asarray, is_known, known
from kernlet.engine.tracing import on_host
from kernlet.formats.tensorflow.registry import OPS, op
from kernlet.graph.core import INT32, STRING, Array, DType
from kernlet.ops.creation import zeros
from kernlet.support.errors import InputError, UnsupportedError

Channels: TypeAlias = Literal[0, 1, 2, 3, 4]
UINT8: DType = np.dtype(np.uint8)
DECODE_AND_RESIZE = "_DecodeAndResize"  # which `tensorflow/decoders.py` makes


def _decoded(content: Tensor, channels: int, dtype: DType = UINT8, **settings: Any) -> Array:
    from kernlet.ops.image.decoding import decode

    return decode(known(content).item(), channels, dtype, **settings)


def _still(pixels: Array) -> Tensor:
    if pixels.ndim == 4 and len(pixels) > 1:
        raise InputError(f"the model takes one picture, and this GIF has {len(pixels)} frames.")
    return asarray(pixels.reshape(pixels.shape[-3:]))


@op("DecodeJpeg", ignores=["acceptable_fraction", "try_recover_truncated"])
def decode_jpeg(
    content: Tensor,
    *,
    channels: Channels = 0,
    ratio: Literal[1, 2, 4, 8] = 1,
    fancy_upscaling: bool = True,
    dct_method: Literal["", "INTEGER_FAST", "INTEGER_ACCURATE"] = "",
) -> Tensor:
    """Like the next, it takes any of the formats. A file that is cut short is always an error."""
    fast = dct_method != "INTEGER_ACCURATE"
    if not (fast or fancy_upscaling):
        raise UnsupportedError("Pillow cannot decode a JPEG with the accurate DCT and no fancy upscaling.")
    return _still(_decoded(content, channels, ratio=ratio, fast=fast, smooth=fancy_upscaling))


@op("DecodePng", "DecodeBmp")
def decode_png(content: Tensor, *, channels: Channels = 0, dtype: DType = UINT8) -> Tensor:
    return _still(_decoded(content, channels, dtype))


@op("DecodeGif")
def decode_gif(content: Tensor) -> Tensor:
    pixels = _decoded(content, 3)
    return asarray(pixels if pixels.ndim == 4 else pixels[None])


@op("DecodeImage")
def decode_image(
    content: Tensor, *, channels: Channels = 0, dtype: DType = UINT8, expand_animations: bool = True
) -> Tensor:
    pixels = _decoded(content, channels, dtype)
    return asarray(pixels[0] if pixels.ndim == 4 and not expand_animations else pixels)


class Stage(NamedTuple):
    op: str
    attributes: Mapping[str, Any]
    operands: int  # its inputs after the picture

    def apply(self, picture: Tensor, operands: Sequence[Tensor]) -> Tensor:
        definition = OPS[self.op]
        given = {name: x for name, x in self.attributes.items() if name in definition.attributes}
        result = definition.function(picture, *operands, **given)
        return result if isinstance(result, Tensor) else result[0]


def _through(stages: Sequence[Stage], picture: Tensor, operands: Sequence[Tensor]) -> Tensor:
    rest = iter(operands)
    for stage in stages:
        picture = stage.apply(picture, list(islice(rest, stage.operands)))
    return picture


@op(DECODE_AND_RESIZE)
def decode_and_resize(content: Tensor, *operands: Tensor, stages: Sequence[Stage]) -> Tensor:
    """One host step, whose result has the shape that a picture of one pixel would get."""
    decoder, unchecked = stages[0].attributes, [x for x in stages[1:] if x.op != "EnsureShape"]
    if is_known(content) or not decoder.get("channels"):
        return _through(stages, content, operands)
    like = _through(unchecked, zeros((1, 1, decoder["channels"]), decoder.get("dtype", UINT8)), operands)

    def run(content: Array, *operands: Array) -> list[Array]:
        with changed(trace=Trace()):
            pixels = known(_through(stages, asarray(content), list(map(asarray, operands))))
        if pixels.shape[::3] != like.shape[::3]:
            raise InputError(
                f"the model needs pixels of shape {like.shape}, and the file gives {pixels.shape}."
            )
        return [pixels]

    return on_host("decode_and_resize", run, [content, *operands], [(like.shape, like.dtype)])[0]


@op("ExtractJpegShape")
def jpeg_shape(content: Tensor, *, output_type: DType = INT32) -> Tensor:
    def measure(content: Array) -> list[Array]:
        from kernlet.ops.image.decoding import opened

        with opened(content.item()) as picture:
            return [np.array([picture.height, picture.width, len(picture.getbands())], output_type)]

    return on_host("jpeg_shape", measure, [content], [((3,), output_type)])[0]


def _encoded(pictures: Tensor, kind: str, **settings: Any) -> Tensor:
    if pictures.dtype != UINT8:
        raise UnsupportedError(f"encoding a picture of {pictures.dtype} is not implemented.")

    def encode(pixels: Array) -> list[Array]:
        from PIL import Image

        files = np.empty(pixels.shape[:-3], STRING)
        for place in np.ndindex(files.shape):
            picture = Image.fromarray(pixels[place][..., 0] if pixels.shape[-1] == 1 else pixels[place])
            picture.save(stream := io.BytesIO(), kind, **settings)
            files[place] = stream.getvalue()
        return [files]

    return on_host(f"encode_{kind.lower()}", encode, [pictures], [(pictures.shape[:-3], STRING)])[0]


@op("EncodePng")
def encode_png(pictures: Tensor, *, compression: int = -1) -> Tensor:
    """The same pixels as TensorFlow's, in other bytes."""
    return _encoded(pictures, "PNG", compress_level=compression)


@op("EncodeJpeg", ignores=["format"])
def encode_jpeg(
    picture: Tensor,
    *,
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: Literal["in"] = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: Literal[""] = "",
) -> Tensor:
    return _encoded(
        picture,
        "JPEG",
        quality=quality,
        progressive=progressive,
        optimize=optimize_size,
        subsampling="4:2:0" if chroma_downsampling and picture.shape[-1] > 1 else "4:4:4",
        dpi=(x_density, y_density),
    )
