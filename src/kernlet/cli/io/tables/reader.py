"""The tables of one run, as arrays for the model's inputs."""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernlet.cli.io.tables.cells import WITH_COMMA, folded
from kernlet.cli.io.tables.columns import Finder, features, listed, parse_choices, sample_size
from kernlet.cli.io.tables.headings import Table, read_table
from kernlet.cli.io.tables.numbers import DecimalMark, decimal_mark, numbers
from kernlet.cli.io.tables.texts import TextTable, read_text_table
from kernlet.formats.network import Network
from kernlet.graph.core import Array, Shape
from kernlet.runtime.model.inputs import fits
from kernlet.runtime.model.interface import TensorSpec
from kernlet.runtime.model.strings import is_text
from kernlet.support.errors import InputError


@dataclass(frozen=True)
class Excerpt:
    """Where in a table an input's values came from."""

    positions: Sequence[int]  # of its columns, from 1
    columns: Sequence[str]  # their names, if they have any
    matched_by: str  # "--columns", "name", "header" (an earlier file's) or "position"
    skipped_columns: Sequence[str]
    lines: Sequence[int]  # on which each sample begins
    skipped_lines: Sequence[int]
    empty_lines: Sequence[int]


class _Opened(NamedTuple):
    table: Table
    finder: Finder
    mark: DecimalMark | None


class _Order(NamedTuple):
    """The first file with a header, whose order of columns the later ones are given."""

    path: Path
    names: list[str]


