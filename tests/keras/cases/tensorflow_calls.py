"""Calls of TensorFlow's functions, which Keras 2 saves as layers."""

import functools
import importlib

import numpy as np

from tests.keras.cases.operations import constant, inputs_of


def call(tf, names, *arguments, **keywords):
    return [functools.reduce(getattr, name.split("."), tf)(*arguments, **keywords) for name in names.split()]


def in_kernlets_dtypes(tf, outputs):
    def held(x):
        if x.dtype.is_complex:
            return [tf.math.real(x), tf.math.imag(x)]
        return tf.cast(x, tf.int32) if x.dtype.is_integer and x.dtype != tf.int32 else x

    return tf.nest.flatten([held(x) for x in tf.nest.flatten(outputs)])


def elementwise_calls(keras, layers):
    import tensorflow as tf

    inputs = x, y, ids = inputs_of(keras)
    steps, others, signed = tf.round(x), tf.math.rint(y), ids - 4
    unary = """identity stop_gradient abs negative sign square floor math.ceil math.reciprocal exp math.expm1
        math.erf math.erfc sin cos tan atan sinh cosh tanh asinh sigmoid math.softplus math.log_sigmoid
        nn.softsign nn.relu nn.relu6 nn.elu nn.selu nn.leaky_relu nn.gelu nn.silu nn.softmax nn.log_softmax
        convert_to_tensor compat.v1.convert_to_tensor"""
    binary = """add subtract multiply maximum minimum equal not_equal less less_equal greater greater_equal
        math.squared_difference math.divide_no_nan math.multiply_no_nan"""
    bits = "bitwise.bitwise_and bitwise.bitwise_or bitwise.bitwise_xor bitwise.left_shift bitwise.right_shift"
    return inputs, in_kernlets_dtypes(tf, [
        [x + y, 2 - x, x * constant(4), constant(3, 1) * 2 + x[:1], x / 3, 1 / y],
        [-x, x**2, 2**x, x // 0.3, x % -0.75],
        [ids / 2, ids + 1, signed // 3],
        [(x > 0) & (y < 1), ~(x > y) | (x <= 0), x * 10**10],
        call(tf, unary, x * 3),
        call(tf, "sqrt math.rsqrt math.log math.log1p acosh", abs(x) + 1),
        call(tf, "asin acos atanh", x / 2),
        call(tf, "math.is_nan math.is_inf math.is_finite", tf.math.log(steps)),
        call(tf, binary, steps, others),
        call(tf, "divide truediv realdiv atan2 math.floordiv math.xdivy", x, y),
        call(tf, "truncatediv truncatemod math.floormod pow compat.v1.floor_div", signed, 3),
        call(tf, bits, signed, ids),
        call(tf, "logical_and logical_or math.logical_xor", x > 0, y > 0),
        [tf.bitwise.invert(ids), tf.math.xlogy(steps, abs(y)), tf.scalar_mul(2.5, x), tf.add_n([x, y, x])],
        [tf.clip_by_value(x, -0.5, abs(y)), tf.where(x > 0, x, 0.0), tf.compat.v1.where(ids[:, 0] > 3, x, y)],
        [tf.cast(x * 3, "int32"), tf.cast(steps, tf.bool)],
        [tf.cast(ids * 50, tf.uint8), tf.saturate_cast(x * 200, tf.int8)],
        [tf.nn.leaky_relu(x, 0.7), tf.nn.gelu(x, True)],
        [tf.nn.silu(x, 1.7), *call(tf, "nn.softmax nn.log_softmax", x, 1)],
        [tf.nn.bias_add(x, constant(4)), tf.nn.bias_add(x, constant(3), "NCW")],
        [tf.multiply(x, y, name="named")],
        [tf.nn.batch_normalization(x, y, constant(4) + 2, None, constant(4), 0.1)],
        [tf.nn.lrn(x[:, None], 1, 2, 0.5, 0.75)],
    ])  # fmt: skip


def reducing_calls(keras, layers):
    import tensorflow as tf

    inputs = x, y, ids = inputs_of(keras)
    reductions = """reduce_sum reduce_prod reduce_mean reduce_max reduce_min math.reduce_variance
        math.reduce_std reduce_logsumexp math.reduce_euclidean_norm math.count_nonzero"""
    z = tf.complex(x, y)
    return inputs, in_kernlets_dtypes(tf, [
        call(tf, reductions + " argmax argmin cumsum math.cumprod sort argsort math.l2_normalize", x, axis=1),
        call(tf, reductions, x, axis=(1, -1), keepdims=True),
        call(tf, "reduce_sum reduce_mean argmax cumsum", ids - 4, axis=-1),
        call(tf, "reduce_any reduce_all", x > 0, -1),
        call(tf, "cumsum math.cumprod", x, -1, True, True),
        call(tf, "sort argsort", x, direction="DESCENDING"),
        [x - tf.reduce_mean(x), tf.argmax(x), tf.math.l2_normalize(x), tf.math.l2_normalize(x, -1, 9.0)],
        [tf.nn.moments(x, [1, 2]), tf.nn.moments(x, [1], keepdims=True)],
        [tf.compat.v1.nn.moments(x, [1], keep_dims=True)],
        [tf.norm(x, order, -1) for order in ("euclidean", 1, 3, np.inf)],
        [tf.norm(x, order, [1, 2], True) for order in ("fro", 1, np.inf)],
        [x / tf.norm(x, 1), tf.compat.v1.norm(x, axis=1)],
        [tf.linalg.normalize(x, axis=1), tf.clip_by_norm(x, 2.0, [2])],
        [list(tf.math.top_k(x, 2)), tf.searchsorted(tf.sort(x), y, "right")],
        [x @ constant(4, 2), tf.matmul(x, y, transpose_b=True), tf.matmul(x, y, adjoint_a=True)],
        [tf.linalg.matvec(x, y[:, 0]), tf.tensordot(x, constant(4, 2), 1)],
        [tf.tensordot(x, constant(4, 3), [[1], [1]])],
        [tf.linalg.band_part(x, 0, -1), tf.linalg.trace(x)],
        [tf.linalg.diag(ids, k=-1), tf.linalg.diag_part(x, k=1)],
        call(tf, "signal.fft signal.ifft signal.fft2d signal.ifft2d math.conj math.angle abs", z),
        [tf.signal.stft(x, 3, 1)],
        [tf.signal.stft(x, 4, 3, 6, pad_end=True), tf.signal.frame(x, 2, 1)],
        [tf.signal.frame(x, 3, 2, True, 5.0)],
    ])  # fmt: skip


def shaping_calls(keras, layers):
    import tensorflow as tf

    inputs = x, y, ids = inputs_of(keras)
    v1, batch, small, widths = tf.compat.v1, tf.shape(x)[0], ids % 3, [[0, 0], [1, 2], [0, 1]]
    return inputs, in_kernlets_dtypes(tf, [
        [x[:, 0], x[:, :, ::-2], x[:, None, 1:, -1], x[::-1]],
        [x[:, None], x[:, : batch - 1], x[:, small[0, 0]], x[None][0]],
        [tf.reshape(x, [batch, -1, 6]), tf.reshape(x, tf.shape(y[:, None]))],
        [tf.ensure_shape(x, [None, 3, 4])],
        [ids + tf.size(x) + tf.rank(x) + v1.size(y) + v1.shape(y)[1]],
        call(tf, "expand_dims compat.v1.expand_dims squeeze compat.v1.squeeze", x[:, :1], 1),
        call(tf, "transpose compat.v1.transpose", x, [0, 2, 1]),
        [tf.squeeze(x[:, :1]), tf.transpose(x)],
        [tf.linalg.matrix_transpose(x), tf.broadcast_to(x[:, :1], [batch, 2, 4])],
        [tf.concat([x, y], -1), tf.concat([x], 1), tf.stack([x, y], -1)],
        [tf.stack([x], 1), tf.unstack(x, axis=1)],
        [tf.split(x, 2, -1), tf.split(x, [1, -1], 1), tf.tile(x, [1, 2, batch])],
        [tf.repeat(x, 2, 1), tf.repeat(x, [1, 0, 3], 1)],
        [tf.reverse(x, [-1, 1]), tf.reverse_sequence(x, small[:, 0], 2), tf.roll(x, [1, -2], [1, 2])],
        [tf.pad(x, widths, mode) for mode in ("CONSTANT", "REFLECT", "symmetric")],
        [tf.pad(x, widths, constant_values=2), v1.pad(x, widths)],
        [tf.slice(x, [0, 1, 2], [-1, 2, 1]), tf.strided_slice(x, [0, 2], [3, 0], [1, -1], end_mask=2)],
        [tf.gather(x, [3, 0], axis=-1), tf.gather(constant(9, 2), ids)],
        [tf.gather(x, small, batch_dims=1), v1.gather(x, small)],
        [tf.gather_nd(x, small[:, :2]), tf.gather_nd(x, small[:, None, :2], batch_dims=1)],
        [v1.gather_nd(x, small[:, :1])],
        call(tf, "nn.embedding_lookup compat.v1.nn.embedding_lookup", x, small),
        [tf.scatter_nd(small[:, :1], ids, [3, 4]), tf.tensor_scatter_nd_add(x, small[:, :2], y[:, 0])],
        [tf.tensor_scatter_nd_update(x, [[0, 1], [2, 0], [1, 2]], y[:, 0])],
        [tf.zeros_like(ids), tf.ones_like(x, tf.bool), tf.zeros([batch, 2])],
        [tf.ones(tf.shape(x), tf.int32), tf.fill([batch], 2.5)],
        [tf.range(batch), tf.range(1, batch * 2, 2, tf.float32)],
        [tf.linspace(x[:, 0], y[:, 0], 3, axis=1), tf.eye(batch, 2)],
        [tf.one_hot(ids, 6), tf.one_hot(ids - 1, 5, 3, -1, 1)],
        [tf.one_hot(ids, 4, dtype=tf.int32), tf.sequence_mask(ids, 5)],
    ])  # fmt: skip


def image_calls(keras, layers):
    import tensorflow as tf

    inputs = x, line = [keras.Input((4, 6, 3)), keras.Input((5, 2))]
    deep, kernel, boxes = (
        tf.concat([x, -x, x[:, :, :, :2] * 2], -1),
        constant(2, 3, 3, 2),
        abs(constant(3, 4)).tolist(),
    )
    pools = "nn.max_pool nn.max_pool2d nn.avg_pool nn.avg_pool2d"
    old_resizes = "compat.v1.image.resize_bilinear compat.v1.image.resize_nearest_neighbor"
    return inputs, in_kernlets_dtypes(tf, [
        [tf.nn.conv2d(x, kernel, 2, "SAME")],
        [tf.nn.conv2d(x, kernel, [1, 1, 2, 1], [[0, 0], [1, 0], [0, 2], [0, 0]])],
        [tf.nn.conv1d(line, constant(2, 2, 3), 2, "VALID"), tf.nn.convolution(x, kernel, dilations=2)],
        [tf.nn.depthwise_conv2d(x, kernel, [1, 2, 2, 1], "SAME")],
        call(tf, pools, x, 3, 2, "SAME"),
        call(tf, "compat.v1.nn.max_pool compat.v1.nn.avg_pool", x, [1, 2, 3, 1], [1, 1, 2, 1], "VALID"),
        [tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], padding)
         for padding in ("SAME", "VALID")],
        [tf.nn.space_to_depth(x, 2), tf.nn.depth_to_space(deep, 2)],
        call(tf, "space_to_batch space_to_batch_nd", x, [2, 1], [[1, 1], [0, 0]]),
        [tf.batch_to_space(tf.concat([x, -x], 0), [1, 2], [[1, 0], [0, 3]])],
        [tf.image.resize(x, (5, 3), method) for method in ("bilinear", "nearest", "bicubic", "area")],
        [tf.image.resize(x, tf.shape(x)[1:3] * 2)],
        [tf.image.resize(x, (3, 3), preserve_aspect_ratio=True, antialias=True)],
        call(tf, old_resizes, x, (7, 5)),
        call(tf, old_resizes, x, (7, 5), align_corners=True),
        [tf.image.crop_and_resize(x, boxes, [2, 0, 1], (2, 3))],
        [tf.image.pad_to_bounding_box(x, 1, 2, 6, 8), tf.image.crop_to_bounding_box(x, 1, 2, 2, 3)],
        call(tf, "image.rgb_to_grayscale image.flip_left_right image.flip_up_down", x),
        tf.image.per_image_standardization(x),
        tf.image.grayscale_to_rgb(x[:, :, :, :1]),
    ])  # fmt: skip


