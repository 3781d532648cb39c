"""Puts a bundle in a folder, which holds one whole bundle at every moment and keeps everyone else's files.

A model's files are named after their content, so the new ones lie beside the old until one rename, of the
manifest, switches between them. The loader and the page keep their names, and work with either manifest.

Files are written in a staging folder first, which is locked while its export lives. The two manifests in a
dead export's staging folder tell the next one which files it left.
"""

import hashlib
import json
import os
import re
import secrets
import shutil
import time
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

from kernlet.support.errors import InputError
from kernlet.support.files import try_lock, writing

FORMAT = "kernlet-bundle"
MANIFEST = "manifest.json"
PAGE = "index.html"

LOCK = ".export.lock"
LOCK_SECONDS = 10  # others hold it only while they compare and rename files
BUSY_SECONDS = 2  # on Windows, a file cannot be replaced while a server or a virus scanner reads it
_POLL_SECONDS = 0.02
_STAGING, _EARLIER = ".export-", ".earlier"
_STAGED = re.compile(
    r"(index\.html|kernlet\.(mjs|d\.mts)|(manifest|weights|webgpu|model)[\w-]*\.(json|bin|wasm))(\.earlier)?"
    r"|\.export\.lock|\.DS_Store|\._.*"  # macOS adds the last two
)

Claims: TypeAlias = list[tuple[str, Any]]  # the names and fingerprints of files that exports wrote


def fingerprint(content: bytes) -> dict[str, int]:
    return {"bytes": len(content), "adler32": zlib.adler32(content)}


def hashed_name(name: str, content: bytes) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:16]}.{suffix}"


def write_bundle(folder: Path, files: Mapping[str, bytes]) -> None:
    """The files appear in the order given, which ends with the manifest."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _staging(folder) as staging:
            for name, content in files.items():
                _write(staging / name, content)
            with _locked(folder):
                claims = _claims(folder)
                changed = [name for name, content in files.items() if not _holds(folder / name, content)]
                if keeps_page := PAGE in changed and _is_users(folder / PAGE, claims):
                    changed.remove(PAGE)
                _refuse_losses(folder, changed, claims)
                _switch(folder, staging, changed)
    if keeps_page:
        warnings.warn(
            f"{folder / PAGE} is your own, or was edited, so the demo page was left out.", stacklevel=3
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    for _ in _attempts(LOCK_SECONDS):
        with try_lock(folder / LOCK) as is_held:
            if is_held:
                yield
                return
    raise InputError(f"another export is writing to {folder}. Try again when it has ended.")


def _attempts(seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        yield
        time.sleep(_POLL_SECONDS)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """A new staging folder. However its export ends, it is then cleared up like a killed one's."""
    staging = folder / (_STAGING + secrets.token_hex(4))
    with ExitStack() as stack:
        with _locked(folder):
            stack.callback(_clear_up, folder)
            staging.mkdir()  # on Windows, mkdtemp's would make the files private
            stack.enter_context(try_lock(staging / LOCK))
        _clear_up(folder)  # the room may be needed
        yield staging


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def _listed(manifest: Path) -> dict[str, Any]:
    with suppress(FileNotFoundError, ValueError, RecursionError):
        match json.loads(content := manifest.read_bytes()):
            case {"format": name, "files": dict(files)} if name == FORMAT:
                return files | {MANIFEST: fingerprint(content)}
    return {}


def _dead_stagings(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob(_STAGING + "*")) if _is_staging(path) and _is_dead(path)]


def _is_staging(path: Path) -> bool:
    is_folder = path.is_dir() and not path.is_symlink()
    return is_folder and all(_STAGED.fullmatch(inner.name) for inner in path.iterdir())


def _is_dead(staging: Path) -> bool:
    with try_lock(staging / LOCK) as is_free:
        return is_free


def _moved_out(staging: Path) -> dict[str, Any]:
    """The files that an export put in place, if it ended before its manifest followed them."""
    return {name: mark for name, mark in _listed(staging / MANIFEST).items() if not (staging / name).exists()}


def _claims(folder: Path) -> Claims:
    lists = [_listed(folder / MANIFEST)]
    for staging in _dead_stagings(folder):
        lists += _moved_out(staging), _listed(staging / (MANIFEST + _EARLIER))
    return [claim for listed in lists for claim in listed.items()]


def _is_claimed(path: Path, claims: Claims) -> bool:
    marks = [mark for name, mark in claims if name == path.name]
    return bool(marks) and path.is_file() and fingerprint(path.read_bytes()) in marks


def _is_users(path: Path, claims: Claims) -> bool:
    return os.path.lexists(path) and not _is_claimed(path, claims)


def _refuse_losses(folder: Path, names: Iterable[str], claims: Claims) -> None:
    """A file of the present bundle may be replaced even if it is damaged."""
    present = _listed(folder / MANIFEST)
    for path in (folder / name for name in names):
        if path.is_dir() or (path.name not in present and _is_users(path, claims)):
            raise InputError(
                f"{path} is not from an earlier export, and would be lost. Choose another folder."
            )


def _switch(folder: Path, staging: Path, names: Sequence[str]) -> None:
    for name in names:
        if (folder / name).exists():
            _write(staging / (name + _EARLIER), (folder / name).read_bytes())
    for name in names:
        if name == MANIFEST:
            _sync(folder)
        _replace(staging / name, folder / name)
    _sync(folder)


def _replace(source: Path, target: Path) -> None:
    for _ in _attempts(BUSY_SECONDS):
        with suppress(PermissionError):
            source.replace(target)
            return
    source.replace(target)


def _sync(folder: Path) -> None:
    """Keeps the renames in order through a power cut, on the systems that can open a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _clear_up(folder: Path) -> None:
    """Leaves the present bundle, and nothing else of dead exports. What is busy waits for the next export."""
    with suppress(OSError, InputError), _locked(folder):
        stagings, claims, present = _dead_stagings(folder), _claims(folder), _listed(folder / MANIFEST)
        for path in sorted(folder.iterdir()):
            if not _is_claimed(path, [claim for claim in claims if claim not in present.items()]):
                continue
            if path.name not in present:
                path.unlink()
            for copy in (staging / (path.name + _EARLIER) for staging in stagings):
                if copy.exists() and fingerprint(copy.read_bytes()) == present.get(path.name):
                    _replace(copy, path)
        for staging in stagings:
            (staging / MANIFEST).unlink(
                missing_ok=True
            )  # first, or the others would seem to have been moved out
            shutil.rmtree(staging)
