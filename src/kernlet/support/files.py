"""Writing a file so that it appears whole or not at all, and the lock that keeps its writers apart."""

import hashlib
import io
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kernlet.support.errors import InputError

_POLL_SECONDS = 0.02


class _Draft(io.FileIO):
    """NumPy and Pillow write straight to a descriptor if they get one, and then miss a short last write."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A stream whose bytes take the place of `path` once all are on the disk."""
    with writing(path):
        target = Path(os.path.realpath(path))  # a link keeps pointing to the result
        if target.exists() and not target.is_file():
            raise InputError(f"cannot write {path}: it is a folder or a device. Choose another name.")
        # Each target has one draft, so the next writer clears what a killed one left.
        draft = target.with_name(f".kernlet-{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:16]}")
        with _in_turn(draft.with_suffix(".lock")):
            draft.unlink(missing_ok=True)
            try:
                with io.BufferedWriter(_Draft(draft, "x")) as stream:
                    with suppress(OSError):  # there may be no earlier file, or no permissions on this disk
                        draft.chmod(target.stat().st_mode & 0o777 | 0o600)
                    yield stream
                with draft.open("r+b") as written:  # a text wrapper closes the first
                    os.fsync(written.fileno())
                with suppress(OSError):
                    shutil.copymode(target, draft)
                draft.replace(target)
            finally:
                draft.unlink(missing_ok=True)


@contextmanager
def writing(name: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as problem:
        raise InputError(f"cannot write {name}: {problem.strerror or problem}") from problem


@contextmanager
def _in_turn(lock: Path) -> Iterator[None]:
    while True:
        with try_lock(lock) as is_held:
            if is_held:
                yield
                return
        time.sleep(_POLL_SECONDS)


if sys.platform == "win32":
    import msvcrt

    def _acquire(file: BinaryIO) -> bool:
        with suppress(PermissionError):
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
            return True
        return False

    def _release(file: BinaryIO) -> None:
        file.close()
        with suppress(OSError):  # Windows keeps a file that another process has open
            Path(file.name).unlink()

else:
    import fcntl

    def _acquire(file: BinaryIO) -> bool:
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have removed the file since it was opened.
            return os.path.samestat(os.fstat(file.fileno()), Path(file.name).stat())
        return False

    def _release(file: BinaryIO) -> None:
        with suppress(OSError):
            Path(file.name).unlink()


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Whether the lock was free, and so is held in this block. A holder that is killed frees it."""
    with path.open("ab") as file:
        is_held = _acquire(file)
        try:
            yield is_held
        finally:
            if is_held:
                _release(file)
