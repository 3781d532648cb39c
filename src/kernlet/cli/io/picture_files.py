"""The pictures of a task's command: finding them, and naming and encoding their drawn copies."""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from kernlet.pictures.reading import frame_name, has_picture_ending, numbered_frames
from kernlet.support.errors import InputError

DRAWN_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP", ".bmp": "BMP"}


class PictureFiles:
    """Made before the model is loaded, so that a mistake in the names shows at once."""

    def __init__(self, given: Sequence[Path], drawn: Path | None) -> None:
        self.paths = [path for item in given for path in (_pictures_in(item) if item.is_dir() else [item])]
        self.copies: Sequence[Path | None] = (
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


def _pictures_in(folder: Path) -> list[Path]:
    """In the order that people number them, with frame2 before frame10."""
    try:
        paths = [x for x in folder.iterdir() if has_picture_ending(x) and not x.name.startswith(".")]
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


def encoded(drawings: Sequence[Image.Image], path: Path) -> bytes:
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
