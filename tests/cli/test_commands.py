"""The `kernlet` command, as a user types it."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import kernlet as kl
from tests.tiny_models import DIGITS, edited, tiny

MODEL, PICTURE = DIGITS / "digits.keras", DIGITS / "digit.png"
with np.load(DIGITS / "held_out.npz") as recording:
    PIXELS, KERAS_OUTPUTS = recording["pixels"][:3], recording["outputs"][:3]


def with_labels(model, labels):
    Path("labels.txt").write_text(labels, encoding="utf-8")
    return shutil.copy(model, "model.keras")


def saved(name, array):
    np.save(name, array)
    return name


def striped_picture():
    """A square of one colour, between black sides that a centre crop removes."""
    picture = Image.new("RGB", (48, 4))
    picture.paste((255, 51, 0), (16, 0, 32, 4))
    picture.save("striped.png")
    return "striped.png"


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_the_example_needs_no_flags():
    command = [sys.executable, "-m", "kernlet", "run", MODEL, PICTURE]
    text = subprocess.check_output(command, text=True)
    assert "Scaling: 0..255 (the model rescales pixels itself)" in text
    assert re.search(r"Output 'digit':\n +\d+\.\d\d%  seven\n", text)


def test_arrays_with_and_without_a_batch_axis(kernlet):
    files = saved("two.npy", PIXELS[:2]), saved("one.npy", PIXELS[2])
    text = kernlet("run", MODEL, *files, "--top", 2, "-o", "out.npy").out
    assert text.count("Scaling: none") == 2
    assert text.count("%") == 3 * 2
    assert_allclose(np.load("out.npy"), KERAS_OUTPUTS, rtol=2e-4)


def test_json(kernlet):
    (call,) = strict_json(kernlet("run", MODEL, saved("x.npy", PIXELS), "--json").out)
    (output,) = call["outputs"]
    assert_allclose(output["values"], KERAS_OUTPUTS, rtol=2e-4)
    assert [best["index"] for best, *_ in output["top"]] == KERAS_OUTPUTS.argmax(-1).tolist()


def test_json_with_nan_and_infinity(kernlet):
    model = with_labels(tiny("double_in_fours"), "a\nb\nc")
    (call,) = strict_json(kernlet("run", model, saved("x.npy", [np.nan, np.inf, 1]), "--json").out)
    assert call["outputs"][0]["values"] == [[None, None, 2]]


@pytest.mark.parametrize(
    ("options", "scaling", "expected"),
    [(["--scale", "0..1"], "0..1", [1, 0.2, 0]), (["--scale", "-1..1"], "-1..1", [1, -0.6, -1])],
)
def test_scaling_is_applied_and_said(kernlet, options, scaling, expected):
    Image.new("RGB", (10, 6), (255, 51, 0)).save("orange.png")
    text = kernlet("run", tiny("mean_colour"), "orange.png", *options, "-o", "out.npy").out
    assert f"Resize: whole picture, 10x6 to 4x4, bilinear\nScaling: {scaling} (" in text
    assert_allclose(np.load("out.npy"), [expected], rtol=1e-5)


def test_an_array_is_scaled_on_request(kernlet):
    kernlet(
        "run", tiny("mean_colour"), saved("x.npy", np.full((4, 4, 3), 51)), "--scale=0..1", "-o", "out.npy"
    )
    assert_allclose(np.load("out.npy"), [[0.2] * 3], rtol=1e-5)


def test_teachable_machine(kernlet):
    model = with_labels(tiny("teachable"), "0 red\n1 green\n2 blue\n")
    assert "--scale" in kernlet("run", model, striped_picture(), status=1).err  # anyone may nest a model so
    metadata = {"packageName": "@teachablemachine/image", "labels": ["red", "green", "blue"]}
    Path("metadata.json").write_text(json.dumps(metadata))
    text = kernlet("run", model, striped_picture(), "-o", "out.npy").out
    assert (
        "Resize: centre crop, 48x4 to 4x4, pillow-lanczos\nScaling: -1..1 (a Teachable Machine model)" in text
    )
    assert_allclose(np.load("out.npy"), [[1, -0.6, -1]], rtol=1e-5)


def test_only_probabilities_are_percentages(kernlet):
    x = saved("x.npy", [0.125, 0.5, 0.25])
    assert "[[0.25 1.   0.5 ]]" in kernlet("run", tiny("double_in_fours"), x).out
    ranked = kernlet("run", with_labels(tiny("double_in_fours"), "a\nb\nc"), x).out
    assert ranked.split()[-6:] == ["1", "b", "0.5", "c", "0.25", "a"]


@pytest.mark.parametrize(("labels", "middle"), [("a\n\nc\n", None), ("a\n\nb\n\nc\n\n", "b")])
def test_a_blank_label_is_a_class_unless_there_are_enough_names(kernlet, labels, middle):
    np.save("x.npy", [[3, 2, 1]])
    command = "run", with_labels(tiny("double_in_fours"), labels), "x.npy"
    [top] = json.loads(kernlet(*command, "--json").out)[0]["outputs"][0]["top"]
    assert [item["label"] for item in top] == ["a", middle, "c"]
    assert f"4  {middle or 'class 1'}" in kernlet(*command, "-o", "out.csv").out
    assert (
        Path("out.csv").read_text(encoding="utf-8-sig").splitlines()[0].endswith(f"a,{middle or 'class 1'},c")
    )


def test_labels_of_another_count_are_not_used(kernlet):
    result = kernlet("run", with_labels(MODEL, "cat\ndog"), PICTURE)
    assert "2 names, for shape (1, 10)" in result.err
    assert "class 7" in result.out
    assert "cat" not in result.out


def test_names_stay_text(kernlet):
    model = with_labels(tiny("double_in_fours"), "[red]a[/red]\n\x1b[2Jb\nc")
    text = kernlet("run", model, saved("x.npy", [1, 2, 3])).out
    assert "[red]a[/red]" in text
    assert r"\x1b[2Jb" in text
    Path("named.keras").write_bytes(edited(MODEL, '"edges"', r'"[b]\u001b[2J"'))
    assert r"[b]\x1b[2J" in kernlet("info", "named.keras").out


def test_several_inputs_and_outputs(kernlet):
    files = saved("left.npy", [1, 2, 3]), saved("right.npy", [4, 5, 6])
    (call,) = strict_json(kernlet("run", tiny("pair"), *files, "--json").out)
    assert [output["name"] for output in call["outputs"]] == ["total", "product"]
    assert_array_equal([output["values"] for output in call["outputs"]], [[[5, 7, 9]], [[4, 10, 18]]])


@pytest.mark.parametrize(
    ("arguments", "error", "detail"),
    [
        (["run", "absent.keras", PICTURE], "ModelFormatError", "absent.keras"),
        (["run", "cut.keras", PICTURE], "ModelFormatError", ""),
        (["info", "cut.keras"], "ModelFormatError", ""),
        (["bench", "cut.keras"], "ModelFormatError", ""),
        (["run", "strange.keras", PICTURE], "UnsupportedError", "Teleport"),
        (["run", MODEL, PICTURE, "--backend", "abacus"], "BackendUnavailableError", "abacus"),
        (["run", MODEL, "shape.npy"], "InputError", "needs shape (batch, 8, 8, 1), got (2, 5)"),
        (["run", MODEL, "words.npy"], "InputError", "needs an array of real numbers"),
        (["run", MODEL, "words.npy", "--scale", "0..1"], "InputError", "needs an array of real numbers"),
        (["run", MODEL, "pickled.npy"], "InputError", "pickled.npy"),
        (["run", MODEL, "cut.npy"], "InputError", "cut.npy"),
        (["run", MODEL, "absent.npy"], "InputError", "absent.npy"),
        (["run", MODEL, "absent.png"], "InputError", "absent.png"),
        (["run", MODEL, MODEL], "InputError", "is not a picture"),
        (["run", MODEL, "."], "InputError", "kernlet classify"),
        (["run", MODEL, PICTURE, "-o", "absent/out.npy"], "InputError", "cannot write"),
        (["run", MODEL, PICTURE, "-o", "out.xls"], "InputError", "writes a .npy, .npz, .json, .csv file"),
        (["run", tiny("squares"), PICTURE], "InputError", "not that of a picture"),
        (["run", tiny("pair"), "shape.npy"], "InputError", "one file for each of its inputs"),
        (["bench", tiny("halve_any_size")], "InputError", "--size"),
    ],
)
def test_a_fault_is_one_message(kernlet, arguments, error, detail):
    Path("cut.keras").write_bytes(MODEL.read_bytes()[:30_000])
    Path("strange.keras").write_bytes(edited(MODEL, '"MaxPooling2D"', '"Teleport"'))
    Path("cut.npy").write_bytes(Path(saved("whole.npy", PIXELS)).read_bytes()[:-1])
    saved("shape.npy", np.zeros((2, 5)))
    saved("words.npy", PIXELS.astype(str))
    saved("pickled.npy", PIXELS.astype(object))
    message = kernlet(*arguments, status=1).err
    assert message.startswith(f"{error}: ")
    assert detail in message


def test_a_real_process_fails_without_a_traceback(tmp_path):
    command = [sys.executable, "-m", "kernlet", "run", tmp_path / "absent.h5", PICTURE]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)


def test_info(kernlet):
    assert "DepthwiseConv2D" not in kernlet("info", tiny("teachable")).out
    assert "DepthwiseConv2D" in kernlet("info", tiny("teachable"), "--nested").out
    document = strict_json(kernlet("info", tiny("teachable"), "--json").out)
    assert document["inputs"] == [{"name": "image", "shape": [None, 4, 4, 3], "dtype": "float32"}]
    assert document["parameters"] == 3 + 3 * 3


def test_bench(kernlet):
    assert re.search(r"Median +[\d.]+ ms", kernlet("bench", MODEL, "--seconds", 0, "--profile").out)
    options = "--seconds", 0, "--batch", 2, "--size", 6, "--profile", "--json"
    document = strict_json(kernlet("bench", tiny("halve_any_size"), *options).out)
    assert document["shapes"] == [[2, 6, 6, 3]]
    assert document["seconds"]["median"] > 0
    assert document["steps"]


def test_backends_and_version(kernlet):
    assert [line.split()[0] for line in kernlet("backends").out.splitlines()] == kl.list_backends()
    assert kernlet("--version").out == f"kernlet {kl.__version__}\n"


def test_labels_that_suit_two_outputs_name_neither(kernlet, tmp_path):
    shutil.copy(tiny("pair"), "pair.keras")
    (tmp_path / "labels.txt").write_text("ant\nbee\ncat\n")
    np.savez("x.npz", left=[[1.0, 2, 3]], right=[[3.0, 1, 1]])
    both = kernlet("run", "pair.keras", "x.npz")
    assert "cat" not in both.out and "--outputs" in both.err
    assert "cat" in kernlet("run", "pair.keras", "x.npz", "--outputs", "total").out
