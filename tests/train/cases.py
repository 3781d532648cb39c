"""What is done alike with Keras, to record it, and with Kernlet. `library` is either."""

import numpy as np


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def shares(seed, *shape):
    powers = np.exp(noise(seed, *shape))
    return powers / powers.sum(-1, keepdims=True)


OPTIMIZERS = [
    *((name, {}) for name in ("SGD", "Adagrad", "Adadelta", "Adam", "AdamW", "Adamax", "RMSprop")),
    ("SGD", {"momentum": 0.8, "nesterov": True, "clipnorm": 1.5}),
    ("SGD", {"momentum": 0.8, "clipvalue": 0.5, "weight_decay": 0.3}),
    ("Adam", {"amsgrad": True, "beta_2": 0.5, "global_clipnorm": 1.0}),
    ("RMSprop", {"centered": True, "momentum": 0.5}),
    ("Adam", {"learning_rate": ("ExponentialDecay", 0.1, 2, 0.5)}),
    ("SGD", {"learning_rate": ("InverseTimeDecay", 0.1, 2, 0.5, True)}),
    ("SGD", {"learning_rate": ("PiecewiseConstantDecay", [1, 3], [0.1, 0.2, 0.3])}),
    ("SGD", {"learning_rate": ("PolynomialDecay", 0.1, 2, 0.01, 2.0, True)}),
    ("SGD", {"learning_rate": ("PolynomialDecay", 0.1, 3)}),
    ("SGD", {"learning_rate": ("CosineDecay", 0.1, 4, 0.1)}),
    ("SGD", {"learning_rate": ("CosineDecay", 0.1, 2, 0.1, 0.3, 2)}),
    ("Nadam", {}),
]
WEIGHTS = [noise(0, 2, 2), noise(1, 3)]
GRADIENTS = [[noise(10 + step, 2, 2), noise(20 + step, 3)] for step in range(6)]


def optimizer(library, name, settings):
    if rate := settings.get("learning_rate"):
        kind, *numbers = rate
        schedule = getattr(library.optimizers.schedules, kind)
        warmup = (
            dict(zip(("warmup_target", "warmup_steps"), numbers[3:], strict=False))
            if "Cosine" in kind
            else {}
        )
        settings = settings | {"learning_rate": schedule(*numbers[: len(numbers) - len(warmup)], **warmup)}
    return getattr(library.optimizers, name)(**settings)


REAL, SHARES, CLASSES = (
    (noise(0, 3, 2, 4), noise(1, 3, 2, 4)),
    (shares(2, 3, 2, 4), shares(3, 3, 2, 4)),
    np.int32([[0, 3], [1, 1], [2, 0]]),
)
LOSSES = [
    *((name, {}, *REAL) for name in ("MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError")),
    *((name, {}, *REAL) for name in ("MeanSquaredLogarithmicError", "LogCosh", "CosineSimilarity", "Hinge")),
    *(
        (name, {}, *SHARES)
        for name in ("Poisson", "KLDivergence", "BinaryCrossentropy", "CategoricalCrossentropy")
    ),
    ("Huber", {"delta": 0.5, "reduction": "sum"}, *REAL),
    ("SquaredHinge", {"reduction": None}, REAL[0] > 0, REAL[1]),
    ("CategoricalHinge", {"reduction": "mean_with_sample_weight"}, np.eye(4)[CLASSES], REAL[1]),
    ("BinaryCrossentropy", {"from_logits": True, "label_smoothing": 0.2}, SHARES[0], REAL[1] * 30),
    (
        "CategoricalCrossentropy",
        {"from_logits": True, "label_smoothing": 0.2, "axis": -1},
        SHARES[0],
        REAL[1] * 30,
    ),
    ("SparseCategoricalCrossentropy", {}, CLASSES, SHARES[1]),
    ("SparseCategoricalCrossentropy", {"from_logits": True}, CLASSES[..., None], REAL[1]),
    ("SparseCategoricalCrossentropy", {"ignore_class": -1}, CLASSES - 1, SHARES[1]),
]


def loss(library, name, settings, y_true, y_pred):
    return np.asarray(
        getattr(library.losses, name)(**settings)(y_true, y_pred, np.abs(noise(4, 3, 2)))
    ).tolist()


def classifier(library, model):
    x, y = noise(0, 27, 5), np.arange(27) % 7
    metrics = ["accuracy", "sparse_top_k_categorical_accuracy"]
    model.compile(library.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=metrics)
    stop = library.callbacks.EarlyStopping(patience=2, restore_best_weights=True)
    options = {"validation_split": 0.25, "class_weight": {1: 3.0}, "callbacks": [stop]}
    return model.fit(x, y, 8, epochs=9, shuffle=False, verbose=0, **options), x


def two_heads(library, model):
    x, y = [noise(0, 12, 3), noise(1, 12, 2)], {"size": noise(2, 12, 2), "kind": (noise(3, 12) > 0) * 1.0}
    losses = {"size": library.losses.Huber(0.3), "kind": "binary_crossentropy"}
    metrics = {"size": ["mae"], "kind": ["accuracy"]}
    model.compile(library.optimizers.SGD(0.1, 0.5), losses, {"size": 2.0, "kind": 0.5}, metrics)
    model.fit(x, y, 4, shuffle=False, verbose=0)
    model.get_layer("shared").trainable = False
    model.compile("sgd", losses, metrics=metrics)
    return model.fit(x, y, 4, epochs=2, shuffle=False, verbose=0, validation_data=(x, y)), x


def tagger(library, model):
    x = np.random.default_rng(0).integers(1, 6, (6, 5)) * (
        np.arange(5) < np.array([[5], [2], [3], [1], [4], [4]])
    )
    y, weights = np.eye(3, dtype=np.float32)[x % 3], np.abs(noise(1, 6, 5))
    model.compile(library.optimizers.RMSprop(0.02), "categorical_crossentropy", metrics=["accuracy"])
    return model.fit(x, y, 3, epochs=3, shuffle=False, verbose=0, sample_weight=weights), x


def transfer(library, model):
    x, y = noise(0, 12, 6, 6, 2), noise(1, 12)
    model.compile(library.optimizers.SGD(0.05), "mse")
    return model.fit(x, y, 4, epochs=2, shuffle=False, verbose=0), x


def words(library, model):
    """Words come several times in a batch, and the embedding is used twice."""
    x, y = np.random.default_rng(0).integers(0, 6, (8, 5)), noise(1, 8, 1)
    for name, settings in (
        ("Adam", {"clipnorm": 0.1}),
        ("Adamax", {}),
        ("Adadelta", {}),
        ("Adagrad", {"clipvalue": 0.1}),
    ):
        model.compile(
            getattr(library.optimizers, name)(20.0 if name == "Adadelta" else 0.05, **settings), "mse"
        )
        history = model.fit(x, y, 4, epochs=2, shuffle=False, verbose=0)
    return history, x


FITS = classifier, two_heads, tagger, transfer, words


def fitted(library, model, fit):
    history, x = fit(library, model)
    outputs = model.predict(x)
    flat = np.concatenate(
        [np.ravel(y) for y in (outputs if isinstance(outputs, list | tuple) else [outputs])]
    )
    return history.history | {"outputs": flat.tolist()}
