"""Models that are built in code. `python -m tests.keras.built 2`, and then `3`, records what Keras gives."""

import os
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np

_rng = np.random.default_rng(0)
X, PICTURES = _rng.normal(size=(3, 4)).astype(np.float32), _rng.normal(size=(2, 8, 8, 2)).astype(np.float32)
STEPS, IDS = _rng.normal(size=(2, 5, 4)).astype(np.float32), np.int32([[3, 1, 8, 0, 0], [2, 7, 7, 4, 5]])
CASES = {}


def case(function):
    """It gives the model whose weights are saved, and a function for the results."""
    CASES[function.__name__] = function
    return function


def archive(major):
    return Path(__file__).with_name(f"built_{major}.zip")


def scale_class(keras):
    class Scale(keras.layers.Layer):
        def __init__(self, power=1):
            super().__init__()
            self.power, self.inner = power, keras.layers.Dense(4)

        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=shape[-1:], initializer="ones")

        def call(self, x):
            return self.inner(x) * self.gain**self.power

    return Scale


@case
def sequential(keras):
    layers = keras.layers
    model = keras.Sequential()
    model.add(layers.Conv2D(3, (3, 3), activation="relu", input_shape=(8, 8, 2)))
    for layer in layers.BatchNormalization(), layers.MaxPooling2D(), layers.Dropout(0.5), layers.Flatten():
        model.add(layer)
    model.add(layers.Dense(7))
    model.pop()
    model.add(layers.Dense(2, activation="softmax"))
    model.compile(optimizer=keras.optimizers.Adam(), loss="mse")
    part = keras.Model(model.inputs, model.layers[2].output)
    return model, lambda: [
        model.predict(PICTURES, verbose=0),
        part(PICTURES).numpy(),
        *model.get_weights(),
        np.array([model.count_params(), *model.output_shape[1:]]),
    ]


@case
def branches(keras):
    """All its layers have one shape, and are made in another order than they are saved in."""
    dense = [keras.layers.Dense(4, activation="tanh") for _ in range(7)]
    a, b = keras.Input((4,), name="a"), keras.Input(shape=(4,), name="b")
    left, right = dense[5](dense[1](a)), dense[0](b)
    merged = keras.layers.add([dense[3](right), dense[2](dense[0](left))])
    model = keras.Model(inputs=[a, b], outputs=[dense[6](left), dense[4](merged)])
    order = [dense.index(layer) for layer in model.layers if layer in dense]
    return model, lambda: [*model.predict({"a": X, "b": -X}, verbose=0), np.array(order)]


@case
def operations(keras):
    scale = scale_class(keras)(2)
    scale.power = 3
    x = keras.Input((None, 4))
    y = keras.layers.Dense(x.shape[-1])(x[:, 1:] * 2 - x[:, :-1])
    y = keras.layers.Lambda(lambda z, shift: z + shift, arguments={"shift": 1.5})(1 - scale(y))
    y = keras.layers.MultiHeadAttention(2, 2)(y, value=y, use_causal_mask=True)
    y = keras.layers.Dense(4, activation=lambda z: z * z)(keras.activations.relu(y))
    model = keras.Model(x, {"mean": keras.layers.GlobalAveragePooling1D()(y), "all": y})
    return model, lambda: [
        model.predict(x, verbose=0)[key] for x in (STEPS, STEPS[:, :3]) for key in ("mean", "all")
    ]


@case
def nested(keras):
    layers = keras.layers
    x, code = keras.Input((4,)), keras.Input((4,))
    encoder = keras.Model(x, layers.Dense(4)(layers.BatchNormalization()(layers.Dense(4)(x))), name="encoder")
    encoder.trainable = False
    decoder = keras.Sequential([code, layers.Dense(4), layers.BatchNormalization(), layers.Dense(4)])
    a, b = keras.Input((4,)), keras.Input((4,))
    model = keras.Model([a, b], [decoder(encoder(a)), encoder(b)])
    return model, lambda: [
        *model.predict([X, -X], verbose=0),
        encoder.predict(X, verbose=0),
        decoder(X).numpy(),
    ]


@case
def recurrent(keras):
    layers = keras.layers
    ids = keras.Input((5,), dtype="int32")
    words = layers.Embedding(9, 4, mask_zero=True)(ids)
    _, *states = layers.LSTM(4, return_state=True)(words)
    y = layers.LSTM(4, return_sequences=True)(layers.Dense(4)(words), initial_state=states)
    y = layers.TimeDistributed(keras.Sequential([layers.Dense(4), scale_class(keras)()]))(y)
    model = keras.Model(ids, [y, layers.Bidirectional(layers.GRU(2))(words)])
    return model, lambda: model.predict(IDS, verbose=0)


@case
def stateful(keras):
    model = keras.Sequential([keras.Input((5, 4), batch_size=2), keras.layers.GRU(3, stateful=True)])
    return model, lambda: [model.predict(STEPS, batch_size=2, verbose=0) for _ in range(2)]


@case
def unshaped(keras):
    model = keras.Sequential([keras.layers.Dense(4), scale_class(keras)(), keras.layers.Dense(2)])
    model(X)
    return model, lambda: [model.predict(X, verbose=0)]


@case
def subclass(keras):
    layers = keras.layers

    class Cell(layers.Layer):
        state_size = 4

        def build(self, shape):
            self.mix = self.add_weight(name="mix", shape=(shape[-1], 4))

        def call(self, x, states):
            y = x @ self.mix + states[0] / 2
            return y, [y]

    class Whole(keras.Model):
        def __init__(self, encoder):
            super().__init__()
            self.encoder, self.norm = encoder, layers.BatchNormalization()
            self.decoder = keras.Sequential([layers.Dense(4), layers.Dense(2)])
            self.each, self.reader = layers.TimeDistributed(scale_class(keras)()), layers.RNN(Cell())
            self.shift = self.add_weight(name="shift", shape=(2,))

        def call(self, x, training=False):
            y = self.norm(self.encoder(x), training=training)
            return self.decoder(self.reader(self.each(y))) + self.shift

    x = keras.Input((None, 4))
    first, second = layers.Dense(4)(x), layers.Dense(4)(x)
    model = Whole(keras.Model(x, layers.Dense(4)(second) - first))
    model(STEPS)
    return model, lambda: [
        model.predict(STEPS, verbose=0),
        model(STEPS[:, :2]).numpy(),
        model.encoder.predict(STEPS, verbose=0),
        model.decoder(X).numpy(),
    ]


def main(major):
    os.environ.update(KERAS_BACKEND="tensorflow", TF_USE_LEGACY_KERAS=str(int(major == "2")))
    from tensorflow import keras

    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(archive(major), "w", zipfile.ZIP_LZMA) as out,
    ):
        for name, make in CASES.items():
            model, results = make(keras)
            for weight in model.weights:
                values = _rng.normal(0, 0.5, weight.shape)
                weight.assign(abs(values) + 0.5 if "variance" in weight.name else values)
            model.save_weights(f"{folder}/{name}.weights.h5")
            if major == "2":
                model.save_weights(f"{folder}/{name}.h5")
            np.savez(f"{folder}/{name}.npz", *results())
        for path in sorted(Path(folder).iterdir()):
            out.write(path, path.name)


if __name__ == "__main__":
    main(sys.argv[1])
