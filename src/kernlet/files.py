"""Writing a file so that it appears whole, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kernlet.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    try:
        target = path.resolve()  # a link keeps pointing to the result
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            partial = Path(folder, target.name)
            with partial.open("wb") as stream:
                yield stream
            with partial.open("r+b") as stream:  # a text wrapper closes the first
                os.fsync(stream.fileno())
            with suppress(OSError):  # there may be no earlier file, or no permissions on this disk
                shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as problem:
        raise InputError(f"cannot write {path}: {problem.strerror or problem}") from problem
