"""The functions on pictures that Keras does not save as operations."""

from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras.data_format import DataFormat, channels_last, on_pictures, restore_format
from kernlet.formats.keras.masks import unchanged
from kernlet.formats.keras.namespace.layout import format_of
from kernlet.formats.keras.namespace.members import CONSTANTS, VERSION_1, function, tensorflow
from kernlet.formats.keras.namespace.operations import operations, tf
from kernlet.formats.keras.ops.arguments import as_plain, as_tensor
from kernlet.formats.keras.precision import as_floatx
from kernlet.formats.keras.versions import KerasVersion
from kernlet.ops import math, shapes, windows
from kernlet.ops.image import colors
from kernlet.support.errors import UnsupportedError

OLD_METHODS = {"BILINEAR": "bilinear", "NEAREST_NEIGHBOR": "nearest", "BICUBIC": "bicubic", "AREA": "area"}
NEW_METHODS = {name.upper(): name for name in ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")}
# By the mode of their `preprocess_input`. The last ones scale inside the model.
APPLICATIONS = {
    "caffe": ("resnet", "resnet50", "vgg16", "vgg19"),
    "tf": (
        "inception_resnet_v2",
        "inception_v3",
        "mobilenet",
        "mobilenet_v2",
        "nasnet",
        "resnet_v2",
        "xception",
    ),
    "torch": ("densenet",),
    None: ("convnext", "efficientnet", "efficientnet_v2", "mobilenet_v3"),
}
# ImageNet's statistics, as keras.applications has them.
CAFFE_MEAN_BGR = 103.939, 116.779, 123.68
TORCH_MEAN, TORCH_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SOBEL = np.outer([-1, 0, 1], [1, 2, 1])  # down the rows

for _name, _method in (OLD_METHODS | NEW_METHODS).items():
    CONSTANTS[f"tensorflow.image.ResizeMethod.{_name}"] = _method
for _number, _name in enumerate(OLD_METHODS):
    CONSTANTS[f"{VERSION_1}.image.ResizeMethod.{_name}"] = _number


@function(f"{VERSION_1}.image.resize", f"{VERSION_1}.image.resize_images")
def old_resize(images: Any, size: Any, method: int | str = 0, align_corners: bool = False) -> Tensor:
    names = {0: "bilinear", "bilinear": "bilinear", 1: "nearest_neighbor", "nearest": "nearest_neighbor"}
    if method not in names:
        raise UnsupportedError(f"method={method!r:.60} is not implemented.")
    resize = operations()[f"{VERSION_1}.image.resize_{names[method]}"]
    return on_pictures(lambda x: resize(x, size, align_corners), as_tensor(images))


@function("keras.backend.resize_images")
def resize_by_factors(
    x: Any,
    height_factor: int,
    width_factor: int,
    data_format: str,
    interpolation: str = "nearest",
    *,
    version: KerasVersion,
) -> Tensor:
    layout = format_of({"th": "channels_first", "tf": "channels_last"}.get(data_format, data_format), version)  # type: ignore[arg-type]
    x, factors = channels_last(as_tensor(x), layout), (int(height_factor), int(width_factor))
    if interpolation == "nearest":
        return restore_format(tf("repeat", tf("repeat", x, factors[0], 1), factors[1], 2), layout)
    if version.may_be_tensorflow_1:
        raise UnsupportedError(f"only interpolation='nearest' is implemented for Keras {version.release}.")
    size = x.shape[1] * factors[0], x.shape[2] * factors[1]
    return restore_format(tf("image.resize", x, size, interpolation), layout)


@function("keras.applications.imagenet_utils.preprocess_input")
def preprocess_input(
    x: Any, data_format: DataFormat = None, mode: str | None = "caffe", *, version: KerasVersion
) -> Tensor:
    if mode is None:
        return unchanged(as_tensor(x))
    x = as_floatx(as_tensor(x))
    if mode == "tf":
        return math.subtract(x / 127.5, 1)

    def scale(colours: Tensor) -> Tensor:
        if mode == "torch":
            return (colours / 255 - as_tensor(TORCH_MEAN)) / as_tensor(TORCH_DEVIATION)
        return colours[..., ::-1] - as_tensor({"caffe": CAFFE_MEAN_BGR}[mode])

    return on_pictures(scale, x, format_of(data_format, version))


for _mode, _names in APPLICATIONS.items():
    function(*(f"keras.applications.{name}.preprocess_input" for name in _names))(
        partial(
            lambda mode, x, data_format=None, *, version: preprocess_input(
                x, data_format, mode, version=version
            ),
            _mode,
        )
    )


@tensorflow("image.convert_image_dtype")
def convert_dtype(image: Any, dtype: str, saturate: bool = False, name: Any = None) -> Any:
    """Floats go from 0 to 1, and integers to their largest."""
    image = as_tensor(image)
    is_integer, wants_integer = image.dtype.kind in "iu", "int" in dtype
    if is_integer and wants_integer and image.dtype != dtype:
        raise UnsupportedError("it is not implemented between two types of integer.")
    if is_integer == wants_integer:
        return Tensor(tf("cast", image, dtype).node)
    if is_integer:
        return tf("cast", image, dtype) * (1 / np.iinfo(image.dtype).max)
    return tf("saturate_cast" if saturate else "cast", image * (np.iinfo(dtype).max + 0.5), dtype)


@tensorflow("image.transpose")
def transpose(image: Any, name: Any = None) -> Tensor:
    return shapes.moveaxis(as_tensor(image), -3, -2)


@tensorflow("image.rot90")
def rot90(image: Any, k: Any = 1, name: Any = None) -> Tensor:
    x = as_tensor(image)
    for _ in range(as_plain(k) % 4):
        x = transpose(shapes.flip(x, -2))
    return x


@tensorflow("image.central_crop")
def central_crop(image: Any, central_fraction: float) -> Tensor:
    x = as_tensor(image)
    top, left = (int((int(n) - int(n) * central_fraction) / 2) for n in x.shape[-3:-1])
    return x[..., top : x.shape[-3] - top, left : x.shape[-2] - left, :]


@function(f"{VERSION_1}.image.resize_image_with_crop_or_pad")
@tensorflow("image.resize_with_crop_or_pad")
def crop_or_pad(image: Any, target_height: Any, target_width: Any) -> Any:
    x, (height, width) = as_tensor(image), as_plain([target_height, target_width])
    top, left = max((x.shape[-3] - height) // 2, 0), max((x.shape[-2] - width) // 2, 0)
    x = x[..., top : top + height, left : left + width, :]
    return tf(
        "image.pad_to_bounding_box", x, (height - x.shape[-3]) // 2, (width - x.shape[-2]) // 2, height, width
    )


@tensorflow("image.sobel_edges")
def sobel_edges(image: Any) -> Tensor:
    x = as_tensor(image)
    kernels = as_tensor(np.stack([SOBEL, SOBEL.T], -1)[:, :, None])
    kernels = shapes.broadcast_to(math.astype(kernels, x.dtype), (3, 3, x.shape[-1], 2))
    padded = tf("pad", x, [(0, 0), (1, 1), (1, 1), (0, 0)], "REFLECT")
    return shapes.reshape(windows.depthwise_conv(padded, kernels), (*x.shape, 2))


@tensorflow("image.image_gradients")
def gradients(image: Any) -> tuple[Tensor, Tensor]:
    x = as_tensor(image)
    return (
        shapes.pad(x[:, 1:] - x[:, :-1], [(0, 0), (0, 1), (0, 0), (0, 0)]),
        shapes.pad(x[:, :, 1:] - x[:, :, :-1], [(0, 0), (0, 0), (0, 1), (0, 0)]),
    )


@tensorflow("image.rgb_to_hsv")
def rgb_to_hsv(images: Any, name: Any = None) -> Tensor:
    return colors.rgb_to_hsv(as_tensor(images))
