"""What Kernlet notes about a layer, apart from the attributes that are the user's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from kernlet.engine.tensor import Tensor
from kernlet.formats.keras import structure
from kernlet.formats.keras.precision import floatx
from kernlet.formats.keras.source.runs import RUN, SKETCH, Run
from kernlet.formats.keras.source.symbolic import Node
from kernlet.formats.keras.source.tensors import KerasTensor, TensorShape
from kernlet.formats.keras.versions import KerasVersion
from kernlet.graph import parameters
from kernlet.graph.core import ancestors
from kernlet.graph.nested import HostCall
from kernlet.ops.creation import zeros
from kernlet.support.errors import UnsupportedError


class Weight(NamedTuple):
    name: str | None
    shape: tuple[int, ...]
    trainable: bool
    number: int  # in its run
    initializer: Any = None  # or its first values
    regularizer: Any = None
    constraint: Any = None

    def value(self, run: Run, is_tracked: bool = True) -> "Variable":
        x = zeros(self.shape, floatx()) if run.weights is None else run.weights[self.number]
        result = Variable(x.node)
        result.shape, result.mask = TensorShape(x.shape), None
        result.weight, result.is_tracked = self, is_tracked
        return result


class Variable(KerasTensor):
    """What is computed from it is a plain tensor again."""

    __slots__ = ("is_tracked", "weight")
    weight: Weight
    is_tracked: bool  # whether it is saved with a layer that has it as an attribute


def is_drawn(x: Tensor) -> bool:
    return any(isinstance(node.op, HostCall) and node.op.random for node in ancestors([x.node]))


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
        self.base: Any = None  # of a subclass of one of Keras's layers, the one that does its work
        self.built_for: tuple[int, ...] | None = None  # and the shape of its first input
        # The rest is for a script's layers.
        self.recipe: Recipe | None = None
        self.loaded: dict[KerasVersion, list[structure.Layer]] = {}  # for each way in which the file may fit
        self.owner: tuple[Any, str] | None = None  # the subclass that loaded its weights, and the attribute
        self.holders: list[Any] = []  # the custom layers that loaded its weights, at any depth
        self.resets: dict[int, Callable[[], None]] = {}  # of its state, in each model that has run
        self.waiting: Callable[[], None] | None = None  # a `load_weights` from before its first call
        self.compiled: tuple[int, dict[Any, Any]] = 0, {}  # after how many edits, and by its inputs' shapes
        self.trained: tuple[int, Any] = -1, None  # likewise, the one that is ready for training
        self.variables: dict[str, parameters.Variable] = {}  # its own weights, by their slots' keys
        self.version: KerasVersion | None = None  # for which it was given weights, if it ever was
        self.may_be_renamed = False  # as the script did not choose its name
        self.awaits_file = False  # it is in a model that loaded weights, perhaps not its own
        self.losses: list[Any] = []  # of a model, the tensors in its graph that `add_loss` was given
        self.untrainable = ""  # why, if it is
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

    def track(self, attribute: str, value: Any) -> None:
        """Variables become weights as attributes. Before Keras 2.3, a layer listed them itself."""
        listed = attribute.lstrip("_") in ("trainable_weights", "non_trainable_weights")
        items = (
            value
            if isinstance(value, list | tuple)
            else value.values()
            if isinstance(value, dict)
            else [value]
        )
        found = {x.weight.number: x.weight for x in items if isinstance(x, Variable) and x.is_tracked}
        if listed:
            self.weights = [x for x in self.weights if x.number not in found]
            self.weights += [x._replace(trainable="non_" not in attribute) for x in found.values()]
        elif not (self.run.version.is_multi_backend and self.run.version.is_tensorflow_1):
            known = {x.number for x in self.weights}
            self.weights += [x for x in found.values() if x.number not in known]

    def note(self, method: str, *arguments: Any) -> None:
        """`trainable` compiles nothing again, as training reads it from the layer itself."""
        if self.recipe and not self._is_busy:
            self.recipe.later.append((method, arguments))
            Record.edits += method != "__setattr__" or arguments[0] != "trainable"
