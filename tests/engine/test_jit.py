"""`jit`, and models on tensors."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from tests.samples import KERAS_OUTPUTS, PIXELS
from tests.tiny_models import DIGITS, tiny


class Pair(NamedTuple):
    low: kl.Tensor
    high: kl.Tensor


def test_it_traces_once_for_each_shape_dtype_and_setting(anywhere):
    traces = []

    @kl.jit
    def scaled(x, factor, negate=False):
        traces.append((x.shape, x.dtype.name, negate))
        return -x * factor if negate else x * factor

    results = [scaled(kl.ones(2), 2.0), scaled(np.float32([1, 2]), 3.0), scaled(kl.ones(1), 2.0)]
    results += [scaled(kl.asarray([1, 2]), 0.5), scaled(kl.ones(2), 2.0, True), scaled(kl.ones(2), 4.0)]
    assert [x.tolist() for x in results] == [[2, 2], [3, 6], [2], [0.5, 1], [-2, -2], [4, 4]]
    assert traces == [
        ((2,), "float32", False),
        ((1,), "float32", False),
        ((2,), "int32", False),
        ((2,), "float32", True),
    ]


def test_nested_arguments_and_results(anywhere):
    @kl.jit
    def step(layers, *, x):
        for layer in layers:
            x = x @ layer["weights"] + layer["bias"]
        return {"range": Pair(kl.min(x), kl.max(x)), "all": [x, "label"]}

    layers = [{"weights": 2 * kl.eye(2), "bias": kl.asarray([1.0, -1.0])}] * 2
    result = step(layers, x=kl.ones((1, 2)))
    assert (result["range"].low.item(), result["range"].high.item()) == (1, 7)
    assert (result["all"][0].tolist(), result["all"][1]) == ([[7, 1]], "label")


def test_a_chain_is_one_kernel(capsys, monkeypatch):
    monkeypatch.setenv("KERNLET_DEBUG", "2")
    inner = kl.jit(lambda x: kl.exp(x) * 2)
    x = np.linspace(-1, 1, 50, dtype="float32")
    assert_allclose(kl.jit(lambda x: kl.tanh(inner(x) + x) - 1)(x), np.tanh(2 * np.exp(x) + x) - 1, atol=1e-6)
    assert "exp+multiply+add+tanh+subtract" in capsys.readouterr().err


@pytest.mark.parametrize(
    "function", [lambda x: x if x[0] > 0 else -x, lambda x: x[x > 0], lambda x: float(x[0])]
)
def test_branching_on_a_traced_value_explains_itself(function):
    with pytest.raises(kl.UnsupportedError, match=r"value of a traced tensor.*`where`"):
        kl.jit(function)(kl.ones(2))


def test_a_tensor_from_outside_is_seen_as_it_is_now(anywhere):
    offset = kl.ones(2)
    shifted = kl.jit(lambda x: x + offset)
    assert shifted(kl.zeros(2)).tolist() == [1, 1]
    offset[0] = 5
    assert shifted(kl.zeros(2)).tolist() == [5, 1]
    offset.dispose()
    with pytest.raises(kl.InputError, match="disposed"):
        shifted(kl.zeros(2))


def test_assigning_into_an_argument_reaches_the_caller_as_in_eager_code(anywhere):
    def bump(x):
        x[0] += 1

    x = kl.zeros(2)
    for function in bump, kl.jit(bump):
        function(x)
    assert x.tolist() == [2, 0]


def test_a_name_that_is_bound_anew_is_seen():
    class Layer:
        weight, rate = None, 1.0

        @kl.jit
        def scale(self, x):
            return x * self.weight * self.rate + offset

    layer, offset, x, earlier = Layer(), kl.zeros(1), kl.ones(1), []
    layer.weight = kl.ones(1)
    results = [layer.scale(x)]
    earlier += layer.weight, offset
    layer.weight = layer.weight + 1
    results.append(layer.scale(x))
    layer.rate = 3.0
    results.append(layer.scale(x))
    offset = offset + 1
    assert [result.item() for result in (*results, layer.scale(x))] == [1, 2, 6, 7]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"axis": (0,)}, {"axis": (1,)}, np.int32([3, 7])),
        ({"axis": np.int64(0)}, {"axis": np.int64(1)}, np.int32([3, 7])),
        ({"finish": kl.abs}, {"finish": kl.negative}, np.int32([-4, -6])),
        ({"low": None, "high": 5}, {"low": 5, "high": None}, np.int32([5, 6])),
        ({"factor": 1}, {"factor": 1.0}, np.float32([4, 6])),
        ({"dtype": kl.int32}, {"dtype": kl.float32}, np.float32([4, 6])),
    ],
)
def test_an_attribute_that_changes_is_seen(before, after, expected):
    class Layer:
        axis, low, high, factor, dtype, finish = 0, None, None, 1, None, staticmethod(kl.positive)

        @kl.jit
        def total(self, x):
            sums = kl.sum(x, self.axis, dtype=self.dtype)
            return self.finish(kl.clip(sums, self.low, self.high) * self.factor)

    layer, x = Layer(), np.int32([[1, 2], [3, 4]])
    vars(layer).update(before)
    layer.total(x)
    vars(layer).update(after)
    assert_array_equal(np.asarray(layer.total(x)), expected, strict=True)


def test_a_global_that_an_inner_function_reads_is_watched():
    names = {"weight": (first := kl.ones(1))}
    scale = kl.jit(eval("lambda x: (lambda: x * weight)()", names))
    assert scale(first).item() == 1
    names["weight"] = first + 1
    assert scale(first).item() == 2


def test_an_array_is_taken_as_it_is_when_it_is_used(anywhere):
    scratch = np.zeros(1, "float32")

    @kl.jit
    def add_up(x):
        for number in 1, 2, 4:
            scratch[:] = number
            x = x + scratch
        return x

    assert add_up(kl.zeros(1)).item() == 7
    scratch[:] = 100
    assert add_up(kl.zeros(1)).item() == 7


def test_a_tensor_from_outside_that_is_returned_is_a_copy_of_it_as_it_is_now():
    outside = kl.asarray(array := np.ones(3, np.float32))
    both = kl.jit(lambda x: (x + 1, outside))
    _, first = both(array)
    array[:] = 5
    assert (first.tolist(), both(array)[1].tolist()) == ([1, 1, 1], [5, 5, 5])


def test_an_attribute_may_be_a_record():
    class Holder:
        def double(self, x):
            return 2 * x

    (holder := Holder()).record = np.zeros(1, "i4,f4")[0]
    assert kl.jit(holder.double)(np.ones(2, np.float32)).tolist() == [2, 2]


def test_floats_are_as_wide_as_the_arguments():
    add = kl.jit(lambda x, rates: x + rates["a"] + rates["b"][0])
    rates = {"a": 0.1, "b": [0.1]}
    for dtype in np.float32, np.float64, np.float32:
        x = np.zeros(1, dtype)
        assert_array_equal(np.asarray(add(x, rates)), x + 0.1 + 0.1, strict=True)


def test_changes_to_arguments_are_never_lost():
    def bump(a, b):
        a += 1
        return b * 1

    x, jitted = kl.zeros(1), kl.jit(bump)
    assert (jitted(x, kl.zeros(1)).item(), jitted(x, x).item()) == (0, 2)
    for call in lambda: jitted(np.zeros(1), x), lambda: kl.jit(lambda p: p.update(w=p["w"] + 1))({"w": x}):
        with pytest.raises(kl.InputError, match="cannot change"):
            call()


def test_a_traced_tensor_that_escapes_has_no_value():
    leaked = []
    kl.jit(lambda x: leaked.append(x) or x)(kl.ones(2))
    for use in (lambda: leaked[0] + 1, lambda: kl.jit(lambda x: x + leaked[0])(kl.ones(2))):
        with pytest.raises(kl.InputError, match="left over"):
            use()


def test_a_model_on_tensors_and_inside_jit(anywhere):
    model = kl.load(DIGITS / "digits.keras")
    pixels, expected = kl.asarray(PIXELS[:4]), KERAS_OUTPUTS[:4]
    assert model.backend == model(pixels).device == kl.get_backend()
    assert_allclose(model(pixels), expected, rtol=2e-4)
    assert_array_equal(kl.jit(lambda x: kl.argmax(model(x / 2 * 2), axis=1))(pixels), expected.argmax(1))


def test_named_outputs_come_through_jit():
    model = kl.load(tiny("pair"))
    outputs = kl.jit(model)({"left": kl.ones((1, 3)), "right": kl.full((1, 3), 3.0)})
    assert (outputs["total"].tolist(), outputs["product"].tolist()) == ([[4] * 3], [[3] * 3])


def test_a_stateful_model_on_tensors():
    model, steps = kl.load(tiny("running_total")), kl.ones((2, 3, 1))
    assert [model(steps).tolist(), model.predict(steps).tolist()] == [[[3], [3]], [[6], [6]]]
    with pytest.raises(kl.InputError, match="stateful"):
        kl.jit(model)(steps)


def test_a_custom_function_may_use_the_whole_namespace():
    def mine(x):
        x[:, 0] = 0
        x += np.arange(3.0)
        return kl.flip(x, axis=1) * kl.asarray([1, 1, 1]) + np.zeros(3)

    result = kl.load(tiny("lambda_then_double"), custom={"mine": mine}).predict([[5, 5, 5]])
    assert_array_equal(result, np.float32([[14, 12, 0]]), strict=True)
