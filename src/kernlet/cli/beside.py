"""The files that belong to a model, which no command may overwrite."""

from pathlib import Path

from kernlet.cli.saving import is_saved_json
from kernlet.download import is_url
from kernlet.pictures.labels import folder_of


def model_files(source: str, weights: str | None, custom: Path | None) -> list[Path]:
    """With the JSON files that are found rather than named: a folder's model, and metadata."""
    given = [Path(file) for file in (source, weights, custom) if file is not None and not is_url(file)]
    found = (
        ()
        if is_url(source)
        else folder_of(source).glob("*.json" if Path(source).is_dir() else "*metadata.json")
    )
    return [*given, *(path for path in found if not is_saved_json(path))]
