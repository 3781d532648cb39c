"""Where a table's data begins, and what its columns are named."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from kernlet.cli.io.tables.cells import (
    NAMED_INDEX,
    ROWS_TO_JUDGE_BY,
    SAVED_INDEX,
    WHOLE,
    Kind,
    Row,
    folded,
    is_number,
    kind,
    read_rows,
)
from kernlet.support.errors import InputError

# A year, perhaps with its month and day, as in 201901.
_YEAR = re.compile(r"18[0-9]{2}|(19|20)[0-9]{2}((0[1-9]|1[0-2])([0-3][0-9])?)?|2100")
# What stands for a reading that was not taken. One may name a column, but none is a unit.
_NO_READING = re.compile(
    r"err(or)?\b.*|fail(ed|ure)?|invalid|undefined|unavailable|absent|blank|empty|nil|nat|n[./]?d\.?|tb[acd]"
    r"|pending|refused|skipped|time[ d]*out|offline|over(flow|load)|(no|not)[ _].+",
    re.IGNORECASE,
)
# Random numbers are in order once in 20,160 rows of this length. Wavelengths and times always are.
_LONG_RUN = 8
_LONG_COUNT = 5  # a shorter 1, 2, 3 is the first row of many a trial
_FEWEST_ROWS = 3  # from which to tell how a table's rows are written


@dataclass(frozen=True)
class Table:
    path: Path
    separator: str
    body: list[Row]
    skipped_lines: list[int]  # above the body
    empty_rows: list[Row]
    headers: Sequence[Row] = ()  # names, and perhaps their groups or units
    may_start_with_names: bool = False  # the body's first row is numbers that look like names

    @cached_property
    def columns(self) -> range:
        """Without empty margins."""
        used = _used_columns([*self.headers, *self.body])
        return range(min(used), max(used) + 1)

    def names(self, column: int) -> list[str]:
        return [row.at(column) for row in self.headers if row.at(column)]

    def title(self, column: int) -> str:
        return " / ".join(self.names(column)) or str(column + 1)

    def counts_rows(self, column: int, starts: Sequence[str] = ("0", "1")) -> bool:
        start = self.body[0].at(column)
        return start in starts and all(
            row.at(column) == str(number) for number, row in enumerate(self.body, int(start))
        )

    @cached_property
    def gaps(self) -> list[int]:
        """The empty rows that hold a sample's place. A blank line does so only in a single column."""
        top = self.headers[-1].line if self.headers else self.body[0].line
        if not self.skipped_lines:  # without a heading, the first samples may be the empty ones
            top = next((row.line - 1 for row in self.empty_rows if row.line < top and _is_blank(row)), top)
        return [
            row.line
            for row in self.empty_rows
            if top < row.line < self.body[-1].line and (row.cells or len(self.columns) == 1)
        ]

    def with_first_row(self, *, as_names: bool) -> Self:
        first, *rest = self.body
        if not as_names:
            return replace(self, may_start_with_names=False)
        if not rest:
            raise InputError(f"{self.path} has no rows of numbers below line {first.line}.")
        skipped = [*self.skipped_lines, first.line]
        return replace(
            self, body=rest, skipped_lines=skipped, headers=[*self.headers, first], may_start_with_names=False
        )

    def doubt(self) -> InputError:
        first = self.body[0]
        return InputError(
            f"{self.path}, line {first.line}: {','.join(first.filled[:4])} may be the names of columns. "
            "Say which with --header or --no-header."
        )


