"""Which cells of a table reach which input, and which line each result is from."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from kernlet.cli.jobs.run_chunks import Runner
from tests.cli.test_files import written
from tests.cli.test_resuming import counted
from tests.tfjs.writing import node, placeholder, write_model

ROWS = [[1.5, -2, 3], [4, 5.25, 6]]
BODY = "1.5,-2,3\n4,5.25,6\n"


@pytest.fixture
def echo(kernlet):
    """Runs a model that gives back its inputs. An argument with lines is a table's text."""

    def run(*arguments, status=0, kind="f", **shapes):
        shapes = shapes or {"features": [None, 3]}
        nodes = [placeholder(name, shape, kind) for name, shape in shapes.items()]
        nodes += [node(f"{name}_out", "Identity", [name]) for name in shapes]
        Path("model").mkdir(exist_ok=True)
        model = write_model(Path("model"), {"node": nodes}, {})
        words = [
            written(f"{number}.csv", word) if "\n" in str(word) else word
            for number, word in enumerate(arguments)
        ]
        return kernlet("run", model, *words, "--backend", "reference", status=status)

    return run


@pytest.fixture
def read(echo):
    """What each input got, in each run."""

    def run(*arguments, **shapes):
        runs = json.loads(echo(*arguments, "--json", **shapes).out)
        return [output["values"] for run in runs for output in run["outputs"]]

    return run


@pytest.fixture
def refusal(echo):
    return lambda *arguments, **shapes: echo(*arguments, status=1, **shapes).err


@pytest.mark.parametrize(
    "heading",
    [
        "LotArea,1stFlrSF,2ndFlrSF",
        "1stFlrSF,2ndFlrSF,3SsnPorch",
        "1st,2nd,3rd",
        "2019Q1,2019Q2,2019Q3",
        "Na,K,PM 2.5",
        "a,b,c\nkg,m/s,%",
        "Values,,\na,b,c",
        "2024 results\n\nRows,2\na,b,c",
        "# Exported: 2017-06-12\n# a,b,c",
        "a,,c",
        "```csv\na,b,c\n-,-,-",
    ],
)
def test_headings_are_left_out(read, heading):
    assert read(f"{heading}\n{BODY}") == [ROWS]


@pytest.mark.parametrize(
    ("names", "body"),
    [
        ("2019,2020,2021", "0.5,1.5,2.5"),
        ("2021,2019,2020", "12,700,3"),
        ("201901,201902,201903", "12,700,3"),
        ("20190302,20190102", "12,700"),
        ("0,1,2", "7,0,255"),
        ("1,2,3", "0.5,1.5,2.5"),
        ("400,410,450", "0.5,1.5,2"),
        ("1,2,3,4,5", "7,0,255,1,1"),
        (",".join(str(400.5 + step) for step in range(8)), "3,1,4,1,5,9,2,6"),
        ("0", "5"),
        ("2019", "5"),
    ],
)
def test_numbers_that_may_be_names_wait_for_the_users_word(read, refusal, names, body):
    table, rows = f"{names}\n{body}\n", json.loads(f"[[{names}], [{body}]]")
    shape = {"features": [None, len(rows[0])]}
    assert "line 1: " in (message := refusal(table, **shape)) and "--header or --no-header" in message
    assert read(table, "--header", **shape) == [rows[1:]]
    assert read(table, "--no-header", **shape) == [rows]


def test_whole_numbers_above_nothing_but_decimals_may_be_names(read, refusal):
    table = "10,5,20\n" + 3 * "0.5,1.5,2.0\n"
    assert "--header or --no-header" in refusal(table)
    assert read(table + "1,2.5,3\n")[0][0] == [10, 5, 20]


def test_any_numbers_above_an_unnamed_row_index_are_names(read):
    assert read(",450,400,0.5\n0,1.5,-2,3\n1,4,5.25,6\n2,1.5,-2,3\n") == [[*ROWS, ROWS[0]]]


def test_an_empty_first_sample_does_not_shift_the_others(read, refusal):
    assert "line 1 is empty, which would shift" in refusal(f",,\n{BODY}", "-o", "out.npy")
    assert read(f"\n{BODY}", "-o", "out.npy") == read(f",,\na,b,c\n{BODY}", "-o", "out.npy") == [ROWS]


def test_years_under_the_names_of_their_groups(read, refusal):
    table = f"Sales,Sales,Costs\n2019,2020,2021\n{BODY}"
    assert "line 2: 2019,2020,2021 may be the names" in refusal(table)
    assert read(table, "--header") == [ROWS]


