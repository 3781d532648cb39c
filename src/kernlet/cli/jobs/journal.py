"""The finished chunks of a job, on disk as they come, so that it can be resumed.

After the header, each chunk is a line of JSON, and then `size` bytes: its arrays in NumPy's .npy format.
"""

import io
import json
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from kernlet.graph.core import Array
from kernlet.support.errors import InputError
from kernlet.support.files import writing

HEADER = b'{"kernlet": "the results so far of an unfinished job"}\n'


class Outcome(NamedTuple):
    facts: Any  # whatever JSON can hold
    arrays: Sequence[Array] = ()


class Journal:
    """Nothing whole is dropped from it, so a run with a mistyped option loses no earlier work."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.earlier: dict[str, Outcome] = {}
        with writing(self.path), suppress(FileNotFoundError), path.open("r+b") as stream:
            if not HEADER.startswith(stream.read(len(HEADER))):
                raise InputError(
                    f"{path} is in the way, and is not Kernlet's. Move it, or choose another -o."
                )
            end = stream.tell() if stream.tell() == len(HEADER) else 0
            with suppress(ValueError, KeyError, TypeError):  # the end, or what a kill or a power cut left
                while True:
                    key, self.earlier[key] = _read(stream)
                    end = stream.tell()
            stream.truncate(end)

    def add(self, key: str, outcome: Outcome) -> None:
        arrays = io.BytesIO()
        for array in outcome.arrays:
            np.save(arrays, array)
        content = arrays.getvalue()
        record = {"facts": outcome.facts, "key": key, "size": len(content), "crc": zlib.crc32(content)}
        with writing(self.path), self.path.open("ab") as stream:
            stream.writelines([b"" if stream.tell() else HEADER, json.dumps(record).encode(), b"\n", content])

    def delete(self) -> None:
        with writing(self.path):
            self.path.unlink(missing_ok=True)


def _read(stream: IO[bytes]) -> tuple[str, Outcome]:
    record = json.loads(line := stream.readline())
    content = stream.read(record["size"])
    if not line.endswith(b"\n") or (len(content), zlib.crc32(content)) != (record["size"], record["crc"]):
        raise ValueError("the chunk is not whole")
    rest, arrays = io.BytesIO(content), []
    while rest.tell() < len(content):
        arrays.append(np.load(rest))
    return record["key"], Outcome(record["facts"], arrays)
