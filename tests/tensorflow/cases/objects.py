"""SavedModels without a signature, which are called as `loaded(x)`."""

import collections

import numpy as np

from tests.tensorflow.cases.files import X, weights
from tests.tensorflow.recording import model_case


def saved(tf, folder, module):
    tf.saved_model.save(module, str(folder), signatures={})
    return tf.saved_model.load(str(folder))


@model_case
def defaults(tf, folder):
    """As TF Hub's: traced for training too, with a default that is traced as a tensor."""
    module, offset = tf.Module(), tf.constant(weights(2))
    module.first, module.second = tf.Variable(weights(3, 3)), tf.Variable(weights(3, 2))
    module.calls = tf.Variable(3.0, name="calls")

    def call(x, training=False, momentum=0.75, *, mode="plain"):
        y = x @ module.first @ module.second * momentum + offset + module.calls.assign_add(1.0)
        return -y if training or mode != "plain" else y

    module.__call__ = tf.function(call, autograph=False)
    for rows, training, mode in (
        (None, True, "plain"),
        (None, False, "odd"),
        (None, False, "plain"),
        (1, False, "plain"),
    ):
        module.__call__.get_concrete_function(
            tf.TensorSpec((rows, 3)), training, tf.TensorSpec(()), mode=mode
        )
    module.double = tf.function(lambda x: 2 * x, [tf.TensorSpec((None, 3))], autograph=False)
    loaded = saved(tf, folder, module)
    return [({"x": x}, {"output_0": loaded(x)}) for x in (X, X[:1])]


@model_case
def structures(tf, folder):
    """Neither its keys nor its fields are in the order of the alphabet."""
    pair = collections.namedtuple("Pair", "z a")

    class Module(tf.Module):
        @tf.function(autograph=False)
        def __call__(self, features, others, mask=None):
            y = features["wide"] - 2 * features["deep"]
            return {"y": pair(y, y * others[0]), "none": None, "list": [others[1] - y, -y]}

    module, arguments = Module(), ({"wide": X, "deep": X * X}, [X + 1, X + 2])
    module(*tf.nest.map_structure(tf.constant, arguments))
    results = saved(tf, folder, module)(*arguments)
    inputs = arguments[0] | {"others_0": X + 1, "others_1": X + 2}
    outputs = {"y_z": results["y"].z, "y_a": results["y"].a}
    return [(inputs, outputs | {f"list_{place}": y for place, y in enumerate(results["list"])})]


@model_case
def tables(tf, folder):
    module, lookup = tf.Module(), tf.lookup
    ids = lookup.KeyValueTensorInitializer(["b", "a", "c"], [0, 1, 2])
    module.ids = lookup.StaticHashTable(ids, 3)
    module.gains = lookup.StaticHashTable(lookup.KeyValueTensorInitializer(["a", "b"], [2.0, 3.0]), 1.0)
    module.rows = tf.Variable(weights(4))

    def call(words):
        return tf.gather(module.rows, module.ids.lookup(words)) * module.gains.lookup(words)

    module.__call__ = tf.function(call, [tf.TensorSpec((None,), "string")], autograph=False)
    words, loaded = np.array(["a", "d", "c", "b"], object), saved(tf, folder, module)
    return [({"words": words}, {"output_0": loaded(words)})]


@model_case
def keras_2(tf, folder):
    import tf_keras as keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dropout(0.5), keras.layers.Dense(2)])
    return [({"inputs": X}, {"output_0": saved(tf, folder, model)(X)})]


@model_case
def overloaded(tf, folder):
    module = tf.Module()
    module.__call__ = tf.function(lambda x: -x, [tf.TensorSpec((2, 3))], autograph=False)
    module.ranked = tf.function(lambda x: x * len(x.shape), autograph=False)
    for shape in (3,), (None, 3):
        module.ranked.get_concrete_function(tf.TensorSpec(shape))
    module.default = tf.function(tf.abs, autograph=False).get_concrete_function(tf.TensorSpec((2, 3)))
    return [({"x": X}, {"output_0": saved(tf, folder, module)(X)})]
