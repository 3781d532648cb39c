"""Writing a native export. One that is half replaced says so, and does not run."""

import keyword
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from kernlet.exporters.native.package import RUNTIME
from kernlet.runtime.native import MANIFEST
from kernlet.support.errors import InputError
from kernlet.support.files import replacing, writing


def package_name(folder: Path) -> str:
    """Also checks that nothing there would be lost."""
    name = folder.resolve().name
    if not (name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise InputError(
            f"the folder is imported by its name, and {name!r} cannot be. Use letters, digits and _."
        )
    if name in ("numpy", "kernlet", *sys.stdlib_module_names):
        raise InputError(f"a package named {name!r} would hide Python's, or be hidden by it. Choose another.")
    with writing(folder):
        if folder.exists() and not (folder / MANIFEST).is_file() and any(folder.iterdir()):
            raise InputError(f"{folder} has other files in it. Choose an empty folder, or a native export's.")
    return name


def write_package(folder: Path, files: Mapping[str, bytes]) -> None:
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        _write(folder / MANIFEST, b"{}")  # which marks the folder as ours, and as unfinished
        shutil.rmtree(folder / RUNTIME, ignore_errors=True)
        for ending in "o", "obj":  # the platform may be another
            (folder / f"{folder.resolve().name}.{ending}").unlink(missing_ok=True)
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _write(folder / name, content)


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)
