"""The files that belong to a model, which no command may overwrite, and which a resumed job depends on."""

from pathlib import Path

from kernlet.cli.io.saving import is_saved_json
from kernlet.pictures.labels import folder_of
from kernlet.support.download import is_url

_SIBLINGS = ("*metadata.json", "labels.txt")
_IN_A_FOLDER = (
    "*.json",
    "*.keras",
    "*.h5",
    "*.hdf5",
    "*.bin",
    "*.buf",
    "*.zip",
    "*.pb",
    "variables/*",
    "assets/*",
    "labels.txt",
)


def model_files(source: str, *others: str | Path | None) -> list[Path]:
    """With those that are found rather than named: a folder's model, its metadata and its labels."""
    given = [Path(file) for file in (source, *others) if file is not None and not is_url(file)]
    patterns = () if is_url(source) else _IN_A_FOLDER if Path(source).is_dir() else _SIBLINGS
    found = sorted(path for pattern in patterns for path in folder_of(source).glob(pattern))
    return [
        path for path in (*given, *found) if path.is_file() and not (path in found and is_saved_json(path))
    ]
