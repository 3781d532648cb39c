"""Arithmetic, dtypes, matrices, scatters, quantization and random numbers."""

from itertools import product

import numpy as np

from tests.tensorflow.recording import model_case, op_case, served

f32, i32, i64 = np.float32, np.int32, np.int64


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(f32)


@op_case
def division(tf):
    def call(a, b, x, y):
        raw = tf.raw_ops
        divisions = raw.Div, raw.FloorDiv, raw.FloorMod, raw.Mod, raw.TruncateDiv, raw.TruncateMod
        pairs = (a, b), (tf.cast(a, "int64") * 2**33, tf.cast(b, "int64")), (x, y)
        return [
            *(divide(x=left, y=right) for divide in divisions for left, right in pairs),
            *(tf.round(x), raw.NextAfter(x1=x, x2=y) - x, raw.ApproximateEqual(x=x, y=y, tolerance=1.5)),
            *(raw.LeftShift(x=a, y=b), raw.RightShift(x=a, y=b), tf.math.lgamma(x), tf.math.digamma(x)),
            *(tf.math.erfinv(x / 4), tf.math.ndtri(abs(x) / 4)),
        ]

    floats = f32([1, -2.5, 3.5, -0.5, 0, 60.2]), f32([0.1, 2, -2, -3, 5, 7])
    return call, i32([7, -7, 7, -7, 0, 100]), i32([2, 2, -2, -2, 3, 40]), *floats


@op_case
def casts(tf):
    def call(x, wide, small):
        return [
            *(tf.cast(x, kind) for kind in ("int32", "int64", "int16", "bool", "float64", "complex128")),
            *(tf.cast(wide, kind) for kind in ("int32", "uint8", "int8", "uint32", "float32", "bool")),
            tf.saturate_cast(x * 9, "uint8"),
            *(tf.bitcast(x, kind) for kind in ("int32", "uint8")),
            tf.bitcast(small, "int32"),
            *(
                f(small, 1)
                for f in (tf.reduce_sum, tf.reduce_prod, tf.reduce_mean, tf.cumsum, tf.math.cumprod)
            ),
            *(small + small, small - 201, tf.raw_ops.DeepCopy(x=wide), tf.reduce_mean(wide)),
        ]

    return call, f32([-1.9, 0, 0.5, 300.7]), i64([-1, 2**40 + 300, 0, 255]), np.uint8([[200, 100, 3, 7]] * 2)


