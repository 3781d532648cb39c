"""Where Keras surprises: with integers, large constants, and calls that change nothing."""

import numpy as np

from tests.keras.cases import build, is_keras_3
from tests.keras.cases.masks import embedded, probe
from tests.keras.cases.tensorflow_calls import node

INPUTS = {"ids": [[1, 2, 0, 0], [0, 0, 1, 2], [1, 0, 2, 0]]}


def large_constants(keras, layers):
    x = keras.Input((4,))
    return x, [x / 2**31, x * 2**31, x * -(2**31), x * (2**31 - 1)]


def calls_that_keep_masks(keras, layers):
    """Each returns its very input, except the casts to other dtypes."""
    (ids, x), last = embedded(keras, "ids"), probe(layers)
    if is_keras_3(keras):
        ops = keras.ops
        results = [ops.array(x), ops.conj(x), ops.real(x), ops.diff(x, 0), ops.rot90(x, 4, (1, 2))]
        results += [ops.swapaxes(x, 2, -1), ops.moveaxis(x, 2, -1)]
    else:
        import tensorflow as ops

        results = [ops.math.conj(x), ops.math.real(x), ops.add_n([x])]
        results.append(layers.experimental.SyncBatchNormalization()(x))
    results += [ops.convert_to_tensor(x), ops.cast(x, "float32"), ops.cast(ops.cast(x, "float64"), "float32")]
    return ids, list(map(last, results))


def integer_limits(keras, layers):
    x = keras.Input((6,), dtype="int32")
    return x, [layers.ReLU(2.5)(x), layers.ReLU(6.0)(x)]


def integer_pictures(keras, layers):
    x, image = keras.Input((4, 4, 2), dtype="int32"), keras.ops.image
    return x, [
        *(image.resize(x, (8, 2), method) for method in ("nearest", "bilinear", "area")),
        layers.UpSampling2D(interpolation="bilinear")(x),
        image.affine_transform(x, np.float32([[1, 0, 0.5, 0, 1, -0.25, 0, 0]] * 3)),
    ]


def matrix_norms(keras, layers):
    x = keras.Input((3, 4))
    return x, [keras.ops.normalize(x, (1, 2), order) for order in (1, 2)]


def shortest_window(keras, layers):
    x = keras.Input((6,))
    return x, layers.MelSpectrogram(4, 1, 1, num_mel_bins=2, power_to_db=False, max_freq=8000)(x)


def reductions_in_own_dtype(keras, layers):
    import tensorflow as tf

    inputs = x, whole = [keras.Input((3, 4)), keras.Input((3, 4), dtype="int32")]
    norm, z = tf.math.reduce_euclidean_norm, tf.complex(x, x * x)
    return inputs, [norm(whole, 1), tf.math.real(norm(z, 1)), tf.math.imag(tf.reduce_mean(z, 1))]


def nodes_unlike_tfjs(keras, layers):
    """Pixel 23 of 46 lies exactly at pixel 7 of 14, which float32 and float64 round differently."""
    inputs = x, whole = [keras.Input((1, 14, 1)), keras.Input((6,), dtype="int32")]
    wrapped = [
        node(layers, "Cast", [whole * 50], {}, name, SrcT={"type": "DT_INT32"}, DstT={"type": name})
        for name in ("DT_UINT8", "DT_INT8")
    ]
    resized = node(layers, "ResizeNearestNeighbor", [x], {1: np.int32([1, 46])}, T={"type": "DT_FLOAT"})
    return inputs, [resized, *(layers.Rescaling(1)(item) for item in wrapped)]


def refused_corners(keras, layers):
    """By name, the outputs that Keras computes in a way that Kernlet does not."""
    import tensorflow as tf

    inputs = x, whole = [keras.Input((4, 4, 3)), keras.Input((4, 4, 3), dtype="uint8")]
    if is_keras_3(keras):
        ops, signed = keras.ops, keras.ops.cast(whole, "int32")
        results = {
            "bicubic": ops.image.resize(whole, (8, 8), "bicubic"),
            "moments": ops.moments(signed, [1])[0],
            "layer_norm": layers.LayerNormalization()(signed),
            "group_norm": layers.GroupNormalization(1)(signed),
            "rms_norm": layers.RMSNormalization()(signed),
            "layer_norm_call": ops.layer_normalization(signed),
            "rms_norm_call": ops.rms_normalization(signed),
        }
    else:
        z = tf.complex(x, x)
        results = {
            "gray": tf.image.rgb_to_grayscale(whole),
            "average": layers.GlobalAveragePooling2D()(whole),
            "rescaled": layers.Rescaling(2.5, dtype="int32")(x),
            "resized": layers.Resizing(3, 3, dtype="uint8")(x),
            "flipped": layers.RandomFlip(dtype="int32")(x),
            "from_the_end": layers.MultiHeadAttention(2, 2, attention_axes=-3)(x, x),
            "complex_norm": tf.abs(tf.norm(z, axis=1)),
            "complex_unit": tf.abs(tf.linalg.normalize(z, axis=1)[0]),
            "complex_variance": tf.math.reduce_variance(z, 1),
        }
    return inputs, [layers.Activation("linear", name=f"bad_{name}")(y) for name, y in results.items()]


def record_extras(keras, folder):
    build(refused_corners, keras).save(str(folder / "refused_corners.keras"))


CASES = [large_constants, calls_that_keep_masks, integer_limits]
KERAS_2_CASES = [reductions_in_own_dtype, nodes_unlike_tfjs]
KERAS_3_CASES = [integer_pictures, matrix_norms, shortest_window]
