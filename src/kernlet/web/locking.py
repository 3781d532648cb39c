"""A lock between processes, which the system frees when its holder is killed."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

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
    """Whether the lock was free, and so is held in this block. Its file is removed afterwards."""
    with path.open("ab") as file:
        is_held = _acquire(file)
        try:
            yield is_held
        finally:
            if is_held:
                _release(file)
