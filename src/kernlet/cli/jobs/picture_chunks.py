"""The chunks of a task's command: a picture each, with its drawn copy."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from kernlet.cli.io.picture_files import PictureFiles, encoded
from kernlet.cli.io.task_results import as_text
from kernlet.cli.io.terminal import progress_bar, say, warn
from kernlet.cli.jobs.job import Chunk, Job, stamp
from kernlet.cli.jobs.journal import Outcome
from kernlet.pictures.reading import PictureFile, frame_name, most_pixels, numbered_frames, too_many_pixels
from kernlet.support.errors import InputError, OutOfMemoryError, UnsupportedError
from kernlet.support.files import replacing
from kernlet.support.text import printable
from kernlet.tasks import ImageClassifier, as_json, draw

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
            drawn = [np.frombuffer(encoded(drawings, item.copy), np.uint8)] if item.copy else []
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


def run_task(job: Job, files: PictureFiles, runner: TaskRunner, prints_text: bool) -> list[dict[str, Any]]:
    """A record for each picture or frame. A file that fails is reported, and the rest are still done."""
    items = map(PictureItem, map(PictureFile, files.paths), files.copies)
    outcomes, records = job.outcomes(runner, map(PictureItem.chunk, items)), []
    with progress_bar() as bar:
        for item, (facts, drawn) in bar.track(outcomes, len(files.paths), description="Pictures"):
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