@op_case
def result_dtypes(tf):
    def call(x, n, words):
        raw, double = tf.raw_ops, tf.cast(x, "float64")
        shape, image = tf.shape(x, "int64"), x[None, :, :, None]
        pool = {"ksize": [1, 2, 2, 1], "strides": [1, 1, 1, 1], "padding": "SAME"}
        spectrum = tf.signal.rfft3d(double[None])
        return [
            *(
                shape,
                tf.size(x, "int64"),
                tf.shape_n([x, image], "int64"),
                tf.reshape(x, tf.reverse(shape, [0])),
            ),
            *(tf.argmax(x, 1), tf.argmin(x), tf.argmax(x, 0, "int32"), tf.where(x > 0), tf.where(x > 9)),
            *(tf.unique(n), tf.unique(n, "int64"), tf.unique_with_counts(n), tf.unique(words)),
            raw.UniqueWithCountsV2(x=x > 0, axis=[1], out_idx="int64"),
            *(raw.ListDiff(x=n, y=n[:1], out_idx="int64"), tf.math.top_k(x, 2, index_type="int64")),
            *(tf.searchsorted(tf.sort(x), x, side, "int64") for side in ("left", "right")),
            *(tf.range(shape[1]), tf.range(2**40, 2**40 + shape[0]), tf.range(0, 1, 0.3, "float64")),
            *(
                tf.broadcast_dynamic_shape(shape, shape[1:]),
                tf.math.invert_permutation(tf.reverse(shape, [0]) - 3),
            ),
            *(raw.MaxPoolWithArgmax(input=image, **pool), raw.MaxPoolV2(input=image, **pool)),
            *(spectrum, tf.signal.irfft3d(spectrum), tf.signal.fft3d(spectrum), tf.signal.ifft3d(spectrum)),
            *(tf.complex(double, double), tf.linalg.adjoint(spectrum), tf.abs(spectrum)),
            *(raw.EuclideanNorm(input=double, axis=1), raw.Empty(shape=[2], dtype="int64", init=True)),
            tf.matmul(*[tf.cast(x[None, :, :3] * 40, "int8")] * 2, output_type="int32"),
            *(tf.zeros_like(words), raw.ZerosLike(x=words), tf.fill(shape, words[0]), tf.tile(words, [2])),
            *(
                tf.one_hot(n, 4, axis=0),
                tf.gather(x, n[:3] % 4, batch_dims=1),
                tf.slice(x, shape // 3, shape - 2),
            ),
            *(tf.random.uniform([2], 5, 6, "int64"), tf.random.categorical(x[:, :1], 2)),
            *(0 * draw([2], dtype="float64") for draw in (tf.random.uniform, tf.random.normal)),
        ]

    return call, normal(3, 4), i64([3, 1, 3, 9, 1]), [b"b", b"", b"b"]


@op_case
def empty_tensors(tf):
    def call(x, rows):
        none = x[:0]
        reductions = tf.reduce_sum, tf.reduce_prod, tf.reduce_max, tf.reduce_min, tf.reduce_mean
        return [
            *(reduce(none, axis) for reduce in reductions for axis in (0, 1)),
            *(tf.reduce_max(rows[:0]), tf.concat([none, x], 0), tf.matmul(none, none, transpose_a=True)),
            *(tf.gather(x, rows[:0]), tf.nn.softmax(none), tf.argmax(none, 1), tf.math.top_k(x, 0)),
            *(tf.cumsum(none), tf.pad(none, [[1, 0], [0, 0]]), tf.unique(rows[:0]), tf.reduce_sum(x, [])),
        ]

    return call, normal(2, 3), i32([1, 0])


@op_case
def classes(tf):
    def call(x, labels):
        raw, tied = tf.raw_ops, tf.round(x)
        return [
            raw.SoftmaxCrossEntropyWithLogits(features=x, labels=tf.nn.softmax(-x)),
            raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=labels),
            raw.InTopK(predictions=tied, targets=labels, k=2),
            raw.InTopKV2(predictions=tied, targets=labels * 2, k=tf.constant(3, "int64")),
            *(tf.math.top_k(tied, 3), tf.argmax(tied, 1), tf.argmax(tf.sqrt(x), 1), tf.argmin(tf.sqrt(x))),
            *(raw.NthElement(input=x, n=1, reverse=reverse) for reverse in (False, True)),
        ]

    return call, normal(6, 5), i64([0, 4, 2, 1, 3, 1])


@op_case
def matrices(tf):
    def call(x, right):
        positive = x @ tf.linalg.adjoint(x) + tf.eye(3)
        return [
            *(tf.linalg.inv(positive + x, adjoint) for adjoint in (False, True)),
            *(tf.linalg.det(x), tf.linalg.cholesky(positive), tf.linalg.solve(positive + x, right, True)),
            *(
                tf.linalg.triangular_solve(positive + x, right[0], *flags)
                for flags in product((True, False), repeat=2)
            ),
            *(tf.linalg.tensor_diag(right[0]), tf.linalg.tensor_diag_part(x[0])),
            tf.raw_ops.MatrixSetDiag(input=right, diagonal=x[:, 0, :2]),
        ]

    return call, normal(2, 3, 3), normal(2, 3, 2)