@pytest.mark.parametrize("names", ["400nm,410nm,420nm", "a,7,c", "2019-01,2019-02,2019-03", "NA,NA,NA"])
def test_what_may_be_a_spoilt_sample_is_not_dropped(read, refusal, names):
    assert "--header" in refusal(f"{names}\n{BODY}")
    assert read(f"{names}\n{BODY}", "--header") == [ROWS]


@pytest.mark.parametrize("word", ["<NA>", "\\N", "(null)", "ERROR", "no data", "undefined", "n.d."])
def test_a_failed_reading_under_the_header_is_no_unit(refusal, word):
    assert "line 2" in refusal(f"a,b,c\n{word},{word},\n{BODY}")
    assert "line 2" in refusal(f"weight\n{word}\n1.5\n2.5\n", features=[None, 1])


@pytest.mark.parametrize(
    "body",
    ["1,2,3\n4,5,7", "1999,2001,2003\n1987,2010,2011", "0.0,1.0,2.0\n0.5,1.5,2.5", "3,1,2\n0.5,1.5,2.5"],
)
def test_an_ordinary_first_row_is_a_sample(read, body):
    assert read(f"{body}\n") == [[json.loads(f"[{line}]") for line in body.splitlines()]]


def test_an_input_with_room_for_one_reading_settles_it(read):
    assert read(f"0,1,2\n{BODY}", grid=[None, 2, 3]) == [[ROWS]]
    assert read(f"0,1,2\n{BODY}", grid=[None, 3, 3]) == [[[[0, 1, 2], *ROWS]]]


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        (",a,b,c", "7,", "7,"),
        (",0,1,2", "2024-01-01,", "2024-01-02,"),
        (",2019,2020,2021", "0,", "1,"),
        ("Unnamed: 0,a,b,c", "0,", "1,"),
        (",Unnamed: 0.1,Unnamed: 0,a,b,c", "0,0,5,", "1,1,9,"),
        (",,a,b,c", "x,1,", "x,2,"),
        ("index,0,1,2", "4,", "4,"),
        ("index,a,b,c", "4,", "4,"),
        ("Id,a,b,c", "1461,", "1470,"),
        ("#,a,b,c", "1,", "2,"),
        ("No.,a,b,c", "1,", "2,"),
        ('"","a","b","c"', '"1",', '"2",'),
        ('"a","b","c"', '"5",', '"9",'),
        ("a,b,c", "1,", "2,"),
        ("...1,a,b,c", "1,", "2,"),
    ],
)
def test_a_row_index_is_left_out(read, refusal, header, first, second):
    table = f"{header}\n{first}1.5,-2,3\n{second}4,5.25,6\n"
    assert read(table) == [ROWS]
    refusal(table, features=[None, 4])


def test_the_index_of_a_printed_frame_is_left_out(read):
    assert read("     a     b  c\n7  1.5 -2.00  3\n3  4.0  5.25  6\n") == [ROWS]


def test_a_column_that_counts_the_rows(read, refusal):
    body = "".join(f"{row},7.5,{row * row}\n" for row in range(5))
    rows = [[row, 7.5, row * row] for row in range(5)]
    assert read(f"t,a,b\n{body}") == [rows]
    assert read(f"X,a,b\n{body}", features=[None, 2]) == [[row[1:] for row in rows]]
    for table, width in (body, 3), (body, 2), (body, None), (f"t,a,b\n{body}", 2), (f"id,a,b\n{body}", None):
        assert "--columns 2-" in refusal(table, features=[None, width])
    assert read(body, "--columns", "2-", features=[None, None]) == [[row[1:] for row in rows]]
    assert read(body, "--columns", "1-") == [rows]


SCALARS = {"age": [None, 1], "floor_area": [None]}
AGE_AND_AREA = [[[30], [40]], [55.5, 70]]


@pytest.mark.parametrize(
    "files",
    [
        ["floor_area,age\n55.5,30\n70,40\n"],
        [',Floor Area,owner,AGE \n0,55.5,"Li, A",30\n1,70,,40\n'],
        ["m2,years\n55.5,30\n70,40\n", "--columns", "years,m2"],
        ["m2,age\n55.5,30\n70,40\n", "--columns", "floor_area=m2"],
        ["55.5,30\n70,40\n", "--columns", "2,1"],
        ["years\n30\n40\n", "55.5\n70\n"],
    ],
)
def test_named_inputs_take_their_columns(read, files):
    assert read(*files, **SCALARS) == AGE_AND_AREA


