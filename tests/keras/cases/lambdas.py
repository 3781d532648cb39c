"""Lambda layers. Keras saves their bytecode, which is that of the Python that records them."""

import numpy as np

from tests.keras.cases import is_keras_3


def _functions(keras, text):
    """With the usual aliases as globals. They are compiled from text, as Keras saves their file's path."""
    import tensorflow as tf

    scope = {"tf": tf, "np": np, "K": keras.backend, "ops": getattr(keras, "ops", None)}
    return eval(compile(text, "/cases.py", "eval"), scope)


BOTH = """[
    lambda x: x[:, ::-1, 1:4] / 127.5 - 1,
    lambda x, gain=2.5: x * gain - np.arange(6, dtype="float32"),
    (lambda shift: lambda x: (x + shift) ** 2)(0.17),
    lambda x: tf.concat([x[..., i::3] * (i + 1) for i in range(3)], axis=-1),
    lambda x: tf.reshape(x, [-1 if size is None else size for size in x.shape[:1]] + [24]),
    lambda x: tf.reshape(x, (tf.shape(x)[0], x.shape[2], -1)),
    lambda x: tf.cast(x > 0, x.dtype) * tf.reduce_mean(x, axis=1, keepdims=True),
    lambda x, training=None: -x if training else x,
]"""
KERAS_2 = """[
    lambda x: K.l2_normalize(K.sum(x, axis=1), axis=-1),
    lambda x: K.permute_dimensions(x, (0, 2, 1)) / K.int_shape(x)[-1],
]"""
KERAS_3 = "[lambda x: ops.transpose(ops.tanh(x), (0, 2, 1)) / ops.shape(x)[-1]]"


def lambda_formulas(keras, layers):
    x = keras.Input((4, 6))
    functions = _functions(keras, f"{BOTH} + {KERAS_3 if is_keras_3(keras) else KERAS_2}")
    outputs = [layers.Lambda(function)(x) for function in functions]
    reshape, split, weigh = _functions(
        keras, "lambda x, to: tf.reshape(x, (-1,) + to), lambda x: tf.split(x, 2, 2), lambda x: x[0] * x[1]"
    )
    halves = layers.Lambda(split)(x)
    outputs.append(layers.Lambda(reshape, arguments={"to": (3, 8)})(x))
    outputs.append(layers.Lambda(weigh, output_shape=(4, 3))(halves))
    outputs.append(layers.TimeDistributed(layers.Lambda(functions[2]))(x))
    return x, outputs


def lambda_masks(keras, layers):
    ids = keras.Input((5,), dtype="int32", name="ids")
    x = layers.Embedding(9, 3, mask_zero=True)(ids)
    same, double, keep, by_sign, heed = _functions(
        keras,
        """[lambda x: x, lambda x: x * 2, lambda x, mask: mask, lambda x, mask: x[..., 0] > 0,
        lambda x, mask=None: x if mask is None else x * tf.cast(mask, "float32")[..., None]]""",
    )
    each = [
        layers.Lambda(same),
        layers.Lambda(double),
        layers.Lambda(double, mask=keep),
        layers.Lambda(double, mask=by_sign),
        layers.Lambda(heed),
    ]
    return ids, [layers.SimpleRNN(2)(layer(x)) for layer in each]


INPUTS = {"ids": [[1, 2, 0, 0, 0], [3, 0, 4, 5, 0], [6, 7, 8, 1, 2]]}
CASES = [lambda_formulas, lambda_masks]