def read_table(path: Path, header: bool | None, has_decimal_commas: bool) -> Table:
    """`header` says whether the columns have names. If they have none, words above them are just a title."""
    rows, separator = read_rows(path, has_decimal_commas)
    empty, rows = list(filter(_is_empty, rows)), list(itertools.filterfalse(_is_empty, rows))
    if len(rows) > 1 and rows[0].opening == separator == " " and len(rows[0].cells) + 1 == len(rows[1].cells):
        rows[0] = rows[0]._replace(cells=["", *rows[0].cells])  # pandas's empty name for its index
    numeric = _numeric_columns([row for row in rows if not _is_comment(row, separator)])
    if not numeric:
        raise InputError(f"{path} has no rows of numbers. Write plain ones, such as 1234.5.")
    comments = {row.line: row for row in rows if _is_comment(row, separator) and not _is_entry(row, numeric)}
    rows = [row for row in rows if row.line not in comments]
    start = _heading_length(rows, numeric)
    above, table = (
        rows[:start],
        Table(path, separator, rows[start:], [row.line for row in rows[:start]], empty),
    )
    if header is False:
        return table
    if headers := _headers(above, table):
        # Years may stand under the names of their groups, which repeat or leave gaps.
        are_groups = len(set(headers[-1].filled)) < len(numeric) - (not headers[-1].cells[0])
        table = replace(table, headers=headers)
        if not (are_groups and _looks_like_names(table.body, numeric)):
            return table
    if header or _is_surely_names(table.body, numeric):
        return table.with_first_row(as_names=True)
    if _looks_like_names(table.body, numeric):
        return replace(table, may_start_with_names=True)
    return replace(table, headers=_commented_headers(list(comments.values()), table))


def _used_columns(rows: Sequence[Row]) -> set[int]:
    return {column for row in rows for column, cell in enumerate(row.cells) if cell}


def _is_empty(row: Row) -> bool:
    """Or it is a rule of dashes, as under a header."""
    return not any(cell.strip("-") for cell in row.cells) and (len(row.cells) > 1 or not any(row.cells))


def _is_blank(row: Row) -> bool:
    return bool(row.cells) and not row.filled


def _is_comment(row: Row, separator: str) -> bool:
    """Or Markdown's fence. But `#,a,b` is a header over numbered rows."""
    first = row.cells[0]
    return first.startswith(("# ", "```")) or (first == "#" and (separator == " " or len(row.filled) == 1))


def _is_entry(row: Row, numeric: Sequence[int]) -> bool:
    """It has all its numbers, after some text that happens to begin like a comment."""
    return 0 not in numeric and all(is_number(row.at(column)) for column in numeric)


def _numeric_columns(rows: Sequence[Row]) -> list[int]:
    with_numbers = (row for row in reversed(rows) if any(map(is_number, row.cells)))
    counts = Counter(
        column
        for row in itertools.islice(with_numbers, ROWS_TO_JUDGE_BY)
        for column, cell in enumerate(row.cells)
        if is_number(cell)
    )
    most = max(counts.values(), default=0)
    return sorted(column for column, count in counts.items() if 2 * count >= most)


def _heading_length(rows: Sequence[Row], numeric: Sequence[int]) -> int:
    """Titles, details, names and units. What may be data with a fault is left, so no sample goes missing."""
    text_columns = _used_columns(rows[-1:]).difference(numeric)
    length, is_named = 0, False
    for number, row in enumerate(rows[:-1], 1):
        kinds, filled = [kind(row.at(column)) for column in numeric], row.filled
        if Kind.NUMBER in kinds:
            if is_named or set(kinds) == {Kind.NUMBER} or kind(filled[0]) is not Kind.WORD:
                break
            # Such as `Rows,150`. One that is as wide as the data counts only once names follow it.
            if len(filled) < len(numeric) - 1 and length == number - 1:
                length = number
        elif is_named:
            has_text = any(kind(row.at(column)) is Kind.WORD for column in text_columns)
            if has_text or not any(_may_be_unit(row.at(column)) for column in numeric):
                break
            length = number
        elif Kind.WORD in kinds or set(kinds) == {Kind.EMPTY} or len(filled) == 1 < len(numeric):
            length, is_named = number, Kind.EMPTY not in kinds and len(set(filled)) == len(filled)
        else:
            break
    return length


def _may_be_unit(cell: str) -> bool:
    return kind(cell) is Kind.WORD and not _NO_READING.fullmatch(cell)


