"""Keras's and TensorFlow's functions, by their own names, against recordings of the real ones."""

import ast
import operator

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kernlet as kl
from kernlet.formats.keras.namespace import Function, Namespace
from kernlet.formats.keras.namespace.members import FUNCTIONS
from kernlet.formats.keras.versions import KerasVersion
from tests.keras.expressions import ARRAYS, recorded, written

RECORDED = recorded()
MODULES = {"tf": "tensorflow", "K": "keras.backend", "ops": "keras.ops", "np": "numpy"}
OPERATORS = {"Mult": "mul", "Div": "truediv", "MatMult": "matmul", "BitAnd": "and_", "BitOr": "or_"}
OPERATORS |= {"USub": "neg", "NotEq": "ne", "LtE": "le"}


def evaluate(expression, release="3.16.0"):
    space = Namespace(KerasVersion.parse(release, "tensorflow"))

    def run(*tensors):
        given = dict(zip(ARRAYS, tensors, strict=True)) | {"abs": lambda x: space.operate("abs", x)}

        def operate(node, *operands):
            name = OPERATORS.get(type(node).__name__, type(node).__name__.lower())
            if any(isinstance(x, kl.Tensor | np.ndarray) for x in operands):
                return space.operate(name, *operands)
            return getattr(operator, name)(*operands)

        def value(node):
            match node:
                case ast.Name(name):
                    return given[name] if name in given else space.module(MODULES.get(name, name))
                case ast.Attribute(owner, name):
                    return space.attribute(value(owner), name)
                case ast.Call(function, arguments, keywords):
                    return value(function)(
                        *map(value, arguments), **{x.arg: value(x.value) for x in keywords}
                    )
                case ast.Subscript(owner, key):
                    owner, key = value(owner), value(key)
                    return owner[key] if isinstance(owner, list | tuple) else space.subscript(owner, key)
                case ast.Slice(start, stop, step):
                    return slice(*(x and value(x) for x in (start, stop, step)))
                case ast.Tuple(items) | ast.List(items):
                    return (tuple if isinstance(node, ast.Tuple) else list)(map(value, items))
                case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                    return operate(sign, value(left), value(right))
                case ast.UnaryOp(sign, operand):
                    return operate(sign, value(operand))
            return node.value

        return value(ast.parse(expression, mode="eval").body)

    result = kl.jit(run)(*(kl.asarray(x, device="reference") for x in ARRAYS.values()))
    return [np.asarray(x) for x in (result if isinstance(result, list | tuple) else [result])]


@pytest.fixture(autouse=True)
def on_reference():
    before = kl.get_backend()
    kl.set_backend("reference")
    yield
    kl.set_backend(before)


def test_the_recording_is_current():
    assert set(written()) <= RECORDED.keys()


@pytest.mark.parametrize("expression", RECORDED)
def test_it_gives_what_the_library_gave(expression):
    results = evaluate(expression, "2.15.0" if "K." in expression else "3.16.0")
    for got, want in zip(results, RECORDED[expression], strict=True):
        assert (got.shape, got.dtype.kind) == (want.shape, want.dtype.kind)
        assert_allclose(got, want, 1e-5, 2e-6)


@pytest.mark.parametrize("call", ["image.resize(image, (3, 6))", "where(ids[:, 0] > 1, w[:2], -w[:2])"])
def test_what_changed_in_tensorflow_2_follows_the_file(call):
    old, new = evaluate(f"tf.compat.v1.{call}"), evaluate(f"tf.{call}")
    assert not np.allclose(old, new)
    assert_allclose(evaluate(f"tf.{call}", "2.2.4"), old)
    assert_allclose(evaluate(f"tf.{call}", "2.4.0"), new)
    for release in "2.2.4-tf", "2.3.1":
        with pytest.raises(kl.UnsupportedError, match="ran on both 1 and 2"):
            evaluate(f"tf.{call}", release)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("tf.io.read_file('x')", "'tensorflow.io' is not implemented"),
        ("np.load('x')", "'numpy.load' is not implemented"),
        ("K.random_normal((2,))", "'keras.backend.random_normal' is not"),
        ("x.__class__", "'__class__' of a tensor"),
        ("np.ones(2).tofile", "'tofile' of a ndarray"),
        ("K.sum.call", "'call' of a Function"),
        ("np.zeros((10**6, 10**6))", "more than 4,194,304 elements"),
        ("np.arange(10**12)", "more than 4,194,304 elements"),
        ("np.ones((4000, 1)) * np.ones(4000)", "more than 4,194,304 elements"),
        ("np.array(['a'])", "not made of numbers"),
        ("np.sqrt(np.ones(2), np.ones(2))", "numpy.sqrt cannot take these arguments"),
        ("tf.reduce_sum(x, axes=1)", "tensorflow.reduce_sum cannot take these arguments"),
        ("ops.one_hot(ids, 4, sparse=True)", "sparse=True is not implemented"),
    ],
)
def test_the_rest_is_refused_by_name(expression, message):
    with pytest.raises(kl.UnsupportedError, match=message):
        evaluate(expression)


def test_every_function_is_found_by_its_name():
    space = Namespace(KerasVersion.parse("2.15.0"))
    for name in FUNCTIONS:
        module, _, member = name.rpartition(".")
        assert isinstance(space.attribute(space.module(module), member), Function)
