"""What Kernlet notes about a layer, apart from the attributes that are the user's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from kernlet.formats.keras import structure
from kernlet.formats.keras.source.runs import RUN, SKETCH, Run
from kernlet.formats.keras.source.symbolic import Node
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import UnsupportedError


class Weight(NamedTuple):
    name: str | None
    shape: tuple[int, ...]
    trainable: bool
    value: Any  # as the layer got it


class Recipe(NamedTuple):
    """How a script made a layer, so that each run can make it again."""

    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    later: list[tuple[str, tuple[Any, ...]]]  # calls of its methods
    is_inner: bool  # made by another layer


class Record:
    edits: ClassVar[int] = 0  # to any of a script's layers, after which its models are compiled again

    def __init__(self) -> None:
        self.run = RUN.get() or SKETCH
        self.number = self.tick()
        self.was_called = False
        self.weights: list[Weight] = []
        self.assigned: dict[int, int] = {}  # when each layer became an attribute, by its id
        self.attributes: dict[str, int] = {}  # when each was last set
        self.nodes: list[Node] = []
        self.graph: tuple[Any, Any] | None = None  # of a model, its inputs and outputs
        # The rest is for a script's layers.
        self.recipe: Recipe | None = None
        self.loaded: dict[KerasVersion, list[structure.Layer]] = {}  # for each way in which the file may fit
        self.owner: tuple[Any, str] | None = None  # the subclass that loaded its weights, and the attribute
        self.waiting: Callable[[], None] | None = None  # a `load_weights` from before its first call
        self.compiled: tuple[int, dict[Any, Any]] = 0, {}  # after how many edits, and by its inputs' shapes
        self._is_busy = False

    def tick(self) -> int:
        return next(self.run.clock)

    def checked_run(self) -> Run:
        if RUN.get() is None:
            raise UnsupportedError("a layer takes arrays only inside a model. Call it on a keras.Input.")
        if self.run is not RUN.get():
            raise UnsupportedError("a layer that is made outside the one that calls it has no weights.")
        return self.run

    @contextmanager
    def busy(self) -> Iterator[None]:
        """With its own code, which a run repeats anyway."""
        was_busy, self._is_busy = self._is_busy, True
        try:
            yield
        finally:
            self._is_busy = was_busy

    def note(self, method: str, *arguments: Any) -> None:
        if self.recipe and not self._is_busy:
            self.recipe.later.append((method, arguments))
            Record.edits += 1
