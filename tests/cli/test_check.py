"""`kernlet check`."""

import json

import numpy as np
import pytest

import kernlet as kl
from kernlet.model.comparing import difference
from tests.tfjs.writing import node, placeholder, write_model
from tests.tiny_models import DIGITS, tiny

MODEL = DIGITS / "digits.keras"


@pytest.fixture
def spoil():
    """Makes one op wrong on `cpu`."""
    ops = []

    def register(op, change):
        ops.append(op)
        kl.register_kernel(op, "cpu", lambda *given, **named: change(getattr(kl.nn, op)(*given, **named)))

    yield register
    for op in ops:
        kl.unregister_kernel(op, "cpu")


def test_every_backend_has_a_line(kernlet):
    rows = {line.split()[0]: line.split()[1] for line in kernlet("check", MODEL).out.splitlines()}
    assert list(rows) == kl.list_backends()[:-1]
    assert rows["cpu"] == rows["wasm"] == "agrees"
    assert set(rows.values()) <= {"agrees", "unavailable"}


@pytest.mark.parametrize(
    ("op", "kind"), [("conv2d", "Conv2D"), ("max_pool2d", "MaxPooling2D"), ("softmax", "Dense")]
)
def test_the_first_layer_that_differs_is_named(kernlet, spoil, op, kind):
    layers = [
        x["name"] for x in json.loads(kernlet("info", MODEL, "--json").out)["layers"] if x["type"] == kind
    ]
    spoil(op, lambda y: y * 1.1)
    arguments = "check", MODEL, DIGITS / "digit.png", "--backend", "cpu", "--backend", "wasm"
    cpu, wasm = json.loads(kernlet(*arguments, "--json", status=1).out)["backends"]
    assert (cpu["status"], cpu["layer"]) == ("differs", layers[-1 if op == "softmax" else 0])
    assert (wasm["status"], wasm["layer"]) == ("agrees", None)
    assert f"first at layer {cpu['layer']!r}" in kernlet(*arguments, status=1).out


def test_a_nan_differs(kernlet, spoil):
    spoil("conv2d", lambda y: y * np.nan)
    assert "NaN or infinity" in kernlet("check", MODEL, "--backend", "cpu", status=1).out


@pytest.mark.parametrize("name", ["stateful_lstm", "pair", "squares"])
def test_models_with_state_several_inputs_or_ids(kernlet, name):
    assert "agrees" in kernlet("check", tiny(name), "--backend", "cpu", "--size", 3).out


def test_random_numbers_are_no_difference(kernlet, tmp_path):
    code = """import kernlet as kl
custom = {"Lambda": lambda x: x + kl.nn.multinomial(x, 1)}"""
    (tmp_path / "noise.py").write_text(code)
    out = kernlet("check", tiny("lambda_then_double"), "--custom", "noise.py", "--backend", "cpu").out
    assert "draws random numbers" in out


def test_steps_that_depend_on_the_data_are_not_called_random(kernlet, tmp_path):
    nodes = [placeholder("x", [6]), node("exp", "Exp", ["x"]), node("unique", "Unique", ["exp"])]
    path = write_model(tmp_path, {"node": [*nodes, node("y", "Neg", ["unique"])]}, {"unused": 0.0})
    report = json.loads(kernlet("check", path, "--backend", "cpu", "--json").out)
    assert report["backends"][0]["status"] == "agrees"
    assert report["ends_before"] == {"layer": "unique", "reason": "starts host steps that depend on the data"}


def test_a_backend_that_was_asked_for_must_start(kernlet):
    assert "no backend 'abacus'" in kernlet("check", MODEL, "--backend", "abacus", status=1).err


def test_a_confident_softmax_does_not_hide_an_error():
    assert difference(np.float32([[1, 1e-9]]), np.float32([[1, 1e-10]])) == pytest.approx(0.1)
    assert difference(np.float32([[4, np.nan, 1]]), np.float32([[4, np.nan, 0]])) == 0.25
