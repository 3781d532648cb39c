"""Finds the one model in a folder, by looking into its files."""

from collections import defaultdict
from pathlib import Path

from kernlet.formats.damage import blame_file
from kernlet.formats.file_kinds import FileKind, file_kind
from kernlet.formats.files import File
from kernlet.formats.keras.files import archive
from kernlet.formats.signatures import Container, container, lookalike
from kernlet.formats.tensorflow.files import finding
from kernlet.support.errors import KernletError, ModelFormatError
from kernlet.support.observations import is_file, listed


def find_model(folder: Path, has_weights: bool) -> tuple[Path, Path | None]:
    """The model's file, and its weights if they are separate and the caller has none."""
    label = f"folder {str(folder)!r}"
    found = _sort_files(folder, label)
    if found[FileKind.MODEL] and not (has_weights and found[FileKind.ARCHITECTURE]):
        return _only(found[FileKind.MODEL], f"{label} holds several models", "Name the one to load."), None
    if found[FileKind.ARCHITECTURE]:
        model = _only(found[FileKind.ARCHITECTURE], f"{label} holds several models", "Name the one to load.")
        if has_weights or not found[FileKind.WEIGHTS]:
            return model, None
        indexes = [
            path for path in found[FileKind.WEIGHTS] if container(File(path).start()) is Container.JSON
        ]
        advice = "Name one with weights=FILE."
        return model, _only(
            indexes or found[FileKind.WEIGHTS], f"{label} holds several sets of weights", advice
        )

    if saved_model := finding.in_folder(folder):
        return saved_model, None
    if found[FileKind.GRAPH]:
        return _only(found[FileKind.GRAPH], f"{label} holds several graphs", "Name the one to load."), None
    if suspects := found[None] + found[FileKind.WEIGHTS]:
        # Reading one will say what is wrong. A web page is the least likely to be meant.
        return min(suspects, key=lambda path: path.suffix in (".html", ".md", ".xml", ".svg")), None
    raise ModelFormatError(f"{label} holds no model. Name the model's own file or folder.")


def _sort_files(folder: Path, label: str) -> defaultdict[FileKind | None, list[Path]]:
    """Under None are damaged files and lookalikes."""
    found: defaultdict[FileKind | None, list[Path]] = defaultdict(list)
    try:
        paths = [path for path in listed(folder) if not path.name.startswith(".")]
    except OSError as error:
        raise ModelFormatError(f"cannot read {label}: {error.strerror}.") from error
    for path in paths:
        try:
            with blame_file(f"cannot read {path.name!r}"):
                if archive.is_unzipped(path):
                    found[FileKind.MODEL].append(path)
                elif is_file(path) and ((part := file_kind(File(path))) or _is_mistaken_for_a_model(path)):
                    found[part].append(path)
        except KernletError:
            found[None].append(path)
    return found


def _is_mistaken_for_a_model(path: Path) -> bool:
    start = File(path).start()
    return bool(start and lookalike(start)) or container(start) in (Container.ZIP, Container.TAR)


def _only(paths: list[Path], problem: str, advice: str) -> Path:
    if len(paths) > 1:
        raise ModelFormatError(f"{problem}: {', '.join(repr(path.name) for path in paths)}. {advice}")
    return paths[0]
