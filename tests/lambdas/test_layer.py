"""Models with a Lambda, as each Keras saves them."""

import base64
import marshal
import pickle

import numpy as np
import pytest

import kernlet
from kernlet import UnsupportedError
from kernlet.formats import read
from tests.formats.writing import functional, hdf5, layer
from tests.keras.files import load
from tests.lambdas.corpus import ON_TENSORS, REFUSED, source_of
from tests.lambdas.pythons import VERSIONS
from tests.lambdas.recording import compiled

X = np.random.default_rng(0).normal(size=(3, 4, 6)).astype("float32")


def model(function, release="2.15.0", **settings):
    entry = layer("Lambda", "code", function=function, **{"function_type": "lambda"} | settings)
    calls = [(layer("Activation", "before", activation="linear"), ["x"]), (entry, ["before"])]
    return hdf5({}, functional({"x": [4, 6]}, calls, ["code"]), keras_version=release, backend="tensorflow")


def defined(text):
    scope = {}
    exec(compile(source_of(text), "/train.py", "exec"), scope)
    return scope["f"]


def dumped(text, closure=None):
    """By the Python that runs the tests."""
    function = defined(text)
    return [base64.encodebytes(marshal.dumps(function.__code__)).decode(), function.__defaults__, closure]


def check(data, expected, **options):
    np.testing.assert_allclose(load(data, **options).predict(X), expected, rtol=1e-6, atol=1e-6, strict=True)


@pytest.mark.parametrize("name", ON_TENSORS)
def test_tensors(name):
    for version in VERSIONS:
        check(model(compiled()[version][name]["posix"]), defined(ON_TENSORS[name])(X))


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_refused_is_named(name):
    reaches_limit = "steps" in REFUSED[name][1]
    for version in VERSIONS[:: 10 if reaches_limit else 1]:
        with pytest.raises(UnsupportedError, match=REFUSED[name][1]):
            load(model(compiled()[version][name]["posix"]))


@pytest.mark.parametrize("version", VERSIONS)
def test_files_from_windows(version):
    for name in "pair", "seventeen_hundredths":
        check(model(compiled()[version][name]["windows"]), defined(ON_TENSORS[name])(X))
    for name in "times_47", "times_92":
        with pytest.raises(UnsupportedError, match="Windows"):
            load(model(compiled()[version][name]["windows"]))


@pytest.mark.parametrize("version", ["2.7", "3.5"])
def test_the_encodings_of_keras_1(version):
    text = base64.b64decode(compiled()[version]["scale"]["posix"][0]).decode("raw_unicode_escape")
    check(model(text, "1.0.8", output_shape=None, output_shape_type="raw"), X / 127.5 - 1)
    check(model([text, None, None], "1.2.2", arguments={}), X / 127.5 - 1)


def test_a_merge_of_keras_1():
    merge = layer("Merge", "merge", mode=dumped("x[0] - 2 * x[1]"), mode_type="lambda", concat_axis=-1)
    config = functional({"a": [4, 6], "b": [4, 6]}, [(merge, ["a", "b"])], ["merge"])
    assert (load(hdf5({}, config, keras_version="1.2.2")).predict([X, X]) == -X).all()


def test_arguments_keep_their_types():
    function = dumped("def f(x, key, table, training=True): return x[key] * (table * 2)[0] + training")
    arguments = {
        "key": {"class_name": "__tuple__", "items": [{"class_name": "__ellipsis__"}, 1]},
        "table": {"type": "ndarray", "value": [1.5, 2]},
    }
    check(model(function, arguments=arguments), X[..., 1] * 3)


def test_a_function_that_is_saved_by_name():
    saved = {"module": "keras.src.activations.activations", "class_name": "function", "config": "relu"}
    check(model(saved), np.maximum(X, 0))
    for mine in model(saved | {"module": "builtins"}), model("relu", function_type="function"):
        with pytest.raises(UnsupportedError, match="'relu', whose code the file does not hold"):
            load(mine)


@pytest.mark.parametrize(
    ("module", "name", "arguments", "expected"),
    [
        ("keras._legacy.backend", "mean", {"axis": 1}, X.mean(1)),
        ("keras.applications.mobilenet_v2", "preprocess_input", {}, X / 127.5 - 1),
        ("tensorflow.python.ops.gen_math_ops", "sin", {}, np.sin(X)),
        ("tensorflow.python.ops.array_ops", "expand_dims_v2", {"axis": 1}, X[:, None]),
    ],
)
def test_a_function_of_a_library_that_is_saved_by_name(module, name, arguments, expected):
    saved = {"module": module, "class_name": "function", "config": name}
    check(model(saved, arguments=arguments), expected)


def test_the_resize_that_is_saved_by_name_has_half_pixel_centres():
    saved = {
        "module": "tensorflow.python.ops.image_ops_impl",
        "class_name": "function",
        "config": "resize_images_v2",
    }
    calls = [(layer("Lambda", "y", function=saved, arguments={"size": [2, 6]}), ["x"])]
    loaded = load(hdf5({}, functional({"x": [4, 6, 1]}, calls, ["y"]), keras_version="2.15.0"))
    np.testing.assert_allclose(loaded.predict(X[..., None])[..., 0], (X[:, ::2] + X[:, 1::2]) / 2, atol=1e-6)


