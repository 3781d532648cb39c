"""Kernlet's source as it was at another commit."""

import io
import subprocess
import zipfile
from pathlib import Path

from benchmarks.cases import ROOT

WORKING_TREE = "."


def _git(*arguments: str) -> bytes:
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def source_of(commit: str) -> Path:
    """The folder to import it from."""
    if commit == WORKING_TREE:
        return ROOT / "src"
    folder = ROOT / "build" / "commits" / _git("rev-parse", "--short", commit).decode().strip()
    if not folder.exists():
        zipfile.ZipFile(io.BytesIO(_git("archive", "--format=zip", commit, "src"))).extractall(folder)
    return folder / "src"
