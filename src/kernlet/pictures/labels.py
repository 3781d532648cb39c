"""The names of a model's classes, from its own notes, a labels.txt or Teachable Machine's metadata.json."""

import ast
import csv
import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from kernlet.formats.network import LABEL_FILES, Network
from kernlet.pictures.notes import Notes
from kernlet.support.download import is_url
from kernlet.support.errors import InputError, ModelFormatError

_INDEX = r"(?P<index>[0-9]{1,9})"
_INDEX_FIRST = re.compile(rf"{_INDEX}(?:\s*[:,;=]|[.)]?\s)\s*(?P<name>.+)")
_INDEX_LAST = re.compile(rf"(?P<name>.*[^\s])\s?[:,;=\t]\s*{_INDEX}")
_WHOLE = re.compile(r"[0-9]{1,9}(\.0+)?")
_HEADINGS = "display_name", "name", "label", "class_name", "class", "category"
_QUOTED = re.compile(r'"((?:[^"]|"")*)"')  # as a spreadsheet saves a cell
_ITEM = re.compile(r"(?m)^[ \t]*item[ :]*\{")
_COCO_NAMES_AND_IDS = 80, 90  # the usual list leaves out the ids that have no pictures
_BACKGROUND = re.compile(r"(?i)\?+|_*(background|bg|unlabell?ed)_*|")


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...] = ()
    teachable: bool = False  # the file says that it is of a Teachable Machine picture model
    blanks: tuple[int, ...] = ()  # the empty lines before the last name, counted from 0
    ids: tuple[int, ...] = ()  # of the names, in a detector's label map
    is_given: bool = False  # by the caller, who was told where they start
    lines: int = field(default=0, compare=False)  # in the file, with empty ones at its end

    def by_class(self, count: int | None) -> tuple[str, ...]:
        """An empty line is a class without a name, unless the model has just one class for each name."""
        if count == len(self.names):
            return self.names
        if len(self.names) == 1 and len(row := _cells(self.names[0])) == count:
            return row
        names = list(self.names)
        for line in self.blanks:
            names.insert(line, "")
        return tuple(names)

    def by_id(self, count: int | None) -> tuple[str, ...]:
        """A detector's names, from id 1. `count` is how many ids it has, if it says."""
        if self.ids:
            named = dict(zip(self.ids, self.names, strict=True))
            names = tuple(named.get(id, "") for id in range(1, max(self.ids) + 1))
        else:
            names = self.by_class(count)
        if not names or count == len(names):
            return names
        if not self.ids and _BACKGROUND.fullmatch(names[0]) and count == len(names) - 1:
            return names[1:]
        if names[0] and _BACKGROUND.fullmatch(names[0]) and not (self.ids or self.is_given):
            raise InputError(f"the label {names[0]!r} may be for id 0 or 1. Give the names from id 1 on.")
        if count is not None and not self._are_the_first(len(names), count):
            raise InputError(
                f"there are {len(names)} labels for the model's {count} classes. Give a name for each id "
                "from 1, and an empty one for an id that is not used."
            )
        return names

    def _are_the_first(self, length: int, count: int) -> bool:
        """A retrained detector may use a few of its ids. A file that names most has left some out."""
        if length > count or ((length, count) == _COCO_NAMES_AND_IDS and not self.ids):
            return False
        return bool(self.ids) or self.is_given or self.lines == count or 2 * length <= count


def find_labels(source: str, network: Network) -> Labels:
    """Those of a model at a URL came with it, so that they are of the same version."""
    if notes := Notes.of(network):
        return Labels(notes.labels)
    metadata, listing = LABEL_FILES
    if (described := _from_sibling(source, network, metadata)).names:
        return described
    return replace(_from_sibling(source, network, listing), teachable=described.teachable)


def read_labels(path: Path) -> Labels:
    try:
        return _parse(path.name, path.read_bytes(), str(path))
    except OSError as problem:
        raise ModelFormatError(f"cannot read {path}: {problem.strerror}.") from problem


def folder_of(source: str) -> Path:
    return Path(source) if Path(source).is_dir() else Path(source).parent


def _from_sibling(source: str, network: Network, name: str) -> Labels:
    if is_url(source):
        if isinstance(found := network.label_files.get(name), ModelFormatError):
            raise ModelFormatError(f"cannot tell the model's labels and scaling: {found}")
        return Labels() if found is None else _parse(name, found, f"{name} beside {source!r}")
    folder = folder_of(source)
    any_case = "".join(f"[{letter}{letter.upper()}]" for letter in name)  # as on Windows and macOS
    path = next(filter(os.path.lexists, (folder / name, *sorted(folder.glob(any_case)))), None)
    return Labels() if path is None else read_labels(path)


def _parse(name: str, content: bytes, origin: str) -> Labels:
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as problem:
        line = content.count(b"\n", 0, problem.start) + 1
        raise ModelFormatError(f"line {line} of {origin} is not UTF-8 text. Save it as UTF-8.") from None
    return (_metadata if name.lower().endswith(".json") else _listing)(text, origin)