@op_case
def diagonals(tf):
    def call(x):
        raw, results = tf.raw_ops, [tf.linalg.diag(x, k=-1), tf.linalg.diag(x, k=(0, 2), num_rows=6)]
        for k, align in product((1, (-1, 2), (-2, -1)), ("RIGHT_LEFT", "LEFT_RIGHT")):
            band = tf.linalg.diag_part(x, k=k, padding_value=9, align=align)
            whole = tf.linalg.diag(band, k=k, num_rows=3, num_cols=4, padding_value=7, align=align)
            results += [band, whole, tf.linalg.set_diag(x, -band, k=k, align=align)]
        band = raw.MatrixDiagPartV2(input=x, k=(-1, 2), padding_value=0.0)
        whole = raw.MatrixDiagV2(diagonal=band, k=(-1, 2), num_rows=-1, num_cols=-1, padding_value=1.0)
        return [*results, band, whole, raw.MatrixSetDiagV2(input=-x, diagonal=band, k=(-1, 2))]

    return call, normal(2, 3, 4)


@op_case
def scatters(tf):
    def call(x, places, updates):
        combined = tf.tensor_scatter_nd_sub, tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min
        bounds = {"begin": [0, 3], "end": [0, 0], "strides": [1, -2], "begin_mask": 1, "end_mask": 3}
        return [
            *(scatter(x, places, updates) for scatter in combined),
            tf.tensor_scatter_nd_max(x, [[0, 1], [2, 2]], updates[0, :2] + 3),
            tf.raw_ops.TensorStridedSliceUpdate(input=x, value=updates[:, :2], **bounds),
        ]

    return call, normal(3, 4), i64([[2], [0], [2]]), normal(3, 4, seed=1)


BY_ROWS = [f"Scatter{name}" for name in ("Update", "Add", "Sub", "Mul", "Div", "Max", "Min")]
BY_PLACES = [f"ScatterNd{name}" for name in ("Update", "Add", "Sub")]
SECOND_ROW = {"begin": [1], "end": [2], "strides": [1], "shrink_axis_mask": 1}


@model_case
def scatters_into_variables(tf, folder):
    module = tf.Module()
    module.table = tf.Variable(normal(4, 3), name="table")

    def call(x):
        raw, handle, seen = tf.raw_ops, module.table.handle, {}
        for name in BY_ROWS:
            getattr(raw, f"Resource{name}")(resource=handle, indices=[3, 1], updates=(x := x[::-1] + 0.25))
            seen[name] = module.table + 0
        for name in (*BY_PLACES, "ScatterNdMax", "ScatterNdMin"):
            getattr(raw, f"Resource{name}")(ref=handle, indices=[[0], [2]], updates=(x := x[::-1] + 0.25))
            seen[name] = module.table + 0
        raw.ResourceStridedSliceAssign(ref=handle, value=x[0], **SECOND_ROW)
        return seen | {"last": module.table + 0}

    signature = tf.function(call, autograph=False).get_concrete_function(tf.TensorSpec((2, 3), name="x"))
    tf.saved_model.save(module, str(folder), signature)
    return served(tf, folder, {"x": normal(2, 3)}, {"x": normal(2, 3, seed=1)})


