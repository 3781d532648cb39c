"""Scripts that run alike on Keras, to record them, and on `kernlet.keras`.

Each gives lists of numbers by name. `folder` has the models of record.py.
"""

import numpy as np

from tests.train.cases import noise

QUIET = {"shuffle": False, "verbose": 0}


def start(model):
    """With the same weights in either library."""
    model.set_weights(
        [
            noise(seed, *x.shape) ** (2 if "variance" in x.name else 1) / 2
            for seed, x in enumerate(model.weights)
        ]
    )
    return model


def flat(*arrays):
    return np.concatenate([np.ravel(x) for x in arrays]).tolist()


def sequential(keras, folder):
    layers, regularizers = keras.layers, keras.regularizers
    model = keras.Sequential()
    model.add(layers.Dense(4, "tanh", kernel_regularizer=regularizers.l2(0.1), activity_regularizer="l1"))
    model.add(layers.BatchNormalization(momentum=0.5, gamma_constraint=keras.constraints.NonNeg()))
    model.add(layers.Dense(3, "softmax", kernel_constraint=keras.constraints.MaxNorm(0.7)))
    model.build((None, 5))
    x, y = noise(0, 16, 5), keras.utils.to_categorical(np.arange(16) % 3)
    metrics = [keras.metrics.TopKCategoricalAccuracy(2), keras.metrics.Precision(top_k=1, class_id=2)]
    start(model).compile(keras.optimizers.Adam(0.05), keras.losses.CategoricalCrossentropy(), metrics=metrics)
    callbacks = [keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=0.2, cooldown=2)]
    history = model.fit(x, y, 4, 6, callbacks=callbacks, validation_split=0.25, **QUIET).history
    called = model(x, training=True)
    counts = [len(model.trainable_weights), len(model.non_trainable_weights), model.count_params()]
    return history | {"called": flat(called), "weights": flat(*model.get_weights()), "counts": counts}


def scores(keras, folder):
    def cubed(y_true, y_pred):
        return keras.ops.mean(keras.ops.abs(y_true - y_pred) ** 3, axis=-1)

    model, metrics = keras.Sequential([keras.Input((5,)), keras.layers.Dense(1, "sigmoid")]), keras.metrics
    x, y = noise(0, 40, 5), (noise(0, 40, 5)[:, :1] + noise(1, 40, 1) > 0).astype(np.float32)
    listed = [metrics.AUC(name="roc"), metrics.AUC(20, "PR", name="pr"), metrics.Recall(0.4, name="recall")]
    listed += [
        metrics.RootMeanSquaredError(),
        metrics.MeanAbsoluteError(),
        metrics.BinaryAccuracy(threshold=0.3),
    ]
    weighted = [metrics.Precision(name="precision"), "accuracy"]
    start(model).compile("sgd", cubed, metrics=[*listed, cubed], weighted_metrics=weighted)
    first = model.train_on_batch(x, y, return_dict=True)
    schedule = keras.callbacks.LearningRateScheduler(lambda epoch, rate: 2.0 / (1 + epoch))
    history = model.fit(x, y, 16, 2, sample_weight=noise(2, 40) ** 2, callbacks=[schedule], **QUIET).history
    return {name: [float(first.get(name, 0)), *values] for name, values in history.items()}


