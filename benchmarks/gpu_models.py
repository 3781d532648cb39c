"""MobileNetV2, ResNet50 and the transformer, written once for both Kernlet and PyTorch.

They have the layers of the Keras models in `models.py`, but need no TensorFlow to build.
"""

import itertools
from typing import Any

import numpy as np

import kernlet as kl

# Expansion, channels, blocks and the first block's stride.
MOBILENET_STAGES = (
    *((1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2)),
    *((6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)),
)
RESNET_STAGES = ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2))


class Layers:
    """Kernlet's. Weights are seeded by their place in the model, and made during the first call."""

    relu, relu6, gelu = map(staticmethod, (kl.nn.relu, kl.nn.relu6, kl.nn.gelu))
    channel_axis = -1

    def __init__(self) -> None:
        self.made: dict[int, Any] = {}

    def call(self, model: Any, x: Any) -> Any:
        self.places = itertools.count()
        return model(self, x)

    def weight(self, low: float, high: float, *shape: int) -> Any:
        if (place := next(self.places)) not in self.made:
            self.made[place] = self.convert(
                np.random.default_rng(place).uniform(low, high, shape).astype("f4")
            )
        return self.made[place]

    def convert(self, array: np.ndarray) -> Any:
        return array

    def kernel(self, *shape: int) -> Any:
        limit = (3 / np.prod(shape[:-1])) ** 0.5
        return self.weight(-limit, limit, *shape)

    def statistics(self, channels: int) -> list[Any]:
        """A batch norm's mean, variance, scale and shift."""
        return [self.weight(*limits, channels) for limits in ((-0.1, 0.1), (0.7, 1.3), (0.7, 1.3), (0, 0.2))]

    def conv(self, x: Any, channels: int | None, size: int = 1, stride: int = 1) -> Any:
        """With its batch norm. Without `channels`, it is depthwise."""
        function = kl.nn.conv2d if channels else kl.nn.depthwise_conv2d
        shape = (size, size, x.shape[-1], channels) if channels else (size, size, 1, x.shape[-1])
        weights = self.kernel(*shape) if channels else self.kernel(*shape).transpose(0, 1, 3, 2)
        y = function(x, weights, strides=stride, padding=[(size // 2, size // 2)] * 2)
        return kl.nn.batch_norm(y, *self.statistics(y.shape[-1]), epsilon=1e-5)

    def max_pool(self, x: Any) -> Any:
        return kl.nn.max_pool2d(x, (3, 3), strides=2, padding=[(1, 1)] * 2)

    def dense(self, x: Any, units: int) -> Any:
        return x @ self.kernel(x.shape[-1], units) + self.weight(-0.1, 0.1, units)

    def classify(self, x: Any) -> Any:
        return kl.nn.softmax(self.dense(kl.mean(x, axis=(1, 2)), 1000))

    def layer_norm(self, x: Any) -> Any:
        return kl.nn.layer_norm(x, *self.statistics(x.shape[-1])[2:])

    def attend(self, x: Any, heads: int) -> Any:
        parts = (kl.reshape(self.dense(x, x.shape[-1]), (*x.shape[:2], heads, -1)) for _ in range(3))
        mixed = kl.nn.attention(*(kl.moveaxis(part, 2, 1) for part in parts))
        return self.dense(kl.reshape(kl.moveaxis(mixed, 1, 2), x.shape), x.shape[-1])


def mobilenet_v2(layers: Layers, x: Any) -> Any:
    x = layers.relu6(layers.conv(x, 32, 3, 2))
    for expansion, channels, blocks, first_stride in MOBILENET_STAGES:
        for block in range(blocks):
            y = layers.relu6(layers.conv(x, x.shape[layers.channel_axis] * expansion)) if expansion > 1 else x
            y = layers.conv(layers.relu6(layers.conv(y, None, 3, 1 if block else first_stride)), channels)
            x = x + y if block else y
    return layers.classify(layers.relu6(layers.conv(x, 1280)))


def resnet50(layers: Layers, x: Any) -> Any:
    x = layers.max_pool(layers.relu(layers.conv(x, 64, 7, 2)))
    for channels, blocks, first_stride in RESNET_STAGES:
        for block in range(blocks):
            stride = 1 if block else first_stride
            y = layers.relu(layers.conv(layers.relu(layers.conv(x, channels, 1, stride)), channels, 3))
            x = layers.relu(
                layers.conv(y, 4 * channels) + (x if block else layers.conv(x, 4 * channels, 1, stride))
            )
    return layers.classify(x)


def transformer(layers: Layers, x: Any) -> Any:
    for _ in range(4):
        x = layers.layer_norm(x + layers.attend(x, heads=4))
        x = layers.layer_norm(x + layers.dense(layers.gelu(layers.dense(x, 1024)), 256))
    return x


SHAPES = {mobilenet_v2: (1, 224, 224, 3), resnet50: (1, 224, 224, 3), transformer: (1, 128, 256)}