class TableReader:
    def __init__(
        self,
        network: Network,
        columns: Sequence[str] = (),
        header: bool | None = None,
        decimal: DecimalMark | None = None,
    ) -> None:
        self._network, self._header, self._decimal = network, header, decimal
        self.choices = parse_choices(columns, network)
        self._last: _Opened | None = None  # one table may feed every input
        self._orders: dict[str, _Order] = {}
        self._reordered: dict[str, Path] = {}
        self._nameless: dict[str, Path] = {}

    def names_every_input(self, path: Path) -> bool:
        finder = Finder(self._table(path, self._network.takes_text))
        return all(self._own_column(finder, spec) is not None for spec in self._network.inputs)

    def read(self, path: Path, spec: TensorSpec, *, is_shared: bool) -> tuple[Array, Excerpt]:
        """A shared table has the columns of all the inputs."""
        table, finder, mark = self._open(path, spec, is_shared)
        if spec.name in self.choices:
            columns, matched_by = finder.chosen(self.choices[spec.name]), "--columns"
        elif (own := self._own_column(finder, spec)) is not None:
            columns, matched_by = [own], "name"
        elif is_shared:
            raise self._lacking(table, finder, spec)
        else:
            self._check_is_not_anothers(table, finder, spec)
            matched_by = "header" if table.headers and spec.name in self._orders else "position"
            columns = self._aligned(table, finder, spec)
        if isinstance(table, TextTable) and is_text(spec):
            _check_text_columns(table, columns, spec)
            values = table.texts(columns)
        else:
            values = numbers(table, columns, spec, mark)
        _check_rows_line_up(table, columns)
        shape, lines = _checked_shape(table, columns, spec), [row.line for row in table.body]
        if shape[:1] != (len(lines),):
            lines = lines[:1] * (shape[0] if shape else 1)
        chosen = set(columns)
        return values.reshape(shape), Excerpt(
            positions=[column + 1 for column in columns],
            columns=list(map(table.title, columns)) if table.headers else [],
            matched_by=matched_by,
            skipped_columns=[table.title(column) for column in table.columns if column not in chosen],
            lines=lines,
            skipped_lines=table.skipped_lines,
            empty_lines=table.gaps,
        )

    def _table(self, path: Path, has_text: bool) -> Table:
        if has_text:
            names = [spec.name for spec in self._network.inputs]
            chosen = [name for choice in self.choices.values() for name in choice if not name[0].isdigit()]
            return read_text_table(path, self._header, [*names, *self._network.aliases, *chosen])
        return read_table(path, self._header, self._decimal is DecimalMark.COMMA)

    def _open(self, path: Path, spec: TensorSpec, is_shared: bool) -> _Opened:
        if self._last is None or not is_shared or spec.name == self._network.inputs[0].name:
            has_text = self._network.takes_text if is_shared else is_text(spec)
            table = self._table(path, has_text)
            if has_text and table.may_start_with_names:
                raise table.doubt()
            if self._decimal is None and not (self.choices or is_shared or has_text):
                _check_commas_separate(table, spec)
            if table.may_start_with_names:
                table = self._settled(table, spec)
            has_numbers = not all(map(is_text, self._network.inputs if is_shared else [spec]))
            mark = self._decimal or (decimal_mark(table) if has_numbers else None)
            self._last = _Opened(table, Finder(table), mark)
        return self._last

    def _settled(self, table: Table, spec: TensorSpec) -> Table:
        """An input that takes a whole table as one sample may have room for only one of the two readings."""
        rows, width = len(table.body), len(table.columns)
        as_data, as_names = (_shape(count, width, spec) is not None for count in (rows, rows - 1))
        if as_data == as_names or self.choices:
            raise table.doubt()
        return table.with_first_row(as_names=as_names)

    def _own_column(self, finder: Finder, spec: TensorSpec) -> int | None:
        if sample_size(spec) != 1:
            return None
        aliases = [alias for alias, name in self._network.aliases.items() if name == spec.name]
        return next((found for found in map(finder.find, [spec.name, *aliases]) if found is not None), None)

    def _lacking(self, table: Table, finder: Finder, spec: TensorSpec) -> InputError:
        specs = [other for other in self._network.inputs if other.name not in self.choices]
        if sample_size(spec) == 1:
            names = [other.name for other in specs if self._own_column(finder, other) is None]
            return finder.missing(
                names, "Name the columns as the inputs are, or give --columns INPUT=COLUMN."
            )
        return InputError(
            f"input {spec.name!r} has shape {spec.shape}. Say which columns of {table.path} are its own with "
            f"--columns {spec.name}=A,B,..., or give one file for each of the inputs."
        )

    def _check_is_not_anothers(self, table: Table, finder: Finder, spec: TensorSpec) -> None:
        for other in self._network.inputs if sample_size(spec) == 1 else ():
            if self._own_column(finder, other) is not None:
                raise InputError(
                    f"{table.path} is given for input {spec.name!r}, but its column is named for "
                    f"{other.name!r}. Give the files as INPUT=FILE, or add --columns {spec.name}=COLUMN."
                )

    def _aligned(self, table: Table, finder: Finder, spec: TensorSpec) -> list[int]:
        """In the order that the run's first header has for this input."""
        rows = len(table.body)
        if not table.headers:
            self._nameless[spec.name] = table.path
        if table.headers and (order := self._orders.get(spec.name)):
            columns = self._following(order, table, finder, spec)
        else:
            columns = features(table, lambda width: _shape(rows, width, spec) is not None)
            if table.headers and len(columns) > 1:
                self._orders[spec.name] = _Order(table.path, list(map(table.title, columns)))
        if columns != sorted(columns):
            self._reordered[spec.name] = table.path
        if spec.name in self._nameless and spec.name in self._reordered:
            raise InputError(
                f"{self._nameless[spec.name]} has no header, and {self._orders[spec.name].path} and "
                f"{self._reordered[spec.name]} have their columns in different orders. Give it a header."
            )
        return columns

    def _following(self, order: _Order, table: Table, finder: Finder, spec: TensorSpec) -> list[int]:
        """Other columns are left out, unless the input's width is free and so they may belong to it."""
        names, is_free = order.names, _shape(len(table.body), len(order.names) + 1, spec) is not None
        if is_free or len(set(map(folded, names))) < len(names):
            columns = features(table, lambda width: _shape(len(table.body), width, spec) is not None)
            own = list(map(table.title, columns))
            if own == names or (is_free and all(a == b for a, b in zip(own, names, strict=False))):
                return columns
            if Counter(map(folded, own)) != Counter(map(folded, names)):
                raise InputError(
                    f"{table.path} has columns {listed(own)}, but {order.path} has {listed(names)}. "
                    + _UNALIKE
                )
        found = list(map(finder.find, names))
        if missing := [name for name, column in zip(names, found, strict=True) if column is None]:
            raise finder.missing(missing, f"It must have those of {order.path}. {_UNALIKE}")
        return [column for column in found if column is not None]


