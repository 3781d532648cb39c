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