def subclassed(keras, folder):
    """A model of models and of its own layer, which has a loss and a mode. Its parts then work alone."""
    layers, ops = keras.layers, keras.ops

    class Gate(layers.Layer):
        def build(self, shape):
            self.fixed = self.add_weight(shape=shape[-1:], trainable=False)
            self.gain = self.add_weight(shape=shape[-1:], regularizer=lambda x: ops.sum(x**4))
            self.norm = layers.BatchNormalization(momentum=0.5)

        def call(self, x, training=False):
            self.add_loss(ops.mean(ops.square(x)))
            return self.norm(x * self.gain + self.fixed) * (2 if training else 1)

    class Autoencoder(keras.Model):
        def __init__(self, encoder):
            super().__init__()
            self.encoder, self.gate, self.last = encoder, Gate(), layers.Dense(5, activity_regularizer="l2")

        def call(self, x, training=None):
            y = self.last(self.gate(self.encoder(x)))
            self.add_loss(ops.mean(keras.losses.mean_squared_error(x, y)))
            return y

    x, encoder = noise(0, 12, 5), keras.Sequential([keras.Input((5,)), layers.Dense(3, "tanh")])
    (model := Autoencoder(encoder))(x)
    start(model).compile(keras.optimizers.SGD(0.05))
    losses = model.fit(x, None, 6, 2, **QUIET).history["loss"]
    model.gate.trainable = False
    model.compile(keras.optimizers.SGD(0.05), "mae")
    losses += [*model.fit(x, x, 6, **QUIET).history["loss"], model.evaluate(x, x, verbose=0)]
    return {"loss": losses, "outputs": flat(model.predict(x, verbose=0), encoder.predict(x, verbose=0))}


def new_head(keras, folder):
    """On a frozen base, which is then thawed in part."""
    base, x, y = keras.models.load_model(folder / "transfer.keras"), noise(0, 8, 6, 6, 2), noise(1, 8, 2)
    features, head = keras.Model(base.input, base.layers[-2].output), keras.layers.Dense(2)
    features.trainable = False
    picture = keras.Input((6, 6, 2))
    model = keras.Model(picture, head(features(picture, training=False)))
    head.set_weights([noise(2, 8, 2), noise(3, 2)])
    model.compile(keras.optimizers.SGD(0.05), "mse")
    losses, counts = model.fit(x, y, 4, **QUIET).history["loss"], [len(model.trainable_weights)]
    features.trainable, base.layers[1].trainable = True, False
    model.compile(keras.optimizers.SGD(0.05), "mse")
    losses += model.fit(x, y, 4, 2, **QUIET).history["loss"]
    outputs = flat(model.predict(x, verbose=0), base.predict(x, verbose=0))
    return {
        "loss": losses,
        "outputs": outputs,
        "counts": [*counts, len(model.trainable_weights), len(model.weights)],
    }


def spliced_head(keras, folder):
    base, x, y = (
        keras.models.load_model(folder / "two_heads.keras"),
        [noise(0, 8, 3), noise(1, 8, 2)],
        noise(2, 8),
    )
    base.compile("sgd", ["mse", "mse"])
    losses = [float(base.train_on_batch(x, [noise(3, 8, 2), y])[0])]
    model = keras.Model(base.inputs, keras.layers.Dense(1)(base.get_layer("size").output))
    model.layers[-1].set_weights([noise(4, 2, 1), noise(5, 1)])
    model.get_layer("shared").trainable = False
    model.compile(keras.optimizers.AdamW(0.1, weight_decay=0.5), "mse")
    losses += model.fit(x, y, 4, **QUIET).history["loss"]
    return {"loss": losses, "weights": flat(*base.get_weights()), "layers": [len(model.layers)]}


def augmented(keras, folder):
    """Each range is one value."""
    layers, x = keras.layers, np.abs(noise(0, 2, 7, 9, 2)) * 100
    kinds = {
        "rotation": layers.RandomRotation((0.1, 0.1)),
        "translation": layers.RandomTranslation((0.2, 0.2), (-0.3, -0.3), fill_mode="constant", fill_value=9),
        "zoom": layers.RandomZoom((0.3, 0.3), (-0.2, -0.2), fill_mode="nearest"),
        "contrast": layers.RandomContrast((-0.5, 0.5)),
        "brightness": layers.RandomBrightness((0.2, 0.2)),
        "crop": layers.RandomCrop(8, 4),
    }
    picture = keras.Input((7, 9, 2))
    outputs = keras.Model(picture, [layer(picture) for layer in kinds.values()])(x, training=True)
    return dict(zip(kinds, map(flat, outputs), strict=True))


