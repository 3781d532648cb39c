"""A CSV file's rows of cells, and what kind of thing a cell holds."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from kernlet.support.errors import InputError

# Where two split a file equally well, the first wins: 1,5;2,5 is two numbers.
_SEPARATORS = "\t;|,"
ROWS_TO_JUDGE_BY = 100

GROUPING = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}"


def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{thousands}{GROUPING}][0-9]{{3}})+"
    digits = rf"(({whole})([{decimal}][0-9]*)?|[{decimal}][0-9]+)(e[+-]?[0-9]+)?"
    return re.compile(rf"[+-]?({digits}|inf|infinity|nan)|true|false", re.IGNORECASE | re.ASCII)


WITH_POINT, WITH_COMMA = _number(".", ","), _number(",", ".")
WHOLE = re.compile(r"[+-]?[0-9]{1,30}")
_MISSING = re.compile(
    r"[-?.\u2013\u2014]+|#?n[./]?a\.?|null|none|missing|unknown|#[a-z/0]+[!?]|<na>|\(null\)|\\N",
    re.IGNORECASE,
)
_SPOILT = re.compile(
    r"""\W*\d[\d\W]*((?!st|nd|rd|th)[^\W\d]{1,3}\W*)?  # (5), 5% or 2kg, but not 1st or 3SsnPorch
      | \W*\d+(\s|[-.,/:]\d).*                         # 5 apples, 1.5metres, a date
      | .*\s[+-]?\d+[.,]\d+                            # about 1.5""",
    re.IGNORECASE | re.VERBOSE,
)

# As pandas, readr and Arrow name an index that they read back, and as people name one.
SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+|_level_\d+)?|\.\.\.1|__index_level_\d+__|rownames")
NAMED_INDEX = re.compile(r"|index|idx|id|level0|row(id|no|num|number)?|(s|sl|sr)?no|nr|n°|№")


def folded(name: str) -> str:
    """Keras's names have no spaces, and spreadsheets' have capitals. Of `#`, nothing is left."""
    return re.sub(r"[\s_.#-]", "", name.casefold())


class Kind(Enum):
    EMPTY = auto()
    NUMBER = auto()
    MISSING = auto()  # a mark for a number that is not there
    SPOILT = auto()  # a number with a unit or a slip in it, or else a name such as 400nm
    WORD = auto()


def kind(cell: str) -> Kind:
    if not cell:
        return Kind.EMPTY
    if is_number(cell):
        return Kind.NUMBER
    if _MISSING.fullmatch(cell):
        return Kind.MISSING
    return Kind.SPOILT if _SPOILT.fullmatch(cell) else Kind.WORD


def is_number(cell: str) -> bool:
    return bool(WITH_POINT.fullmatch(cell) or WITH_COMMA.fullmatch(cell))


class Row(NamedTuple):
    line: int
    cells: list[str]
    opening: str = ""  # the line's first character

    @property
    def filled(self) -> list[str]:
        return list(filter(None, self.cells))

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def read_rows(path: Path, has_decimal_commas: bool) -> tuple[list[Row], str]:
    """With their separator. A blank line is a row without cells, and `,,` one of empty cells."""
    content = path.read_bytes()
    # Names in a legacy encoding stay distinct, and the numbers are the same in all.
    text = content.decode(json.detect_encoding(content), errors="backslashreplace")
    lines = io.StringIO(text.replace("\r\r\n", "\n"), newline=None).readlines()
    separator = _separator(lines, has_decimal_commas)
    try:
        return list(_rows(lines, separator, strict=True)), separator
    except csv.Error as problem:
        raise InputError(f"{path} is not valid CSV: {problem}. Check its quotes.") from problem


def _separator(lines: list[str], has_decimal_commas: bool) -> str:
    if lines and (hint := re.fullmatch(r'"?sep=([^"\n])"?\s*', lines[0])):
        return hint[1]
    found = {separator: _numbers_found(lines, separator) for separator in _SEPARATORS}
    if has_decimal_commas and any(found[other].total > 0 for other in _SEPARATORS if other != ","):
        del found[","]
    best = max(found, key=found.__getitem__)
    # Text cells have spaces in them, so spaces separate only where nothing else does.
    if found[best].in_split_rows * 2 <= found[best].total < _numbers_found(lines, " ").total:
        return " "
    return best


class _Found(NamedTuple):
    total: int
    in_split_rows: int


def _numbers_found(lines: list[str], separator: str) -> _Found:
    rows = (row for row in _rows(lines, separator, strict=False) if row.cells and row.cells[0][:1] != "#")
    try:
        counts = [
            (sum(map(is_number, row.cells)), len(row.cells) > 1)
            for row in itertools.islice(rows, ROWS_TO_JUDGE_BY)
        ]
    except csv.Error:  # with the wrong separator, a wide row is a single cell that is too long
        return _Found(-1, -1)
    return _Found(sum(count for count, _ in counts), sum(count for count, is_split in counts if is_split))


def _rows(lines: list[str], separator: str, *, strict: bool) -> Iterator[Row]:
    trimmed = (line.strip(" \t\n") + "\n" if separator == " " else line for line in lines)
    reader = csv.reader(trimmed, delimiter=separator, skipinitialspace=True, strict=strict)
    start = 0
    for cells in reader:
        opening = lines[start][0]
        cells = [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
        yield Row(start + 1, [] if cells == [""] and opening != '"' else cells, opening)
        start = reader.line_num
