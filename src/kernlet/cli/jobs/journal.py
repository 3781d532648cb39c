"""The finished chunks of a job, in an SQLite database as they come, so that it can be resumed."""

import io
import json
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from kernlet.graph.core import Array
from kernlet.support.errors import InputError
from kernlet.support.files import writing

APPLICATION_ID = b"Klet"  # at byte 68 of SQLite's header
EARLIER_HEADER = b'{"kernlet": "the results so far of an unfinished job"}\n'
ROW_BYTES = 1 << 26  # SQLite refuses a row of 1 GB, so a chunk may take several. Only its last has a key
# A commit appends to the write-ahead log, which survives a power cut without waiting for the disk each time.
# With an exclusive lock that needs no shared memory, which a network disk lacks.
SETTINGS = "locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"
NEW_FILE = (f"application_id = {int.from_bytes(APPLICATION_ID)}",)


class Outcome(NamedTuple):
    facts: Any  # whatever JSON can hold
    arrays: Sequence[Array] = ()


class Journal:
    """Nothing is dropped from it, so a run with a mistyped option loses no earlier work."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier: dict[str, Outcome] = {}
        self._database: sqlite3.Connection | None = None
        if _is_journal(path):
            with self._opened() as database:
                parts = []
                for key, checksum, part in database.execute("SELECT * FROM chunks ORDER BY rowid"):
                    if not isinstance(part, bytes) or zlib.crc32(part) != checksum:  # SQLite has no checksums
                        raise sqlite3.DatabaseError("a row is not whole")
                    parts.append(part)
                    if key is not None:
                        self.earlier[key], parts = _decoded(b"".join(parts)), []

    def add(self, key: str, outcome: Outcome) -> None:
        content = _encoded(outcome)
        parts = [content[start : start + ROW_BYTES] for start in range(0, len(content), ROW_BYTES)]
        rows = [(key if part is parts[-1] else None, zlib.crc32(part), part) for part in parts]
        with self._opened() as database, database:
            database.executemany("INSERT INTO chunks VALUES (?, ?, ?)", rows)

    def close(self) -> None:
        if self._database:
            self._database.close()
        self._database = None

    def delete(self) -> None:
        self.close()
        with writing(self.path):
            self.path.unlink(missing_ok=True)
            Path(f"{self.path}-wal").unlink(missing_ok=True)  # it stays if the disk was too full to merge it

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._database is None:
                with writing(self.path), self.path.open("ab") as file:  # SQLite would not give the cause
                    settings = SETTINGS if file.tell() else NEW_FILE + SETTINGS
                self._database = sqlite3.connect(self.path.absolute(), timeout=0)
                self._database.executescript("".join(f"PRAGMA {setting};" for setting in settings))
                self._database.execute("CREATE TABLE IF NOT EXISTS chunks (key, checksum, part)")
            yield self._database
        except sqlite3.DatabaseError as problem:
            self.close()
            is_cut_off = getattr(problem, "sqlite_errorname", "") == "SQLITE_IOERR_SHORT_READ"
            if is_cut_off or not isinstance(problem, sqlite3.OperationalError):
                raise InputError(f"{self.path} is damaged. Delete it, and start again.") from problem
            is_busy = "locked" in str(problem)
            cause = "another job is using it" if is_busy else f"{problem}. Is the disk full?"
            raise InputError(f"cannot write {self.path}: {cause}") from problem


def _encoded(outcome: Outcome) -> memoryview:
    """A line of JSON, and then the arrays in NumPy's .npy format."""
    stream = io.BytesIO()
    stream.write(json.dumps(outcome.facts).encode() + b"\n")
    for array in outcome.arrays:
        np.save(stream, array)
    return memoryview(stream.getvalue())


def _decoded(content: bytes) -> Outcome:
    stream, arrays = io.BytesIO(content), []
    facts = json.loads(stream.readline())
    while stream.tell() < len(content):
        arrays.append(np.load(stream))
    return Outcome(facts, arrays)


def _is_journal(path: Path) -> bool:
    """False if there is nothing. It looks without SQLite, which might write to somebody else's database."""
    header = b""
    with writing(path), suppress(FileNotFoundError), path.open("rb") as stream:
        header = stream.read(72)
    if header.startswith(EARLIER_HEADER):
        raise InputError(
            f"{path} holds an unfinished job of an earlier release, which only that release can resume. "
            "Finish it there, or delete the file to start again."
        )
    if header and header[68:] != APPLICATION_ID:
        raise InputError(f"{path} is in the way, and is not Kernlet's. Move it, or choose another -o.")
    return bool(header)
