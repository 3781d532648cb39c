"""A table's cells as an array of an input's type."""

import re
import reprlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from kernlet.cli.io.arrays import UnfitError, typed_array
from kernlet.cli.io.tables.cells import GROUPING, WITH_COMMA, WITH_POINT, Row, is_number
from kernlet.cli.io.tables.headings import Table
from kernlet.graph.core import Array
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


_PATTERNS = {DecimalMark.POINT: WITH_POINT, DecimalMark.COMMA: WITH_COMMA}
_TO_PLAIN = {
    DecimalMark.POINT: str.maketrans("", "", "," + GROUPING),
    DecimalMark.COMMA: str.maketrans(",", ".", "." + GROUPING),
}
_PLAIN = re.compile(r"[0-9.eE+-]*")
_TRUTH = {"true": "1", "false": "0"}
_SAY_WHICH = "say which mark the decimals have, with --decimal point or --decimal comma."


class _Cell(NamedTuple):
    row: Row
    column: int

    @property
    def text(self) -> str:
        return self.row.at(self.column)

    def refusal(self, table: Table, complaint: str) -> InputError:
        return InputError(f"{table.path}, line {self.row.line}, column {self.column + 1}: {complaint}")


def decimal_mark(table: Table) -> DecimalMark | None:
    """The one that some cell proves, as 1.5 and 1.234,5 do, and 1,234 does not."""
    point, comma = (next(_proofs(table, mark), None) for mark in DecimalMark)
    if point and comma:
        conflict = f"{comma.text!r} has a decimal comma, and {point.text!r} on line {point.row.line} a point."
        raise comma.refusal(table, f"{conflict} Write them alike, or {_SAY_WHICH}")
    return DecimalMark.POINT if point else DecimalMark.COMMA if comma else None


def _proofs(table: Table, mark: DecimalMark) -> Iterator[_Cell]:
    is_point = mark is DecimalMark.POINT
    own, other = (WITH_POINT, WITH_COMMA) if is_point else (WITH_COMMA, WITH_POINT)
    decimal, thousands = (".", ",") if is_point else (",", ".")
    for row in table.body:
        for column, cell in enumerate(row.cells):
            if (
                (decimal in cell or cell.count(thousands) > 1)
                and own.fullmatch(cell)
                and not other.fullmatch(cell)
            ):
                yield _Cell(row, column)


def numbers(table: Table, columns: Sequence[int], spec: TensorSpec, mark: DecimalMark | None) -> Array:
    # Semicolons come from the countries that write a thousand as 1.000.
    doubtful = "" if mark else ",." if table.separator == ";" else ","
    pattern, to_plain = _PATTERNS[mark or DecimalMark.POINT], _TO_PLAIN[mark or DecimalMark.POINT]
    convert = _exactly if spec.dtype.kind in "biu" else float
    point_is_decimal = mark is not DecimalMark.COMMA and "." not in doubtful

    def number(row: Row, column: int) -> float | Decimal:
        text = row.at(column)
        if not pattern.fullmatch(text) or any(map(text.__contains__, doubtful)):
            raise _not_a_number(table, _Cell(row, column), mark)
        if text[-1].isalpha():
            return Decimal(_TRUTH.get(text.lower(), text))
        return convert(text.translate(to_plain))

    def row_numbers(row: Row) -> list[float | Decimal]:
        with suppress(IndexError, ValueError):  # most rows are plain, and need no look at each cell
            cells = [row.cells[column] for column in columns]
            if point_is_decimal and _PLAIN.fullmatch("".join(cells)):
                return list(map(convert, cells))
        return [number(row, column) for column in columns]

    values = [value for row in table.body for value in row_numbers(row)]
    try:
        return typed_array(values, spec).reshape(len(table.body), len(columns))
    except UnfitError as unfit:
        place, offset = divmod(unfit.index, len(columns))
        cell = _Cell(table.body[place], columns[offset])
        raise cell.refusal(table, f"{unfit} {reprlib.repr(cell.text)}.") from None


def _exactly(text: str) -> float | Decimal:
    try:
        return Decimal(text)
    except ArithmeticError:  # an exponent of 19 digits or more
        return float(text)


def _not_a_number(table: Table, cell: _Cell, mark: DecimalMark | None) -> InputError:
    shown = reprlib.repr(cell.text)
    if not cell.text:
        complaint = "a number is missing. Fill it in, or remove its row."
    elif not is_number(cell.text):
        complaint = f"{shown} is not a number. Write plain numbers, such as 1234.5, or choose with --columns."
    elif mark:
        complaint = f"{shown} is not a number with a decimal {mark}."
    else:
        complaint = f"the mark in {shown} may mark decimals or thousands. Please {_SAY_WHICH}"
    if cell.row is table.body[0] and not table.headers:
        complaint += " If this line names the columns, add --header."
    return cell.refusal(table, complaint)
