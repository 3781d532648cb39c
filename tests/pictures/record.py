"""Records what real Keras and TensorFlow do with pictures, for the tests in this folder.

python -m tests.pictures.record resizing|preprocessing|applications
"""

import importlib
import json
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

RECORDED = Path(__file__).with_name("recorded")
LIBRARIES = {"keras": ".keras", "tf_keras": ".h5"}

PICTURES = {
    name: np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    for name, shape in {"wide": (23, 58), "tall": (41, 17), "small": (3, 4)}.items()
}
HEIGHT, WIDTH = 6, 7
CROP_FILTERS = ["bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5"]
TENSORFLOW_FILTERS = [*CROP_FILTERS, "gaussian", "mitchellcubic"]
PILLOW_FILTERS = ["nearest", "bilinear", "bicubic", "lanczos", "box", "hamming"]


def resizing(folder):
    import keras
    import tensorflow as tf

    arrays, size = {}, (HEIGHT, WIDTH)
    fits = {"stretch": {}, "crop": {"crop_to_aspect_ratio": True}, "pad": {"pad_to_aspect_ratio": True}}
    for name, pixels in PICTURES.items():
        Image.fromarray(pixels).save(path := folder / "picture.png")
        for fit, options in fits.items():
            for method in CROP_FILTERS if fit == "crop" else TENSORFLOW_FILTERS:
                (batch,) = keras.utils.image_dataset_from_directory(
                    folder, labels=None, image_size=size, interpolation=method, verbose=False, **options
                )
                arrays[f"{name} {fit} {method}"] = batch[0]
        for fit in "stretch", "crop":
            for method in PILLOW_FILTERS:
                arrays[f"{name} {fit} pillow-{method}"] = keras.utils.load_img(
                    path, target_size=size, interpolation=method, keep_aspect_ratio=fit == "crop"
                )
        arrays[f"{name} stretch tfjs-bilinear"] = tf.compat.v1.image.resize_bilinear(pixels[None], size)[0]
    np.savez_compressed(RECORDED / "resizing.npz", **{name: np.asarray(x) for name, x in arrays.items()})


def beginnings(keras):
    """Each name starts with the range of pixels that the model was made for, or with "unknown"."""
    layers, applications, photo = keras.layers, keras.applications, PICTURES["wide"][None] / 255

    def adapted(pictures):
        layer = layers.Normalization()
        layer.adapt(pictures.astype("float32"))
        return layer

    def chain(*steps):
        def apply(x):
            for step in steps:
                x = step(x)
            return x

        return apply

    def unit():
        return layers.Rescaling(1 / 255)

    def imagenet():
        return layers.Normalization(
            mean=[0.485, 0.456, 0.406], variance=np.square([0.229, 0.224, 0.225]).tolist()
        )

    def augmenting():
        return keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.1)])

    def branches(one, other):
        return lambda x: layers.Add()([layers.Conv2D(3, 1)(step(x)) for step in (one, other)])

    caffe = applications.resnet50.preprocess_input
    return {
        "0..255 rescaling": unit(),
        "0..255 rescaling with offset": layers.Rescaling(1 / 127.5, -1),
        "0..255 rescaling by 128": layers.Rescaling(1 / 128, -1),
        "0..255 twice": chain(unit(), unit()),
        "0..255 tf": applications.mobilenet_v2.preprocess_input,
        "0..255 caffe": caffe,
        "0..255 torch": applications.densenet.preprocess_input,
        "0..255 arithmetic": lambda x: (x - 127.5) / 128,
        "0..255 adapted": adapted(photo * 255),
        "0..255 rescaled and normalized": chain(unit(), imagenet()),
        "0..255 augmented": chain(augmenting(), applications.xception.preprocess_input),
        "0..255 resized": chain(layers.Resizing(5, 5), layers.Dropout(0.1), caffe),
        "0..255 cropped and padded": chain(layers.CenterCrop(4, 4), layers.ZeroPadding2D(3), unit()),
        "0..255 nested": keras.Sequential([keras.Sequential([unit(), layers.Conv2D(3, 1)])]),
        "0..255 two backbones": branches(caffe, unit()),
        "0..1 doubled": layers.Rescaling(2, -1),
        "0..1 back to bytes": chain(layers.Rescaling(255), unit()),
        "0..1 normalized": imagenet(),
        "0..1 adapted": adapted(photo),
        "-1..1 back to bytes": chain(layers.Rescaling(127.5, 127.5), caffe),
        "unknown nothing": lambda x: x,
        "unknown augmented": chain(augmenting(), layers.Resizing(4, 4)),
        "unknown rescaling by 1": layers.Rescaling(1),
        "unknown rescaling by 16": layers.Rescaling(1 / 16),
        "unknown sixteen bits": layers.Rescaling(1 / 65535),
        "unknown not adapted": layers.Normalization(),
        "unknown adapted to sixteen bits": adapted(photo * 65535),
        "unknown adapted to centred": adapted(photo * 2 - 0.9),
        "unknown adapted to caffe": adapted(caffe(photo * 255)),
        "unknown batch norm": layers.BatchNormalization(),
        "unknown rescaled later": chain(layers.Conv2D(3, 1), unit()),
        "unknown at odds": branches(layers.Rescaling(2, -1), unit()),
    }


