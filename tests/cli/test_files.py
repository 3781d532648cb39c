"""The files that `kernlet run` reads and writes, as people have them."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from tests.formats.writing import functional, hdf5, layer
from tests.tiny_models import tiny

DOUBLE, PAIR = tiny("double_in_fours"), tiny("pair")
NUMBERS = np.array([[1.5, -2, 3], [4, 5.25, 6]])


def written(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def outputs(kernlet, *arguments):
    runs = json.loads(kernlet("run", *arguments, "--json").out)
    return [[output["values"] for output in run["outputs"]] for run in runs]


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2,3\n4,5.25,6\n",
        "1.5, -2, 3\r\n4, 5.25, 6",
        "1.5\t-2\t3\n4\t5.25\t6\n",
        "1.5e0  -2.0  3\n  4 5.25 6\n",
        "1,5;-2;3\n4;5,25;6\n",
        '"1,5","\N{MINUS SIGN}2","3"\n"4","5,25","6"\n',
        "\N{BYTE ORDER MARK}1.5,-2,3\n4,5.25,6\n",
        "a,b,c\n1.5,-2,3\n4,5.25,6\n".encode("utf-16"),
        "Größe,b,c\n1.5,-2,3\n4,5.25,6\n".encode("cp1252"),
        "Measurements of May,,\n,,\na,b,c\n\n1.5,-2,3\n,,\n4,5.25,6\n\n",
        "sep=;\na;b;c\n1.5;-2;3;\n4;5.25;6;\n",
        ",0,1,2\n0,1.5,-2,3\n1,4,5.25,6\n",
        "# saved by NumPy\n1.5 -2 3\n4 5.25 6\n",
    ],
)
def test_a_table_as_it_was_saved(kernlet, content):
    assert_array_equal(outputs(kernlet, DOUBLE, written("x.csv", content)), [[2 * NUMBERS]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("x.csv", "1,2,3\n4,,6\n", "line 2, column 2: a number is missing"),
        ("x.csv", "1,2,3\n4,5\n", "line 2, column 3: a number is missing"),
        ("x.csv", "1,2kg,3\n4,5,6\n", "line 1, column 2: '2kg' is not a number"),
        ("x.csv", "1,2,3\nTotal,5,6\n", "'Total' is not a number"),
        ("x.csv", "1,234;2;3\n", "may mark decimals or thousands"),
        ("x.csv", "0,1,2\n.5,.5,.5\n", "--header or --no-header"),
        ("x.csv", "a,b,c\n", "no rows of numbers"),
        ("x.csv", "1,2\n3,4\n", "2 rows of 2 numbers"),
        ("x.json", "[[1, 2, 3], [4]]", "different lengths"),
        ("x.json", "[1, null, 3]", "holds null"),
        ("x.json", '[1, "2", 3]', "holds '2'"),
        ("x.json", '{"a": [1, 2, 3], "a": [1, 2, 3]}', "there 2 times"),
        ("x.json", '{"a": [1, 2, 3], "b": [1, 2, 3]}', "x.json:KEY"),
        ("x.json", "[1, 2,", "not valid JSON"),
        ("x.npz", "PK", "not a whole .npz"),
    ],
)
def test_what_is_in_doubt_is_named(kernlet, name, content, message):
    assert message in kernlet("run", DOUBLE, written(name, content), status=1).err


def test_the_user_says_whether_numbers_are_a_header(kernlet):
    file = written("x.csv", "0,1,2\n.5,.5,.5\n")
    assert outputs(kernlet, DOUBLE, file, "--header") == [[[[1, 1, 1]]]]
    assert outputs(kernlet, DOUBLE, file, "--no-header") == [[[[0, 2, 4], [1, 1, 1]]]]


def test_many_files_of_several_kinds(kernlet):
    np.savez("x.npz", first=NUMBERS, second=-NUMBERS)
    files = written("x.json", json.dumps({"numbers": NUMBERS.tolist()})), "x.npz:second"
    assert_array_equal(outputs(kernlet, DOUBLE, *files), [[2 * NUMBERS], [-2 * NUMBERS]])


@pytest.mark.parametrize("files", [["both.npz"], ["right=ones.json", "left=x.npy"], ["x.npy", "ones.json"]])
def test_several_inputs(kernlet, files):
    np.savez("both.npz", right=np.ones((2, 3)), left=NUMBERS)
    np.save("x.npy", NUMBERS)
    written("ones.json", "[[1, 1, 1], [1, 1, 1]]")
    assert_array_equal(outputs(kernlet, PAIR, *files), [[NUMBERS + 1, NUMBERS]])


def test_every_kind_of_result_file(kernlet):
    np.save("=x.npy", NUMBERS)
    for suffix in "npz", "json", "csv":
        kernlet("run", PAIR, "=x.npy", "=x.npy", "-o", f"out.{suffix}")
    with np.load("out.npz") as arrays:
        assert_array_equal(arrays["product"], NUMBERS**2)
    assert_array_equal(json.loads(Path("out.json").read_bytes())[0]["outputs"][0]["values"], 2 * NUMBERS)
    header, *rows = csv.reader(Path("out.csv").read_text(encoding="utf-8").splitlines())
    assert header[:3] == ["file", "sample", "total[0]"]
    assert rows[0][0] == "'=x.npy"  # not a formula
    assert_array_equal(np.array([row[2:] for row in rows], float), np.hstack([2 * NUMBERS, NUMBERS**2]))


IDS, AMOUNTS = [2**53 + 1, -(2**63)], [0.1234567890123457, 1e-300]


@pytest.mark.parametrize(
    "file",
    [
        ("x.csv", f"amount,ids\n{AMOUNTS[0]},{IDS[0]}.0\n{AMOUNTS[1]},{IDS[1]}\n"),
        ("x.json", json.dumps({"ids": IDS, "amount": AMOUNTS})),
    ],
)
def test_every_digit_of_an_int64_and_a_float64_is_kept(kernlet, file):
    command, doubled = (tiny("long_numbers"), written(*file)), [2 * amount for amount in AMOUNTS]
    assert outputs(kernlet, *command) == [[[[x] for x in IDS], [[x] for x in doubled]]]
    text = kernlet("run", *command, "-o", "out.csv").out
    assert str(IDS[0]) in text and "2469135780246914" in text.replace(".", "")
    rows = list(csv.DictReader(Path("out.csv").read_text(encoding="utf-8").splitlines()))
    assert [(int(row["same[0]"]), float(row["double[0]"])) for row in rows] == [
        *zip(IDS, doubled, strict=True)
    ]


def test_a_json_float_that_may_have_lost_digits_is_no_integer(kernlet):
    file = written("x.json", '{"ids": [9007199254740993.0], "amount": [1]}')
    assert "ids[0]: input 'ids' needs int64" in kernlet("run", tiny("long_numbers"), file, status=1).err


def test_a_result_never_replaces_an_input(kernlet):
    file = written("x.csv", "1,2,3\n")
    assert "would overwrite" in kernlet("run", DOUBLE, file, "-o", "./x.csv", status=1).err
    assert Path(file).read_text(encoding="utf-8") == "1,2,3\n"


def test_each_file_starts_from_fresh_state(kernlet):
    file = written("steps.json", "[[[1], [2]], [[3], [4]]]")
    assert outputs(kernlet, tiny("running_total"), file, file) == [[[[3], [7]]]] * 2


def test_custom_and_outputs_reach_load(kernlet):
    model, file = tiny("lambda_then_double"), written("x.json", "[1, 2, 3]")
    assert outputs(kernlet, model, file) == [[[[2, 4, 6]]]]
    assert "x -> x" in kernlet("info", model).out
    assert json.loads(kernlet("info", model, "--json").out)["layers"][0]["formula"] == "x -> x"
    code = layer("Lambda", "code", function="mine", function_type="function")
    Path("named.h5").write_bytes(
        hdf5({}, functional({"x": [3]}, [(code, ["x"])], ["code"]), keras_version="2.4.0")
    )
    assert "--custom" in kernlet("run", "named.h5", file, status=1).err
    assert "Unsupported" in kernlet("info", "named.h5").out
    custom = "--custom", written("mine.py", "custom = {'mine': lambda x: x + 1}")
    assert outputs(kernlet, model, file, *custom) == [[[[4, 6, 8]]]]
    assert outputs(kernlet, model, file, *custom, "--outputs", "mine") == [[[[2, 3, 4]]]]
    assert "'theano'" in kernlet("run", model, file, "--trained-with", "caffe", status=1).err


def test_teachable_machine_is_known_by_its_metadata(kernlet):
    written("model.keras", tiny("halve_any_size").read_bytes())
    written("metadata.json", json.dumps({"packageName": "@teachablemachine/image", "labels": list("rgb")}))
    picture = Image.new("RGB", (320, 240))
    picture.paste((255, 51, 0), (40, 0, 280, 240))
    picture.save("wide.png")
    (run,) = json.loads(kernlet("run", "model.keras", "wide.png", "--size", 240, "--json").out)
    assert run["inputs"][0]["resize"] == "centre crop, 320x240 to 240x240, pillow-lanczos"
    assert_allclose(run["outputs"][0]["values"], np.full((1, 120, 120, 3), [1, -0.6, -1]), atol=1e-6)
