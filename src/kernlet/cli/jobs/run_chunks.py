"""The chunks of `kernlet run`: the files of one call, or a stretch of a long array's samples."""

import copy
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from kernlet import InputError, Model
from kernlet.cli.io.inputs import Given, InputFile, Reader
from kernlet.cli.io.pictures import Pictures, Predict
from kernlet.cli.io.tables.reader import Excerpt, TableReader
from kernlet.cli.jobs.job import Chunk, stamp
from kernlet.cli.jobs.journal import Outcome
from kernlet.graph.core import STRING, Array
from kernlet.model.core import batch_size_for, network_of
from kernlet.pictures.scaling import Scaling
from kernlet.runtime.model.batching import BATCH_ELEMENTS, sample_count
from kernlet.runtime.model.inputs import checked_arrays

FEWEST_BATCHES, MOST_BATCHES = 2, 16  # in a stretch: enough to hide the cost of sending it


class Call(NamedTuple):
    files: Sequence[InputFile]
    inputs: Sequence[Given]


class Origin(NamedTuple):
    """A chunk's label. It stays here, so a long table's lines are not sent and journalled with each chunk."""

    excerpts: Sequence[Excerpt | None]  # for each input
    is_last: bool  # for these files


@dataclass(frozen=True)
class Runner:
    model: Model
    pictures: Pictures
    scaling: Scaling | None
    batch_size: int | None

    def chunks(self, files: Sequence[InputFile], tables: TableReader) -> Iterator[Chunk[Origin]]:
        identity = [(stamp(file.path), file.key) for file in files]
        read = Reader(network_of(self.model), self.scaling).read_all(files, tables)
        excerpts = [given[1].excerpt if isinstance(given, tuple) else None for given in read]
        read = [(x[0], replace(x[1], excerpt=None)) if isinstance(x, tuple) else x for x in read]
        columns = [x and x.positions for x in excerpts]  # an earlier file may set their order
        arrays = [given for given in read if isinstance(given, tuple)]
        if len(arrays) < len(read):
            yield Chunk([identity, columns], Call(files, read), Origin(excerpts, True))
            return
        with _blamed(files):
            edges = self._edges([array for array, _ in arrays])
        for start, stop in itertools.pairwise(edges):
            stretch = [(array if len(edges) == 2 else array[start:stop], how) for array, how in arrays]
            yield Chunk(
                [identity, columns, start, stop], Call(files, stretch), Origin(excerpts, stop is None)
            )

    def __call__(self, call: Call) -> Outcome:
        """Its facts are the inputs' preparations, and its arrays the outputs."""
        preparations, outputs = self.pictures.run(call.inputs, lambda: self._fresh(call.files))
        return Outcome(list(map(vars, preparations)), outputs)

    def _fresh(self, files: Sequence[InputFile]) -> Predict:
        """A file's result does not depend on other files, which a worker may be running at the same time."""
        model = copy.copy(self.model)  # so that each file starts from the first state

        def predict(arrays: dict[str, Array]) -> list[Array]:
            with _blamed(files):
                return list(map(_storable, model.predict(arrays, self.batch_size)))

        return predict

    def _edges(self, arrays: Sequence[Array]) -> list[int | None]:
        """They lie between the batches of one whole call, so the results are the same to the bit."""
        network = network_of(self.model)
        named = {spec.name: array for spec, array in zip(network.inputs, arrays, strict=True)}
        checked_arrays(
            named, network.interface, self.batch_size
        )  # so that a message gives the file's own shape
        if not all(array.ndim and len(array) > FEWEST_BATCHES for array in arrays):
            return [0, None]
        shapes = [array.shape for array in arrays]
        if (size := batch_size_for(self.model, shapes, self.batch_size)) is None or len(arrays[0]) <= size:
            return [0, None]
        count = sample_count(arrays, network.inputs)
        fitting = BATCH_ELEMENTS * count // (size * sum(array.size for array in arrays))
        length = size * min(max(fitting, FEWEST_BATCHES), MOST_BATCHES)
        return [*range(0, count - size, length), None]  # the last stretch has more than one batch too


def _storable(output: Array) -> Array:
    """Strings become NumPy's own, which it saves without pickling."""
    if output.dtype != STRING:
        return output
    texts = [x if isinstance(x, str) else x.decode(errors="backslashreplace") for x in output.flat]
    return np.array(texts, str).reshape(output.shape)


@contextmanager
def _blamed(files: Sequence[InputFile]) -> Iterator[None]:
    try:
        yield
    except InputError as problem:
        names = ", ".join(dict.fromkeys(str(file.path) for file in files))
        raise InputError(f"{names}: {problem}") from problem