def _headers(above: Sequence[Row], table: Table) -> list[Row]:
    """The rows that name the most columns, if that is most of them."""
    columns, cell_count = table.columns, max(len(row.cells) for row in table.body)
    rows = [_with_row_names(row, table) for row in above if not row.cells[0].startswith("sep=")]
    if table.separator == " ":  # where any title has several cells
        rows = [row for row in rows if len(row.cells) == cell_count]
    rows = [row for row in rows if 2 * len(row.filled) + (not row.at(columns.start)) > len(columns)]
    fitting = [row for row in rows if len(row.cells) >= columns.stop and not any(row.cells[cell_count:])]
    if rows and not fitting:
        raise InputError(
            f"{table.path}, line {rows[-1].line} has {len(rows[-1].filled)} names for {len(columns)} "
            "columns. Give each column one, or take them in order with --no-header."
        )
    most = max((len(row.filled) for row in fitting), default=0)
    return [row for row in fitting if len(row.filled) == most]


def _with_row_names(header: Row, table: Table) -> Row:
    """R's write.table leaves out the header's cell above the names of the rows."""
    first = table.body[0]
    if len(header.filled) == len(header.cells) == len(first.cells) - 1:
        is_unquoted_index = not is_number(first.cells[0]) or (len(table.body) > 1 and table.counts_rows(0))
        if header.opening == first.opening == '"' or (len(header.cells) > 1 and is_unquoted_index):
            return header._replace(cells=["", *header.cells])
    return header


def _commented_headers(comments: Sequence[Row], table: Table) -> list[Row]:
    """np.savetxt writes its header as a comment."""
    for row in [row for row in comments if row.line < table.body[0].line][-1:]:
        names = [name for cell in row.cells if (name := cell.removeprefix("#").strip())]
        if 1 < len(names) == len(table.body[0].cells):
            return [row._replace(cells=names)]
    return []


def _is_surely_names(body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Numbers after a cell that could not be data: `,0,1,2`, `area,2019,2020`, or any above a row index."""
    first, rest = body[0], body[1 : ROWS_TO_JUDGE_BY + 1]
    named = [column for column, cell in enumerate(first.cells) if is_number(cell)]
    if not rest or not named or not all(any(row.cells[: named[0]]) for row in rest):
        return False
    cells = [first.cells[column] for column in named]
    lead = first.cells[: named[0]]
    is_index = all(SAVED_INDEX.fullmatch(cell) or NAMED_INDEX.fullmatch(folded(cell)) for cell in lead)
    if is_index and [*lead, *cells] == first.cells[: named[-1] + 1] and _counts(cells, 0):
        return True
    if first.filled == first.cells[1:] and len(rest) >= _FEWEST_ROWS and _counts([x.at(0) for x in rest], 0):
        return True
    is_odd = not first.cells[0] or any(kind(first.at(column)) is Kind.WORD for column in numeric)
    return is_odd and _are_years(cells, [row.at(column) for row in rest for column in named])


def _looks_like_names(body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """pandas names columns 0, 1, 2 unless it is told better, and people name them by years or wavelengths."""
    first, *rest = ([row.at(column) for column in numeric] for row in body[: ROWS_TO_JUDGE_BY + 1])
    if not rest or not all(map(is_number, first)):
        return False
    below = [cell for cells in rest for cell in cells]
    if _counts(first, 0) or _are_years(first, below):
        return True
    are_whole = len(set(first)) == len(first) > 1 and all(map(WHOLE.fullmatch, first))
    decimals = sum("." in cell or "," in cell for cell in below)
    if not _is_in_order(first):
        return are_whole and len(rest) >= _FEWEST_ROWS and decimals == len(below)
    if len(first) >= (_LONG_COUNT if _counts(first, 1) else _LONG_RUN) and not any(map(_is_in_order, rest)):
        return True
    return are_whole and 2 * decimals > len(below)


def _counts(cells: Sequence[str], start: int) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def _are_years(cells: Sequence[str], below: Sequence[str]) -> bool:
    are_years = len(cells) == len(set(cells)) and all(map(_YEAR.fullmatch, cells))
    return are_years and 2 * len(list(filter(_YEAR.fullmatch, below))) <= len(below)


def _is_in_order(cells: Sequence[str]) -> bool:
    try:
        steps = list(itertools.pairwise(float(cell.replace(",", ".")) for cell in cells))
    except ValueError:
        return False
    return all(a < b for a, b in steps) or all(a > b for a, b in steps)
