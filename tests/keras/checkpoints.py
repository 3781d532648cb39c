"""Models whose weights are in TensorFlow's checkpoints. `python -m tests.keras.checkpoints` records them."""

import os
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tests.keras import built
from tests.keras.built import STEPS, X

ARCHIVE = Path(__file__).with_name("checkpoints.tar.xz")
WORDS = np.array([["b"], ["c"], ["a"]], object)
_rng = np.random.default_rng(0)


def attributes(keras):
    """All its weights have one shape, so only their paths tell them apart."""
    layers = keras.layers

    class Block(layers.Layer):
        def __init__(self, shared):
            super().__init__()
            self.listed = [layers.Dense(4), layers.Dropout(0.5), (layers.Dense(4), shared)]
            self._named = {"z": layers.Dense(4), "a": layers.Dense(4)}
            self.attention, self.unused = layers.MultiHeadAttention(2, 2), layers.Dense(4)

        def build(self, shape):
            self.gains = [self.add_weight(name="gain", shape=(4,)) for _ in range(2)]
            self.fixed = self.add_weight(name="other", shape=(4,), trainable=False)

        def call(self, x):
            x = self.listed[2][1](self.listed[2][0](self.listed[0](x) * self.gains[0]))
            x = self._named["z"](self._named["a"](x) * self.gains[1] + self.fixed)
            return self.attention(x, x)

    class Whole(keras.Model):
        def __init__(self):
            super().__init__()
            shared = layers.Dense(4, activation="tanh")
            self.blocks, self.last = [Block(shared), Block(shared)], shared

        def call(self, x):
            return self.last(self.blocks[0](self.blocks[1](x)))

    (model := Whole())(STEPS)
    return model, lambda: [model.predict(STEPS, verbose=0)]


def weightless(keras):
    """Only some of its custom layers have weights."""

    class Double(keras.layers.Layer):
        def call(self, x):
            return 2 * x

    model = keras.Sequential([keras.Input((4,)), Double(), built.scale_class(keras)(), Double()])
    model.add(keras.layers.Dense(2))
    return model, lambda: [model.predict(X, verbose=0)]


def repeated(keras):
    twice = keras.layers.Dense(4)
    model = keras.Sequential([keras.Input((4,)), twice, keras.layers.Dense(4), twice, keras.layers.Dense(4)])
    return model, lambda: [model.predict(X, verbose=0)]


def derived(keras):
    """Subclasses of Keras's own layer and model."""

    class Halved(keras.layers.Dense):
        def call(self, x):
            return super().call(x) / 2

    class Stack(keras.Sequential):
        def __init__(self):
            super().__init__([Halved(4), keras.layers.Dense(4)])

    model = keras.Sequential([keras.Input((4,)), Halved(4), Stack()])
    return model, lambda: [model.predict(X, verbose=0)]


def kinds(keras):
    layers = keras.layers
    y = x = keras.Input((5, 4))
    y = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(layers.Normalization()(y))
    y = layers.RNN([layers.GRUCell(4), layers.SimpleRNNCell(4)], return_sequences=True)(y)
    y = layers.MultiHeadAttention(2, 2, use_bias=False)(y, y) + y
    y = layers.Attention(use_scale=True, score_mode="concat")([y, layers.AdditiveAttention()([y, y])]) + y
    y = layers.TimeDistributed(layers.Dense(4, activation=layers.PReLU()))(y)
    y = layers.SpectralNormalization(layers.Dense(4))(layers.LayerNormalization()(y))
    y = layers.DepthwiseConv1D(2, padding="same")(layers.SeparableConv1D(4, 1)(y))
    y = layers.Conv1DTranspose(4, 1)(layers.BatchNormalization(renorm=True, center=False)(y))
    y = layers.GroupNormalization(2)(layers.EinsumDense("abc,cd->abd", (5, 4), bias_axes="d")(y))
    return keras.Model(x, layers.ConvLSTM1D(2, 1)(layers.Reshape((5, 2, 2))(y))), STEPS


