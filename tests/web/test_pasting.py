"""The demo page reads pasted text as `kernlet run` reads a file of it, or refuses it."""

import json
import random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kernlet as kl
from kernlet.cli.io.tables.reader import TableReader
from kernlet.exporters.networks import function_network
from kernlet.exporters.web.static_files import STATIC
from tests.web.runtimes import in_node

pytestmark = pytest.mark.javascript

READ = """return data.map(([text, shape]) => {
  try {
    const [{ data, ...rest }] = kernlet.readPasted([text], [{ name: "x", shape }]);
    return { data: data.map((value) => String(+value)), ...rest };
  } catch (error) {
    return `${error.name}: ${error.message}`;
  }
});"""


def read_in_page(cases):
    """For each text and shape, an array and its samples' lines, or else the refusal."""
    return [
        found
        if isinstance(found, str)
        else (np.array(found["data"], float).reshape(found["shape"]), found.get("lines"))
        for found in in_node(STATIC / "page", READ, cases, module="tables.mjs")
    ]


def read_by_run(text, shape, folder):
    network = function_network(lambda x: x, [shape])
    (path := folder / "pasted.csv").write_bytes(text.encode())
    values, excerpt = TableReader(network).read(path, network.inputs[0], is_shared=False)
    return values, excerpt.lines


ORDINARY = {
    "1,5;2,5": [[1.5, 2.5]],
    "1,5;2,5\n3;4,25\n": [[1.5, 2.5], [3, 4.25]],
    "1.5, -2e1": [[1.5, -20]],
    "1,234.5": [[1, 234.5]],
    "1,234.5\t7": [[1234.5, 7]],
    '"1,234.5","7"': [[1234.5, 7]],
    "1.234,5;7": [[1234.5, 7]],
    "1\N{NARROW NO-BREAK SPACE}234,5\t\N{MINUS SIGN}7": [[1234.5, -7]],
    "  3   4\r\n  5   6\r\n": [[3, 4], [5, 6]],
    "3\n4": [[3, 4]],
    "TRUE,-inf,": [[1, -np.inf]],
    "LotArea,1stFlrSF\n3,4": [[3, 4]],
    ",a,b\n0,3,4\n1,5,6": [[3, 4], [5, 6]],
    ",0,1\n0,3,4\n1,5,6": [[3, 4], [5, 6]],
    "Unnamed: 0,a,b\n7,3,4": [[3, 4]],
    '"","a","b"\n"Mazda, RX4",3,4': [[3, 4]],
    "\ufeffa\tb\n3\t4\n\t\n5\t6": [[3, 4], [5, 6]],
}
REFUSED = {
    "0,3,4\n1,5,6": "2 rows of 3 numbers",
    "0,3,4\n1,5,6\n2,7,8": "looks like a row index",
    "id,a\n17,3": "looks like a row index",
    "1,2,3,4": "1 rows of 4 numbers",
    "1,234\t5": "decimals or thousands",
    "1.234;5": "decimals or thousands",
    "1,5;2.5": "Write them alike",
    "2019,2020\n0.5,0.7": "may be the names of columns",
    "201902,201901\n5,7": "may be the names of columns",
    "3,4\n5\n6": "Line 2 has 1 cells",
    "3,4\n,6": "Line 2, column 1: a number is missing",
    "0x10,4": "not a number",
    "(5),4": "not a number",
    "1e999,4": "too large",
    "[3. 4.]": "not valid JSON",
    "[[3, 4], [5]]": "different lengths",
    "[3, null]": "lists of numbers",
    " \n": "Paste some numbers",
}


def test_ordinary_tables(tmp_path):
    found = read_in_page([(text, (None, 2)) for text in ORDINARY])
    for (text, expected), (values, lines) in zip(ORDINARY.items(), found, strict=True):
        by_run, lines_by_run = read_by_run(text, (None, 2), tmp_path)
        assert (values.tolist(), by_run.tolist(), lines) == (expected, expected, lines_by_run), text