def _listing(text: str, origin: str) -> Labels:
    """One name on each line, or a list or dict as Python or JSON prints it, or a label map."""
    if re.match(r"(?i)\s*<(!doctype|html)|version https://git-lfs", text):
        raise ModelFormatError(f"{origin} is a web page or a Git LFS pointer. Download the raw file.")
    if _ITEM.search(text):
        return _label_map(text, origin)
    if isinstance(value := _literal(text), list | dict):
        if (printed := _names_in(value)) is None:
            raise ModelFormatError(
                f"{origin} does not give one name for each index from 0. Put one on each line."
            )
        return Labels(printed)
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text.replace("\ufeff", "").rstrip("\x1a"))]
    count = len(lines) - (not lines[-1])
    while lines and not lines[-1]:
        lines.pop()
    filled = [line for line in lines if line]
    if names := next(filter(None, (_table(filled, separator) for separator in "\t;,")), ()):
        return Labels(names)
    for pattern in _INDEX_FIRST, _INDEX_LAST:
        if names := _by_index(pattern, filled, heading=0) or _by_index(pattern, filled, heading=1):
            return Labels(names)
    blanks = tuple(number for number, line in enumerate(lines) if not line)
    return Labels(tuple(map(_unquoted, filled)), blanks=blanks, lines=count)


def _metadata(text: str, origin: str) -> Labels:
    """Other programs' files of this name, which list no labels, give none."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as problem:
        raise ModelFormatError(
            f"{origin}, which may hold the model's labels and scaling, is not valid JSON: {problem}. "
            "Mend it, or remove it."
        ) from problem
    if not isinstance(document, dict):
        return Labels()
    names = _names_in(document.get("labels", document.get("wordLabels")))
    return Labels(names or (), teachable=document.get("packageName") == "@teachablemachine/image")


def _literal(text: str) -> Any:
    if text.lstrip().startswith(("[", "{")):
        for parse in json.loads, ast.literal_eval:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
                return parse(text.strip())
    return None


def _names_in(value: Any) -> tuple[str, ...] | None:
    """From a list, or a dict from indices to names or the other way round."""
    if not isinstance(value, list | dict):
        return None
    items = list(value.items() if isinstance(value, dict) else enumerate(value))
    if not all(isinstance(item, str | int | float) for _, item in items):
        return None
    for pairs in items, [(index, name) for name, index in items]:
        named = {str(index): str(name).strip() for index, name in pairs}
        if named.keys() == set(map(str, range(len(items)))):
            return tuple(named[str(index)] for index in range(len(items)))
    return None


def _table(lines: Sequence[str], separator: str) -> tuple[str, ...]:
    """A column of indices, and one of names: the only other, or the one whose heading says so."""
    rows = [row for line in lines if any(row := _cells(line, separator))]
    start = next((at for at, row in enumerate(rows) if any(map(_WHOLE.fullmatch, row))), len(rows))
    if len(body := rows[start:]) < 2 or len({len(row) for row in body}) > 1:
        return ()
    columns = {place: column for place, column in enumerate(zip(*body, strict=True)) if any(column)}
    for place, column in columns.items():
        indices = [int(float(cell)) for cell in column if _WHOLE.fullmatch(cell)]
        if sorted(indices) != list(range(len(body))):
            continue
        others = [at for at in columns if at != place]
        headed = {row[at].lower(): at for row in rows[:start] for at in others if at < len(row)}
        chosen = others if len(others) == 1 else [headed[word] for word in _HEADINGS if word in headed]
        return (
            tuple(name for _, name in sorted(zip(indices, columns[chosen[0]], strict=True))) if chosen else ()
        )
    return ()


def _by_index(pattern: re.Pattern[str], lines: Sequence[str], *, heading: int) -> tuple[str, ...]:
    """Numbers are indices only if they are exactly 0, 1, 2 and so on, in any order."""
    matches = [pattern.fullmatch(line) for line in lines]
    named = {int(match["index"]): _unquoted(match["name"]) for match in matches[heading:] if match}
    if any(matches[:heading]) or len(named) <= heading or sorted(named) != list(range(len(lines) - heading)):
        return ()
    return tuple(named[index] for index in range(len(named)))


def _label_map(text: str, origin: str) -> Labels:
    """The Object Detection API's: item { id: 1 name: "cat" }."""
    named = {}
    for item in _ITEM.split(text)[1:]:
        id = re.search(r"\bid\s*:\s*([0-9]{1,5})\b", item)
        found = (
            re.search(rf"""\b{key}\s*:\s*(["'])(.*?)(?<!\\)\1""", item) for key in ("display_name", "name")
        )
        if not (id and (name := next(filter(None, found), None))):
            raise ModelFormatError(f"{origin} is a label map with an item that lacks its id or its name.")
        named[int(id[1])] = name[2]
    ids = tuple(sorted(named))
    return Labels(tuple(named[id] for id in ids), ids=ids)


def _unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell


def _cells(line: str, separator: str = "") -> tuple[str, ...]:
    separator = separator or next((mark for mark in "\t;" if mark in line), ",")
    with suppress(csv.Error):
        return tuple(map(str.strip, next(csv.reader([line], delimiter=separator, skipinitialspace=True))))
    return ()
