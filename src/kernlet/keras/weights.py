"""`weights`, `trainable_weights`, `get_weights` and `set_weights`, of models and of layers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernlet.formats.keras.source.runs import RUN
from kernlet.formats.keras.training import Role
from kernlet.graph.core import Array
from kernlet.graph.parameters import Variable, assign
from kernlet.runtime.model.inputs import exact_copy
from kernlet.runtime.model.interface import TensorSpec
from kernlet.support.errors import InputError, UnsupportedError


def check_is_outside_layers() -> None:
    """A layer's code would take the values for constants, and miss each later change."""
    if RUN.get():
        raise UnsupportedError("a layer's code can read only the weights that it makes with add_weight.")


@dataclass(eq=False)
class Weight:
    """As Keras's Variable, outside a layer's own code."""

    path: str
    variable: Variable
    role: Role
    before_change: Callable[[], None] = lambda: None

    name = property(lambda self: self.path.rpartition("/")[2])
    shape = property(lambda self: self.variable.content.array.shape)
    dtype = property(lambda self: self.variable.content.array.dtype.name)
    trainable = property(lambda self: self.role.is_learned and not self.role.is_frozen)

    def __repr__(self) -> str:
        return f"<Variable path={self.path}, shape={self.shape}, dtype={self.dtype}>"

    def numpy(self) -> Array:
        check_is_outside_layers()
        return self.variable.content.array.copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def assign(self, value: Any) -> None:
        assign_all([self], [value], self.path)


def assign_all(weights: Sequence[Weight], values: Iterable[Any], owner: str) -> None:
    """All of them, or none."""
    if len(values := list(values)) != len(weights):
        raise InputError(f"{owner!r} has {len(weights)} weights, and is given {len(values)}.")
    arrays = {
        x.variable: exact_copy("weight", value, TensorSpec(x.path, x.shape, np.dtype(x.dtype)))
        for x, value in zip(weights, values, strict=True)
    }
    for weight in weights:
        weight.before_change()
    assign(arrays)


@dataclass
class Listing:
    """An attribute that lists weights. A layer may set its own in its place, as in Keras 1."""

    find: Callable[[Any], list[Weight]]
    trainable: bool | None = None  # or else both kinds

    def __get__(self, layer: Any, kind: Any = None) -> Any:
        if layer is None:
            return self
        if RUN.get():
            raise AttributeError("a layer's own code cannot list its weights.")
        return [x for x in self.find(layer) if self.trainable in (None, x.trainable)]


def list_weights(kind: type, find: Callable[[Any], list[Weight]]) -> None:
    """Gives the class Keras's attributes."""
    for prefix, trainable in ("", None), ("trainable_", True), ("non_trainable_", False):
        for noun in "weights", "variables":
            setattr(kind, prefix + noun, Listing(find, trainable))
