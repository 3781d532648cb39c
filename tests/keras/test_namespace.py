"""Keras's and TensorFlow's functions, by their own names, against recordings of the real ones."""

import ast
import operator
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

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
        given |= {"float": float, "int": int}

        def operate(node, *operands):
            name = OPERATORS.get(type(node).__name__, type(node).__name__.lower())
            if any(isinstance(x, kl.Tensor | np.ndarray) for x in operands):
                return space.operate(name, *operands)
            return getattr(operator, name)(*operands)

        def value(node, given=given):
            of = partial(value, given=given)
            match node:
                case ast.Lambda(ast.arguments(args=parameters), body):
                    names = [x.arg for x in parameters]
                    return lambda *values: value(body, given | dict(zip(names, values, strict=True)))
                case ast.Name(name):
                    return given[name] if name in given else space.module(MODULES.get(name, name))
                case ast.Attribute(owner, name):
                    return space.attribute(of(owner), name)
                case ast.Call(function, arguments, keywords):
                    return of(function)(*map(of, arguments), **{x.arg: of(x.value) for x in keywords})
                case ast.Subscript(owner, key):
                    owner, key = of(owner), of(key)
                    return owner[key] if isinstance(owner, list | tuple) else space.subscript(owner, key)
                case ast.Slice(start, stop, step):
                    return slice(*(x and of(x) for x in (start, stop, step)))
                case ast.Tuple(items) | ast.List(items):
                    return (tuple if isinstance(node, ast.Tuple) else list)(map(of, items))
                case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                    return operate(sign, of(left), of(right))
                case ast.UnaryOp(sign, operand):
                    return operate(sign, of(operand))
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
        ("K.function([], [])", "'keras.backend.function' is not"),
        ("keras.random.normal((2,), seed=1)", "the same values at each call"),
        ("x.sum()", "'sum' of a tensor"),
        ("np.eye(10**5)", "more than 4,194,304 elements"),
        ("np.finfo('float32').dtype", "not implemented"),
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


@pytest.mark.parametrize(
    "method",
    [
        *("sum(axis=1)", "mean(-1, keepdims=True)", "max(1)", "min()", "std(1)", "var(0)", "prod(2)"),
        *("argmax(-1)", "clip(0, 0.5)", "cumsum(1)", "dot(w)", "repeat(2, 1)", "swapaxes(1, 2)", "T"),
        *("astype('int32')", "flatten()", "reshape((2, -1))", "transpose(0, 2, 1)", "transpose((1, 0, 2))"),
    ],
)
def test_theanos_methods_are_numpys(method):
    assert_allclose(evaluate(f"x.{method}", "1.2.2")[0], eval(f"x.{method}", dict(ARRAYS)), 1e-5, 2e-6)


def test_theanos_own_methods():
    x = ARRAYS["x"]
    assert_array_equal(evaluate("x.dimshuffle(0, 'x', 2, 1)", "1.2.2")[0], x.transpose(0, 2, 1)[:, None])
    assert_array_equal(evaluate("x[:, :1].dimshuffle((2, 0))", "1.2.2")[0], x[:, 0].T)
    assert_array_equal(evaluate("x.flatten(2)", "1.2.2")[0], x.reshape(2, 12))


@pytest.mark.parametrize(
    ("expression", "release", "mean", "deviation"),
    [
        ("K.random_normal((200, 200), 1, 2)", "2.2.4", 1, 2),
        ("tf.random_normal([200, 200], stddev=3)", "2.2.4", 0, 3),
        ("tf.random.normal(tf.constant([200, 200]), seed=0)", "2.15.0", 0, 1),
        ("keras.random.normal(shape=(200, 200), mean=-1)", "3.16.0", -1, 1),
        ("tf.random.truncated_normal((200, 200))", "2.15.0", 0, 0.8796),  # cut at two deviations
        ("K.random_uniform((200, 200), -1, 3)", "2.15.0", 1, 4 / 12**0.5),
        ("tf.random.uniform((200, 200), 0, 2, tf.int32)", "2.15.0", 0.5, 0.5),
        ("K.random_bernoulli((200, 200), 0.2)", "2.15.0", 0.2, 0.4),
        ("K.dropout(K.ones((200, 200)), 0.2)", "2.15.0", 1, 0.5),
        ("keras.random.dropout(ops.ones((200, 200)), 0.2)", "3.16.0", 1, 0.5),
        ("tf.nn.dropout(K.ones((200, 200)), 0.2)", "2.15.0", 1, 0.5),
        ("tf.nn.dropout(K.ones((200, 200)), 0.2)", "2.2.4", 1, 2),  # the share to keep
    ],
)
def test_draws(expression, release, mean, deviation):
    """Of 40,000, so that the bound is six standard errors or more."""
    (drawn,) = evaluate(expression, release)
    assert drawn.shape == (200, 200)
    assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=0.03 * deviation)


def test_dropout_shares_draws_along_its_noise_shape():
    (kept,) = evaluate("K.dropout(K.ones((200, 9)), 0.5, (None, 1))", "2.15.0")
    assert (kept == kept[:, :1]).all() and set(kept.flat) == {0, 2}


@pytest.mark.parametrize(
    ("expression", "release", "message"),
    [
        ("tf.nn.dropout(x, 0.2)", "2.3.1", "ran on both 1 and 2"),
        ("K.spatial_2d_padding(image)", "1.2.2", "whether channels came first"),
        ("K.resize_images(image, 2, 2, 'channels_last', 'bilinear')", "2.3.1", "only interpolation"),
        ("K.rnn(lambda a, s: (a, s), x, [], mask=ids)", "2.2.4", "a mask is not implemented"),
    ],
)
def test_what_an_old_release_leaves_open_is_refused(expression, release, message):
    with pytest.raises(kl.UnsupportedError, match=message):
        evaluate(expression, release)


def test_every_function_is_found_by_its_name():
    space = Namespace(KerasVersion.parse("2.15.0"))
    for name in FUNCTIONS:
        module, _, member = name.rpartition(".")
        assert isinstance(space.attribute(space.module(module), member), Function)
