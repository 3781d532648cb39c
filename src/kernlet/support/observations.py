"""Every look that a model's reader takes at the file system. The same answers give the same model."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from kernlet.support.threads import in_parallel

START_BYTES = 4096
PART_BYTES = 4 * 2**20  # of a file, that one thread hashes
READ_BYTES = 2**17  # at a time, so that they stay in cache
LARGEST_GLANCED = 2**20


class Look(NamedTuple):
    method: str  # a key of _METHODS
    path: Path
    pattern: str = ""


Observations: TypeAlias = dict[Look, Any]  # as JSON holds them

_observers: ContextVar[tuple[Observations, ...]] = ContextVar("observers", default=())


def _kind(path: Path) -> str:
    return "file" if path.is_file() else "folder" if path.is_dir() else "other" if path.exists() else ""


def _start(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.sha256(stream.read(START_BYTES)).hexdigest()


def _content(path: Path) -> str:
    def part(start: int) -> bytes:
        digest, block = hashlib.sha256(), memoryview(bytearray(READ_BYTES))
        with path.open("rb") as stream:
            stream.seek(start)
            for _ in range(PART_BYTES // READ_BYTES):
                digest.update(block[: stream.readinto(block)])
        return digest.digest()

    return hashlib.sha256(
        b"".join(in_parallel(part, range(0, path.stat().st_size + 1, PART_BYTES)))
    ).hexdigest()


def _glance(path: Path) -> Any:
    """For a file that only shows whether it is part of the model. A folder may hold gigabytes of those."""
    if (status := path.stat()).st_size <= LARGEST_GLANCED:
        return _content(path)
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns, _start(path)]


def _names(folder: Path, pattern: str) -> list[str]:
    """With a pattern of endings, as in "*.h5|*.json", case plays no part."""
    if "/" in pattern:
        return sorted(path.relative_to(folder).as_posix() for path in folder.glob(pattern))
    endings = tuple(pattern.replace("*", "").split("|"))
    return sorted(path.name for path in folder.iterdir() if path.name.lower().endswith(endings))


def _is_beside(path: Path, name: str) -> bool:
    """Whether that relative path stays in the file's folder, once links are followed."""
    target = (path.parent / name).resolve()
    # In a Hugging Face cache every file is a link into one store, the model's own file too.
    in_same_store = path.is_symlink() and target.parent == path.resolve().parent
    return in_same_store or target.is_relative_to(path.parent.resolve())


_METHODS: dict[str, Callable[..., Any]] = {
    "kind": _kind,
    "start": _start,
    "content": _content,
    "glance": _glance,
    "names": _names,
    "beside": _is_beside,
}


def answer(look: Look) -> Any:
    """Raises OSError."""
    if look.method in ("start", "content", "glance") and not look.path.is_file():
        return None  # a pipe would wait for ever
    return _METHODS[look.method](look.path, *filter(None, [look.pattern]))


@contextmanager
def observing() -> Iterator[Observations]:
    seen: Observations = {}
    token = _observers.set((*_observers.get(), seen))
    try:
        yield seen
    finally:
        _observers.reset(token)


def observe(method: str, path: Path, pattern: str = "") -> Any:
    """The first answer stands, so that a change in the middle of reading shows afterwards."""
    look, observers = Look(method, path.absolute(), pattern), _observers.get()
    found = observers[-1][look] if observers and look in observers[-1] else answer(look)
    note({look: found})
    return found


def note(found: Observations) -> None:
    for seen in _observers.get():
        seen.update(found)


def is_observed() -> bool:
    return bool(_observers.get())


def is_file(path: Path) -> bool:
    return bool(observe("kind", path) == "file")


def listed(folder: Path, pattern: str = "*") -> list[Path]:
    return [folder / name for name in observe("names", folder, pattern)]


def contents(seen: Observations) -> list[str]:
    """The checksums of the files that were read, in order."""
    return [found for look, found in seen.items() if look.method == "content"]
