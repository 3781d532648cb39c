"""The table of layers. Each is one function, whose signature says what it understands.

Its positional parameters are the arguments of Keras's `call`, and its keyword-only parameters are settings
from the layer's config, under Keras's names. Anything else in a file is refused, unless it is declared
harmless. A `Literal` annotation limits a setting's values. These parameters are special:

- `weights` gets the layer's Weights, `version` the KerasVersion that saved it, `layer_state` its LayerState;
- one annotated `Activation` gets that activation's function;
- one that names a wrapped layer gets it as a BoundLayer, or a list of them for "cells/0", "cells/1"...;
- an argument `mask` gets the mask that the input carries: see masks.py.

Whatever else Kernlet must know of a layer, it declares as one of the traits in traits.py.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from typing import Any, TypeVar

from kernlet.engine.tensor import Tensor, asarray, known
from kernlet.formats.damage import damaged
from kernlet.formats.keras.precision import floatx
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.traits import Traits
from kernlet.graph.core import Array

Function = TypeVar("Function", bound=Callable[..., Any])

# Keyword-only parameters that are not settings from the file.
PROVIDED = ("weights", "version", "layer_state")


@dataclass(frozen=True)
class Definition(Traits):
    """Its signature is read when a model uses it, as reading them all would slow every start."""

    function: Callable[..., Any]

    @cached_property
    def arguments(self) -> list[str]:
        """Of a call, by position or by name."""
        return list(_parameters(self.function, inspect.Parameter.POSITIONAL_OR_KEYWORD))

    @cached_property
    def variadic(self) -> bool:
        """Whether it takes any number of arguments."""
        return bool(_parameters(self.function, inspect.Parameter.VAR_POSITIONAL))

    @cached_property
    def settings(self) -> dict[str, inspect.Parameter]:
        return {
            name: parameter
            for source in (*self.forwards, self.function)
            for name, parameter in keyword_parameters(source).items()
            if name not in self.call_keywords
        }


# They fill as the families are imported, so read them through the functions below.
LAYERS: dict[str, Definition] = {}
ALIASES: dict[str, str] = {}
REFUSED: dict[str, str] = {}
NO_TRAITS = Traits()


def layer(*kinds: str, **traits: Any) -> Callable[[Function], Function]:
    """Register a function as the meaning of these Keras classes. The keywords are the fields of Traits."""

    def register(function: Function) -> Function:
        definition = Definition(function, **traits)
        LAYERS.update(dict.fromkeys(kinds, definition))
        ALIASES.update(dict.fromkeys(definition.aliases, kinds[0]))
        return function

    return register


def refuse(*kinds: str, because: str) -> None:
    """Say why these classes of Keras's do not run. The reason follows the class's name in an error."""
    REFUSED.update(dict.fromkeys(kinds, because))


def is_operation(kind: str) -> bool:
    """A function of keras.ops or TensorFlow that was saved as a layer."""
    return kind.startswith(("ops.", "tf."))


def find_definition(kind: str) -> Definition | None:
    """Operations and Lambda are imported only for a model that has one, as they bring all the graph ops."""
    _import("ops" if is_operation(kind) or kind == "TensorFlowOpLayer" else "layers")
    if kind == "Lambda":
        _import("lambdas.layer")
    return LAYERS.get(kind)


def traits_of(kind: str) -> Traits:
    """A model or an unknown class has the defaults."""
    return find_definition(kind) or NO_TRAITS


def resolve_alias(kind: str) -> str:
    return kind if find_definition(kind) else ALIASES.get(kind, kind)


def all_definitions(with_operations: bool = True) -> dict[str, Definition]:
    for package in ("layers", "ops", "lambdas.layer") if with_operations else ("layers",):
        _import(package)
    return LAYERS


@cache
def _import(package: str) -> None:
    import_module(f"kernlet.formats.keras.{package}")


def keyword_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    return _parameters(function, inspect.Parameter.KEYWORD_ONLY)


def _parameters(function: Callable[..., Any], kind: object) -> dict[str, inspect.Parameter]:
    return {name: item for name, item in inspect.signature(function).parameters.items() if item.kind is kind}


class Weights:
    """A layer's weights. Reading one checks its shape."""

    def __init__(self, layer: Layer, prefix: str = "") -> None:
        self._layer, self._prefix = layer, prefix

    def within(self, attribute: str) -> "Weights":
        return type(self)(self._layer, f"{self._prefix}{attribute}/")

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self._layer.weights

    def array(self, name: str) -> Array:
        """Its elements, unchecked."""
        return known(self._layer.weight(self._prefix + name))

    def __call__(self, name: str, *shape: int) -> Tensor:
        array = self._layer.weights[self._prefix + name]
        if array.shape != shape or array.dtype.kind != "f":
            raise damaged(
                f"layer {self._layer.name!r} needs a float {self._prefix}{name} of shape {shape}, "
                f"but the file has {array.dtype} {array.shape}"
            )
        return asarray(self._layer.weight(self._prefix + name), floatx())

    def add_bias(self, x: Tensor, name: str = "bias") -> Tensor:
        """Along the last axis, if the layer has one."""
        return x + self(name, x.shape[-1]) if name in self else x


@dataclass
class LayerState:
    """What a stateful layer keeps from one call to the next."""

    states: list[Tensor] = field(default_factory=list)


@dataclass(frozen=True)
class BoundLayer:
    """A layer with its settings and weights. Calling it gives a tensor, or a list of several."""

    layer: Layer
    call: Callable[..., Any]
    settings: dict[str, Any] = field(default_factory=dict)  # as the layer's function gets them

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        results = flatten(self.call(*arguments, **keywords))
        return results[0] if len(results) == 1 else results