def texts(keras, folder):
    layers, x = keras.layers, ["The cat sat.", "a dog, the dog", "No cat", "the end of a tale"]
    (words := layers.TextVectorization(7)).adapt(x)
    (scale := layers.Normalization()).adapt(noise(0, 9, 3))
    table, last = layers.Embedding(7, 3, mask_zero=True), layers.Dense(1)
    members = [words, table, layers.GlobalAveragePooling1D(), scale, last]
    model, x = keras.Sequential([keras.Input((), dtype="string"), *members]), np.array(x, object)
    for layer in table, last:
        start(layer)
    model.compile("sgd", "mse")
    losses = model.fit(x, noise(1, 4), 2, 2, **QUIET).history["loss"]
    return {"loss": losses, "outputs": flat(model.predict(x, verbose=0))}


def stateful(keras, folder):
    model = keras.Sequential([keras.Input((3, 2), 2), keras.layers.SimpleRNN(2, stateful=True)])
    x, y = noise(0, 6, 3, 2), noise(1, 6, 2)
    start(model).compile(keras.optimizers.SGD(0.2), "mse")
    losses = [*model.fit(x, y, 2, 2, **QUIET).history["loss"], model.evaluate(x, y, 2, verbose=0)]
    return {"loss": losses, "outputs": flat(model.predict(x, 2, verbose=0))}


def thawed_in_part(keras, folder):
    """One layer of a frozen base. Each step has its own statistics, and the rounding has a gradient."""
    layers, x, y = keras.layers, noise(0, 10, 3, 2), np.arange(30).reshape(10, 3) % 4 - 1
    base = keras.Sequential([keras.Input((3, 2)), layers.Dense(3), layers.Dense(3, "tanh")])
    by_step = layers.TimeDistributed(layers.BatchNormalization(momentum=0.7))
    model = keras.Sequential([keras.Input((3, 2)), base, by_step, layers.TernaryDense(3)])
    base.trainable, base.layers[1].trainable = False, True
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=-1)
    start(model).compile(keras.optimizers.SGD(0.1), loss)
    return model.fit(x, y, 4, 2, **QUIET).history | {"weights": flat(*model.get_weights())}