def shared(keras):
    layers = keras.layers
    dense = layers.Dense(4)
    first, second = (keras.Sequential([keras.Input((4,)), dense, layers.Dense(4)]) for _ in range(2))
    first.trainable = False
    x = keras.Input((4,))
    return keras.Model(x, dense(second(first(x)))), X


def words(keras):
    layers = keras.layers
    lookup = layers.StringLookup(vocabulary=["a", "b"], output_mode="tf_idf", idf_weights=[2.0, 3.0])
    return keras.Sequential([keras.Input((1,), dtype="string"), lookup, layers.Dense(2)]), WORDS


def adapted(keras):
    (lookup := keras.layers.StringLookup()).adapt(WORDS)
    return keras.Sequential([keras.Input((1,), dtype="string"), lookup, keras.layers.Embedding(4, 2)]), WORDS


def small(keras):
    layers = keras.layers
    return keras.Sequential([keras.Input((4,)), layers.Dense(4), layers.Dropout(0.5), layers.Dense(2)])


_BUILT = built.branches, built.operations, built.nested, built.recurrent, built.subclass
IN_CODE = {make.__name__: make for make in (*_BUILT, attributes, weightless, repeated, derived)}
IN_JSON = {"kinds": kinds, "shared": shared, "words": words, "adapted": adapted}


def _shuffled(model):
    for weight in model.weights:
        if getattr(weight, "dtype", None) == "float32" and weight.name != "Variable:0":
            values = _rng.normal(0, 0.5, weight.shape)
            weight.assign(abs(values) + 0.5 if "variance" in weight.name else values)
    for layer in model.layers:
        if type(layer).__name__ == "Normalization":
            layer.finalize_state()
    return model


def _record_training(tf, keras, folder):
    """With an optimizer, a metric, and the ways to save them."""
    (model := _shuffled(small(keras))).compile("adam", "mse", ["mae"])
    saving = keras.callbacks.ModelCheckpoint("training/cp-{epoch:04}.ckpt", save_weights_only=True)
    model.fit(X, X[:, :2], epochs=2, callbacks=[saving], verbose=0)
    (folder / "small.json").write_text(model.to_json(), "utf-8")
    np.savez("small.npz", model.predict(X, verbose=0))
    model.save("untraced", save_traces=False)
    other = _shuffled(keras.Sequential([keras.Input((4,)), keras.layers.LayerNormalization()]))
    tf.train.Checkpoint(other=other, net=model, optimizer=model.optimizer).save("held/ckpt")
    tf.train.Checkpoint(rival=_shuffled(small(keras)), net=model).write("twins")
    import keras as keras_3

    tf.train.Checkpoint(model=small(keras_3)).write("keras_3")
    tf.compat.v1.train.Saver({"kernel": model.weights[0]}).save(None, "named/old")


def main():
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import tensorflow as tf
    from tensorflow import keras

    with tempfile.TemporaryDirectory() as root:
        os.chdir(folder := Path(root))
        for name, make in IN_CODE.items():
            model, results = make(keras)
            _shuffled(model).save_weights(name)
            np.savez(f"{name}.npz", *results())
            if name == "weightless":
                (folder / f"{name}.json").write_text(model.to_json(), "utf-8")
            if name == "attributes":
                tf.train.Checkpoint(step=tf.Variable(1), model=model).write("held_attributes")
        for name, make in IN_JSON.items():
            model, x = make(keras)
            _shuffled(model).save_weights(name)
            (folder / f"{name}.json").write_text(model.to_json(), "utf-8")
            np.savez(f"{name}.npz", model.predict(x, verbose=0))
        _record_training(tf, keras, folder)
        with tarfile.open(ARCHIVE, "w:xz") as archive:
            for path in sorted(x for x in folder.rglob("*") if x.is_file() and x.name != "fingerprint.pb"):
                member = tarfile.TarInfo(path.relative_to(folder).as_posix())
                member.size = path.stat().st_size
                with path.open("rb") as content:
                    archive.addfile(member, content)


if __name__ == "__main__":
    main()
