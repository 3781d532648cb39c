"""The usual ways to turn pixels from 0 to 255 into a model's input."""

from enum import StrEnum

import numpy as np

from kernlet.graph.core import Array
from kernlet.support.errors import InputError

# ImageNet's statistics, as keras.applications has them.
_CAFFE_MEAN_BGR = np.array([103.939, 116.779, 123.68], np.float32)
_TORCH_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_TORCH_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
BODYPIX_MEAN = 123.15, 115.90, 103.06


class Scaling(StrEnum):
    UNIT = "0..1"
    SYMMETRIC = "-1..1"
    RAW = "0..255"
    CAFFE = "caffe"
    TORCH = "torch"
    BODYPIX = "bodypix"  # of BodyPix on ResNet50

    @property
    def needs_colour(self) -> bool:
        return self in (Scaling.CAFFE, Scaling.TORCH, Scaling.BODYPIX)


# Each with the sign, in a training script, that it was the one.
USUAL = {
    Scaling.UNIT: "x / 255, or rescale=1/255",
    Scaling.SYMMETRIC: "preprocess_input of MobileNet, Inception, Xception, NASNet or ResNetV2",
    Scaling.RAW: "no scaling",
    Scaling.CAFFE: "preprocess_input of ResNet or VGG",
    Scaling.TORCH: "preprocess_input of DenseNet, or ImageNet's mean and deviation",
}


def scale(pixels: Array, scaling: Scaling, channel_axis: int | None) -> Array:
    if scaling is Scaling.RAW:
        return pixels
    values = pixels.astype(np.float32)
    if scaling is Scaling.UNIT:
        return values / 255
    if scaling is Scaling.SYMMETRIC:
        return values / 127.5 - 1

    if channel_axis is None or values.shape[channel_axis] != 3:
        raise InputError(f"the {scaling} scaling needs 3 colour channels, got shape {values.shape}.")
    colours: Array = np.moveaxis(values, channel_axis, -1)
    if scaling is Scaling.CAFFE:
        colours = colours[..., ::-1] - _CAFFE_MEAN_BGR
    elif scaling is Scaling.BODYPIX:
        colours = colours - np.array(BODYPIX_MEAN, np.float32)
    else:
        colours = (colours / 255 - _TORCH_MEAN) / _TORCH_DEVIATION
    return np.moveaxis(colours, -1, channel_axis)
