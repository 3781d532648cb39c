"""Users' classes: weights in no alphabetical order, masks, and the names of built-ins. See test_custom.py."""

from tests.keras.cases import is_keras_3

INPUTS = {"ids": [[1, 2, 0, 0], [0, 3, 0, 4], [5, 6, 7, 8]]}


def custom_projections(keras, layers):
    class Projections(layers.Layer):
        def build(self, shape):
            self.shift = self.add_weight(name="shift", shape=(3,))
            self.value = layers.Dense(3, name="value")
            self.query = layers.Dense(3, name="query")
            self.key = layers.Dense(3, name="key")
            if is_keras_3(keras):
                for inner in (self.value, self.query, self.key):
                    inner.build(shape)

        def call(self, x):
            return self.value(x) + 2 * self.query(x) * self.key(x + self.shift)

    x = keras.Input((4, 3), name="x")
    return x, Projections(name="projections")(x)


def doubling(layers, name, passes_mask):
    class Double(layers.Layer):
        def call(self, x):
            return 2 * x

        def compute_mask(self, x, mask=None):
            return mask if passes_mask else None

    return Double(name=name)


def masked_chain(keras, layers, passes_mask):
    members = [
        layers.Embedding(9, 2, mask_zero=True),
        doubling(layers, "double", passes_mask),
        layers.LSTM(2),
    ]
    return keras.Sequential([keras.Input((4,), dtype="int32", name="ids"), *members])


def custom_passing(keras, layers):
    return masked_chain(keras, layers, True)


def custom_dropping(keras, layers):
    return masked_chain(keras, layers, False)


def custom_masking(keras, layers):
    class Words(layers.Layer):
        def __init__(self, **settings):
            super().__init__(**settings)
            self.table = layers.Embedding(9, 2, mask_zero=True)

        def call(self, ids):
            return self.table(ids)

        def compute_mask(self, ids, mask=None):
            return ids != 0

    return keras.Sequential([keras.Input((4,), dtype="int32", name="ids"), Words(), layers.GRU(2)])


def custom_namesakes(keras, layers):
    def scaling(name):
        def build(self, shape):
            self.gain = self.add_weight(name="gain", shape=(3,))

        return type(name, (layers.Layer,), {"build": build, "call": lambda self, x: x * self.gain})()

    class Softmax(layers.Layer):
        def call(self, x):
            return -x

    members = [*map(scaling, ("Attention", "Normalization", "Dense")), Softmax()]
    return keras.Sequential([keras.Input((4, 3), name="x"), *members])


CASES = [custom_projections, custom_passing, custom_dropping, custom_masking, custom_namesakes]
