"""Records what Keras 3 gives for the cases, with the models that they start from.

python -m tests.train.record
"""

import json
import tempfile
import zipfile
from pathlib import Path

import keras
from keras import constraints, layers, regularizers

from tests.train import cases, scripts


def classifier():
    hidden = layers.Dense(
        6,
        "relu",
        kernel_regularizer="l2",
        activity_regularizer=regularizers.L1(0.02),
        bias_constraint="non_neg",
        kernel_constraint=constraints.MinMaxNorm(0.5, 0.9, 0.5),
    )
    last = layers.Dense(7, "softmax", kernel_constraint="unit_norm")
    return keras.Sequential([keras.Input((5,)), hidden, layers.ActivityRegularization(l2=0.01), last])


def two_heads():
    inputs, shared = [keras.Input((3,)), keras.Input((2,))], layers.Dense(5, "elu", name="shared")
    x = shared(shared(layers.Concatenate()(inputs)))
    return keras.Model(inputs, [layers.Dense(2, name="size")(x), layers.Dense(1, "sigmoid", name="kind")(x)])


def tagger():
    """Its mask reaches the batch norm, the loss and the metric."""
    table = layers.Embedding(6, 3, mask_zero=True, embeddings_regularizer=regularizers.L2(0.1))
    steps = [table, layers.BatchNormalization(momentum=0.5)]
    return keras.Sequential([keras.Input((5,), dtype="int32"), *steps, layers.Dense(3, "softmax")])


def transfer():
    """Its base is called with training=False, so only the first batch norm sees the batch."""
    conv = layers.DepthwiseConv2D(3, strides=2, depthwise_regularizer="l1")
    base = keras.Sequential([keras.Input((6, 6, 2)), conv, layers.BatchNormalization(), layers.Dropout(0.5)])
    x = layers.BatchNormalization(momentum=0.5)(picture := keras.Input((6, 6, 2)))
    return keras.Model(picture, layers.Dense(1)(layers.Flatten()(base(x, training=False))))


def words():
    ids, table = keras.Input((5,), dtype="int32"), layers.Embedding(6, 3)
    return keras.Model(ids, layers.Dense(1)(layers.Flatten()(table(ids) + table(keras.ops.flip(ids, 1)) * 3)))


def noisy():
    """Its output is its input, after dropout."""
    x = layers.Dense(1, use_bias=False, kernel_initializer="ones")(steps := keras.Input((50, 1)))
    return keras.Model(steps, layers.Dropout(0.25)(x))


def augmented():
    return keras.Sequential([keras.Input((4, 4, 1)), layers.RandomShear(0.2), layers.Dense(1)])


def stepped(name, settings):
    optimizer, weights = cases.optimizer(keras, name, settings), list(map(keras.Variable, cases.WEIGHTS))
    for gradients in cases.GRADIENTS:
        optimizer.apply(list(map(keras.ops.convert_to_tensor, gradients)), weights)
    return [x.numpy().tolist() for x in weights]


if __name__ == "__main__":
    keras.utils.set_random_seed(0)
    recorded = {
        "keras": keras.__version__,
        "optimizers": [stepped(*case) for case in cases.OPTIMIZERS],
        "losses": [cases.loss(keras, *case) for case in cases.LOSSES],
    }
    with (
        zipfile.ZipFile(Path(__file__).with_name("recorded.zip"), "w", zipfile.ZIP_DEFLATED) as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        for make in classifier, two_heads, tagger, transfer, words, noisy, augmented:
            make().save(path := Path(folder, f"{make.__name__}.keras"))
            archive.write(path, path.name)
            if fit := getattr(cases, make.__name__, None):
                recorded[make.__name__] = cases.fitted(keras, keras.saving.load_model(path), fit)
        recorded["scripts"] = {x.__name__: x(keras, Path(folder)) for x in scripts.SCRIPTS}
        recorded["first_weights"] = scripts.first_weights(keras)
        archive.writestr("results.json", json.dumps(recorded))
