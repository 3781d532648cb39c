"""Keras's helpers for pictures and sequences."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from kernlet.graph.core import Array
from kernlet.pictures.scaling import Scaling, scale
from kernlet.support.errors import InputError

SCALINGS = {"caffe": Scaling.CAFFE, "tf": Scaling.SYMMETRIC, "torch": Scaling.TORCH, None: Scaling.RAW}
MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
FILTERS = ("nearest", "bilinear", "bicubic", "hamming", "box", "lanczos")


def _check_among(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {list(choices)}, got {value!r}.")


def load_img(
    path: Any,
    *,
    color_mode: str = "rgb",
    target_size: Sequence[int] | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
    grayscale: bool = False,
) -> Any:
    """As in Keras, it ignores how the picture says that it is turned."""
    from PIL import Image

    _check_among("color_mode", color_mode := "grayscale" if grayscale else color_mode, MODES)
    _check_among("interpolation", interpolation, FILTERS)
    with Image.open(path) as stored:
        is_deep_grey = color_mode == "grayscale" and stored.mode in ("I", "I;16")
        picture = stored.copy() if is_deep_grey else stored.convert(MODES[color_mode])
    if target_size is None or picture.size == (size := (target_size[1], target_size[0])):
        return picture
    box = None
    if keep_aspect_ratio:
        width = min(picture.width, picture.height * size[0] // size[1])
        height = min(picture.height, picture.width * size[1] // size[0])
        left, top = (picture.width - width) // 2, (picture.height - height) // 2
        box = left, top, left + width, top + height
    return picture.resize(size, Image.Resampling[interpolation.upper()], box)


def _channel_axis(data_format: str | None) -> int:
    _check_among("data_format", data_format, (None, "channels_last", "channels_first"))
    return -3 if data_format == "channels_first" else -1


def img_to_array(img: Any, data_format: str | None = None, dtype: Any = None) -> Array:
    if (array := np.asarray(img, dtype or np.float32)).ndim not in (2, 3):
        raise InputError(f"a picture has two or three axes, got shape {array.shape}.")
    return np.moveaxis(np.atleast_3d(array), -1, _channel_axis(data_format))


def preprocess_input(x: Any, data_format: str | None = None, mode: str | None = "caffe") -> Array:
    """Unlike Keras's, it leaves `x` as it is."""
    _check_among("mode", mode, SCALINGS)
    return scale(np.asarray(x), SCALINGS[mode], _channel_axis(data_format))


def pad_sequences(
    sequences: Sequence[Any],
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: Literal["pre", "post"] = "pre",
    truncating: Literal["pre", "post"] = "pre",
    value: Any = 0.0,
) -> Array:
    for name, side in ("padding", padding), ("truncating", truncating):
        _check_among(name, side, ("pre", "post"))
    length = max(map(len, sequences), default=0) if maxlen is None else maxlen
    item_shape = next((np.shape(x)[1:] for x in sequences if len(x)), ())
    result = np.full((len(sequences), length, *item_shape), value, dtype)
    for row, sequence in zip(result, sequences, strict=True):
        if count := min(len(sequence), length):
            kept = sequence[-count:] if truncating == "pre" else sequence[:count]
            row[slice(length - count, None) if padding == "pre" else slice(count)] = kept
    return result


def to_categorical(x: Any, num_classes: int | None = None) -> Array:
    classes = np.asarray(x).astype(np.int64)
    classes = classes[..., 0] if classes.ndim > 1 and classes.shape[-1] == 1 else classes
    count = num_classes or classes.max() + 1
    if classes.size and not 0 <= classes.min() <= classes.max() < count:
        raise InputError(f"classes must be from 0 to {count - 1}, got {classes.min()} to {classes.max()}.")
    return (classes[..., None] == np.arange(count)).astype(np.float64)  # type: ignore[no-any-return]


class PyDataset:
    """The base of a source of batches, which needs `__len__` and `__getitem__`."""

    def __init__(self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10) -> None:
        pass