def first_version(tf, folder, build, x):
    """Saves what `build` makes of a placeholder, by TensorFlow 1's means."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        outputs = build(given := v1.placeholder(x.dtype, x.shape))
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, str(folder), {"x": given}, outputs)
            return [({"x": x}, session.run(outputs, {given: x}))]


@model_case
def scatters_into_references(tf, folder):
    def build(x):
        def variable():
            return tf.compat.v1.Variable(normal(4, 3), use_resource=False)

        raw, places = tf.raw_ops, dict.fromkeys(BY_ROWS, (3, 1)) | dict.fromkeys(BY_PLACES, ((0,), (2,)))
        written = {
            name: getattr(raw, name)(ref=variable(), indices=at, updates=x) for name, at in places.items()
        }
        written["slice"] = raw.StridedSliceAssign(ref=variable(), value=x[0], **SECOND_ROW)
        written["switched"] = raw.RefSwitch(data=variable(), pred=tf.size(x) > 0)[1]
        return {name: y + 0 for name, y in written.items()}

    return first_version(tf, folder, build, normal(2, 3))


@op_case
def fake_quantization(tf):
    def call(x, low, high):
        raw, results = tf.raw_ops, []
        for settings in ({}, {"num_bits": 4, "narrow_range": True}):
            results += [
                raw.FakeQuantWithMinMaxArgs(inputs=x * 4, **settings),
                raw.FakeQuantWithMinMaxVarsPerChannel(inputs=x, min=low, max=high, **settings),
                *(
                    raw.FakeQuantWithMinMaxVars(inputs=x, min=low[i], max=high[i], **settings)
                    for i in range(4)
                ),
                raw.FakeQuantWithMinMaxVars(inputs=x, min=0.0, max=0.0, **settings),
            ]
        for signed, given in product((False, True), repeat=2):
            settings = {"input": x, "signed_input": signed, "range_given": given}
            results += [
                raw.QuantizeAndDequantizeV2(input_min=-0.7, input_max=1.5, round_mode="HALF_UP", **settings),
                raw.QuantizeAndDequantizeV3(input_min=-2.0, input_max=1.0, num_bits=3, **settings),
                raw.QuantizeAndDequantizeV3(input_min=low, input_max=high, num_bits=8, axis=1, **settings),
                raw.QuantizeAndDequantizeV4(input_min=-1.0, input_max=0.5, narrow_range=True, **settings),
            ]
        return results

    return call, normal(9, 4), f32([-1, 0.3, -2, -0.1]), f32([1.1, 2, -0.5, 0.9])


@op_case
def stored_levels(tf):
    def call(x):
        results = []
        for kind, mode in product((tf.quint8, tf.qint8, tf.qint16), ("MIN_COMBINED", "MIN_FIRST", "SCALED")):
            levels = tf.constant(i32([[0, 1, 127], [200, 128, 255]]) - 128 * (kind != tf.quint8), kind)
            results.append(x * tf.quantization.dequantize(levels, -1.3, 2.1, mode))
        return [
            *results,
            x * tf.quantization.dequantize(levels, [-3, -1], [1, 2], "SCALED", axis=0, narrow_range=True),
        ]

    return call, f32(1)


@op_case
def stateless_random(tf):
    def call(seed):
        raw, shape = tf.raw_ops, [3, 3]
        key, counter, alg = raw.StatelessRandomGetKeyCounterAlg(seed=seed)
        first = {"shape": shape, "seed": seed}
        return [
            *(tf.random.stateless_uniform(shape, seed, dtype=kind) for kind in ("float32", "float64")),
            *(tf.random.stateless_normal(shape, [1, 2], dtype=kind) for kind in ("float32", "float64")),
            *(tf.random.stateless_uniform(shape, seed, -5, 1000, kind) for kind in ("int32", "int64")),
            *(tf.random.stateless_truncated_normal([50], seed), tf.random.split(seed, 3)),
            *(raw.StatelessRandomUniform(**first), raw.StatelessRandomNormal(**first)),
            *(raw.StatelessTruncatedNormal(**first), raw.StatelessRandomUniformFullInt(**first)),
            *(
                raw.StatelessRandomUniformInt(minval=0, maxval=9, **first),
                raw.StatelessRandomGetAlg(),
                key,
                counter,
                alg,
            ),
        ]

    return call, i32([-3, 77])


@op_case
def lists(tf):
    def call(x):
        raw = tf.raw_ops
        items = raw.TensorListSplit(tensor=x, element_shape=[-1, 3], lengths=tf.constant([1, 3], "int64"))
        empty = raw.TensorListReserve(element_shape=[-1, 3], num_elements=2, element_dtype="float32")
        return [
            raw.TensorListConcat(input_handle=items, element_dtype="float32"),
            raw.TensorListElementShape(input_handle=empty, shape_type="int64"),
        ]

    return call, normal(4, 3)
