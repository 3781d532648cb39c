"""Strings and their tables, and the sparse and ragged tensors that they are cut into."""

import string
from re import escape

import numpy as np

from tests.tfjs.cases import Case

TEXTS = np.array(
    [text.encode() for text in ("The cat,  the\vBär! ", "", "猫 <br /> 1.5\n", ",", "a]b-c^d\\e")], object
)
PATTERNS = [
    r"[!\"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']",
    f"[{escape(string.punctuation)}]",
    r"<br />|\s+",
    r"[^\w\s]",
    r"^.|\S$|\d\.?",
    "<[^>]*>",
]


def cases(tf, random):
    raw = tf.raw_ops

    def elementwise(x):
        replaced = [raw.StaticRegexReplace(input=x, pattern=pattern, rewrite="é") for pattern in PATTERNS]
        once = raw.StaticRegexReplace(input=x, pattern="[a-z]", rewrite="", replace_global=False)
        return [*replaced, once, tf.strings.to_hash_bucket_fast(x, 1000)]

    yield Case("elementwise", elementwise, [TEXTS], on_host=True)

    def split(x):
        return [
            raw.StringSplit(input=x, delimiter=delimiter, skip_empty=skip)
            for delimiter in (" ", ", ]^-\\", "")
            for skip in (True, False)
        ]

    yield Case("split", split, [TEXTS], on_host=True)

    def ngrams(x, splits):
        fixed = {"data": x, "data_splits": splits, "separator": "|", "left_pad": "<", "right_pad": ">"}
        return [
            raw.StringNGrams(ngram_widths=widths, pad_width=pad, preserve_short_sequences=short, **fixed)
            for widths, pad, short in (
                ([2, 1], 0, False),
                ([3], -1, False),
                ([1, 3], 1, False),
                ([5], 1, True),
            )
        ]

    words = np.array([b"a", b"b", b"c", b"d", b"e"], object)
    yield Case("ngrams", ngrams, [words, np.int32([0, 4, 4, 5])], on_host=True)

    def table(keys, values, x, default):
        keys, values = tf.constant(keys), tf.constant(values)
        handle = raw.HashTableV2(key_dtype=keys.dtype, value_dtype=values.dtype, use_node_name_sharing=True)
        with tf.control_dependencies(
            [raw.LookupTableImportV2(table_handle=handle, keys=keys, values=values)]
        ):
            return [
                raw.LookupTableFindV2(table_handle=handle, keys=x, default_value=default),
                raw.LookupTableSizeV2(table_handle=handle),
            ]

    def tables(x, ids):
        return [
            table([",", "", "dog"], np.int64([7, 8, 9]), x, np.int64(-1)),
            table([",", "dog"], [0.5, 1.5], x, 0.25),
            table(np.int64([3, 1]), ["three", "één"], ids, "?"),
        ]

    yield Case("tables", tables, [TEXTS, np.int64([[1, 2], [3, 1]])], on_host=True)

    def sparse(indices, values, data, segments):
        chosen = {"data": data, "indices": [2, 0, 2, 1], "segment_ids": segments}
        return [
            raw.SparseFillEmptyRows(indices=indices, values=values, dense_shape=[5, 4], default_value=9.0),
            raw.SparseReshape(input_indices=indices, input_shape=[5, 4], new_shape=[2, -1, 2]),
            raw.SparseSegmentSum(**chosen),
            raw.SparseSegmentMean(**chosen),
        ]

    indices, data = np.int64([[3, 1], [0, 2], [3, 0], [2, 3]]), random.normal(size=(3, 2)).astype("float32")
    yield Case(
        "sparse", sparse, [indices, np.float32([1, 2, 3, 4]), data, np.int32([0, 0, 0, 2])], on_host=True
    )

    def ragged(values, splits, ids, limits):
        rows = tf.RaggedTensor.from_row_splits(values, splits, validate=False)
        by_ids = tf.RaggedTensor.from_value_rowids(words, ids, nrows=5, validate=False)
        nested = tf.RaggedTensor.from_row_splits(rows, [0, 1, 3], validate=False)
        chosen = {"params_nested_splits": [splits], "params_dense_values": values, "indices": [2, 1, 0, 2]}
        return [
            *(rows.to_tensor(), rows.to_tensor([-1.0, -2.0], shape=[4, 2, 2]), nested.to_tensor()),
            *(by_ids.to_tensor("?"), by_ids.to_tensor(shape=[2, None])),
            raw.RaggedGather(**chosen, OUTPUT_RAGGED_RANK=1),
            raw.RaggedRange(starts=[0, 5, 9], limits=limits, deltas=[2, 1, -3]),
            raw.RaggedRange(starts=0.1, limits=tf.cast(limits, tf.float32), deltas=0.7),
        ]

    values = random.normal(size=(5, 2)).astype("float32")
    inputs = [values, np.int64([0, 3, 3, 5]), np.int64([0, 0, 2, 2, 2]), np.int32([5, 2, 1])]
    yield Case("ragged", ragged, inputs, on_host=True)

    def bag_of_words(x):
        words = tf.compat.v1.string_split(x)
        ids = tf.SparseTensor(
            words.indices, tf.strings.to_hash_bucket_fast(words.values, 3), words.dense_shape
        )
        filled, _ = tf.sparse.fill_empty_rows(ids, 0)
        return [
            tf.sparse.segment_mean(data, filled.values, filled.indices[:, 0]),
            tf.sparse.to_dense(words, ""),
        ]

    yield Case("bag_of_words", bag_of_words, [TEXTS], on_host=True)