def preprocessing(folder):
    with zipfile.ZipFile(RECORDED / "preprocessing.zip", "w", zipfile.ZIP_LZMA) as archive:
        for library, ending in LIBRARIES.items():
            keras = importlib.import_module(library)
            for name, beginning in beginnings(keras).items():
                image = keras.Input((8, 8, 3))
                pooled = keras.layers.GlobalAveragePooling2D()(beginning(image))
                keras.Model(image, keras.layers.Dense(2, "softmax")(pooled)).save(
                    path := folder / f"m{ending}"
                )
                archive.write(path, name + ending)


def products(layer):
    """Its kind, window and stride, for each convolution or product."""
    kind = type(layer).__name__
    if kind in ("Conv2D", "DepthwiseConv2D", "SeparableConv2D"):
        is_depthwise = kind != "Conv2D" or layer.groups > 1
        yield f"{'depthwise' if is_depthwise else 'conv'} {max(layer.kernel_size)} {layer.strides[0]}"
    if kind in ("SeparableConv2D", "Dense"):
        yield "dense 1 1" if kind == "Dense" else "conv 1 1"
    for inner in getattr(layer, "layers", ()):
        yield from products(inner)


def applications(_):
    """Each classifier that has no preprocessing inside, with what its `preprocess_input` makes of a pixel.

    One that is built without its usual layers wants what they would have made of it.
    """
    pixel, records = np.float32([[[[255, 51, 0]]]]), {}
    bare = [f"MobileNetV3{size}" for size in ("Small", "Large")] + [f"EfficientNetV2{size}" for size in "SML"]
    for library in LIBRARIES:
        keras = importlib.import_module(library)
        for name, make in vars(keras.applications).items():
            if not name[0].isupper():
                continue
            wanted, options = sys.modules[make.__module__].preprocess_input(pixel.copy()), {}
            if name in bare:
                wanted, options = make(weights=None).layers[1](pixel), {"include_preprocessing": False}
            elif np.array_equal(wanted, pixel):
                continue
            model = make(weights=None, **options)
            head = [layer.name for layer in model.layers if layer.weights][-1]
            record = {"head": head, "products": Counter(products(model)), "pixel": np.ravel(wanted).tolist()}
            records[f"{library} {name}"] = record
            keras.backend.clear_session()
    lines = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(record)}" for name, record in sorted(records.items())
    )
    (RECORDED / "applications.json").write_text(f"{{\n{lines}\n}}\n", encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {part.__name__: part for part in (resizing, preprocessing, applications)}[sys.argv[1]](Path(scratch))
