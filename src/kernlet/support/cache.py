"""The disk cache. It is disposable: whatever is missing, damaged or unwritable is simply built again."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from kernlet.support.errors import InputError

MIB = 1024 * 1024
DEFAULT_LIMIT_MIB = 1024
# Entries start with a SHA-256. Nothing else in the folder is ours to delete.
PATTERNS = [f"{part}/{'[0-9a-f]' * 64}*" for part in ("kernels", "models", "downloads")]
BLOCK_BYTES = 4096  # what even a tiny file takes on disk
CHECKS = 64  # of the cache's size, on average, in the course of filling it
KEPT_SHARE = 0.75  # of the limit, after a check. The rest is room for what comes before the next


class _Stored(NamedTuple):
    last_used: float
    size: int
    path: Path


def cache_folder() -> Path:
    if chosen := os.environ.get("KERNLET_CACHE"):
        return Path(chosen)
    import platformdirs

    with suppress(RuntimeError):
        if (folder := platformdirs.user_cache_path("kernlet", appauthor=False)).is_absolute():
            return folder
    return Path(os.devnull)  # a container's user may have no home, and then has no cache


def size_limit() -> int:
    setting = os.environ.get("KERNLET_CACHE_MIB") or str(DEFAULT_LIMIT_MIB)
    if not setting.isdecimal():
        raise InputError(f"KERNLET_CACHE_MIB must be a whole number of MiB, such as 500, got {setting!r}.")
    return int(setting) * MIB


def entry_path(key: str, part: str) -> Path:
    return cache_folder() / part / hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()


class Entry:
    """`key` must hold everything that the content depends on."""

    def __init__(self, key: str, part: str = "kernels") -> None:
        self._path = entry_path(key, part)

    def read(self) -> bytes | None:
        with suppress(OSError):
            entry = self._path.read_bytes()
            content = entry[hashlib.sha256().digest_size :]
            if entry == self._checksum(content) + content:
                note_use(self._path)
                return content
        return None

    def write(self, content: bytes) -> None:
        with suppress(OSError), appearing_whole(self._path) as partial:
            partial.write_bytes(self._checksum(content) + content)
        note_growth(len(content))

    def _checksum(self, content: bytes) -> bytes:
        """With the name, so that a misplaced entry fails."""
        return hashlib.sha256(self._path.name.encode() + content).digest()


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    entry = Entry(key)
    if (content := entry.read()) is None:
        entry.write(content := build())
    return content


def find_download(digest: str, name: str) -> Path | None:
    """The file that has this SHA-256, if it is there and intact."""
    path = cache_folder() / "downloads" / digest / name
    with suppress(OSError), path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() == digest:
            note_use(path.parent)
            return path
    return None


def keep_download(digest: str, name: str, source: Path) -> None:
    """Raises OSError if it cannot."""
    import shutil

    folder = cache_folder() / "downloads" / digest
    folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with appearing_whole(folder / name) as partial:
        shutil.copyfile(source, partial)
    note_growth(source.stat().st_size)


@contextmanager
def appearing_whole(path: Path) -> Iterator[Path]:
    """Where to write it. Readers check its checksum, so it need not reach the disk first."""
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}")
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def note_use(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def note_growth(size: int) -> None:
    """Listing the cache after every write would be slow. By chance, all processes share the job."""
    limit = size_limit()
    if int.from_bytes(os.urandom(4)) / 2**32 * limit < _on_disk(size) * CHECKS:
        shrink(int(limit * KEPT_SHARE))


def cache_size() -> int:
    return sum(stored.size for stored in _contents())


def shrink(size: int) -> None:
    """Delete what was used longest ago, with whatever a killed writer left, until that much is left."""
    import shutil

    for stored in sorted(_contents(), reverse=True):
        size -= stored.size
        if size < 0:
            with suppress(OSError):
                (shutil.rmtree if stored.path.is_dir() else Path.unlink)(stored.path)


def _contents() -> Iterator[_Stored]:
    """An Entry is a file, and a download a folder."""
    for path in (path for pattern in PATTERNS for path in cache_folder().glob(pattern)):
        with suppress(OSError):  # another process has deleted it
            size = sum(_on_disk(item.stat().st_size) for item in (path, *path.glob("*")))
            yield _Stored(path.stat().st_mtime, size, path)


def _on_disk(size: int) -> int:
    return max(1, -(-size // BLOCK_BYTES)) * BLOCK_BYTES