def masked(function, release="2.15.0", **settings):
    """The mean over the steps that the Lambda leaves unmasked."""
    entry = layer("Lambda", "code", function=function, **{"function_type": "lambda"} | settings)
    calls = [
        (layer("Masking", "mask", mask_value=0.0), ["x"]),
        (entry, ["mask"]),
        (layer("GlobalAveragePooling1D", "y"), ["code"]),
    ]
    return hdf5({}, functional({"x": [4, 6]}, calls, ["y"]), keras_version=release, backend="tensorflow")


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        *(
            (text, 2)
            for text in ("x", "tf.cast(x, 'float32')", "K.in_train_phase(-x, x)", "tf.convert_to_tensor(x)")
        ),
        *((text, 4) for text in ("x[:]", "tf.identity(x)", "K.stop_gradient(x)", "x * 1")),
    ],
)
def test_the_mask_stays_where_tensorflow_returns_the_very_input(text, steps):
    padded = X * np.float32([1, 1, 0, 0])[:, None]
    got = load(masked(dumped(text))).predict(padded)
    np.testing.assert_allclose(got, padded.sum(1) / steps, rtol=1e-6, atol=1e-6)


def test_values_that_only_the_evaluator_holds():
    check(model(dumped("tf.nn.top_k(x, 2).values")), np.sort(X)[..., :-3:-1])
    check(model(dumped("def f(x):\n    a, b = tf.nn.top_k(x)\n    return a")), X.max(-1, keepdims=True))
    check(model(dumped("tf.cast(x > 0, float) * np.ones(6, dtype=int)")), np.float32(X > 0))
    check(model(dumped("layers.Concatenate(1)([x, layers.add([x, x])])")), np.concatenate([X, 2 * X], 1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tf.map_fn(lambda row: row - tf.reduce_max(row), x)", lambda x: x - x.max((1, 2), keepdims=True)),
        ("tf.cond(tf.reduce_sum(x) > 0, lambda: x, lambda: -x)", lambda x: x * np.sign(x.sum())),
        ("tf.while_loop(lambda i, y: i < 3, lambda i, y: (i + 1, y + x), [0, x])[1]", lambda x: 4 * x),
        ("K.rnn(lambda a, s: (a + s[0], [a + s[0]]), x, [x[:, 0] * 0])[1]", lambda x: x.cumsum(1)),
    ],
)
def test_loops_and_branches_compile_for_any_batch(text, expected):
    loaded = kernlet.load(model(dumped(text)), backend="cpu")
    for x in X, X[:1], -X[:2]:
        np.testing.assert_allclose(loaded.predict(x), expected(x), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "x + K.random_normal((K.shape(x)[0], 4, 6))",
        "tf.random.normal(x.shape) + x",
        "tf.map_fn(lambda row: row + tf.random.normal((4, 6)), x)",
        "x + keras.random.normal(ops.shape(x)) - keras.random.normal(ops.shape(x))",
    ],
)
def test_each_call_and_sample_draws_anew(text):
    loaded = kernlet.load(model(dumped(text)), backend="cpu")
    samples = np.concatenate([loaded.predict(np.zeros_like(X[:count])) for count in (3, 3, 2)])
    assert len({sample.tobytes() for sample in samples}) == 8


def test_a_seed_fixes_the_sequence_of_draws():
    data = model(dumped("x + K.random_normal(K.shape(x), seed=1)"))
    one, other = ([loaded.predict(X) for _ in range(2)] for loaded in (load(data), load(data)))
    assert np.array_equal(one, other) and not np.array_equal(*one)


def test_the_default_data_format_is_known_only_where_no_layer_puts_it_in_doubt():
    function = dumped("x if K.image_data_format() == 'channels_last' else -x")
    check(model(function), X)
    first = layer("GlobalMaxPooling1D", "first", data_format="channels_first")
    calls = [(first, ["x"]), (layer("Lambda", "y", function=function, function_type="lambda"), ["first"])]
    for data in (
        model(function, "1.2.2"),
        hdf5({}, functional({"x": [4, 6]}, calls, ["y"]), keras_version="2.15.0"),
    ):
        with pytest.raises(UnsupportedError, match="whether channels came first"):
            load(data)


def test_a_refused_lambda_can_be_described_cut_off_and_supplied():
    data = model(dumped("x - MEAN"))
    assert read(data).root.layers[-1].formula == "x -> x - MEAN"
    check(data, X, outputs="before")
    check(data, X - 1, custom={"code": lambda x: x - 1})
    check(model(dumped("x * 2")), X - 1, custom={"Lambda": lambda x: x - 1})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(x - 1) / (2 - -x) ** 2", "(x - 1) / (2 - -x) ** 2"),
        ("K.sum(x[:, 1:, ..., ::2], axis=-1)", "K.sum(x[:, 1:, ..., ::2], axis=-1)"),
        ("tf.stack([x * a for a in range(1, 3)])", "tf.stack([x * 1, x * 2])"),
        ("x[0] if len(x.shape) > 2 else -x", "x[0] if len(x.shape) > 2 else -x"),
        ("def f(x, gain=3):\n    a, b = x\n    return gain * (a - b)", "3 * (x[0] - x[1])"),
        ("[K.abs(a) for a in x]", "code that uses K.abs"),
    ],
)
def test_formulas(text, expected):
    assert read(model(dumped(text))).root.layers[-1].formula == f"x -> {expected}"


def test_a_summary_spells_out_control_characters(capsys):
    code, *values = dumped("def f(abcd): return -abcd")
    changed = base64.b64encode(base64.b64decode(code).replace(b"abcd", b"\x1b[2J")).decode()
    shown = f"{load(model([changed, *values])).summary()}{capsys.readouterr().out}"
    assert "\\x1b[2J -> -\\x1b[2J" in shown and "\x1b" not in shown


def test_it_compiles_for_any_batch_and_pickles():
    function = dumped("K.reshape(x, (x.shape[0] or -1, x.shape[1] * x.shape[2])) * 2")
    loaded = pickle.loads(pickle.dumps(kernlet.load(model(function))))
    for count in 1, 3:
        assert (loaded.predict(X[:count]) == X[:count].reshape(count, 24) * 2).all()