def test_as_many_tables_as_inputs_are_still_a_run_each(read):
    assert (
        read("floor_area,age\n55.5,30\n70,40\n", "age,floor_area\n30,55.5\n40,70\n", **SCALARS)
        == AGE_AND_AREA * 2
    )


@pytest.mark.parametrize("content", [{"floor_area": [55.5, 70], "age": [30, 40]}, "records"])
def test_named_inputs_from_json(read, content):
    records = [{"floor_area": 55.5, "age": 30, "owner": "Li"}, {"owner": None, "age": 40, "floor_area": 70}]
    file = written("x.json", json.dumps(records if content == "records" else content))
    assert read(file, **SCALARS) == AGE_AND_AREA


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["age,area\n30,55.5\n"], "no column named 'floor_area'. It has age, area"),
        (["30,55.5\n"], "It has no header"),
        (["age,Age,AGE,floor area,floor-area\n1,2,3,4,5\n"], "columns 4 and 5 are both named"),
        (["floor_area\n55.5\n", "age\n30\n"], "its column is named for 'floor_area'"),
        (["30\n\n40\n50\n", "55.5\n70\n\n80\n"], "may not belong together"),
        (["age,floor_area\n1,2\n", "--columns", "age"], "cannot be dealt out"),
    ],
)
def test_inputs_are_never_matched_by_a_guess(refusal, files, message):
    assert message in refusal(*files, **SCALARS)


@pytest.mark.parametrize("columns", ["a,b,c", "A, B, C", "4,3,2", "a,3,c"])
def test_columns_chooses_and_orders(read, echo, columns):
    table = "name,c,b,a,label\nAnn,3,-2,1.5,yes\n# 12 Main St,6,5.25,4,no\n"
    assert read(table, "--columns", columns) == [ROWS]
    assert "Columns: a, b, c. Left out: name, label" in echo(table, "--columns", columns).out


def test_columns_for_each_of_several_wide_inputs(read, refusal):
    table, shapes = "a,b,c\n" + BODY, {"left": [None, 2], "right": [None, 1]}
    wanted = [[[3, 1.5], [6, 4]], [[-2], [5.25]]]
    assert read(table, "--columns", "right=b", "--columns", "left=c,a", **shapes) == wanted
    assert read(table, "--columns", "c,a,b", **shapes) == wanted
    assert "--columns left=" in refusal(table, **shapes)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a,b,c\n" + BODY, "--columns", "a,b,d"], "no column named 'd'"),
        ([BODY, "--columns", "2-4"], "has columns 1 to 3"),
        (["0,1,2\n" + BODY, "--header", "--columns", "1,2,3"], "no column named '3'"),
        (["n,a,b,c,d\nx,1,2,3,\nLi,7,1,2,3,\ny,1,2,3,\n", "--columns", "a,b,c"], "line 3 has 6 cells"),
        (["n,m,a,b,c\nx,y,no,no,no\nz,w,1,2,3\n", "--columns", "a,b,c"], "line 2, column 3"),
        (["a,b,c,d\n1,2,3,\n4,5,6,\n"], "4: a number is missing"),
        (["a,b\n7,2,3\n4,5,6\n"], "2 names for 3 columns"),
        (["a,b,c\n" + BODY, "a,b,d\n" + BODY], "no column named 'c'"),
        (["a,a,c\n" + BODY, "c,a,a\n" + BODY], "both named 'a'"),
        (["a,b,c\n" + BODY, BODY, "c,b,a\n" + BODY], "Give it a header"),
        (["1.234;2;3\n"], "--decimal"),
        (["1.5;2,5;3\n"], "Write them alike"),
        (["1e39,2,3\n"], "column 1: input 'features' needs float32, which cannot hold '1e39'"),
    ],
)
def test_what_is_in_doubt_is_refused(refusal, arguments, message):
    assert message in refusal(*arguments)


def test_files_are_aligned_by_their_headers(read):
    others = "C;A;label;B\n3;1,5;x;-2\n6;4;y;5,25\n", "# b c a\n-2 3 1.5\n5.25 6 4\n"
    assert read("a,b,c\n" + BODY, *others) == [ROWS] * 3
    assert read("a,b,c\n" + BODY, "c,x,y\n" + BODY, "--no-header") == [ROWS] * 2


def test_the_order_that_was_taken_is_shown(echo):
    text = echo("b,a,c\n" + BODY, "a,b,c\n" + BODY).out
    assert "Columns: b, a, c (in the file's order" in text
    assert "Columns: b, a, c\n" in text


