"""Models that were not built in float32 and int32."""

import numpy as np

from tests.keras.cases import is_keras_3
from tests.keras.cases.tensorflow_calls import node

IS_CALLED = True  # as `predict` would round every input to float32 first
INPUTS = {
    "large": [[3_000_000_001, -(2**40) - 5, 7], [2**31, 2**32 + 1, 0], [2**53 + 1, -1, 2**31 - 1]],
    "moderate": [[2_000_000_000, 1_900_000_000, 7], [-2_000_000_000, 70_000, 0], [46_341, -1, 3]],
    "bytes": [[0, 255, 128], [200, 100, 1], [17, 254, 3]],
    "signed_bytes": [[-128, 127, 0], [100, -100, 1], [-1, 64, 3]],
    "doubles": [[0.1, 1 + 1e-10, 1e9 + 0.25], [1 / 3, 0.1 + 1e-8, -2e-9], [2.5, -0.7, 16_777_217]],
}


def double_precision(keras, layers):
    x = keras.Input((4, 3), dtype="float64")
    hidden = layers.BatchNormalization(dtype="float64")(layers.Dense(3, "tanh", dtype="float64")(x))
    return x, layers.LSTM(2, dtype="float64")(hidden)


def mixed_widths(keras, layers):
    inputs = x, ids = [keras.Input((3,), dtype="float64", name="doubles"), keras.Input((3,), name="ids")]
    exact, rounded = layers.Rescaling(0.1, -0.1, dtype="float64")(x), layers.Rescaling(0.5)(x)
    embedded = layers.Embedding(9, 2, mask_zero=True, dtype="float64")(ids)
    return inputs, [
        *(exact, rounded, x * 0.1 - 0.1, layers.Dense(2, dtype="float64")(rounded), layers.Dense(2)(exact)),
        *(layers.GRU(2, dtype=dtype)(embedded) for dtype in ("float32", "float64")),
        layers.Discretization([0.1, 1.0, 16_777_216.0])(x),
    ]


def doubles_before_floats(keras, layers):
    x = keras.Input((3,), dtype="float64")
    return x, layers.Dense(2)(x)


def _arithmetic(keras, x):
    if is_keras_3(keras):
        ops = keras.ops
        results = [ops.sum(x, 1), ops.cumsum(x, 1), ops.max(x, 1), ops.square(x), ops.where(x > 5, x, 1) * 2]
        results += [ops.clip(x, 1, 100) * 3, ops.left_shift(x, 4), ops.bitwise_invert(x), ops.mean(x, 1)]
    else:
        import tensorflow as ops

        results = [ops.reduce_sum(x, 1), ops.cumsum(x, 1), ops.reduce_max(x, 1), ops.reduce_mean(x, 1)]
        results += [ops.where(x > 5, x, 1) * 2, ops.clip_by_value(x, 1, 100) * 3, ops.argmax(x, 1) * 2**31]
        results += [ops.bitwise.left_shift(x, 4), ops.bitwise.invert(x)]
    casts = [ops.cast(x, dtype) for dtype in ("int32", "uint8", "int16", "uint32", "float32", "float64")]
    return [x + x, x + 100, 3 - x, x * x, x // 7, x % 7, x / 3, ops.equal(x, 7), *results, *casts]


def _integers(name, dtype):
    def case(keras, layers):
        x = keras.Input((3,), dtype=dtype, name=name)
        return x, [*_arithmetic(keras, x), layers.Flatten()(x), layers.Add()([x, x])]

    case.__name__ = f"{name}_arithmetic"
    return case


def wide_lookup(keras, layers):
    x = keras.Input((3,), dtype="int64", name="large")
    ids = layers.IntegerLookup(vocabulary=[7, 2**32 + 1, 3_000_000_001, 1], num_oov_indices=3)(x)
    return x, [ids, layers.Embedding(7, 2)(ids)]


def long_ids(keras, layers):
    ids = keras.Input((4,), dtype="int64", name="ids")
    return ids, layers.GRU(2)(layers.Embedding(10, 3, mask_zero=True)(ids + 1))


def wide_nodes(keras, layers):
    x, whole = keras.Input((3,), dtype="int32", name="moderate"), {"type": "DT_INT64"}
    wide = node(layers, "Cast", [x], {}, SrcT={"type": "DT_INT32"}, DstT=whole)
    return x, node(layers, "Mul", [wide], {1: np.int64(1000)}, T=whole)


CASES = [double_precision, mixed_widths, doubles_before_floats, wide_lookup, long_ids]
CASES += map(_integers, ("large", "moderate", "bytes", "signed_bytes"), ("int64", "int64", "uint8", "int8"))
KERAS_2_CASES = [wide_nodes]
