"""Ops on strings, and the layers of Keras that are made of them."""

import numpy as np

from tests.tensorflow.recording import model_case, op_case, served

TEXTS = ["", " The cat,  the BÄR. ", "ΟΔΟΣ ß\t😀\n", "a,,b,", "abab xx 42", "one"]
BROKEN = [b"a\xe2\x82b\xed\xa0\x80\xf0\x9f\x01\n\x7f\xef\xbf\xbd", b"", b"\x80A\xff\xc3", "é😀".encode()]
GRID = np.array(list("abcdefghijkl"), object).reshape(2, 3, 2)


@op_case
def each_string(tf):
    def call(x, broken, starts):
        strings, both = tf.strings, tf.concat([x, broken], 0)
        long = strings.join([x, "héllo", x], "-")
        return (
            [
                change(both, encoding)
                for change in (strings.lower, strings.upper)
                for encoding in ("", "utf-8")
            ],
            strings.strip(both),
            [strings.length(both, unit=unit) for unit in ("BYTE", "UTF8_CHAR")],
            [strings.substr(long, starts, abs(starts) + 1, unit=unit) for unit in ("BYTE", "UTF8_CHAR")],
            [strings.substr(long, 1, -1, unit=unit) for unit in ("BYTE", "UTF8_CHAR")],
            strings.to_hash_bucket(both, 2**62),
            strings.to_hash_bucket_fast(both, 2**40),
            strings.to_hash_bucket_strong(both, 1000, [3, -4]),
        )

    return call, TEXTS, BROKEN, [[2], [-3], [0]]


@op_case
def joins(tf):
    def call(x, ids):
        join = tf.raw_ops.ReduceJoin
        return (
            [join(inputs=x, reduction_indices=axes, separator="é") for axes in (1, [-1, 0], [0, 1, 2])],
            join(inputs=x, reduction_indices=[0, 2], keep_dims=True),
            join(inputs=x[:, :0], reduction_indices=1),
            tf.strings.unsorted_segment_join(x, ids, 4, "+"),
        )

    return call, GRID, [[2, 0, 2], [3, 2, 0]]


@op_case
def patterns(tf):
    rules = [
        ("[[:punct:]]", r" \0 "),
        (r"(?i)(\pL)(b|x)?", r"\2\\\1"),
        ("x*", "-"),
        (r"\b|$", "|"),
        (r"^\s*|a{2}|[^\x00-\x7f]+?", "$1"),
        ("(a)", r"\2"),
        ("a", r"x\ny"),
    ]

    def call(x, pattern, rewrite):
        return (
            [
                tf.strings.regex_replace(x, *rule, everywhere)
                for rule in rules
                for everywhere in (True, False)
            ],
            tf.strings.regex_replace(x, pattern, rewrite),
            tf.strings.regex_full_match(x, r"\w*|.*\d"),
            tf.strings.regex_full_match(x, pattern),
        )

    return call, [*map(str.encode, TEXTS), *BROKEN], "(o|a)(ne)?", r"<\1>"


@op_case
def tokens(tf):
    def call(x):
        words = tf.strings.split(x)
        return (
            [
                tf.raw_ops.StringSplitV2(input=x, sep=sep, maxsplit=n)
                for sep in ("", ",", "ab")
                for n in (-1, 0, 1)
            ],
            tf.raw_ops.StringSplit(input=x, delimiter=" ,", skip_empty=False),
            tf.strings.bytes_split(x),
            tf.strings.ngrams(words, [1, 3], pad_values=("<", ">")),
            tf.strings.ngrams(words, 3, preserve_short_sequences=True),
            tf.strings.reduce_join(words, 1, separator="_"),
        )

    return call, TEXTS


@op_case
def unicode(tf):
    def call(x, broken, codes):
        raw, splits = tf.raw_ops, tf.constant([0, 3, 3, 8], "int64")
        decode = raw.UnicodeDecodeWithOffsets
        wide = [tf.strings.unicode_transcode(x, "UTF-8", name) for name in ("UTF-16-BE", "UTF-32-BE")]
        return (
            wide,
            tf.strings.unicode_split(x, "UTF-8"),
            raw.UnicodeDecode(input=x, input_encoding="utf8", errors="strict", Tsplits="int32"),
            decode(input=wide[0], input_encoding="UTF-16-BE"),
            decode(input=wide[1], input_encoding="UTF-32-BE"),
            [
                decode(input=broken, input_encoding=name)
                for name in ("UTF-8", "UTF-16-LE", "latin1", "US-ASCII")
            ],
            decode(input=broken, input_encoding="UTF-8", errors="ignore", replace_control_characters=True),
            tf.strings.unicode_transcode(broken, "UTF-8", "UTF-8", "replace", 63, True),
            [
                raw.UnicodeEncode(
                    input_values=codes, input_splits=splits, output_encoding="UTF-8", errors=how
                )
                for how in ("replace", "ignore")
            ],
        )

    return call, TEXTS, BROKEN, [97, 0xD800, 0xFFFF, 0x1F600, 0x110000, -1, 0, 98]


