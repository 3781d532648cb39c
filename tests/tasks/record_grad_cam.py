"""Records small classifiers, with the Grad-CAM of each class as Keras on TensorFlow computes it.

python -m tests.tasks.record_grad_cam
"""

import shutil
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers

RECORDING = Path(__file__).with_name("grad_cam.zip")
HEIGHT, WIDTH, CLASSES = 16, 24, 3


def conv(x, filters=4, activation="relu", **settings):
    return layers.Conv2D(filters, 3, padding="same", activation=activation, **settings)(x)


# Each gives its last feature maps, and its logits.


def flattened(x):
    maps = conv(layers.MaxPooling2D()(conv(x)))
    hidden = layers.Dense(6, "relu")(layers.Dropout(0.5)(layers.Flatten()(layers.MaxPooling2D()(maps))))
    return maps, layers.Dense(CLASSES)(hidden)


def nested(x):
    inner = keras.Input(x.shape[1:])
    branch = layers.BatchNormalization()(conv(conv(inner, strides=2), activation=None))
    maps = keras.Model(inner, layers.ReLU()(branch + layers.Conv2D(4, 1, strides=2)(inner)))(x)
    hidden = layers.Dense(6, "tanh")(layers.GlobalAveragePooling2D()(maps))
    return maps, layers.BatchNormalization()(layers.Dense(CLASSES)(hidden))


def two_pools(x):
    maps = layers.Concatenate()([conv(x, strides=2), layers.SeparableConv2D(3, 2, strides=2)(x)])
    pools = [layers.GlobalAveragePooling2D()(maps), layers.GlobalMaxPooling2D()(maps)]
    return maps, layers.Dense(CLASSES)(layers.Concatenate()(pools))


def channels_first(x):
    maps = conv(layers.Permute((3, 1, 2))(x), 8, "elu", strides=2, data_format="channels_first")
    return layers.Permute((2, 3, 1))(maps), layers.Dense(CLASSES)(layers.Flatten()(maps)), maps


def cropped(x, margins=((2, 6), (8, 4))):
    maps = conv(layers.Cropping2D(margins)(x), strides=2)
    return maps, layers.Dense(CLASSES)(layers.Flatten()(maps))


def any_size(x):
    return cropped(layers.Resizing(12, 12, crop_to_aspect_ratio=True)(x), 0)


def grad_cam(image, picture, last_channels, logits, own=None):
    """By the paper's equations 1 and 2. `own` are the head's maps, if their channels are first."""
    model = keras.Model(image, [last_channels if own is None else own, logits])
    with tf.GradientTape(persistent=True) as tape:
        maps, scores = model(picture[None].astype(np.float32))
        scores = tf.unstack(scores[0])
    gradients = np.stack([tape.gradient(score, maps)[0] for score in scores])
    if own is not None:
        maps, gradients = (np.moveaxis(x, 1, -1) for x in (maps, gradients))
    return np.maximum(np.einsum("hwk,ck->chw", maps[0], gradients.mean((1, 2))), 0)


def record(folder):
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    arrays = {"picture": random.integers(256, size=(4, 6, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1)}
    for build in flattened, nested, two_pools, channels_first, cropped, any_size:
        image = keras.Input((None, None, 3) if build is any_size else (HEIGHT, WIDTH, 3))
        maps, logits, *own = build(layers.Rescaling(1 / 127.5, -1)(image))
        model = keras.Model(image, layers.Softmax()(logits))
        for weight in model.trainable_weights:
            weight.assign(random.integers(-4, 5, weight.shape) / 16 + random.choice([0, 1 / 64]))
        model.save(folder / f"{build.__name__}.keras")
        arrays[build.__name__] = grad_cam(image, arrays["picture"], maps, logits, *own)
        if build is flattened:
            model.export(folder / "saved_model", verbose=False)
    np.savez(folder / "maps.npz", **arrays)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        record(Path(folder))
        shutil.make_archive(str(RECORDING.with_suffix("")), "zip", folder)
