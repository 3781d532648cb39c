"""Which of a table's columns go to an input: by `--columns`, by name, or all but the row index."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from kernlet.cli.io.tables.cells import NAMED_INDEX, SAVED_INDEX, folded
from kernlet.cli.io.tables.headings import Table
from kernlet.formats.network import Network
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError

_UNNAMED = re.compile(r"(Unnamed: \d+)?")
_COUNTER = re.compile(r"x|.*id|sample|obs|observation|case|record|line|number|num|n")
_FEWEST_COUNTED, _SURELY_COUNTED = 3, 5  # rows
_POSITIONS = re.compile(r"([0-9]{1,9})(-([0-9]{1,9})?)?")
_SHOWN_NAMES = 12


def listed(names: Sequence[str]) -> str:
    more = len(names) - _SHOWN_NAMES
    return ", ".join(names[:_SHOWN_NAMES]) + (f" and {more:,} more" if more > 0 else "")


def sample_size(spec: TensorSpec) -> int | None:
    if not spec.shape or None in spec.shape[1:]:
        return None
    return math.prod(extent or 0 for extent in spec.shape[1:])


def parse_choices(options: Iterable[str], network: Network) -> dict[str, list[str]]:
    """The columns for each input that has some, from `--columns [INPUT=]A,B,...`."""
    choices: dict[str, list[str]] = defaultdict(list)
    for option in options:
        given, _, rest = option.partition("=")
        name = network.aliases.get(given, given)
        is_for_one = bool(rest) and name in [spec.name for spec in network.inputs]
        (names,) = csv.reader(
            [" ".join((rest if is_for_one else option).splitlines())], skipinitialspace=True
        )
        if not names or not all(map(str.strip, names)):
            raise InputError(
                f"--columns {option!r} has an empty name. Give names or numbers, such as a,b or 2-5."
            )
        choices[name if is_for_one else ""] += map(str.strip, names)
    if not (for_all := choices.pop("", None)):
        return dict(choices)
    if choices:
        raise InputError("give each --columns as INPUT=A,B,..., or none of them.")
    return _dealt(for_all, network.inputs)


def _dealt(names: list[str], specs: Sequence[TensorSpec]) -> dict[str, list[str]]:
    if len(specs) == 1:
        return {specs[0].name: names}
    sizes, rest = list(map(sample_size, specs)), iter(names)
    if None in sizes or sum(filter(None, sizes)) != len(names):
        shapes = ", ".join(f"{spec.name} {spec.shape}" for spec in specs)
        raise InputError(
            f"--columns lists {len(names)}, which cannot be dealt out to the inputs: {shapes}. "
            "Give --columns INPUT=A,B,... for each."
        )
    return {
        spec.name: [next(rest) for _ in range(size or 0)] for spec, size in zip(specs, sizes, strict=True)
    }


class Finder:
    """Finds columns by name: as it is spelt, or else folded."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._exact: dict[str, set[int]] = defaultdict(set)
        self._folded: dict[str, set[int]] = defaultdict(set)
        for column in table.columns:
            for name in {*table.names(column), table.title(column)} if table.names(column) else ():
                self._exact[name].add(column)
                self._folded[folded(name)].add(column)

    def find(self, name: str) -> int | None:
        found = sorted(self._exact.get(name) or self._folded.get(folded(name)) or ())
        if len(found) > 1:
            raise InputError(
                f"{self._table.path}: columns {found[0] + 1} and {found[1] + 1} are both named {name!r}. "
                "Rename one, or give --columns their numbers."
            )
        return found[0] if found else None

    def chosen(self, choice: Sequence[str]) -> list[int]:
        """Each is a name, or else a position from 1, or a range of them."""
        table, columns = self._table, list[int]()
        as_names = {name for name in choice if _POSITIONS.fullmatch(name) and name in self._exact}
        for name in choice:
            if (positions := _POSITIONS.fullmatch(name)) and not as_names:
                first = int(positions[1])
                last = int(positions[3] or table.columns.stop) if positions[2] else first
                if not 1 <= first <= last <= table.columns.stop:
                    raise InputError(f"{table.path} has columns 1 to {table.columns.stop}, so not {name}.")
                columns += range(first - 1, last)
            elif (column := self.find(name)) is not None:
                columns.append(column)
            else:
                raise self.missing([name], "Check --columns.")
        return columns

    def missing(self, names: Sequence[str], advice: str) -> InputError:
        table, wanted = self._table, listed(list(map(repr, names)))
        own = listed(list(map(table.title, table.columns)))
        has = own if table.headers else "no header, unless --header says so"
        return InputError(f"{table.path} has no column named {wanted}. It has {has}. {advice}")


def features(table: Table, fits: Callable[[int], bool]) -> list[int]:
    """All but the row index. `fits` says whether the input can take so many columns."""
    columns = [column for column in table.columns if not any(map(SAVED_INDEX.fullmatch, table.names(column)))]
    while table.headers and len(columns) > 1 and _UNNAMED.fullmatch("".join(table.names(columns[0]))):
        del columns[0]
    if len(columns) < 2:
        return columns or list(table.columns)
    first, rows = columns[0], len(table.body)
    name, counts = folded(table.title(first)), rows >= _FEWEST_COUNTED and table.counts_rows(first)
    is_named_so = bool(NAMED_INDEX.fullmatch(name)) and _holds_keys(table, first, may_repeat=name == "index")
    fits_with, fits_without = fits(len(columns)), fits(len(columns) - 1)
    if fits_without and not fits_with and (is_named_so or (counts and _COUNTER.fullmatch(name))):
        return columns[1:]
    is_ramp = table.counts_rows(columns[1], starts=("0", "1", "2"))  # in sliding windows, every column counts
    stands_out = not table.headers and rows >= _SURELY_COUNTED and not is_ramp
    if (is_named_so and fits_with) or (counts and (fits_without or (fits_with and stands_out))):
        title = f" ({table.title(first)})" if table.headers else ""
        raise InputError(
            f"{table.path}: column {first + 1}{title} looks like a row index, which is not a feature. "
            f"Leave it out with --columns {first + 2}-, or keep it with --columns {first + 1}-."
        )
    return columns


def _holds_keys(table: Table, column: int, *, may_repeat: bool) -> bool:
    cells = [row.at(column) for row in table.body]
    has_fractions = any(re.fullmatch(r"[+-]?[0-9]*[.,]0*[1-9].*", cell) for cell in cells)
    return not has_fractions and (may_repeat or len(set(cells)) == len(cells))
