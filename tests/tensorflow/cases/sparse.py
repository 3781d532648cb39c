"""Sparse and ragged tensors, segments and crosses."""

import numpy as np

from tests.tensorflow.recording import op_case

_rng = np.random.default_rng(0)
X = _rng.normal(size=(5, 2)).astype(np.float32)
INDICES = np.int64([[0, 1], [0, 4], [2, 0], [2, 1], [3, 3]])
VALUES, SHAPE = np.float32([1.5, -2, 3, -4, 0.5]), np.int64([4, 5])


@op_case
def segments(tf):
    def call(x, ids, unsorted):
        raw, whole = tf.raw_ops, tf.cast(x * 9, "int32")
        chosen = {"data": x, "indices": [4, 0, 0, 2, 1], "segment_ids": ids}
        kinds, means = ("Sum", "Prod", "Max", "Min"), ("Sum", "Mean", "SqrtN")
        return (
            [
                getattr(raw, f"Segment{kind}")(data=y, segment_ids=ids)
                for kind in (*kinds, "Mean")
                for y in (x, whole)
            ],
            [
                getattr(raw, f"UnsortedSegment{kind}")(data=y, segment_ids=unsorted, num_segments=count)
                for kind in kinds
                for y, count in ((x, 2), (whole, 3))
            ],
            [getattr(raw, f"SparseSegment{kind}")(**chosen) for kind in means],
            [getattr(raw, f"SparseSegment{kind}WithNumSegments")(**chosen, num_segments=6) for kind in means],
        )

    return call, X, np.int64([0, 0, 0, 3, 3]), [[1, 0], [-1, 1], [0, 0], [1, 1], [0, -1]]


@op_case
def partitions(tf):
    def call(x, numbers):
        parts, places = (tf.dynamic_partition(y, numbers, 3) for y in (x, tf.range(5)))
        return (
            parts,
            tf.raw_ops.ParallelDynamicStitch(indices=places, data=parts),
            tf.dynamic_stitch([[[1, 0]], 1], [tf.as_string(x[None, :2]), tf.as_string(x[4])]),
            tf.raw_ops.Bucketize(input=x, boundaries=[-0.5, float(X[0, 0]), 1]),
            tf.raw_ops.Bucketize(input=tf.cast(numbers, "int64"), boundaries=[0, 1.5]),
        )

    return call, X, [2, 0, 0, 2, 0]


@op_case
def rearranged(tf):
    def call(*parts):
        x, sparse = tf.SparseTensor(*parts), tf.sparse
        cube = sparse.reshape(x, [2, -1, 5])
        return (
            cube,
            sparse.transpose(x),
            [sparse.concat(axis, [x, x]) for axis in (0, -1)],
            [sparse.slice(x, start, [3, 9]) for start in ([0, 1], [9, 0])],
            sparse.split(x, 3, 1),
            sparse.fill_empty_rows(x, 7.0),
            sparse.retain(x, x.values > 0),
            tf.raw_ops.RaggedFillEmptyRows(
                value_rowids=x.indices[:, 0], values=x.values, nrows=5, default_value=7.0
            ),
        )

    return call, INDICES, VALUES, SHAPE


