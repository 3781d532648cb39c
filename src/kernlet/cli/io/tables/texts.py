"""Tables with text in them. Words cannot tell a header from data, so only a known name or an option does."""

import csv
import io
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kernlet.cli.io.tables.cells import Row, folded
from kernlet.cli.io.tables.headings import Table
from kernlet.graph.core import Array
from kernlet.support.errors import InputError

_LONGEST_CELL = 2**31 - 1  # the csv module's own limit is less than many a document


@dataclass(frozen=True)
class TextTable(Table):
    exact: Sequence[Row] = ()  # the body, with the spaces round its cells

    def texts(self, columns: Sequence[int]) -> Array:
        return np.array([[row.at(column) for column in columns] for row in self.exact], object)


def read_text_table(path: Path, header: bool | None, names: Collection[str]) -> TextTable:
    """A first row that has one of `names` is a header. A .txt file has a text on each line, even if empty."""
    lines = _lines(path)
    is_plain = path.suffix.lower() == ".txt"
    if is_plain:
        separator, rows = "\n", [Row(number, [line.rstrip("\r\n")]) for number, line in enumerate(lines, 1)]
    else:
        separator = _separator(path, lines, names)
        rows = list(_rows(path, lines, separator))
    empty, rows = [row for row in rows if not row.cells], [row for row in rows if row.cells]
    is_named = bool(rows) and not is_plain and _names_any(rows[0].cells, names)
    start = int(is_named if header is None else header)
    if not any(cell.strip() for row in rows[start:] for cell in row.cells):
        raise InputError(f"{path} has no rows of text.")
    if odd := next((row for row in rows if len(row.cells) != len(rows[0].cells)), None):
        raise InputError(
            f"{path}, line {odd.line} has {len(odd.cells)} cells, and line {rows[0].line} has "
            f"{len(rows[0].cells)}. Put quotes round text that has {separator!r} in it, or give a .txt file, "
            "with one text on each line."
        )
    trimmed = [row._replace(cells=[cell.strip() for cell in row.cells]) for row in rows]
    heading = [row.line for row in rows[:start]]
    is_in_doubt = header is None and not (is_named or is_plain)
    return TextTable(
        path, separator, trimmed[start:], heading, empty, trimmed[:start], is_in_doubt, rows[start:]
    )


def _lines(path: Path) -> list[str]:
    content = path.read_bytes()
    try:
        return io.StringIO(content.decode(json.detect_encoding(content)), newline="").readlines()
    except UnicodeDecodeError as problem:
        line = content.count(b"\n", 0, problem.start) + 1
        raise InputError(f"{path}, line {line} is not UTF-8. Save the file in that encoding.") from problem


def _names_any(cells: Sequence[str], names: Collection[str]) -> bool:
    return not set(map(folded, cells)).isdisjoint(filter(None, map(folded, names)))


def _separator(path: Path, lines: Sequence[str], names: Collection[str]) -> str:
    """Texts are full of punctuation, so only a header can show another than the suffix says."""
    usual = "\t" if path.suffix.lower() == ".tsv" else ","
    first = "".join(lines[:1]).replace('"', "")
    return next((each for each in (usual, *";\t|,") if _names_any(first.split(each), names)), usual)


def _rows(path: Path, lines: Sequence[str], separator: str) -> Iterator[Row]:
    reader, start = csv.reader(lines, delimiter=separator, strict=True), 0
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        for cells in reader:
            yield Row(start + 1, cells)
            start = reader.line_num
    except csv.Error as problem:
        raise InputError(
            f"{path}, line {start + 1} is not valid CSV: {problem}. Check its quotes."
        ) from problem
    finally:
        csv.field_size_limit(limit)
