"""A Keras model as plain data, the same whichever version and file it came from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from kernlet.engine.dtypes import STANDARD
from kernlet.engine.tensor import Tensor, asarray
from kernlet.engine.tracing import parameter
from kernlet.graph.core import FLOAT32, Array, DType
from kernlet.graph.parameters import Variable

# The dtype in which Kernlet holds each of Keras's.
DTYPES: dict[str, DType] = {
    "float16": FLOAT32,
    **{name: dtype for name, dtype in STANDARD.items() if dtype.kind != "c"},
}
EPSILON = 1e-7  # Keras's default, which no file records

Key: TypeAlias = tuple[str, int]  # a layer's name, and the number of one of its calls


@dataclass(frozen=True)
class Reference:
    """An output of one call of a layer. A shared layer is called several times."""

    layer: str
    call: int
    output: int | None  # None stands for the only one

    @property
    def key(self) -> Key:
        return self.layer, self.call


@dataclass(frozen=True)
class Call:
    layer: "Layer"
    key: Key  # as references to it have it
    arguments: list[Any]  # references and constants, which may be nested in lists and dicts
    keywords: dict[str, Any]


@dataclass(frozen=True)
class Wiring:
    """How a model's layers are connected. Inputs and outputs are in Keras's order, under its names."""

    inputs: dict[str, Reference]
    calls: list[Call]  # each after those that it reads
    outputs: dict[str, Reference]
    declared: dict[str, dict[str, Any]]  # the InputLayers' settings, by the `layer` of references to them


@dataclass(eq=False)
class Layer:
    """A layer, an operation or a model."""

    name: str
    kind: str  # its class name, or after "ops." or "tf." that of an operation
    settings: dict[str, Any]
    trainable: bool = True
    is_custom: bool = False
    wrapped: dict[str, "Layer"] = field(default_factory=dict)  # by the attribute that holds each in Keras
    members: list["Layer"] = field(default_factory=list)  # of a model
    wiring: Wiring | None = None  # of a model
    weights: dict[str, Array] = field(default_factory=dict)  # as they were saved
    variables: dict[str, Variable] = field(default_factory=dict)  # the floats, as they are now
    weights_in_order: bool = True  # whether the file shows that a custom layer's are in Keras's order
    weights_by_member: bool = False  # a subclass of Model has them layer by layer, as in HDF5
    tracked: Any = None  # for a custom layer with weights from a checkpoint, its object there
    is_branch: bool = False  # a model that feeds the Merge with which an old Sequential starts
    weights_as_made: bool = False  # a custom layer has them in the order in which its code makes them
    made_by: Any = None  # the script's layer that it describes, whose `trainable` is the one that counts

    @property
    def children(self) -> list["Layer"]:
        return [*self.wrapped.values(), *self.members]

    @property
    def listed_members(self) -> list["Layer"]:
        """Keras lists neither a Sequential's input, nor the operations of Keras 3."""
        hidden = ("ops.", "InputLayer") if self.kind == "Sequential" else ("ops.",)
        return [x for x in self.members if not x.kind.startswith(hidden)]

    def weight(self, name: str) -> Tensor:
        return parameter(self.variables[name]) if name in self.variables else asarray(self.weights[name])

    def array(self, name: str) -> Array:
        """A weight as it is now."""
        return self.variables[name].content.array if name in self.variables else self.weights[name]

    def walk(self) -> Iterator["Layer"]:
        yield self
        for child in self.children:
            yield from child.walk()


def dtype_name(setting: Any) -> str:
    """A dtype setting is a name, or a policy that has one."""
    match setting:
        case {"config": {"name": str(name)}} | str(name):
            return name
    return ""


def flatten(nested: Any) -> list[Any]:
    """The leaves of lists and dicts, in Keras's order: a dict's are sorted by key."""
    if isinstance(nested, dict):
        nested = [nested[key] for key in sorted(nested)]
    if isinstance(nested, list | tuple):
        return [leaf for item in nested for leaf in flatten(item)]
    return [nested]


def references_in(nested: Any) -> list[Reference]:
    return [item for item in flatten(nested) if isinstance(item, Reference)]


def map_references(function: Callable[[Reference], Any], nested: Any) -> Any:
    if isinstance(nested, dict):
        return {key: map_references(function, item) for key, item in nested.items()}
    if isinstance(nested, list):
        return [map_references(function, item) for item in nested]
    return function(nested) if isinstance(nested, Reference) else nested
