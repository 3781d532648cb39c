"""Zip and tar files, read in memory. Nothing is unpacked to the disk, and no link is followed."""

import io
import posixpath
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from typing import IO, TypeAlias

from kernlet.formats.files import File
from kernlet.formats.limits import EXPANSION, JSON_BYTES, TAR_ENTRIES
from kernlet.support.limits import FILE_BYTES

Members: TypeAlias = dict[str, Callable[[], File]]  # by their paths

PART_BYTES = 2**20


def _check_size(size: int, packed: int, what: str) -> None:
    EXPANSION.check(size / packed, what)
    FILE_BYTES.check(size, what)


@contextmanager
def open_zip(file: File) -> Iterator[Members]:
    with file.open() as stream, zipfile.ZipFile(stream) as archive:
        entries = [entry for entry in archive.infolist() if not entry.is_dir()]
        _check_size(sum(x.file_size for x in entries), stream.seek(0, io.SEEK_END), f"{file.label} unzips to")
        for entry in entries:
            if entry.filename.endswith(".json"):
                JSON_BYTES.check(entry.file_size, f"{entry.filename!r} in {file.label} has")

        def extract(entry: zipfile.ZipInfo) -> File:
            with archive.open(entry) as member:
                return File(member.read(entry.file_size))

        yield {_path(entry.filename): cache(partial(extract, entry)) for entry in entries}


@contextmanager
def open_tar(file: File) -> Iterator[Members]:
    import tarfile

    with file.open() as stream:
        content = _gunzipped(stream, file.label)
        with tarfile.open(fileobj=content, mode="r:") as archive:
            entries = list(islice(archive, TAR_ENTRIES.value + 1))
        TAR_ENTRIES.check(len(entries), f"{file.label} has")
        entries = [entry for entry in entries if entry.isfile() and not entry.issparse()]
        end = content.seek(0, io.SEEK_END)

        def extract(entry: tarfile.TarInfo) -> File:
            content.seek(entry.offset_data)
            return File(content.read(min(entry.size, end)))

        yield {_path(entry.name): cache(partial(extract, entry)) for entry in entries}


def _gunzipped(stream: IO[bytes], label: str) -> IO[bytes]:
    import gzip

    is_gzip, packed = stream.read(2) == b"\x1f\x8b", stream.seek(0, io.SEEK_END)
    stream.seek(0)
    if not is_gzip:
        return stream
    with gzip.open(stream) as source:
        whole = io.BytesIO()
        while whole.write(source.read(PART_BYTES)):
            _check_size(whole.tell(), packed, f"{label} unpacks to")
    whole.seek(0)
    return whole


def _path(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))
