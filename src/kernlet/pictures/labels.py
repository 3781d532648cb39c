"""The names of a model's classes, from a labels.txt or Teachable Machine's metadata.json."""

import json
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kernlet.download import downloads, in_folder, is_url
from kernlet.errors import ModelFormatError

_NUMBERED_LINE = re.compile(r"([0-9]{1,9})[\s:,]\s*(.+)")


@dataclass(frozen=True)
class Labels:
    names: tuple[str, ...] = ()
    numbered: bool = False  # each line began with its class's index
    teachable: bool = False  # the file says that it is of a Teachable Machine picture model
    blanks: tuple[int, ...] = ()  # the empty lines before the last name, counted from 0

    def by_class(self, count: int | None) -> tuple[str, ...]:
        """An empty line is a class without a name, unless the model has just one class for each name."""
        names = list(self.names)
        if count != len(names):
            for line in self.blanks:
                names.insert(line, "")
        return tuple(names)


def read_labels(path: Path) -> Labels:
    """One name on each line. Leading numbers are indices only if they are exactly 0, 1, 2 and so on."""
    text = _text(path)
    if re.match(r"\s*<(!doctype|html)", text, re.IGNORECASE):
        raise ModelFormatError(f"{path} is a web page. Download the raw file.")
    lines = [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip())]
    names = tuple(filter(None, lines))
    if not names:
        return Labels()
    by_index = {int(match[1]): match[2] for match in map(_NUMBERED_LINE.fullmatch, names) if match}
    if sorted(by_index) == list(range(len(names))):
        return Labels(tuple(by_index[index] for index in range(len(names))), numbered=True)
    return Labels(names, blanks=tuple(number for number, line in enumerate(lines) if not line))


def read_metadata(path: Path) -> Labels:
    """Other programs' files of this name, which list no labels, give none."""
    try:
        document = json.loads(_text(path) or "null")
    except (ValueError, RecursionError) as problem:
        raise ModelFormatError(f"{path} is not valid JSON: {problem}.") from problem
    match document:
        case {"labels": list(names)} if all(isinstance(name, str) for name in names):
            return Labels(tuple(names), teachable=document.get("packageName") == "@teachablemachine/image")
    return Labels()


_LABEL_READERS = {"metadata.json": read_metadata, "labels.txt": read_labels}


def labels_beside(source: str) -> Labels:
    found = (_read_beside(source, name, read) for name, read in _LABEL_READERS.items())
    return next((labels for labels in found if labels.names), Labels())


def folder_of(source: str) -> Path:
    return Path(source) if Path(source).is_dir() else Path(source).parent


def _read_beside(source: str, name: str, read: Callable[[Path], Labels]) -> Labels:
    if is_url(source):
        # Servers have many ways to say that there is no such file, a web page among them.
        with suppress(ModelFormatError), downloads() as files:
            return read(files.fetch_beside(in_folder(source, "model.json"), name))
        return Labels()
    try:
        return read(folder_of(source) / name)
    except ModelFormatError as problem:
        warnings.warn(f"Not using the labels: {problem}", stacklevel=2)
        return Labels()


def _text(path: Path) -> str:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return ""
    except OSError as problem:
        raise ModelFormatError(f"cannot read {path}: {problem.strerror}") from problem
    return content.decode(json.detect_encoding(content), errors="replace")