def test_what_is_in_doubt_is_refused():
    for part, message in zip(
        REFUSED.values(), read_in_page([(text, (None, 2)) for text in REFUSED]), strict=True
    ):
        assert part in message


def test_whole_numbers_above_nothing_but_decimals_are_in_doubt():
    (message,) = read_in_page([("10,5,20\n" + 3 * "0.5,1.5,2.0\n", (None, 3))])
    assert "may be the names of columns" in message


def test_json_keeps_its_shape():
    arrays = [[3, 4], [[3, 4], [5, 6]], [[3], [4]], [3, 4, 5, 6]]
    found = read_in_page([(json.dumps(array), (None, 2)) for array in arrays])
    assert [values.shape for values, _ in found] == [(1, 2), (2, 2), (2, 1), (4,)]


def made_up_table(rng):
    """Mostly as programs write them, and then perhaps with a fault or two."""
    rows, width = rng.choice([1, 2, 3, 6]), rng.choice([1, 2, 3, 6])
    styles = [
        "{0}",
        "{0}.{1}",
        "{0},{1}",
        "{0}.{2}",
        "{0},{2}",
        "{0},{2}.{1}",
        "{0}.{2},{1}",
        "-{0}e{1}",
        "201{1}",
    ]
    styles = rng.sample(styles, rng.choice([1, 1, 2]))
    numbers = lambda: (rng.randrange(9), rng.randrange(9), rng.randrange(100, 999))  # noqa: E731
    table = [[rng.choice(styles).format(*numbers()) for _ in range(width)] for _ in range(rows)]
    names = [
        *"abxX01",
        "id",
        "No.",
        "2kg",
        "n/a",
        "1stFlr",
        "two words",
        "# a",
        "",
        "Unnamed: 0",
        "Unnamed: 1",
    ]
    header = rng.choice([None, None, list("abcdef"), list("012345"), rng.choices(names, k=6)])
    table = [header[:width], *table] if header else table
    if rng.random() < 0.4:
        start, form = rng.randrange(2) - bool(header), rng.choice(["{}", "{}", "row{}"])
        table = [[form.format(number), *row] for number, row in enumerate(table, start)]
        table[0][:1] = rng.choice([[""], [], [rng.choice(names)]]) if header else table[0][:1]
    for _ in range(rng.choice([0, 0, 1, 2])):
        row = rng.choice([row for row in table if row])
        match rng.randrange(4):
            case 0:
                row[rng.randrange(len(row))] = rng.choice([*names, "nan", "true", '"', "1 2", "5%"])
            case 1:
                table.insert(
                    rng.randrange(len(table)), rng.choice([[], [""] * len(row), ["Title"], ["sep=;"]])
                )
            case 2:
                row.append(rng.choice(["", "7"]))
            case 3:
                table = [[*row, ""] for row in table]
    separator, form = rng.choice([",", ", ", ";", "\t", " ", "|"]), rng.choice(["{}", "{}", '"{}"'])
    text = rng.choice(["\n", "\r\n"]).join(separator.join(map(form.format, row)) for row in table)
    shapes = [(None, width)] * 3 + [
        (None, 1),
        (None, width + 1),
        (None, rows, width),
        (rows, width),
        (None, rows),
    ]
    return text, rng.choice(shapes)


def test_no_table_is_read_otherwise_than_by_run(tmp_path):
    rng = random.Random(0)
    cases = [made_up_table(rng) for _ in range(4000)]
    taken = 0
    for (text, shape), found in zip(cases, read_in_page(cases), strict=True):
        if isinstance(found, str):
            assert found.startswith("Error: "), text
            continue
        try:
            values, lines = read_by_run(text, shape, tmp_path)
        except kl.InputError as refusal:
            pytest.fail(f"{text!r} for {shape}: {refusal}")
        assert_array_equal(found[0].astype("float32"), values, f"{text!r} for {shape}", strict=True)
        assert found[1] == lines, text
        taken += 1
    assert taken > len(cases) / 8