def node(layers, op, tensors, constants, name=None, **attributes):
    """As TensorFlow saved operators before 2.4."""
    node_layer = importlib.import_module(layers.Layer.__module__).TensorFlowOpLayer
    names = [f"input_{index}" for index in range(len(tensors) + len(constants))]
    definition = {"name": op, "op": op, "input": names, "attr": attributes}
    arrays = {index: np.asarray(value) for index, value in constants.items()}
    return node_layer(definition, name or op, arrays)(tensors)


def graph_nodes(keras, layers):
    inputs = x, y, _ = inputs_of(keras)
    of_floats, integers = functools.partial(node, layers, T={"type": "DT_FLOAT"}), {"type": "DT_INT32"}
    return inputs, [
        of_floats("AddV2", [x, y], {}),
        of_floats("Sub", [x], {0: np.float32(2)}),
        of_floats("Mean", [x], {1: np.int32([1])}, keep_dims={"b": True}, Tidx=integers),
        of_floats("ConcatV2", [x, y], {2: np.int32(-1)}, N={"i": "2"}, Tidx=integers),
        *of_floats("Split", [x], {0: np.int32(2)}, num_split={"i": "2"}),
        of_floats(
            "MirrorPad",
            [x],
            {1: np.int32([[0, 0], [1, 2], [2, 0]])},
            mode={"s": "UkVGTEVDVA=="},
            Tpaddings=integers,
        ),
    ]


KERAS_2_CASES = [elementwise_calls, reducing_calls, shaping_calls, image_calls, graph_nodes]
