"""Layers through which a NaN or an infinity spreads in a way of their own."""

import numpy as np

from tests.keras.cases import is_keras_3, saved_as

_images = np.cos(np.arange(3 * 7 * 6 * 2, dtype="float32")).round(2).reshape(3, 7, 6, 2)
_images[0, 0, 1, 0], _images[1, 3, 3, 1], _images[2, 6, 2, 0] = np.nan, np.inf, -np.inf
_images[0, 4:6, 4:6, 1] = np.nan  # a whole window of a pool
INPUTS = {"images": _images}


@saved_as(".keras")
def reach(keras, layers):
    x = keras.Input((7, 6, 2), name="images")
    methods = ("bilinear", "bicubic", "lanczos3", "lanczos5")
    results = [layers.Resizing(*size, method)(x) for method in methods for size in ((21, 2), (7, 6), (4, 9))]
    results += [
        layers.MaxPooling2D(2)(x),
        layers.MaxPooling2D(3, 2, "same")(x),
        layers.AveragePooling2D(2)(x),
    ]
    results += [layers.ReLU(threshold=0.5)(x), layers.ReLU(6.0)(x), layers.Softmax((1, 2))(x)]
    results += [layers.Conv2D(2, 3, padding="same")(x), layers.Conv2DTranspose(1, 3, 2)(x)]
    if is_keras_3(keras):
        ops = keras.ops
        results += [ops.soft_shrink(x), ops.sparse_plus(x), ops.angle(x), ops.image.extract_patches(x, 2)]
        results += [layers.Resizing(3, 4, antialias=True)(x), layers.AdaptiveMaxPooling2D(4)(x)]
    else:
        import tensorflow as ops

        results += [layers.ThresholdedReLU(0.5)(x), layers.Resizing(4, 4, "area")(x)]
    return x, [*results, ops.argmax(x, 1), ops.argmin(x, 2)]


CASES = [reach]
