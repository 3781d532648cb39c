"""What `predict` is given in JavaScript is read as it was meant, or refused."""

import numpy as np
import pytest

import kernlet as kl
from tests.tiny_models import edited, tiny
from tests.web.runtimes import in_page

pytestmark = pytest.mark.javascript

OUTCOMES = """const model = await kernlet.load({ threads: 1 }), outcomes = [];
for (const source of data) {
  const outputs = model.predict(await eval(`(${source})`));
  outcomes.push(await outputs.then(([{ data }]) => data.join(" "), String));
}
return outcomes;"""


def check(run, folder, expected):
    """Each is the answer, or else a part of the refusal."""
    for (source, part), outcome in zip(expected.items(), run(folder, OUTCOMES, list(expected)), strict=True):
        assert outcome == part or (
            outcome.startswith("InputError") and part in outcome and not part[0].isdigit()
        ), source


@pytest.mark.parametrize("function", [lambda x: x + 0, lambda data: data + 0])
def test_a_picture_is_not_a_batch(browser, tmp_path, function):
    kl.export(function, tmp_path, [(None, 2, 2, 1)])
    picture = "new ImageData(2, 2)"
    expected = {
        picture: "got a picture",
        f"[{picture}]": "got a picture",
        f"[{picture}, {picture}]": "got a picture",
        f"{picture}.data": "as if they were RGBA pixels",
        f"[{{ data: {picture}.data }}]": "as if they were RGBA pixels",
        f"createImageBitmap({picture})": "got a picture",
        "new OffscreenCanvas(2, 2)": "got a picture",
        "document.createElement('video')": "got a picture",
        "Uint8ClampedArray.of(1, 2, 3, 4)": "1 2 3 4",
        "{ data: Uint8ClampedArray.of(1, 2, 3, 4, 5, 6, 7, 8), shape: [2, 2, 2, 1] }": "1 2 3 4 5 6 7 8",
    }
    check(lambda *arguments: in_page(browser, *arguments), tmp_path, expected)


def test_other_libraries_arrays(run, tmp_path):
    kl.export(lambda x: x + 0, tmp_path, [(None, 2, 3)])
    six = "data: Float32Array.of(1, 2, 3, 4, 5, 6)"
    expected = {
        f"{{ {six}, dims: [1, 2, 3], type: 'float32' }}": "1 2 3 4 5 6",
        f"{{ {six}, dims: [1, 3, 2], type: 'float32' }}": "got [1, 3, 2]",
        f"{{ {six}, shape: [1, 2, 3], stride: [6, 3, 1], offset: 0 }}": "1 2 3 4 5 6",
        f"{{ {six}, shape: [1, 2, 3], stride: [6, 1, 2], offset: 0 }}": "row-major order",
        f"{{ {six}, shape: [1, 2, 3], fortranOrder: true }}": "row-major order",
        f"{{ {six}, shape: [1, 2, 3], name: 'output' }}": "1 2 3 4 5 6",
        f"{{ {six}, width: 2, height: 3 }}": "got a picture",
        f"{{ {six}, info: {{ width: 2, height: 3 }} }}": "got { data, info }",
        f"{{ {six}, rows: 3, cols: 2 }}": "got { data, rows, cols }",
        "{ data: new Uint16Array(6), dims: [1, 2, 3], type: 'float16' }": "the bits of float16",
        "{ data() {}, shape: [1, 2, 3] }": "await tensor.data()",
        "{ data: [[[1, 2, 3], [4, 5, 6]]], shape: [2, 2, 3] }": "its stated shape",
        "[new ArrayBuffer(24)]": "got ArrayBuffer",
        "[[[1, 2, 3], [4, 5]]]": "lists of equal lengths",
        "[[[1, 2, 3], '456']]": "lists of equal lengths",
        "[[[1, 2, 3], [4, 5, [6n]]]]": "numbers, got Array",
        "[[[1, 2, 3], [4, , 6]]]": "numbers, got undefined",
        "[[[1, 2, 3], [4, null, 6]]]": "numbers, got null",
    }
    check(run, tmp_path, expected)


@pytest.mark.parametrize(
    ("dtype", "kept", "refused"),
    [
        ("int32", ["-2147483648", "2147483647", "7n"], ["0.5", "2147483648", "2n ** 32n", "NaN", "Infinity"]),
        ("bool", ["0", "1"], ["2", "-1", "256", "257", "0.5", "NaN"]),
        (
            "float32",
            ["0.5", "16777216n", "Infinity", "NaN"],
            ["1e39", "-1e39", "16777217n", "Int32Array.of(16777217)"],
        ),
    ],
)
def test_a_value_that_the_type_cannot_hold(run, tmp_path, dtype, kept, refused):
    kl.export(lambda x: x[::-1], tmp_path, [np.zeros(1, dtype)])
    expected = {f"[{value}]": value.removesuffix("n") for value in kept}
    check(run, tmp_path, expected | {f"[{value}]": f"{dtype}, which cannot hold" for value in refused})


def test_a_narrow_integer_keeps_its_range(run, tmp_path):
    kl.export(kl.load(edited(tiny("squares"), "int32", "uint8")), tmp_path)
    refused = dict.fromkeys(("[[1, 256]]", "[Int32Array.of(1, -1)]", "[[1, 0.5]]"), "from 0 to 255")
    check(run, tmp_path, {"[[3, 4]]": "9 16", **refused})
