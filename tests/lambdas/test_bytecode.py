"""Each Python's bytecode means here what it meant there."""

import base64
import json

import pytest

from kernlet import UnsupportedError
from kernlet.formats.keras.lambdas.evaluator import Evaluator
from kernlet.formats.keras.lambdas.names import missing_names
from kernlet.formats.keras.lambdas.opcodes import OPCODES
from kernlet.formats.keras.lambdas.readings import read_program
from kernlet.formats.keras.lambdas.saved import read_function
from tests.lambdas.corpus import ARGUMENT, PLAIN, sources
from tests.lambdas.fuzz import SPACE, fuzz
from tests.lambdas.pythons import VERSIONS
from tests.lambdas.recording import compiled


def evaluated(saved):
    function = read_function(saved)
    assert not list(missing_names(SPACE, function.program))
    return json.dumps(function.on(Evaluator(SPACE, function.program, None, False))(list(ARGUMENT)))


def test_the_recording_and_the_tables_are_current():
    assert [f"{major}.{minor}" for major, minor in OPCODES] == VERSIONS
    assert {x: set(compiled()[x]) for x in compiled()} == {x: set(sources(x)) for x in VERSIONS}


@pytest.mark.parametrize("name", PLAIN)
def test_plain_values(name):
    found = {version: each[name] for version, each in compiled().items() if name in each}
    expected = {version: json.dumps(entry["result"]) for version, entry in found.items()}
    assert {version: evaluated(entry["posix"]) for version, entry in found.items()} == expected


@pytest.mark.parametrize("version", VERSIONS)
def test_damage_from_windows_is_undone_or_refused(version):
    entries = [entry for entry in compiled()[version].values() if "result" in entry]
    refused = 0
    for entry in entries:
        try:
            assert evaluated(entry["windows"]) == json.dumps(entry["result"])
        except UnsupportedError as problem:
            assert "Windows" in str(problem)
            refused += 1
    assert refused <= len(entries) // 10


def test_two_valid_readings_are_refused():
    """Python 3.9 and 3.10 count jumps in different units, and this table of lines suits both."""
    load, branch, negate, invert, leave = 124, 114, 11, 15, 83
    bytecode = bytes([load, 0, load, 0, branch, 6, negate, 0, invert, 0, negate, 0, invert, 0, leave, 0])
    numbers = b"".join(x.to_bytes(4, "little") for x in (1, 0, 0, 1, 2, 0x43, len(bytecode)))
    fields = b")\0)\0)\1z\1x)\0)\0z\1az\1f\1\0\0\0s\2\0\0\0" + bytes([len(bytecode), 0])
    with pytest.raises(UnsupportedError, match="different versions"):
        read_program(b"c" + numbers[:24] + b"s" + numbers[24:] + bytecode + fields)


@pytest.mark.parametrize("version", VERSIONS)
def test_bytes_that_are_cut_short_are_refused(version):
    data = base64.b64decode(compiled()[version]["scale"]["posix"][0])
    for length in range(len(data)):
        with pytest.raises(UnsupportedError, match="not the bytecode"):
            read_program(data[:length])


def test_fuzzing():
    outcomes = fuzz(seed=0, count=3000)
    assert outcomes["ran"] > 50 and outcomes["failed"] > 50
