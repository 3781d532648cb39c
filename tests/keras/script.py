"""An inference script, for the real Keras and for Kernlet's. `python -m tests.keras.script` records it."""

import importlib
import io
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

RECORDING = Path(__file__).with_suffix(".zip")
APPLICATIONS = """resnet resnet50 vgg16 vgg19 inception_resnet_v2 inception_v3 mobilenet mobilenet_v2 nasnet
resnet_v2 xception densenet convnext efficientnet efficientnet_v2 mobilenet_v3"""
_rng = np.random.default_rng(0)
X, PIXELS = _rng.normal(size=(40, 6)).astype(np.float32), _rng.integers(0, 256, (7, 11, 4), np.uint8)


def custom_objects(keras):
    class Centred(keras.layers.Layer):
        def build(self, input_shape):
            self.gain = self.add_weight(name="gain", shape=input_shape[-1:], initializer="normal")

        def call(self, x):
            return self.gain * (x - keras.ops.mean(x, axis=0))

    return {"Centred": Centred}


def results(keras, folder):
    objects = custom_objects(keras)
    model = keras.models.load_model(folder / "model.keras", compile=False, custom_objects=objects)
    yield "predict", model.predict(X, verbose=0)
    yield "call", model(X[..., None], training=False).numpy()
    yield "shapes", repr([model.input_shape, model.output_shape, tuple(model.layers[1].output.shape)])
    yield "layers", [layer.name for layer in (*model.layers, *model.get_layer("head").layers)]
    yield from ((f"weights {place}", array) for place, array in enumerate(model.get_weights()))
    yield "count", model.count_params()
    yield "a layer's weights", model.get_layer("norm").get_weights()
    part = keras.Model(model.input, model.get_layer(index=2).output)
    yield "part", part.predict([X[..., None]], verbose=0)
    both = keras.models.Model(inputs=model.inputs, outputs=[model.get_layer("flat").output, model.output])
    yield "parts", np.concatenate(both.predict(X, batch_size=8, verbose=0), 1)
    states = keras.Model(model.input, model.get_layer("gru").output).predict(X, verbose=0)
    yield from ((f"state {place}", array) for place, array in enumerate(states))
    again = keras.models.model_from_json((folder / "model.json").read_text("utf-8"), objects)
    again.load_weights(folder / "model.weights.h5")
    yield "from JSON", again.predict_on_batch(X[..., None])
    yield "ops", keras.ops.softmax(X[:2], axis=0).numpy()

    Image.fromarray(PIXELS).save(path := folder / "picture.png")
    for options in (
        {},
        {"color_mode": "grayscale", "target_size": (4, 5)},
        {"color_mode": "rgba", "target_size": (9, 3, 3), "interpolation": "bicubic"},
        {"target_size": (4, 4), "interpolation": "lanczos", "keep_aspect_ratio": True},
    ):
        yield f"picture {options}", keras.utils.img_to_array(keras.utils.load_img(path, **options))
    yield "channels first", keras.preprocessing.image.img_to_array(PIXELS, "channels_first")
    for name in APPLICATIONS.split():
        module = importlib.import_module(f"{keras.__name__}.applications.{name}")
        yield name, module.preprocess_input(PIXELS[None, :2, :, :3].astype(np.float32))
    for options in {}, {"maxlen": 2}, {"maxlen": 2, "padding": "post", "truncating": "post", "value": -1}:
        yield f"padded {options}", keras.utils.pad_sequences([[1, 2, 3], [], [4]], **options)
    yield "padded rows", keras.utils.pad_sequences([np.ones((2, 3)), np.ones((1, 3))], dtype="float32")


def record():
    import keras

    layers = keras.layers
    x = keras.Input((6, 1), name="x")
    y = layers.BatchNormalization(name="norm")(layers.Conv1D(2, 3, name="conv")(x))
    y = layers.GRU(2, return_sequences=True, return_state=True, name="gru")(y)[0]
    y = custom_objects(keras)["Centred"](name="centred")(layers.Flatten(name="flat")(y) * 2)
    model = keras.Model(
        x, keras.Sequential([keras.Input((8,)), layers.Dense(3, name="last")], name="head")(y)
    )
    model.set_weights([_rng.uniform(0.5, 1.5, array.shape) for array in model.get_weights()])
    with tempfile.TemporaryDirectory() as name, zipfile.ZipFile(RECORDING, "w", zipfile.ZIP_LZMA) as archive:
        model.save((folder := Path(name)) / "model.keras")
        model.save_weights(folder / "model.weights.h5")
        (folder / "model.json").write_text(model.to_json(), "utf-8")
        for path in sorted(folder.iterdir()):
            archive.write(path, path.name)
        np.savez(content := io.BytesIO(), **dict(results(keras, folder)))
        archive.writestr("results.npz", content.getvalue())


if __name__ == "__main__":
    record()
