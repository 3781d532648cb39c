"""Finds the one Program that a function's bytes can mean.

They do not say which Python wrote them, so each is tried. Keras on Windows also replaced every byte 92 with
47, meaning to change only the backslashes of a path. Where it may have, each 47 is tried as both.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache

from kernlet.formats.keras.lambdas.choices import Choices
from kernlet.formats.keras.lambdas.decoding import decode
from kernlet.formats.keras.lambdas.limits import CODE_BYTES, too_much
from kernlet.formats.keras.lambdas.opcodes import OPCODES
from kernlet.formats.keras.lambdas.program import Program
from kernlet.formats.keras.lambdas.unmarshal import BACKSLASH, SLASH, Code, Invalid, Python, layout, read_code
from kernlet.support.errors import UnsupportedError

WINDOWS_PATH = re.compile(r"[A-Za-z]:/|//")
REPAIR_BYTES = 2**20  # read in all, over the ways to undo the damage
DAMAGED = "was saved on Windows, where Keras replaced each byte 92 with 47, and can be read in several ways"


@lru_cache(maxsize=64)
def read_program(data: bytes) -> Program:
    if len(data) > CODE_BYTES:
        raise too_much(f"{len(data):,} bytes of code")
    codes: dict[Python, Code] = {}
    for first in set(map(layout, OPCODES)):
        with suppress(Invalid):
            codes[first] = read_code(data, first)
    readings = list(_as_written(codes))
    is_from_windows = any(WINDOWS_PATH.match(code.filename) for code in codes.values())
    if SLASH in data and BACKSLASH not in data and (is_from_windows or not _complete(readings)):
        readings, doubt = list(_repaired(data)), DAMAGED
    else:
        doubt = "has bytecode that means different things in different versions of Python"

    # A wrong version often meets a rare instruction, after which little can be checked.
    programs = _complete(readings)
    if len({repr(program) for program in programs}) > 1:
        raise UnsupportedError(doubt)
    if programs:
        return programs[0]
    if readings:
        needed = min((_unsupported(program) for program in reversed(readings)), key=len)
        raise UnsupportedError(f"uses Python's instruction {needed[0]}, which Kernlet does not translate")
    raise UnsupportedError("holds code that is not the bytecode of Python 2.7 or 3.5 to 3.14")


def _as_written(codes: dict[Python, Code]) -> Iterator[Program]:
    for python in OPCODES:
        if code := codes.get(layout(python)):
            with suppress(Invalid):
                yield decode(code, python)


def _repaired(data: bytes) -> Iterator[Program]:
    allowance = REPAIR_BYTES
    for python in OPCODES:
        damage, is_open = Choices(), True
        while is_open:
            if (allowance := allowance - len(data)) < 0:
                raise UnsupportedError(DAMAGED)
            with suppress(Invalid):
                yield decode(read_code(data, python, damage), python, damage)
            is_open = damage.advance()


def _complete(programs: Iterable[Program]) -> list[Program]:
    return [program for program in programs if not _unsupported(program)]


def _unsupported(program: Program) -> list[str]:
    return [x.argument for inner in program.walk() for x in inner.instructions if x.action == "unsupported"]
