"""What tells this Kernlet from any other, for the keys of the cache."""

import functools
import hashlib
import os
import sys
from pathlib import Path

import numpy as np

from kernlet.support.version import __version__

_NOT_COMPILING = "cli", "tasks", "exporters", "pictures", "blas", "__pycache__"


@functools.cache
def fingerprint() -> str:
    """Of the source itself, as a checkout changes without its version number."""
    digest = hashlib.sha256(f"{__version__} {np.__version__} {sys.version} {sys.platform}".encode())
    for folder, inner, names in os.walk(Path(__file__).parents[1]):
        inner[:] = sorted(name for name in inner if name not in _NOT_COMPILING)
        for name in sorted(names):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123  # a third of the time
                digest.update(file.read())
    return digest.hexdigest()
