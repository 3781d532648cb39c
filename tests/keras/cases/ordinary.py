"""Plain models, which tests/formats/test_ordinary.py alters as people and their tools do."""

from tests.keras.cases import saved_as


def efficientnet_block(keras, layers):
    class FixedDropout(layers.Dropout):
        pass

    x = keras.Input((4, 4, 2), name="x")
    return x, FixedDropout(0.2, noise_shape=(None, 1, 1, 1))(layers.Conv2D(2, 3, activation="swish")(x))


@saved_as(".h5")
def picture_chain(keras, layers):
    members = [layers.BatchNormalization(), layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(2)]
    return keras.Sequential([keras.Input((5, 4, 3), name="x"), *members])


@saved_as(".h5")
def word_chain(keras, layers):
    members = [layers.Embedding(9, 2), layers.Bidirectional(layers.GRU(2))]
    return keras.Sequential([keras.Input((4,), name="ids"), *members])


@saved_as(".h5")
def flat_chain(keras, layers):
    members = [layers.Flatten(), layers.Dense(4, "tanh"), layers.Dense(4, "tanh"), layers.Dense(4)]
    return keras.Sequential([keras.Input((2, 2), name="x"), *members])


@saved_as(".h5")
def slashes(keras, layers):
    x = keras.Input((3,), name="x")
    inner = [keras.Input((3,)), layers.Dense(3, name="a/b"), layers.Dense(3, name="b/a/c")]
    return x, layers.Dense(3, name="a")(keras.Sequential(inner, name="b")(layers.Dense(3, name="c/a")(x)))


@saved_as(".h5")
def frozen_funnel(keras, layers):
    """No two of its layers have the same shapes."""
    frozen = keras.Sequential([keras.Input((4,)), layers.Dense(3)])
    frozen.trainable = False
    middle = keras.Sequential([keras.Input((4,)), frozen, layers.Dense(3), layers.Dense(2)])
    x = keras.Input((4,), name="x")
    return x, middle(x)


KERAS_2_CASES = [efficientnet_block, picture_chain, word_chain, flat_chain, slashes, frozen_funnel]
