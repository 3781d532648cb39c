"""An export's files. Another thread reads the weights while this one imports the rest of the runtime."""

import json
import os
import zlib
from functools import partial
from typing import Any

import numpy as np

from kernlet.runtime.cpu.buffers import allocate
from kernlet.runtime.cpu.processor import architecture
from kernlet.support.errors import BackendUnavailableError, ModelFormatError
from kernlet.support.threads import meanwhile

FORMAT = 1
MANIFEST, WEIGHTS, CODE = "kernlet-native.json", "weights.bin", "code.bin"


class Files:
    def __init__(self, folder: str) -> None:
        self.manifest = manifest = _read_manifest(f"{folder}{os.sep}{MANIFEST}")
        listed = manifest["files"]
        weights, code = (partial(_read, f"{folder}{os.sep}{x}", *listed[x]) for x in (WEIGHTS, CODE))
        self.weights, self.code = meanwhile(weights), code


def _read_manifest(path: str) -> Any:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123  # pathlib is slow to import
            manifest = json.load(stream)
        version, made_for, _ = manifest["format"], manifest["platform"], manifest["files"]
    except (OSError, ValueError, KeyError) as problem:
        raise _damaged(path) from problem
    if version != FORMAT:
        raise ModelFormatError(f"{path} mixes formats {version} and {FORMAT}. Export the model again.")
    system, _, machine = made_for.partition("-")
    if machine != architecture() or (system == "windows") != (os.name == "nt"):
        raise BackendUnavailableError(
            f"this export is for {made_for}. Export the model again, and name this machine's --platform."
        )
    return manifest


def _read(path: str, size: int, checksum: int) -> np.ndarray[Any, Any]:
    """It is not mapped, as the next release may be copied over it."""
    content = allocate(size + 1)
    try:
        with open(path, "rb") as stream:  # noqa: PTH123
            content = content[: stream.readinto(content.data)]
    except OSError as problem:
        raise _damaged(path) from problem
    if content.size != size or zlib.crc32(content.data) != checksum:
        raise _damaged(path)
    return content


def _damaged(path: str) -> ModelFormatError:
    return ModelFormatError(
        f"{path} is missing or damaged. Copy the whole export, or export the model again."
    )
