"""Serialized Examples, and the feature columns that Estimators make of them."""

import numpy as np

from tests.tensorflow.recording import model_case, op_case

PEOPLE = [
    {
        "age": [31.5],
        "tags": [b"a", "bär".encode(), b"c"],
        "weights": [1.0, 0.5, 2.0],
        "ids": [3, 2**40, -1, 0],
    },
    {"age": [-2.0], "ids": [], "size": [1, 2], "tags": None},
    {"age": [70.0], "tags": [b"c"], "weights": [3.0], "ids": [1, 1], "other": [b""]},
]


def _fill(feature, values):
    """None leaves it without a kind, which is as if it were missing."""
    if values is not None:
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type((values or [0])[0])]
        getattr(feature, kind).SetInParent()
        getattr(feature, kind).value.extend(values)


def _examples(tf):
    found = [tf.train.Example() for _ in PEOPLE]
    for example, person in zip(found, PEOPLE, strict=True):
        for name, values in person.items():
            _fill(example.features.feature[name], values)
    return [example.SerializeToString(deterministic=True) for example in found]


@op_case
def dense(tf):
    features = {
        "age": tf.io.FixedLenFeature([], "float32"),
        "size": tf.io.FixedLenFeature([2, 1], "int64", [[7], [8]]),
        "other": tf.io.FixedLenFeature([1], "string", ["?"]),
    }
    return lambda x: (
        tf.io.parse_example(x, features),
        tf.io.parse_single_example(x[1], features),
    ), _examples(tf)


@op_case
def of_any_length(tf):
    features = {
        "tags": tf.io.VarLenFeature("string"),
        "none": tf.io.VarLenFeature("float32"),
        "ids": tf.io.FixedLenSequenceFeature([2], "int64", True, -5),
        "weights": tf.io.RaggedFeature("float32"),
        "size": tf.io.RaggedFeature("int64", row_splits_dtype="int64"),
    }
    old = {
        "sparse_keys": ["tags", "ids"],
        "sparse_types": [tf.string, tf.int64],
        "dense_keys": ["age", "weights"],
        "dense_shapes": [[1], [None]],
    }

    def call(x):
        defaults = [tf.zeros([0]), 0.25]
        return (
            [tf.io.parse_example(y, features) for y in (x, x[0], x[:0])],
            tf.raw_ops.ParseExample(serialized=x, names=[], dense_defaults=defaults, **old),
            tf.raw_ops.ParseSingleExample(serialized=x[0], num_sparse=2, dense_defaults=defaults, **old),
        )

    return call, _examples(tf)


@op_case
def sequences(tf):
    found = [tf.train.SequenceExample() for _ in range(3)]
    for example, steps in zip(found, ([[1, 2], [], [3]], [], [[4]]), strict=True):
        _fill(example.context.feature["count"], [len(steps)])
        for step in steps:
            _fill(example.feature_lists.feature_list["ids"].feature.add(), step)
            _fill(example.feature_lists.feature_list["pair"].feature.add(), [b"%d" % len(step), b"x"])
    context = {"count": tf.io.FixedLenFeature([], "int64"), "none": tf.io.VarLenFeature("string")}
    lists = {
        "ids": tf.io.VarLenFeature("int64"),
        "pair": tf.io.FixedLenSequenceFeature([2], "string", allow_missing=True),
    }

    def call(x):
        return (
            tf.io.parse_sequence_example(x, context, lists),
            tf.io.parse_single_sequence_example(x[0], context, lists),
            tf.io.parse_sequence_example(x, None, {"ids": tf.io.RaggedFeature("int64")}),
        )

    return call, [example.SerializeToString(deterministic=True) for example in found]


@model_case
def feature_columns(tf, folder):
    """A wide and deep model, as an Estimator exports it."""
    v1 = tf.compat.v1
    columns = v1.feature_column
    with v1.Graph().as_default(), v1.Session() as session:
        age = columns.numeric_column("age")
        ages = columns.bucketized_column(age, [0, 31.5, 65])
        tags = columns.categorical_column_with_vocabulary_list("tags", ["c", "a"], num_oov_buckets=2)
        ids = columns.categorical_column_with_hash_bucket("ids", 7, tf.int64)
        weighted = columns.weighted_categorical_column(tags, "weights")
        wide = [
            columns.crossed_column([ages, "tags"], 13),
            columns.categorical_column_with_identity("size", 3),
        ]
        deep = [
            age,
            columns.indicator_column(weighted),
            columns.indicator_column(ids),
            columns.embedding_column(ids, 2, "sqrtn"),
            columns.embedding_column(weighted, 2, max_norm=0.5),
        ]
        x = v1.placeholder("string", (None,), "examples")
        features = v1.io.parse_example(x, columns.make_parse_example_spec(wide + deep))
        with v1.variable_scope("", partitioner=v1.fixed_size_partitioner(2)):
            outputs = {
                "deep": columns.input_layer(features, deep),
                "wide": columns.linear_model(features, wide, 2),
            }
        outputs["classes"] = v1.as_string(v1.argmax(outputs["wide"], 1))
        random = np.random.default_rng(0)
        for variable in v1.global_variables():
            variable.load(random.normal(size=variable.shape), session)
        session.run(start := v1.tables_initializer())
        folder.rmdir()
        v1.saved_model.simple_save(session, str(folder), {"examples": x}, outputs, start)
        batch = np.array(_examples(tf), object)
        return [({"examples": part}, session.run(outputs, {x: part})) for part in (batch, batch[1:2])]
