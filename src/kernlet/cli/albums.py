"""The pictures of a task's command: finding them, going through them, and drawing on copies."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from rich.console import Console
from rich.progress import Progress

from kernlet.cli.findings import as_text
from kernlet.cli.jobs import Job, Piece, stamp
from kernlet.cli.journal import Outcome
from kernlet.cli.terminal import say, warn
from kernlet.errors import InputError, KernletError, OutOfMemoryError, UnsupportedError
from kernlet.files import replacing
from kernlet.pictures.reading import PictureFile, image_of
from kernlet.tasks import ImageClassifier, as_json, draw
from kernlet.text import printable

DRAWN_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}
# In a folder. Pillow opens some other files too, such as a model's .h5.
PICTURE_ENDINGS = {*DRAWN_FORMATS, ".avif", ".gif", ".heic", ".jfif", ".pgm", ".ppm", ".tif", ".tiff"}

Task = Callable[[Image.Image], Any]


class Page(NamedTuple):
    file: PictureFile
    copy: Path | None  # where it is drawn

    def piece(self) -> "Piece[Page]":
        identity = stamp(self.file.path), str(self.copy)
        return Piece(identity, self, self, lambda earlier: earlier.facts["copy"] == self.copy_stamp())

    def copy_stamp(self) -> list[Any] | None:
        """The copy may be deleted, or drawn again with other options, before a job is resumed."""
        return None if self.copy is None else stamp(self.copy)


@dataclass(frozen=True)
class Looker:
    """Does a task on one picture, perhaps on another machine."""

    task: Task
    wants_json: bool

    def __call__(self, page: Page) -> Outcome:
        """Its facts are lines of text and a record for JSON. Its array, if any, is the drawn copy's file."""
        task = self.task
        try:
            image = image_of(page.file, 4 if isinstance(task, ImageClassifier) else 3)  # that may take alpha
            result, drawn = task(image), []
            if page.copy:
                layers = [result]
                if isinstance(task, ImageClassifier) and task.has_activation_map:
                    layers.insert(0, task.activation_map(image, result[0].index))
                drawn = [np.frombuffer(_encoded(draw(image, *layers), page.copy), np.uint8)]
        except (InputError, UnsupportedError, OutOfMemoryError) as problem:  # the others, for a large one
            return _failure(problem)
        record = {
            "width": image.width,
            "height": image.height,
            "results": self.wants_json and as_json(result),
        }
        return Outcome({"file": str(page.file), "text": as_text(result), "record": record}, drawn)


class Album:
    """Made before the model is loaded, so that a mistake in the names shows at once."""

    def __init__(self, given: Sequence[Path], drawn: Path | None) -> None:
        self.paths = [path for item in given for path in (_pictures_in(item) if item.is_dir() else [item])]
        self._copies: Sequence[Path | None] = (
            [None] * len(self.paths) if drawn is None else _copies(self.paths, drawn)
        )

    def go_through(self, job: Job, looker: Looker, prints_text: bool) -> list[dict[str, Any]]:
        """A record for each picture. One that fails is reported, and the rest are still done."""
        pages = map(Page, map(PictureFile, self.paths), self._copies)
        outcomes, records = job.outcomes(looker, map(Page.piece, pages)), []
        with _progress() as bar:
            for page, outcome in bar.track(outcomes, len(self.paths), description="Pictures"):
                facts, path = _with_copy_saved(page, outcome).facts, str(page.file)
                if problem := facts["record"].get("error"):
                    warn(
                        f"{facts['kind']}: {problem}"
                        if path in problem
                        else f"{facts['kind']}: {path}: {problem}"
                    )
                else:
                    job.keep(Outcome(facts | {"copy": page.copy_stamp()}))
                    if prints_text:
                        say("\n  ".join([printable(path), *facts["text"]]))
                records.append({"file": path, **facts["record"]})
        return records


def _failure(problem: KernletError) -> Outcome:
    kind = "InputError" if isinstance(problem, InputError) else type(problem).__name__
    return Outcome({"kind": kind, "record": {"error": str(problem)}})


def _with_copy_saved(page: Page, outcome: Outcome) -> Outcome:
    if page.copy and outcome.arrays:
        try:
            with replacing(page.copy) as stream:
                stream.write(outcome.arrays[0].tobytes())
        except InputError as problem:
            return _failure(problem)
    return outcome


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


def _encoded(image: Image.Image, path: Path) -> bytes:
    stream = io.BytesIO()
    try:
        image.save(stream, DRAWN_FORMATS[path.suffix.lower()], quality=92)
    except (ValueError, OSError) as problem:  # WebP and JPEG have a largest size
        raise InputError(f"cannot write {path}: {problem}") from problem
    return stream.getvalue()
