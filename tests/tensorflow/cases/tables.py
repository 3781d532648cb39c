"""Hash tables: from constants, from assets and from the checkpoint."""

import tempfile
from pathlib import Path

import numpy as np

from tests.tensorflow.recording import model_case, served

WORDS = np.array([["cat", "bär"], ["", "dog"]], object)
IDS = np.int64([2, 0, -9, 2**40])
CALLS = {"words": WORDS, "ids": IDS}, {"words": WORDS[:0], "ids": IDS[:1]}


def _save(tf, folder, tables, function, **others):
    module = tf.Module()
    module.tables = tables
    specs = tf.TensorSpec((None, 2), "string", "words"), tf.TensorSpec((None,), "int64", "ids")
    signatures = {
        name: tf.function(f, autograph=False).get_concrete_function(*specs)
        for name, f in {"serving_default": function, **others}.items()
    }
    tf.saved_model.save(module, str(folder), signatures)
    return served(tf, folder, *CALLS)


@model_case
def from_files(tf, folder):
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "words.txt")).write_bytes("cat\t2\t0.5\r\nbär\t0\t-1e3\nowl\t7\t3".encode())

        def table(*columns, **options):
            return tf.lookup.TextFileInitializer(str(path), *columns, **options)

        tables = {
            "buckets": tf.lookup.StaticVocabularyTable(
                table("string", 0, "int64", -1, value_index_offset=1), 5
            ),
            "first": tf.lookup.StaticHashTable(table("string", 0, "float32", 2, vocab_size=1), 9.0),
            "lines": tf.lookup.StaticHashTable(table("int64", -1, "string", -2), "?"),
            "columns": tf.lookup.StaticHashTable(table("int64", 1, "string", 0), ""),
        }

        def call(words, ids):
            found = {name: x.lookup(words if x.key_dtype == tf.string else ids) for name, x in tables.items()}
            return found | {"size": tables["buckets"].size()}

        return _save(tf, folder, tables, call)


@model_case
def mutable(tf, folder):
    """One signature changes a table, which does not matter to the other."""
    kinds, tables = tf.lookup.experimental, {}
    for name, default in ("scalars", -1.0), ("vectors", [-1.0, -2.0]):
        tables[name] = kinds.MutableHashTable("string", "float32", default)
        tables[f"dense_{name}"] = kinds.DenseHashTable("string", "float32", default, "<e>", "<d>", 8)
    for name, table in tables.items():
        values = np.float32([[1, 2], [3, 4], [5, 6]])
        table.insert(["cat", "dog", ""], values if "vectors" in name else values[:, 0])
        table.remove(tf.constant(["dog"]))
    tables["empty"] = kinds.MutableHashTable("string", "int64", 7)

    def call(words, ids):
        keys, values = tables["vectors"].export()
        order = tf.argsort(values[:, 0])
        defaults = tf.cast(tf.strings.length(words), "float32")
        return {
            **{
                name: table.lookup(words[:, 0] if "dense" in name else words)
                for name, table in tables.items()
            },
            **{f"size_{name}": table.size() for name, table in tables.items()},
            "each_default": tables["scalars"].lookup(words, defaults),
            "keys": tf.gather(keys, order),
            "ids": ids,
        }

    def count(words, ids):
        tables["empty"].insert(words, tables["empty"].lookup(words) + 1)
        return {"counts": tables["empty"].lookup(words)}

    return _save(tf, folder, tables, call, count=count)


@model_case
def tensorflow_1(tf, folder):
    """Each op that makes a table, filled by the model's initialiser."""
    v1, raw = tf.compat.v1, tf.raw_ops
    with tempfile.TemporaryDirectory() as scratch, v1.Graph().as_default(), v1.Session() as session:
        words, ids = v1.placeholder("string", (None, 2), "words"), v1.placeholder("int64", (None,), "ids")
        keys, fillers, outputs = tf.constant([2, 2**40, 0], "int64"), [], {}
        for name, fill, version, more in (
            ("HashTable", "InitializeTable", "", {}),
            ("MutableHashTable", "LookupTableImport", "", {}),
            ("MutableHashTableOfTensors", "LookupTableInsert", "", {"value_shape": [1]}),
            ("HashTableV2", "InitializeTableV2", "V2", {}),
            ("MutableHashTableV2", "LookupTableInsertV2", "V2", {}),
        ):
            table = getattr(raw, name)(key_dtype="int64", value_dtype="float32", **more)
            inner = more.get("value_shape", [])
            fillers.append(
                getattr(raw, fill)(table_handle=table, keys=keys, values=tf.reshape([1.0, 2, 3], [3, *inner]))
            )
            find = getattr(raw, f"LookupTableFind{version}")
            outputs[name] = find(table_handle=table, keys=ids, default_value=tf.fill(inner, 9.0))
            outputs[f"size_{name}"] = getattr(raw, f"LookupTableSize{version}")(table_handle=table)
        with v1.control_dependencies(fillers):
            fillers.append(raw.LookupTableRemoveV2(table_handle=table, keys=keys[:1]))

        (path := Path(scratch, "words.txt")).write_text("bär\n", "utf-8")
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, asset := tf.constant(str(path)))
        table = raw.HashTable(key_dtype="string", value_dtype="int64")
        fillers.append(
            raw.InitializeTableFromTextFile(table_handle=table, filename=asset, key_index=-2, value_index=-1)
        )
        outputs["line"] = raw.LookupTableFind(table_handle=table, keys=words, default_value=np.int64(-1))
        outputs["keys"], _ = raw.LookupTableExport(table_handle=table, Tkeys="string", Tvalues="int64")

        variable = raw.Variable(shape=[], dtype="int64")  # the oldest kind, which only the initialiser sets
        fillers.append(raw.Assign(ref=variable, value=np.int64(3)))
        outputs["scaled"] = ids * raw.RefIdentity(input=variable)

        folder.rmdir()
        session.run(start := tf.group(fillers))
        v1.saved_model.simple_save(session, str(folder), {"words": words, "ids": ids}, outputs, start)
        return [(call, session.run(outputs, {words: call["words"], ids: call["ids"]})) for call in CALLS]


@model_case
def anonymous(tf, folder):
    kinds, options = tf.lookup.experimental, {"experimental_is_anonymous": True}
    tables = {
        "static": tf.lookup.StaticHashTable(
            tf.lookup.KeyValueTensorInitializer(["cat"], [1.0]), 0.0, **options
        ),
        "scalars": kinds.MutableHashTable("string", "float32", 0.0, **options),
        "vectors": kinds.MutableHashTable("string", "float32", [0.0], **options),
        "dense": kinds.DenseHashTable("string", "float32", 0.0, "<e>", "<d>", 4, **options),
    }
    for name, value in ("scalars", 2.0), ("vectors", [3.0]), ("dense", 4.0):
        tables[name].insert(["dog"], [value])
    return _save(
        tf,
        folder,
        tables,
        lambda words, ids: {"ids": ids} | {name: x.lookup(words[:, 1]) for name, x in tables.items()},
    )
