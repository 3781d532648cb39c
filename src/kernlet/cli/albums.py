"""The pictures of a task's command: finding them, going through them, and drawing on copies."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer
from PIL import Image
from rich.console import Console
from rich.progress import Progress

from kernlet.cli.findings import as_json, as_text
from kernlet.cli.terminal import say, say_json, warn
from kernlet.errors import InputError, UnsupportedError
from kernlet.files import replacing
from kernlet.pictures.reading import image_of
from kernlet.tasks import draw
from kernlet.text import printable

DRAWN_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}
# In a folder. Pillow opens some other files too, such as a model's .h5.
PICTURE_ENDINGS = {*DRAWN_FORMATS, ".avif", ".gif", ".heic", ".jfif", ".pgm", ".ppm", ".tif", ".tiff"}

Task = Callable[[Image.Image], Any]


class Album:
    """Made before the model is loaded, so that a mistake in the names shows at once."""

    def __init__(self, given: Sequence[Path], drawn: Path | None, wants_json: bool) -> None:
        self._paths = [path for item in given for path in (_pictures_in(item) if item.is_dir() else [item])]
        self._copies = None if drawn is None else _copies(self._paths, drawn)
        self._wants_json = wants_json

    def go_through(self, task: Task, underlay: Task | None = None, channels: int = 3) -> None:
        """A picture that fails is reported, and the rest are still done. The exit status then says so."""
        records: list[dict[str, Any]] = []
        with _progress() as bar:
            for number, path in enumerate(bar.track(self._paths, description="Pictures")):
                try:
                    image = image_of(path, channels)
                    result = task(image)
                    record = self._report(path, image, result)
                    if self._copies:
                        layers = [underlay(image), result] if underlay else [result]
                        _save(draw(image, *layers), self._copies[number])
                except (InputError, UnsupportedError) as problem:  # the second, for one that is too large
                    kind = "InputError" if isinstance(problem, InputError) else "UnsupportedError"
                    warn(f"{kind}: {problem}" if str(path) in str(problem) else f"{kind}: {path}: {problem}")
                    record = {"error": str(problem)}
                records.append({"file": str(path), **record})
        if self._wants_json:
            say_json(records)
        if any("error" in record for record in records):
            raise typer.Exit(1)

    def _report(self, path: Path, image: Image.Image, result: Any) -> dict[str, Any]:
        """Text is printed as it comes. JSON is one document, so it is kept for the end."""
        if self._wants_json:
            return {"width": image.width, "height": image.height, "results": as_json(result)}
        say("\n  ".join([printable(str(path)), *as_text(result)]))
        return {}


def _progress() -> Progress:
    """What is printed goes above the bar if they share a terminal, and otherwise stays on stdout."""
    console, is_shared = Console(stderr=True), Console().is_terminal
    return Progress(
        console=console, transient=True, disable=not console.is_terminal, redirect_stdout=is_shared
    )


def _pictures_in(folder: Path) -> list[Path]:
    """In the order that people number them, with frame2 before frame10."""
    try:
        paths = [
            x for x in folder.iterdir() if x.suffix.lower() in PICTURE_ENDINGS and not x.name.startswith(".")
        ]
    except OSError as problem:
        raise InputError(f"cannot read {folder}: {problem.strerror}") from problem
    if not paths:
        raise InputError(f"there are no pictures in {folder}. Folders inside it are not searched.")
    return sorted(
        paths, key=lambda path: (re.sub(r"\d+", lambda x: x[0].zfill(20), path.name.lower()), path.name)
    )


def _copies(paths: Sequence[Path], out: Path) -> list[Path]:
    """Where each picture's drawn copy goes."""
    if out.suffix.lower() in DRAWN_FORMATS and not out.is_dir():
        if len(paths) > 1:
            raise InputError(f"--draw needs a folder for {len(paths)} pictures, got {out}.")
        copies = [out]
    else:
        copies = [out / name for name in _distinct_names(paths)]
    inputs = {_identity(path) for path in paths if path.exists()}
    for copy in copies:
        if copy.exists() and _identity(copy) in inputs:
            raise InputError(f"--draw would overwrite {copy}, which is an input. Choose another name.")
    try:
        copies[0].parent.mkdir(parents=True, exist_ok=True)
    except OSError as problem:
        raise InputError(f"cannot make the folder {copies[0].parent}: {problem.strerror}") from problem
    return copies


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _distinct_names(paths: Sequence[Path]) -> Iterator[str]:
    taken: set[str] = set()
    for path in paths:
        ending = path.suffix if path.suffix.lower() in DRAWN_FORMATS else ".png"
        name, number = path.stem + ending, 1
        while name.lower() in taken:
            name = f"{path.stem}-{(number := number + 1)}{ending}"
        taken.add(name.lower())
        yield name


def _save(image: Image.Image, path: Path) -> None:
    with replacing(path) as stream:
        try:
            image.save(stream, DRAWN_FORMATS[path.suffix.lower()], quality=92)
        except ValueError as problem:  # WebP has a largest size
            raise InputError(f"cannot write {path}: {problem}") from problem
