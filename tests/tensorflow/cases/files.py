"""Variables, state, functions and TensorFlow 1's graphs."""

import numpy as np

from tests.tensorflow.recording import model_case, served

_rng = np.random.default_rng(0)
X = _rng.normal(size=(2, 3)).astype(np.float32)


def weights(*shape):
    return _rng.normal(size=shape).astype(np.float32)


def save(tf, folder, module, function, **options):
    signature = tf.function(function, autograph=False).get_concrete_function(
        tf.TensorSpec((None, 3), name="x")
    )
    tf.saved_model.save(module, str(folder), signature, tf.saved_model.SaveOptions(**options))
    return served(tf, folder, {"x": X}, {"x": -X}, {"x": X[:1]})


@model_case
def dtypes(tf, folder):
    module = tf.Module()
    kinds = "float32", "float64", "float16", "bfloat16", "int64", "uint8", "bool", "complex64"
    module.all = {kind: tf.Variable(tf.cast(abs(weights(8, 3)) * 9, kind), name=kind) for kind in kinds}
    module.words = tf.Variable(["", "bär", "a" * 200])
    module.unused = tf.Variable(weights(50))

    def call(x):
        rows = {kind: tf.gather_nd(v, [[1], [0]]) for kind, v in module.all.items() if kind == "int64"}
        sums = {f"sum_{kind}": x + tf.cast(tf.gather(v, 2), "float32") for kind, v in module.all.items()}
        constants = [
            tf.constant([1.5, 2, 2], kind) for kind in ("float16", "bfloat16", "float64", "complex64")
        ]
        total = sum(tf.cast(y, "float32") for y in (*constants, tf.constant(7, shape=(3,))))
        shape = tf.raw_ops.VariableShape(input=module.unused.handle)
        return rows | sums | {"words": tf.identity(module.words), "total": x * total, "shape": shape}

    return save(tf, folder, module, call)


@model_case
def shards(tf, folder):
    module = tf.Module()
    module.a, module.b = tf.Variable(weights(3, 90)), tf.Variable(weights(90, 2))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=500)
    return save(
        tf, folder, module, lambda x: {"y": x @ module.a @ module.b}, experimental_sharding_callback=policy
    )


@model_case
def state(tf, folder):
    """Written in a nested function, in a branch and in a loop, and read before and after."""
    module = tf.Module()
    module.total, module.count = (
        tf.Variable(weights(3), name="total"),
        tf.Variable(5, dtype="int64", name="count"),
    )
    module.decay, module.unread = tf.Variable(1.0, name="decay"), tf.Variable(0, name="unread")

    @tf.function
    def add(x):
        module.total.assign_add(tf.reduce_sum(x, 0))

    def turn(step):
        module.decay.assign(module.decay * 0.5 + tf.cast(step, "float32"))
        return [step + 1]

    def call(x):
        before = x + module.total
        add(x)
        tf.cond(x[0, 1] > 0, lambda: module.count.assign_sub(2), lambda: module.count.read_value())
        tf.while_loop(lambda step: step < 4, turn, [0])
        module.unread.assign_add(1)
        return {
            "before": before,
            "after": x * module.total * module.decay,
            "count": module.count.read_value(),
        }

    return save(tf, folder, module, call)


@model_case
def signatures(tf, folder):
    module = tf.Module()
    module.w = tf.Variable(weights(3, 2), name="w")
    spec = tf.TensorSpec((None, 3), name="x")
    functions = {
        "serving_default": lambda x: {"y": tf.nn.relu(x @ module.w, name="hidden") * 2},
        "double": lambda x: {"y": 2 * x},
    }
    traced = {
        name: tf.function(f, autograph=False).get_concrete_function(spec) for name, f in functions.items()
    }
    tf.saved_model.save(module, str(folder), traced)
    return served(tf, folder, {"x": X})


@model_case
def keras_layers(tf, folder):
    import tf_keras

    layers = tf_keras.layers
    ids = tf_keras.Input((None,), dtype="int32", name="ids")
    x = layers.Conv1D(4, 1)(layers.GRU(3, return_sequences=True)(layers.Embedding(9, 3, mask_zero=True)(ids)))
    model = tf_keras.Model(ids, layers.Lambda(lambda y: y * y, name="y")(layers.BatchNormalization()(x)))
    model.export(str(folder))
    return served(tf, folder, {"ids": np.int32([[3, 1, 8, 4, 0, 0], [2, 7, 7, 4, 5, 1]])})


def _session(tf, folder, build, *, freeze=False):
    """`build` takes `tf.compat.v1` and the input, and gives the outputs."""
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    try:
        with v1.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder("float32", (None, 3), "x")
            outputs = {name: v1.identity(y, name) for name, y in build(v1, x).items()}
            session.run([v1.global_variables_initializer(), v1.tables_initializer()])
            if freeze:
                kept = [*outputs, *(op.name for op in v1.get_collection("table_initializer"))]
                graph = v1.graph_util.convert_variables_to_constants(session, session.graph_def, kept)
                (folder / "frozen.pb").write_bytes(graph.SerializeToString())
            else:
                folder.rmdir()
                v1.saved_model.simple_save(session, str(folder), {"x": x}, outputs, v1.tables_initializer())
            return [({"x": value}, session.run(outputs, {x: value})) for value in (X, -X, X[:1])]
    finally:
        v1.enable_control_flow_v2()


@model_case
def tensorflow_1(tf, folder):
    def build(v1, x):
        parts = v1.fixed_size_partitioner(3)
        table = v1.get_variable("table", (200, 3), partitioner=parts, use_resource=False)
        count = v1.Variable(3.0, name="count", use_resource=False)
        with v1.control_dependencies([v1.assign_sub(v1.assign_add(count, 3.0), 1.0)]):
            return {
                "y": x @ v1.transpose(v1.concat(list(table), 0)) * count,
                "is_set": v1.is_variable_initialized(count),
            }

    return _session(tf, folder, build)


@model_case
def frozen(tf, folder):
    def build(v1, x):
        kernel = v1.Variable(weights(3, 3), use_resource=False)
        _, y = v1.while_loop(
            lambda step, y: step < 5, lambda step, y: (step + 1, v1.tanh(y @ kernel)), [0, x]
        )
        # Only the host can tell this length, and so which constant is alive.
        steps = v1.range(v1.cast(v1.nn.relu(x[0, 1]) * 99, "int32"))
        chosen = v1.cond(
            v1.reduce_sum(steps) > 0, lambda: v1.constant([1.0]), lambda: v1.constant([2.0, 3.0])
        )
        table = v1.lookup.StaticHashTable(
            v1.lookup.KeyValueTensorInitializer([0, 1], [0.5, 1.5], "int64"), -1.0
        )
        return {"y": y, "chosen": chosen, "found": table.lookup(v1.argmax(x, 1))}

    return _session(tf, folder, build, freeze=True)