def habits(keras, folder):
    """What scripts do with targets, optimizers, steps and callbacks. Each `fit` goes on from the last."""
    ops, x, y = keras.ops, noise(0, 10, 4), np.int32(noise(1, 10) > 0)
    model, optimizer = (
        start(keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])),
        keras.optimizers.Adam(0.1),
    )
    found = {}

    def fit(name, epochs=2, **options):
        history = model.fit(x, y, 4, epochs, **options, **QUIET).history
        found.update({f"{name} {key}": values for key, values in history.items()})

    class Clipping(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            super().on_train_batch_begin(batch, logs)
            found.setdefault("seen", []).extend(flat(*self.model.get_weights()))

        def on_train_batch_end(self, batch, logs=None):
            self.model.set_weights([np.clip(x, -0.1, 0.1) for x in self.model.get_weights()])

    model.compile(optimizer, lambda y_true, y_pred: ops.square(ops.cast(y_pred, y_true.dtype) - y_true))
    fit("flat targets", class_weight={"0": 0.2, "1": 2})
    model.compile(optimizer, lambda y_true, y_pred: ops.mean(ops.square(y_pred - y_true)))
    optimizer.learning_rate.assign(optimizer.learning_rate.numpy() / 2)
    fit("one number", sample_weight=noise(2, 10) ** 2)
    found["iterations"] = [int(optimizer.iterations.numpy())]
    model.compile("adam", "mse")
    model.optimizer = keras.optimizers.SGD(0.1)
    stop = keras.callbacks.EarlyStopping(patience=9)
    validation = {"validation_data": (x, y), "validation_steps": 1, "validation_freq": [2, 3]}
    fit("steps", 4, steps_per_epoch=2, callbacks=[stop], **validation)
    fit("clipped", callbacks=[Clipping()])
    return found | {"beyond the data": [model.evaluate(x, y, 4, steps=4, verbose=0)]}


def listed_figures(keras, folder):
    row, x = keras.Input((4,)), noise(0, 10, 4)
    model = start(keras.Model(row, [keras.layers.Dense(1, name=name)(row) for name in "za"]))
    model.compile("sgd", "mse", metrics=[["mse", "mae"], ["mae"]])
    found = {"listed": model.evaluate(x, [x[:, :1], x[:, 1:2]], verbose=0)}
    named = keras.Model(row, dict(zip("za", model.outputs, strict=True)))
    for name, loss in ("by outputs", "mse"), ("by losses", {"a": "mae", "z": "mse"}):
        named.compile("sgd", loss)
        found[name] = named.evaluate(x, {"z": x[:, :1], "a": x[:, 1:2]}, verbose=0)
    return found


def clipped_words(keras, folder):
    model = keras.Sequential([keras.Input((5,), dtype="int32"), keras.layers.Embedding(3, 2)])
    start(model).compile(keras.optimizers.Adam(0.1, global_clipnorm=0.1), "mse")
    model.fit(np.arange(20).reshape(4, 5) % 3, noise(0, 4, 5, 2), 2, **QUIET)
    return {"weights": flat(*model.get_weights())}


def mismatched_losses(keras, folder):
    """A loss after an activation that does not go with it, as many scripts have."""
    x, classes, found = noise(0, 8, 4), np.arange(8) % 2, {}
    for activation, loss, y in (
        ("softmax", "binary_crossentropy", np.eye(2)[classes]),
        ("sigmoid", "categorical_crossentropy", np.eye(2)[classes]),
        ("linear", "sparse_categorical_crossentropy", classes),
    ):
        model = start(keras.Sequential([keras.Input((4,)), keras.layers.Dense(2, activation)]))
        model.compile("sgd", loss)
        found[activation] = model.fit(x, y, 8, 2, **QUIET).history["loss"]
    return found


SCRIPTS = texts, stateful, sequential, scores, subclassed, new_head, spliced_head, augmented
SCRIPTS += thawed_in_part, habits, listed_figures, clipped_words, mismatched_losses


def first_weights(keras):
    """The mean, the deviation and the last extent of each weight of some large layers."""
    layers, initializers = keras.layers, keras.initializers
    steps, picture = keras.Input((4, 96)), keras.Input((8, 8, 64))
    named = "he_normal he_uniform lecun_normal lecun_uniform "
    named += "glorot_normal random_normal truncated_normal identity"
    made = [
        initializers.RandomUniform(1, 2),
        initializers.VarianceScaling(3, "fan_out", "untruncated_normal"),
    ]
    on_steps = [
        *(layers.Dense(128, kernel_initializer=x) for x in (*named.split(), *made)),
        layers.Dense(128, bias_initializer=initializers.Constant(0.3)),
        layers.Bidirectional(layers.LSTM(64)),
        layers.GRU(64),
        layers.LayerNormalization(),
        layers.BatchNormalization(),
        layers.PReLU(),
        layers.EinsumDense("abc,cde->abde", (4, 8, 16)),
    ]
    on_pictures = [
        layers.Conv2D(32, 3),
        layers.SeparableConv2D(32, 3, depth_multiplier=16),
        layers.Conv2DTranspose(32, 3),
    ]
    outputs = [*(x(steps) for x in on_steps), *(x(picture) for x in on_pictures)]
    outputs += [layers.MultiHeadAttention(4, 32)(steps, steps), layers.Embedding(100, 100)(steps)]
    found = (x.numpy() for x in keras.Model([steps, picture], outputs).weights)
    return [[float(x.mean()), float(x.std()), float(x.shape[-1])] for x in found]
