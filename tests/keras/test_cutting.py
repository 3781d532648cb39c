"""`inputs=` starts a model at an inner layer, and a cut model asks only for the inputs that it reads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernlet as kl
from tests.cli.conftest import kernlet  # noqa: F401
from tests.keras.files import recorded, recorded_arrays
from tests.tfjs.writing import node, placeholder, write_model
from tests.tiny_models import DIGITS, tiny


@pytest.mark.parametrize("version", "23")
@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("start", ["x", "hidden", "lstm", "left/first"])
def test_from_any_layer_it_gives_what_keras_gave(version, suffix, start):
    expected = recorded_arrays(version, "custom_cut")
    model = kl.load(recorded(version, f"custom_cut{suffix}"), inputs=start, outputs="left_second")
    assert model.inputs == ((start, (None, 4, 3), np.float32),)
    assert_allclose(model.predict(expected[start]), expected["left_second"], atol=1e-6)


def test_other_outputs_of_that_layer_still_need_its_input():
    expected = recorded_arrays("3", "custom_cut")
    model = kl.load(recorded("3", "custom_cut.keras"), inputs="lstm", outputs=["left/first", "lstm:2"])
    assert [spec.name for spec in model.inputs] == ["lstm", "x"]
    first, cell = model.predict({"lstm": expected["lstm"], "x": expected["x"]})
    assert_allclose(first, expected["left/first"], atol=1e-6)
    assert_allclose(cell, expected["lstm:2"], atol=1e-6)


def test_what_comes_before_need_not_run():
    model = kl.load(tiny("lambda_then_double"), inputs="mine")
    assert_array_equal(model.predict([[1, 2, 3]]), [[2, 4, 6]])


def test_inputs_that_are_not_read_are_not_asked_for():
    first, second = (spec.name for spec in kl.load(tiny("pair")).inputs)
    assert [spec.name for spec in kl.load(tiny("pair"), outputs=second).inputs] == [second]
    assert [spec.name for spec in kl.load(tiny("pair"), inputs=second).inputs] == [second, first]
    with pytest.raises(kl.InputError, match="do not depend on 'total'"):
        kl.load(tiny("pair"), inputs="total", outputs="product")
    with pytest.raises(kl.InputError, match="no layer 'totl'"):
        kl.load(tiny("pair"), inputs="totl")
    with pytest.raises(kl.InputError, match="inputs must be a name"):
        kl.load(tiny("pair"), inputs=[])


def test_a_graph(tmp_path):
    nodes = [placeholder("a", [None, 2]), placeholder("b", [None, 2]), node("negated", "Neg", ["a"])]
    nodes += [node("odd", "Unheard", ["b"]), node("sum", "AddV2", ["negated", "odd"])]
    path = write_model(tmp_path, {"node": nodes}, {})
    assert kl.load(path, outputs="negated").predict([[1, 2]]).tolist() == [[-1, -2]]
    model = kl.load(path, inputs="odd")
    assert [spec[:2] for spec in model.inputs] == [("odd", None), ("a", (None, 2))]
    assert model.predict([[[10, 20]], [[1, 2]]]).tolist() == [[9, 18]]
    assert kl.load(path, inputs=["negated", "odd"]).inputs[0] == ("negated", (None, 2), np.float32)
    with pytest.raises(kl.InputError, match="do not depend on 'a'"):
        kl.load(path, inputs=["negated", "a"])


def test_the_two_halves_make_the_whole_on_the_command_line(kernlet):  # noqa: F811
    held_out, model = np.load(DIGITS / "held_out.npz"), DIGITS / "digits.keras"
    np.save("pixels.npy", held_out["pixels"])
    kernlet("run", model, "pixels.npy", "--outputs", "rescaling", "-o", "scaled.npy")
    kernlet("run", model, "scaled.npy", "--inputs", "rescaling", "-o", "scores.npy")
    assert_allclose(np.load("scores.npy"), held_out["outputs"], 2e-4)