_UNALIKE = "Name them alike, or take each file's in order with --no-header."


def check_paired(excerpts: Mapping[str, Excerpt]) -> None:
    """Rows of several tables make one sample, so an empty row in one alone would pair the wrong ones."""
    places = [[bisect(excerpt.lines, gap) for gap in excerpt.empty_lines] for excerpt in excerpts.values()]
    if any(other != places[0] for other in places):
        path, excerpt = max(excerpts.items(), key=lambda pair: len(pair[1].empty_lines))
        raise InputError(
            f"{path} has empty rows (line {listed(list(map(str, excerpt.empty_lines)))}) that the other "
            "inputs have not, so later rows may not belong together. Remove them, with their counterparts."
        )


def _check_commas_separate(table: Table, spec: TensorSpec) -> None:
    """A single column with decimal commas, as a spreadsheet saves it, looks like two of whole numbers."""
    rows = len(table.body)
    if table.separator != "," or table.headers or len(table.columns) != 2 or sample_size(spec) == 2:
        return
    is_likely = table.skipped_lines or _shape(rows, 2, spec) is None
    if (
        is_likely
        and _shape(rows, 1, spec)
        and all(WITH_COMMA.fullmatch(",".join(row.cells)) for row in table.body)
    ):
        raise InputError(
            f"{table.path} may be one column with decimal commas. If so, add --decimal comma. "
            "If it is two, add --decimal point, and choose with --columns."
        )


def _check_text_columns(table: Table, columns: Sequence[int], spec: TensorSpec) -> None:
    if (size := sample_size(spec) if spec.shape else 1) not in (None, len(columns)):
        raise InputError(
            f"{table.path} has the columns {listed(list(map(table.title, columns)))}, but input "
            f"{spec.name!r} takes {size}. Choose with --columns."
        )


def _check_rows_line_up(table: Table, columns: Sequence[int]) -> None:
    """A stray separator in a column that is left out would move other numbers into the chosen ones."""
    if len(set(columns)) < len(table.columns):
        ((usual, _),) = Counter(len(row.cells) for row in table.body).most_common(1)
        if odd := next((row for row in table.body if len(row.cells) != usual), None):
            raise InputError(
                f"{table.path}, line {odd.line} has {len(odd.cells)} cells, and the others have {usual}. "
                "Put quotes round text that has the separator in it."
            )


def _checked_shape(table: Table, columns: Sequence[int], spec: TensorSpec) -> Shape:
    rows = len(table.body)
    if (shape := _shape(rows, len(columns), spec)) is None:
        names = f" ({listed(list(map(table.title, columns)))})" if table.headers else ""
        raise InputError(
            f"{table.path} has {rows} rows of {len(columns)} numbers{names}, but input {spec.name!r} has "
            f"shape {spec.shape}. Put one sample in each row, and choose its columns with --columns."
        )
    if table.gaps and shape[0] != rows and sample_size(spec) is None:
        raise InputError(
            f"{table.path}, line {table.gaps[0]} is empty, and the table is one sample. "
            "Fill it in, or remove it."
        )
    return shape


def _shape(rows: int, columns: int, spec: TensorSpec) -> Shape | None:
    if spec.shape is None:
        return rows, columns
    patterns = spec.shape, (None, *spec.shape[1:])
    return next(
        (shape for wanted in patterns for shape in _shapes(rows, columns, wanted) if fits(shape, wanted)),
        None,
    )


def _shapes(rows: int, columns: int, wanted: tuple[int | None, ...]) -> Iterator[Shape]:
    """The ways in which rows and columns may stand for an input, the likeliest first."""
    yield from [(rows, columns), (1, rows, columns), (1, rows, columns, 1), (rows, columns, 1)]
    sample = [extent or 0 for extent in wanted[1:]]
    if math.prod(sample) == columns:
        yield rows, *sample
    if 1 in (rows, columns):
        yield from [(1, rows * columns), (rows * columns,)]
    if rows * columns == 1:
        yield ()