def test_a_free_width_is_never_cut_to_the_first_files(read, refusal):
    assert read("a,b\n7,8\n", "a,b,c\n" + BODY, "b,a\n8,7\n", steps=[None, None]) == [
        [[7, 8]],
        ROWS,
        [[7, 8]],
    ]
    assert "Name them alike" in refusal("a,b\n7,8\n", "c,b,a\n" + BODY, steps=[None, None])


@pytest.mark.parametrize(
    "arguments",
    [
        ['"1,234.5","12,000",3\n'],
        ["1.234,5;12.000;3\n"],
        ["1\N{NO-BREAK SPACE}234,5\t12'000\t3\n"],
        ["a\tb\tc\n1234,5\t12.000\t3\n"],
        ["1234.5;12,000;3;1,5\n", "--decimal", "point", "--columns", "1-3"],
    ],
)
def test_thousands_are_read_where_the_table_proves_its_mark(read, arguments):
    assert read(*arguments) == [[[1234.5, 12000, 3]]]


def test_one_column_with_decimal_commas(read, refusal):
    table = "Preis\n1,5\n2\n-3,25\n"
    for shape in [None, 1], [None, None, 1]:
        assert "--decimal comma" in refusal(table, steps=shape)
    assert read(table, "--decimal", "comma", steps=[None, 1]) == [[[1.5], [2], [-3.25]]]


GAPPED = "Title\na,b,c\n1.5,-2,3\n,,\n\n4,5.25,6\n,,\n"


def test_each_result_names_its_line(echo):
    text = echo(GAPPED, "-o", "out.csv").out
    assert "Empty: line 4, left out" in text
    assert "line 3: [ 1.5 -2.   3. ]\n  line 6: [4.   5.25 6.  ]" in text
    assert "line 3:\n  75.00%  class 1" in echo("a,b\n\n0.25,0.75\n", shares=[None, 2]).out
    with Path("out.csv").open(newline="", encoding="utf-8") as stream:
        assert [(row["line"], row["features_out[0]"]) for row in csv.DictReader(stream)] == [
            ("3", "1.5"),
            ("6", "4.0"),
        ]
    np.save("x.npy", np.ones(3))
    (source,) = json.loads(echo(GAPPED, "x.npy", "-o", "out.npz", "--json").out)[0]["inputs"]
    assert (source["lines"], source["empty_lines"], source["columns"]) == ([3, 6], [4], ["a", "b", "c"])
    with np.load("out.npz") as arrays:
        assert arrays["lines"].tolist() == [3, 6, 0]


def test_an_empty_row_is_refused_where_it_would_shift_the_rest(echo, refusal):
    assert "line 4 is empty" in refusal(GAPPED, "-o", "out.npy")
    assert "line 3 is empty" in refusal("x\n1.5\n\n2.5\n", "-o", "out.npy", features=[None, 1])
    assert "line 4 is empty" in refusal(GAPPED, steps=[None, None, 3])
    echo(GAPPED.replace(",,\n\n", "\n"), "-o", "out.npy")  # a blank line is no row
    assert np.load("out.npy").tolist() == ROWS


@pytest.mark.parametrize("change", [["--columns", "b,a,c"], "first file"])
def test_a_job_is_not_resumed_with_other_columns(echo, monkeypatch, change):
    files = [written(f"{name}.csv", "a,b,c\n" + BODY) for name in "xyz"]
    counted(monkeypatch, Runner, stop_after=2)
    echo(*files, "-o", "out.npy", status=130)
    counted(monkeypatch, Runner)
    if change == "first file":
        written("x.csv", "b,a,c\n-2,1.5,3\n5.25,4,6\n")
    echo(*files, "-o", "out.npy", "--resume", *([] if change == "first file" else change))
    assert np.load("out.npy").tolist() == [[b, a, c] for a, b, c in ROWS] * 3


def test_a_job_is_not_resumed_with_another_decimal_mark(echo, monkeypatch):
    files = [written(f"{name}.csv", "1,500;2;3\n") for name in "xy"]
    counted(monkeypatch, Runner, stop_after=1)
    echo(*files, "-o", "out.npy", "--decimal", "point", status=130)
    counted(monkeypatch, Runner)
    echo(*files, "-o", "out.npy", "--decimal", "comma", "--resume")
    assert np.load("out.npy").tolist() == [[1.5, 2, 3]] * 2


@pytest.mark.parametrize("number", ["2.5", "2147483648", "1e999999999", "nan"])
def test_an_integer_input_takes_only_what_it_can_hold(refusal, number):
    assert "line 2, column 2: input 'features' needs int32" in refusal(f"a,b,c\n1,{number},3\n", kind="i")