@op_case
def arithmetic(tf):
    def call(indices, values, shape, dense):
        x, sparse = tf.SparseTensor(indices, values, shape), tf.sparse
        other = tf.SparseTensor([[0, 1], [1, 1], [2, 0]], [-1.4, 0.1, 1], [4, 5])
        bins = {"values": tf.cast(abs(values), "int32"), "size": 4}
        return (
            [
                reduce(x, axis, keepdims, as_sparse)
                for reduce, axis, keepdims, as_sparse in (
                    (sparse.reduce_sum, 0, False, False),
                    (sparse.reduce_sum, None, False, False),
                    (sparse.reduce_sum, -1, True, True),
                    (sparse.reduce_max, 0, True, False),
                    (sparse.reduce_max, 1, False, True),
                )
            ],
            sparse.sparse_dense_matmul(x, dense),
            sparse.sparse_dense_matmul(x, tf.transpose(dense[:4]), True, True),
            sparse.add(x, other, 0.5),
            sparse.add(x, tf.ones((4, 5))),
            (x * dense[:, 0]).values,
            (x / dense[:4, :1]).values,
            tf.raw_ops.SparseDenseCwiseAdd(sp_indices=indices, sp_values=values, sp_shape=shape, dense=2.0),
            tf.raw_ops.SparseBincount(indices=indices, dense_shape=shape, weights=values, **bins),
            tf.raw_ops.SparseBincount(indices=indices[:, 1:], dense_shape=[5], weights=values[:0], **bins),
            tf.raw_ops.RaggedBincount(splits=[0, 5, 5], weights=values[:0], binary_output=True, **bins),
        )

    return call, INDICES, VALUES, SHAPE, X


@op_case
def counts(tf):
    def call(indices, numbers, weights):
        count, x = tf.sparse.bincount, tf.SparseTensor(indices, numbers, [4, 5])
        rows = tf.RaggedTensor.from_row_splits(numbers, [0, 3, 3, 5], validate=False)
        return (
            count(numbers, weights, minlength=9),
            count(tf.reshape(numbers[:4], (2, 2)), axis=-1, maxlength=3),
            count(x, axis=-1, binary_output=True),
            count(rows, rows.with_values(weights), axis=-1),
        )

    return call, INDICES, np.int64([2, 2, 0, 5, 1]), VALUES


@op_case
def ragged(tf):
    def call(values, inner, outer):
        x = tf.RaggedTensor.from_nested_row_splits(values, [outer, inner], validate=False)
        narrow = x.values.with_row_splits_dtype("int32")
        return (
            [tf.gather(x, tf.constant(chosen)) for chosen in ([2, 0, 0], [[1, 2], [0, 2]])],
            tf.raw_ops.RaggedGather(
                params_nested_splits=[outer, inner],
                params_dense_values=values,
                indices=2,
                OUTPUT_RAGGED_RANK=1,
            ),
            tf.gather(narrow, tf.constant([3, 1])),
            x.to_sparse(),
            x.to_tensor(9.0, shape=[2, None, 4, 2]),
            [tf.ragged.range(inner, 4, row_splits_dtype=kind) for kind in ("int32", "int64")],
            tf.reduce_mean(narrow[2:], 1),
        )

    return call, X, np.int64([0, 2, 2, 3, 5]), np.int64([0, 1, 1, 4])


@op_case
def crosses(tf):
    def call(indices, ids, words, numbers):
        raw, x = tf.raw_ops, tf.SparseTensor(indices, ids, [4, 5])
        rows = tf.RaggedTensor.from_row_splits(tf.as_string(ids), [0, 1, 3, 5, 5], validate=False)
        parts = {"indices": [indices] * 2, "values": [ids, rows.values], "shapes": [x.dense_shape] * 2}
        return (
            tf.sparse.cross([x, words], separator="+"),
            tf.sparse.cross_hashed([x, words, numbers], 1000),
            raw.SparseCross(
                **parts | {"values": [rows.values] * 2},
                dense_inputs=[words],
                hashed_output=False,
                num_buckets=0,
                hash_key=0,
                out_type="string",
                internal_type="string",
            ),
            [
                raw.SparseCrossHashed(
                    **parts, dense_inputs=dense, num_buckets=count, strong_hash=is_strong, salt=[5, -6]
                )
                # TensorFlow crashes on dense integers with the strong hash.
                for dense, count, is_strong in (([words], 0, True), ([words, numbers], 99, False))
            ],
            tf.ragged.cross([numbers, rows, x]),
            tf.ragged.cross_hashed([x, rows, words, numbers]),
        )

    words = [["a", ""], ["b", "c"], ["bär", "d"], ["e", "f"]]
    return call, INDICES, np.int64([3, -1, 2**40, 0, 7]), words, np.int64([[1], [2], [-(2**35)], [4]])
