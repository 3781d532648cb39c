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

from kernlet.cli.io.task_results import as_text
from kernlet.cli.io.terminal import say, warn
from kernlet.cli.jobs.job import Chunk, Job, stamp
from kernlet.cli.jobs.journal import Outcome
from kernlet.pictures.reading import PictureFile, frame_name, most_pixels, numbered_frames, too_many_pixels
from kernlet.support.errors import InputError, OutOfMemoryError, UnsupportedError
from kernlet.support.files import replacing
from kernlet.support.text import printable
from kernlet.tasks import ImageClassifier, as_json, draw

DRAWN_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}
# In a folder. Pillow opens some other files too, such as a model's .h5.
PICTURE_ENDINGS = re.compile(r"\.(a?png|avif|bmp|gif|hei[cf]|jfif|jp2|jpe?g|jpe|mpo|p[bgnp]m|tiff?|webp)")
PAGE_MILLISECONDS = 1000  # for which a drawn copy shows a frame that has no time of its own

Task = Callable[[Image.Image], Any]


class PictureItem(NamedTuple):
    file: PictureFile
    copy: Path | None  # where it is drawn

    def chunk(self) -> "Chunk[PictureItem]":
        identity = stamp(self.file.path), str(self.copy)
        return Chunk(identity, self, self, lambda earlier: earlier.facts["copy"] == self.copy_stamp())

    def copy_stamp(self) -> list[Any] | None:
        """The copy may be deleted, or drawn again with other options, before a job is resumed."""
        return None if self.copy is None else stamp(self.copy)


@dataclass(frozen=True)
class TaskRunner:
    """Does a task on one picture, perhaps on another machine."""

    task: Task
    wants_json: bool

    def __call__(self, item: PictureItem) -> Outcome:
        """Its facts are text and a record for JSON, for each frame. Its array, if any, is the drawn file."""
        found, drawings, drawn_pixels = [], [], 0
        try:
            for number, image in numbered_frames(item.file):
                result = self.task(image)
                record = {} if number is None else {"frame": number}
                record |= {"width": image.width, "height": image.height}
                results = self.wants_json and as_json(result)
                found.append({"text": as_text(result), "record": record | {"results": results}})
                if item.copy:
                    drawings.append(self._drawn(image, result))
                    if (drawn_pixels := drawn_pixels + image.width * image.height) > most_pixels():
                        raise too_many_pixels("the drawn copy, with all its frames,", "Leave out --draw")
            drawn = [np.frombuffer(_encoded(drawings, item.copy), np.uint8)] if item.copy else []
        except (InputError, UnsupportedError, OutOfMemoryError) as problem:  # the others, for a large one
            kind = "InputError" if isinstance(problem, InputError) else type(problem).__name__
            return Outcome({"kind": kind, "error": str(problem)})
        return Outcome({"file": str(item.file), "frames": found}, drawn)

    def _drawn(self, image: Image.Image, result: Any) -> Image.Image:
        layers = [result]
        if isinstance(self.task, ImageClassifier) and self.task.has_activation_map:
            layers.insert(0, self.task.activation_map(image, result[0].index))
        drawing = draw(image, *layers)
        drawing.info["duration"] = image.info.get("duration") or PAGE_MILLISECONDS
        return drawing


class PictureFiles:
    """Made before the model is loaded, so that a mistake in the names shows at once."""

    def __init__(self, given: Sequence[Path], drawn: Path | None) -> None:
        self.paths = [path for item in given for path in (_pictures_in(item) if item.is_dir() else [item])]
        self._copies: Sequence[Path | None] = (
            [None] * len(self.paths) if drawn is None else _copies(self.paths, drawn)
        )

    def first_picture(self) -> tuple[Image.Image, str]:
        """The first frame that can be read, and its name."""
        problems = []
        for path in self.paths:
            try:
                number, image = next(numbered_frames(path))
                return image, frame_name(str(path), number)
            except InputError as problem:
                problems.append(problem)
        raise problems[0]

    def run(self, job: Job, runner: TaskRunner, prints_text: bool) -> list[dict[str, Any]]:
        """A record for each picture or frame. A file that fails is reported, and the rest are still done."""
        items = map(PictureItem, map(PictureFile, self.paths), self._copies)
        outcomes, records = job.outcomes(runner, map(PictureItem.chunk, items)), []
        with _progress() as bar:
            for item, (facts, drawn) in bar.track(outcomes, len(self.paths), description="Pictures"):
                path = str(item.file)
                if problem := facts.get("error"):
                    warn(f"{facts['kind']}: {problem if path in problem else f'{path}: {problem}'}")
                    records.append({"file": path, "error": problem})
                    continue
                if item.copy and drawn:
                    with replacing(item.copy) as stream:
                        stream.write(drawn[0].tobytes())
                job.keep(Outcome(facts | {"copy": item.copy_stamp()}))
                for frame in facts["frames"]:
                    records.append({"file": path, **frame["record"]})
                    if prints_text:
                        name = frame_name(path, frame["record"].get("frame"))
                        say("\n  ".join([printable(name), *frame["text"]]))
        return records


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
            x
            for x in folder.iterdir()
            if PICTURE_ENDINGS.fullmatch(x.suffix.lower()) and not x.name.startswith(".")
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


def _encoded(drawings: Sequence[Image.Image], path: Path) -> bytes:
    """Several frames make an animation."""
    stream, kind, (first, *others) = io.BytesIO(), DRAWN_FORMATS[path.suffix.lower()], drawings
    options: dict[str, Any] = {}
    if others:
        if kind not in ("PNG", "WEBP"):
            raise InputError(f"{path} cannot hold {len(drawings):,} frames. Draw to a .png or .webp file.")
        whole = 0, 0, max(x.width for x in drawings), max(x.height for x in drawings)  # pages may differ
        first, *others = (x if x.size == whole[2:] else x.crop(whole) for x in drawings)
        options = {
            "save_all": True,
            "append_images": others,
            "duration": [x.info["duration"] for x in drawings],
        }
    try:
        first.save(stream, kind, quality=92, **options)
    except (ValueError, OSError) as problem:  # WebP and JPEG have a largest size
        raise InputError(f"cannot write {path}: {problem}") from problem
    return stream.getvalue()
