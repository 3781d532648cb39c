"""The names that a Lambda takes from the user's source, or from `custom_objects`."""

import pickle

import numpy as np
import pytest

import kernlet
from kernlet import InputError, UnsupportedError, keras
from kernlet.formats.keras.source.supplying import custom_of
from tests.keras.files import load
from tests.lambdas.test_layer import X, check, dumped, masked, model

SOURCE = """
import os
from math import sqrt
from os import getcwd
from types import SimpleNamespace

import numpy
import tensorflow as tf
from keras import backend as KB
from keras.backend import sum
from keras.layers import Add, concatenate

MEAN = numpy.arange(6, dtype="float32")
SIZES = {"keep": [1, 3]}
K = 2
AXIS = None
OPTIONS = SimpleNamespace(gain=2)
halve = lambda x: x / 2

def centre(x, axis=-1):
    return x - tf.reduce_mean(x, axis, keepdims=True), x.shape.as_list()

def double(x):
    return x * 2

def count_steps(x, mask=None):
    return x * 0 + tf.reduce_sum(tf.cast(mask, "float32"), 1)[:, None, None]

def by_rows(x):
    return tf.map_fn(lambda row: row * row.shape.as_list()[1], x)

def leak(x):
    return [os]

def broken(x):
    raise KeyError("mine")
"""


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "layers.py").write_text(SOURCE, encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x - MEAN", X - np.arange(6, dtype="float32")),
        ("x[:, SIZES['keep'][0] : SIZES['keep'].pop()]", X[:, 1:3]),
        ("x * K + tf.reduce_max(x, AXIS)", X * 2 + X.max()),
        ("sum(KB.abs(x), 1) / sqrt(4) * numpy.float32(3)", np.abs(X).sum(1) * 1.5),
        ("concatenate([x, halve(x)], axis=1)", np.concatenate([X, X / 2], 1)),
        ("centre(x, axis=1)[0] * centre(x)[1][2]", (X - X.mean(1, keepdims=True)) * 6),
        ("Add()([x, x])", X * 2),
        ("tf.map_fn(double, x)", X * 2),
    ],
)
def test_globals_come_from_the_source(source, text, expected):
    check(model(dumped(text)), expected, custom=source)


def test_it_pickles(source):
    loaded = pickle.loads(pickle.dumps(kernlet.load(model(dumped("double(x) * K")), custom=source)))
    assert (loaded.predict(X) == X * 4).all()


def test_globals_come_from_custom_objects():
    given = {"MEAN": 3.0, "helper": lambda x: keras.ops.abs(x), "B": keras.backend, "numbers": np}
    check(
        model(dumped("B.square(helper(x) - MEAN * numbers.ones(6))")),
        (np.abs(X) - 3) ** 2,
        custom=custom_of(given),
    )


def test_functions_that_were_saved_by_name(source):
    saved = {"module": "builtins", "class_name": "function", "config": "double"}
    check(model(saved), X * 2, custom=source)
    check(model(dumped("def f(x, g): return g(x)"), arguments={"g": saved}), X * 2, custom=source)
    inner = "def make(g):\n    return lambda x: g(x) + 1\nf = make(None)"
    check(model(dumped(inner, ["double"])), X * 2 + 1, custom=source)


def test_a_named_function_gets_the_mask(source):
    loaded = load(masked("count_steps", function_type="function"), custom=source)
    assert (loaded.predict(X * np.float32([1, 1, 1, 0])[:, None]) == 3).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x - MEAN - OTHER", "it reads the global OTHER, which the file does not hold"),
        ("x * OPTIONS.gain", "reads OPTIONS, which holds a SimpleNamespace"),
        ("os.getcwd()", "reads os, which holds a module"),
        ("getcwd()", "reads getcwd, which holds a builtin"),
        ("leak(x)[0].getcwd()", "the result of leak, which holds a module"),
        ("double.call", "attribute 'call'"),
        ("double.__globals__", "attribute '__globals__'"),
        ("MEAN.tofile", "attribute 'tofile'"),
        ("__builtins__", "global __builtins__"),
    ],
)
def test_nothing_else_is_reached(source, text, message):
    with pytest.raises(UnsupportedError, match=message):
        load(model(dumped(text)), custom=source)


def test_a_fault_in_a_function_is_blamed_on_it(source):
    with pytest.raises(InputError, match="your function for 'broken' raised KeyError"):
        load(model(dumped("broken(x)")), custom=source)


def test_the_body_of_a_loop_gets_tensorflows_tensors(source):
    check(model(dumped("by_rows(x)")), X * 6, custom=source)
