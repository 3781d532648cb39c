"""Texts on their way from files to a model, and strings on their way back."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

from tests.keras.files import recorded

# Its vocabulary starts with "the" and "cat", after the ids for padding and for unknown words.
WORDS = "broken_words"
IDS = [[2, 3, 1], [3, 0, 0]]


@pytest.fixture
def run(kernlet):
    def command(case, name, content, *options, status=0):
        Path("model.keras").write_bytes(recorded("3", f"{case}.keras"))
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return kernlet("run", "model.keras", name, *options, "--backend", "reference", status=status)

    return command


def outputs(result):
    return [output["values"] for output in json.loads(result.out)[0]["outputs"]]


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", 'The cat, "sat\r\ncat\n', []),
        ("a.json", '["The cat, sat", "cat"]', []),
        ("a.json", '[{"text": "the cat sat", "stars": 1}, {"text": "cat", "stars": 2}]', []),
        ("a.csv", '\ufeffstars,Text\n1,"The cat,\nsat"\n2,cat\n', []),
        ("a.csv", "stars;text\n1,5;The cat, sat\n2.5;cat\n", []),
        ("a.tsv", "review\tstars\nThe cat, sat\t1\ncat\t2\n", ["--columns", "review"]),
        ("a.csv", "review\nthe cat sat\ncat\n", ["--header"]),
        ("a.csv", "1,the cat sat\n2,cat\n", ["--no-header", "--columns", "2"]),
    ],
)
def test_texts_come_from_files(run, name, content, options):
    assert outputs(run(WORDS, name, content, *options, "--json")) == [IDS]


def test_an_empty_line_is_a_text(run):
    assert outputs(run(WORDS, "a.txt", "cat\n\nthe\n", "--json")) == [[[3], [0], [2]]]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.csv", "review\nthe cat\n", [], "--header or --no-header"),
        ("a.csv", "the cat, sat\n", ["--no-header"], "takes 1. Choose with --columns"),
        ("a.csv", "text\nthe cat, sat\n", [], "line 2 has 2 cells"),
        ("a.csv", 'text\n"the cat\n', [], "not valid CSV"),
        ("a.csv", "text\n", [], "no rows of text"),
        ("a.txt", b"cat\nB\xe4r\n", [], "line 2 is not UTF-8"),
        ("a.json", '["cat", null]', [], "null where a string belongs"),
        ("a.png", "", [], "not that of a picture"),
    ],
)
def test_what_is_in_doubt_is_an_error(run, name, content, options, message):
    assert message in " ".join(run(WORDS, name, content, *options, status=1).err.split())


def test_a_table_of_strings_and_numbers_and_an_output_of_strings(run):
    table = "code,a,b,c,town\n1,Oslo,Köln, Oslo,Oslo\n2,,x,Köln,Oslo\n"
    options = ["--columns", "towns=a,b,c", "--outputs", "string_lookup", "--outputs", "string_lookup_5"]
    wanted = [[[2, 1, 0], [0, 0, 1]], [["Köln"], ["Oslo"]]]
    assert outputs(run("looked_up", "a.csv", table, *options, "--json")) == wanted
    assert "Köln" in run("looked_up", "a.csv", table, *options, "-o", "out.npz").out
    with np.load("out.npz") as saved:
        assert saved["string_lookup_5"].tolist() == wanted[1]
    run("looked_up", "a.csv", table, *options, "-o", "out.csv")
    rows = csv.reader(Path("out.csv").read_text(encoding="utf-8").splitlines()[1:])
    assert [row[-1] for row in rows] == ["Köln", "Oslo"]


@pytest.mark.parametrize("case", ["looked_up", "averaged"])
def test_other_commands_take_such_a_model(kernlet, case):
    Path("model.keras").write_bytes(recorded("3", f"{case}.keras"))
    assert "string" in kernlet("info", "model.keras").out.split()
    kernlet("check", "model.keras")
