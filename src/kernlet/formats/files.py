"""A model's file, and safe access to the files that it names."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, BinaryIO

from kernlet.formats.limits import JSON_BYTES, parse_json
from kernlet.formats.signatures import check_not_a_stand_in
from kernlet.support.errors import ModelFormatError
from kernlet.support.limits import FILE_BYTES
from kernlet.support.observations import START_BYTES, is_observed, observe


@dataclass(frozen=True)
class File:
    source: Path | bytes
    fetch_sibling: Callable[[str], Path] | None = None  # if it came from a URL
    is_glanced_at: bool = False  # only to see what kind of file it is

    @property
    def name(self) -> str:
        return self.source.name if isinstance(self.source, Path) else ""

    @property
    def label(self) -> str:
        return repr(str(self.source)) if isinstance(self.source, Path) else "the data"

    def open(self, *, only_start: bool = False) -> BinaryIO:
        if isinstance(self.source, bytes):
            return io.BytesIO(self.source)
        try:
            if not self.source.is_file():  # opening a pipe would wait for ever
                problem = "is not a file" if self.source.exists() else "does not exist"
                raise ModelFormatError(f"{self.label} {problem}. Check the path.")
            FILE_BYTES.check(self.source.stat().st_size, f"{self.label} has")
            if is_observed():
                observe("start" if only_start else "glance" if self.is_glanced_at else "content", self.source)
            return self.source.open("rb")
        except OSError as error:
            raise ModelFormatError(f"cannot read {self.label}: {error.strerror}. Check the path.") from error

    def start(self) -> bytes:
        with self.open(only_start=True) as stream:
            return stream.read(START_BYTES)

    def read(self) -> bytes:
        with self.open() as stream:
            content = stream.read()
        check_not_a_stand_in(content[:START_BYTES], self.label)
        return content

    def json(self) -> Any:
        with self.open() as stream:
            JSON_BYTES.check(stream.seek(0, io.SEEK_END), f"{self.label} has")
        document = parse_json(self.read(), self.label)
        while isinstance(document, str):  # json.dump(model.to_json(), file) quotes it a second time
            document = parse_json(document, self.label)
        return document

    def sibling(self, name: str) -> "File":
        """The file at a relative path that this one gives. It must not lead out of the model's folder."""
        path = PureWindowsPath(name)  # which knows both kinds of separator
        if not path.parts or path.anchor or ".." in path.parts or ":" in name or "\0" in name:
            raise _leaves_folder(name)
        if self.fetch_sibling:
            return File(self.fetch_sibling("/".join(path.parts)))
        if isinstance(self.source, bytes):
            raise ModelFormatError(
                f"the model needs the file {name!r} beside it, but was given as bytes. Load it from its path."
            )
        other = self.source.parent.joinpath(*path.parts)
        if not observe("kind", other):
            raise ModelFormatError(
                f"{name!r} is missing from the folder of {self.label}. Download all of the model's files."
            )
        if not observe("beside", self.source, "/".join(path.parts)):
            raise _leaves_folder(name)
        return File(other)


def _leaves_folder(name: str) -> ModelFormatError:
    return ModelFormatError(
        f"the model names the file {name!r}, which is outside its folder, where Kernlet never reads. "
        "Put all of its files in one folder."
    )