@op_case
def printing(tf):
    def call(x, whole, texts):
        forms = [{}, {"precision": 2, "scientific": True}, {"shortest": True}, {"width": 12, "fill": "0"}]
        tf.print(whole)
        shown = (
            x,
            tf.reshape(tf.range(28), (7, 2, 2)),
            texts,
            texts[1],
            x > 0,
            x[:0],
            tf.cast(x, "float64"),
        )
        return (
            [tf.as_string(x, **form) for form in forms],
            [tf.as_string(y) for y in (whole, x > 0, tf.complex(x[:2], 2.0))],
            [tf.as_string(y, width=5, fill=fill) for y, fill in ((whole, "+"), (whole, "-"), (texts, ""))],
            [tf.strings.format("{}|" * len(shown), shown, summarize=count) for count in (3, 1, -1)],
        )

    numbers = np.float32([0, -0.0, 1 / 3, 1e10, 1e-7, -np.inf, np.nan, 1234567.9])
    return call, numbers, np.int64([0, -7, 2**40]), ["a\"'\n\1\\", "é"]


@op_case
def parsing(tf):
    def call(floats, whole, packed, records):
        padded = tf.io.encode_base64(floats, pad=True)
        return (
            [tf.strings.to_number(floats, kind) for kind in ("float32", "float64")],
            [tf.strings.to_number(whole, kind) for kind in ("int32", "int64")],
            [tf.io.decode_raw(packed, kind, kind != "int16") for kind in ("uint8", "int16", "float32")],
            tf.cast(tf.io.decode_raw(packed, "float16"), "float32"),
            tf.io.decode_raw(whole, "uint16", fixed_length=4),
            padded,
            tf.io.decode_base64(padded),
            tf.io.decode_base64(tf.io.encode_base64(packed)),
            tf.io.decode_csv(records, [tf.constant([], "int64"), [1.5], ["?"]], na_value="NA"),
            tf.io.decode_csv(records, [[""]], " ", use_quote_delim=False, select_cols=[0]),
        )

    floats = [" 1 ", "+.5", "5.", "-1E3", "0x1.8p3", "-Infinity", "nan", "1e-60"]
    records = ['1,2.5,"a, ""b"""', " 2,,", '"3",NA,c d']
    return call, floats, [" 12 ", "-0007", "+3"], [[b"\xfb\x3f\0\x3c"], [b"abcd"]], records


def _layers(keras):
    """The inputs and outputs of a model with each kind of layer."""
    layers, words = keras.layers, ["the", "cat", "bär", "abab", "the cat"]
    text, ids = keras.Input((1,), dtype="string", name="text"), keras.Input((2,), dtype="int64", name="ids")
    weighted = layers.TextVectorization(output_mode="tf_idf", ngrams=2)
    weighted.adapt(TEXTS)
    numbered = layers.TextVectorization(vocabulary=words, output_sequence_length=4)(text)
    outputs = [
        layers.GlobalAveragePooling1D()(layers.Embedding(7, 2)(numbered)),
        weighted(text),
        layers.StringLookup(vocabulary=["one"], num_oov_indices=3, output_mode="one_hot")(text),
        layers.StringLookup(vocabulary=words, invert=True)(ids),
        layers.IntegerLookup(vocabulary=[3, 2**40], num_oov_indices=2, mask_token=0)(ids),
        layers.Hashing(9, salt=7)(ids),
        layers.CategoryEncoding(5, "count")(layers.Hashing(5)(ids)),
        layers.HashedCrossing(11)((text, ids[:, :1])),
    ]
    return keras.Model([text, ids], outputs)


def _exported(tf, folder, model):
    model.export(str(folder))
    ids = np.int64([[0, 3], [2**40, -5], [1, 1], [4, 2], [7, 0], [3, 3]])
    texts = np.array(TEXTS, object)[:, None]
    return served(tf, folder, {"text": texts, "ids": ids}, {"text": texts[:1], "ids": ids[:1]})


@model_case
def keras_2(tf, folder):
    import tf_keras

    return _exported(tf, folder, _layers(tf_keras))


@model_case
def keras_3(tf, folder):
    import keras

    return _exported(tf, folder, _layers(keras))


@op_case
def in_a_loop(tf):
    def first_words(text):
        return tf.concat([tf.strings.split([text]).values, ["", ""]], 0)[:2]

    return lambda x: tf.map_fn(first_words, x), TEXTS


@model_case
def recurrent(tf, folder):
    """The length that the GRU gets is that of the longest text."""
    import tf_keras

    layers, text = tf_keras.layers, tf_keras.Input((), dtype="string", name="text")
    ids = layers.TextVectorization(vocabulary=["the", "cat", "abab"])(text)
    y = layers.Dense(2, name="y")(layers.GRU(3)(layers.Embedding(5, 2, mask_zero=True)(ids)))
    tf_keras.Model(text, y).export(str(folder))
    batches = TEXTS, TEXTS[3:], ["the cat " * 4, "abab"], ["cat"]
    return served(tf, folder, *({"text": np.array(texts, object)} for texts in batches))
