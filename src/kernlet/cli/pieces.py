"""The pieces of `kernlet run`: the files of one call, or a stretch of a long array's samples."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from kernlet import InputError, Model
from kernlet.cli.inputs import InputFile, Preparation, Reader
from kernlet.cli.jobs import Piece, stamp
from kernlet.cli.journal import Outcome
from kernlet.cli.tables.reader import Excerpt, TableReader
from kernlet.graph.core import Array
from kernlet.model.batching import BATCH_ELEMENTS, sample_count
from kernlet.model.core import batch_size_for, network_of
from kernlet.model.inputs import checked_arrays
from kernlet.pictures.reading import PictureFile
from kernlet.pictures.recipe import Recipe

FEWEST_BATCHES, MOST_BATCHES = 2, 16  # in a stretch: enough to hide the cost of sending it


class Call(NamedTuple):
    files: Sequence[InputFile]
    inputs: Sequence[PictureFile | tuple[Array, Preparation]]  # a picture is decoded where it is run


class Origin(NamedTuple):
    """A piece's label. It stays here, so a long table's lines are not sent and journalled with each piece."""

    excerpts: Sequence[Excerpt | None]  # for each input
    is_last: bool  # for these files


@dataclass(frozen=True)
class Runner:
    model: Model
    recipe: Recipe
    scale_arrays: bool
    batch_size: int | None

    @property
    def _reader(self) -> Reader:
        return Reader(network_of(self.model), self.recipe, self.scale_arrays)

    def pieces(self, files: Sequence[InputFile], tables: TableReader) -> Iterator[Piece[Origin]]:
        identity = [(stamp(file.path), file.key) for file in files]
        if all(file.is_picture for file in files):
            yield Piece(
                identity,
                Call(files, [PictureFile(file.path) for file in files]),
                Origin([None] * len(files), True),
            )
            return
        read = self._reader.read_all(files, tables)
        excerpts = [how.excerpt for _, how in read]
        read = [(array, replace(how, excerpt=None)) for array, how in read]
        columns = [
            excerpt and excerpt.positions for excerpt in excerpts
        ]  # an earlier file may set their order
        with _blamed(files):
            edges = self._edges([array for array, _ in read])
        for start, stop in itertools.pairwise(edges):
            stretch = [(array if len(edges) == 2 else array[start:stop], how) for array, how in read]
            yield Piece(
                [identity, columns, start, stop], Call(files, stretch), Origin(excerpts, stop is None)
            )

    def __call__(self, call: Call) -> Outcome:
        """Its facts are the inputs' preparations, and its arrays the outputs."""
        read = [
            self._reader.read_picture(given, spec) if isinstance(given, PictureFile) else given
            for given, spec in zip(call.inputs, self.model.inputs, strict=True)
        ]
        # A file's result does not depend on other files, which a worker may be running at the same time.
        model = copy.copy(self.model)  # so that each file starts from a state of zeros
        with _blamed(call.files):
            outputs = model.predict({how.input: array for array, how in read}, self.batch_size)
        return Outcome([vars(how) for _, how in read], list(outputs))

    def _edges(self, arrays: Sequence[Array]) -> list[int | None]:
        """They lie between the batches of one whole call, so the results are the same to the bit."""
        network = network_of(self.model)
        named = {spec.name: array for spec, array in zip(network.inputs, arrays, strict=True)}
        checked_arrays(named, network, self.batch_size)  # so that a message gives the file's own shape
        if not all(array.ndim and len(array) > FEWEST_BATCHES for array in arrays):
            return [0, None]
        shapes = [array.shape for array in arrays]
        if (size := batch_size_for(self.model, shapes, self.batch_size)) is None or len(arrays[0]) <= size:
            return [0, None]
        count = sample_count(arrays, network.inputs)
        fitting = BATCH_ELEMENTS * count // (size * sum(array.size for array in arrays))
        length = size * min(max(fitting, FEWEST_BATCHES), MOST_BATCHES)
        return [*range(0, count - size, length), None]  # the last stretch has more than one batch too


@contextmanager
def _blamed(files: Sequence[InputFile]) -> Iterator[None]:
    try:
        yield
    except InputError as problem:
        names = ", ".join(dict.fromkeys(str(file.path) for file in files))
        raise InputError(f"{names}: {problem}") from problem
