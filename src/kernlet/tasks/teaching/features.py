"""Pictures as batches, and their features, which are computed once and kept on the disk."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from kernlet.graph.core import FLOAT32, Array
from kernlet.model.core import Model
from kernlet.pictures.reading import image_of
from kernlet.pictures.recipe import Recipe
from kernlet.support.errors import InputError
from kernlet.support.files import writing
from kernlet.tasks.teaching.folders import Example
from kernlet.tasks.teaching.splitting import Likeness

Items = TypeVar("Items", Sequence[Example], Array)


class Features(NamedTuple):
    examples: list[Example]  # that could be read
    likenesses: list[Likeness]
    rows: Array  # a mapped file
    unreadable: dict[Path, str]


def in_batches(items: Items, size: int) -> Iterator[Items]:
    return (items[start : start + size] for start in range(0, len(items), size))


def pixels_of(examples: Sequence[Example], recipe: Recipe) -> Array:
    return np.concatenate([recipe.pixels(x.path)[0] for x in examples], dtype=FLOAT32)


def compute_features(
    model: Model, recipe: Recipe, examples: Sequence[Example], batch_size: int, advance: Callable[[], None]
) -> Features:
    read, likenesses, unreadable = [], [], {}

    def pictures(batch: Sequence[Example]) -> Iterator[Array]:
        for example in batch:
            try:
                image = image_of(example.path, recipe.layout.channels)
            except InputError as problem:
                unreadable[example.path] = str(problem)
            else:
                read.append(example)
                likenesses.append(Likeness.of(image))
                yield recipe.pixels(np.asarray(image))[0]

    with writing(f"the features in {tempfile.gettempdir()}"), tempfile.TemporaryFile() as file:
        for batch in in_batches(examples, batch_size):
            if pixels := list(pictures(batch)):
                rows = model.predict(np.concatenate(pixels, dtype=FLOAT32)).astype(FLOAT32)
                if not (is_finite := np.isfinite(rows).all(1)).all():
                    path = read[int(is_finite.argmin()) - len(rows)].path
                    raise InputError(f"the model gives NaN or infinity for {path}. Check its scaling.")
                file.write(rows.tobytes())
            advance()
        if not read:
            raise InputError(
                f"none of the pictures can be read. The first: {next(iter(unreadable.values()))}"
            )
        file.flush()
        return Features(read, likenesses, np.memmap(file, FLOAT32, "r").reshape(len(read), -1), unreadable)
