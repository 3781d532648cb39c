"""The steps from a base and folders of pictures to a new classifier's file."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from kernlet.formats.detection import read
from kernlet.formats.keras.writing.archive import Saved, archive_bytes, saved_sequential
from kernlet.graph.core import Array
from kernlet.model.core import Model
from kernlet.model.opening import Opened
from kernlet.model.saving import as_keras_3, write_keras
from kernlet.pictures.notes import Notes
from kernlet.tasks.teaching.bases import Base
from kernlet.tasks.teaching.features import compute_features, in_batches, pixels_of
from kernlet.tasks.teaching.fitting import Fitter
from kernlet.tasks.teaching.folders import Folders
from kernlet.tasks.teaching.results import Mistake, Results
from kernlet.tasks.teaching.splitting import contradicted, split

NAME = "classifier"


class Lesson:
    """Call its methods in order. `fine_tune` may be left out."""

    def __init__(
        self,
        base: Base,
        folders: Folders,
        track: Callable[[str, int], Callable[[], None]],
        *,
        batch_size: int,
        seed: int,
        backend: str | None,
        threads: int | None,
    ) -> None:
        self._base, self._folders, self._track = base, folders, track
        self._batch_size, self._seed, self._backend, self._threads = batch_size, seed, backend, threads

    def read_pictures(self) -> dict[Path, str]:
        """Gives those that cannot be used, with why."""
        base, examples = self._base, self._folders.examples
        model = self._started(saved_sequential(NAME, base.shape, base.layers))
        advance = self._track("Features", math.ceil(len(examples) / self._batch_size))
        self._features = features = compute_features(model, base.recipe, examples, self._batch_size, advance)
        self.classes = np.array([x.label for x in features.examples], np.int32)
        unclear = sorted(contradicted(features.likenesses, self.classes.tolist()))
        self.classes[unclear] = -1
        why = "the same picture is in another class"
        return features.unreadable | {features.examples[place].path: why for place in unclear}

    def hold_out(self, share: float) -> None:
        self.split = split(self._features.likenesses, self.classes, self._folders.labels, share, self._seed)
        self._fitter = Fitter(self.classes, self.split, self._batch_size, self._seed, self._track)

    def fit_head(self, epochs: int) -> None:
        head, self._curve = self._fitter.fit_head(self._features.rows, self._started, epochs)
        self._saved = saved_sequential(NAME, self._base.shape, [*self._base.layers, head])
        self._epochs, self._best = self._curve

    def fine_tune(self, epochs: int, rate: float) -> bool:
        """Its weights are kept only if they lower the validation loss."""
        model = self._started(self._saved)
        curve = self._fitter.fine_tune(model, self._pixels, rate, epochs)
        if is_better := curve.loss < self._curve.loss:
            self._saved, self._best = as_keras_3(model), len(self._epochs) + curve.best
        self._epochs = [*self._epochs, *curve.epochs]
        return is_better

    def save(self, path: Path) -> None:
        notes = Notes(self._folders.labels, self._base.recipe.resizer)
        write_keras(self._saved._replace(notes=notes.as_json().encode()), path)

    def test(self) -> Results:
        """The whole model, as it is saved, answers for the held-out files."""
        model, labels, places = self._started(self._saved), self._folders.labels, self.split.held_out
        advance = self._track("Held-out pictures", math.ceil(len(places) / self._batch_size))
        confusion, mistakes = np.zeros((len(labels),) * 2, int), []
        for batch in in_batches(places, self._batch_size):
            for place, answer in zip(batch, model.predict(self._pixels(batch)).argmax(1), strict=True):
                path, label = self._features.examples[place]
                confusion[label, answer] += 1
                mistakes += [Mistake(path, labels[label], labels[answer])] if answer != label else []
            advance()
        distinct, head_epochs = len(set(self.split.groups[places])), len(self._curve.epochs)
        return Results(labels, confusion, distinct, sorted(mistakes), self._epochs, head_epochs, self._best)

    def _pixels(self, places: Array) -> Array:
        return pixels_of([self._features.examples[place] for place in places], self._base.recipe)

    def _started(self, model: Saved) -> Model:
        return Model(Opened.of(read(archive_bytes(model))), backend=self._backend, threads=self._threads)
