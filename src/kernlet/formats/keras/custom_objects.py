"""Matches the functions in `custom=` with the layers and activations that they stand for."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from kernlet.engine.tensor import Tensor, asarray
from kernlet.formats.custom import CustomLayer, LayerWeights, call_custom, wants_layer
from kernlet.formats.keras.activations import Activation, find_activation
from kernlet.formats.keras.masks import given_masks
from kernlet.formats.keras.precision import as_floatx, floatx
from kernlet.formats.keras.registry import find_definition, is_operation, traits_of
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.training import add_loss, any_key, is_training
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque, weight_names
from kernlet.formats.masked import Masked, mask_of, with_mask
from kernlet.graph.core import BOOL, Input, ancestors
from kernlet.support.errors import UnsupportedError

# A class that Kernlet does not know, but whose name ends so, is taken to compute something else in training.
TRAINING_NAMES = r"(Dropout([123]D)?|GaussianNoise|(Batch|Spectral)Normalization|StochasticDepth)$"


class SuppliedClass(ABC):
    """A class from the user's source. It stands only for layers that were saved from it."""

    @abstractmethod
    def __call__(self, saved: Layer, version: KerasVersion, /, *arguments: Any, **keywords: Any) -> Any: ...

    @abstractmethod
    def state_sizes(self, saved: Layer, version: KerasVersion) -> list[Any]:
        """If it is a recurrent cell."""


def function_key(name: str) -> str:
    """For a function from the user's source, which must not be taken for a layer of its name."""
    return f"def {name}"


def global_key(name: str) -> str:
    """For what a Lambda gets for that name. Its entry takes the KerasVersion, and gives the value."""
    return f"global {name}"


class CustomObjects:
    def __init__(
        self, functions: Mapping[str, Callable[..., Any]], model: Layer, version: KerasVersion
    ) -> None:
        self._functions, self._version = functions, version
        # A function for a layer named "relu" is not one for the activation.
        self._activations = functions.keys() - {layer.name for layer in model.walk()}

    def function_for(self, layer: Layer) -> Callable[..., list[Tensor]] | None:
        """By the layer's name, or else by its class, which Keras may have saved as "Package>Class"."""
        names = [layer.name, layer.kind, layer.kind.rpartition(">")[2]]
        if is_operation(layer.kind) and not find_definition(layer.kind):
            names.append(layer.kind.partition(".")[2])
        if supplied := self._class_of(layer):
            return partial(supplied, layer, self._version)
        functions = (self._functions.get(name) for name in names)
        function = next((x for x in functions if x is not None and not isinstance(x, SuppliedClass)), None)
        if function is None and layer.kind == "Lambda" and self._functions:
            return self._lambda_with_globals(layer)
        return None if function is None else partial(_call, function, layer, self._version)

    def _lambda_with_globals(self, layer: Layer) -> Callable[..., list[Tensor]] | None:
        from kernlet.formats.keras.lambdas.layer import call_with_lookup, reads_any  # which few models need
        from kernlet.formats.keras.lambdas.supplied import ABSENT

        def lookup(name: str) -> Any:
            found = self._functions.get(global_key(name))
            return ABSENT if found is None else found(self._version)

        given = layer.settings, self._version, lookup
        return partial(call_with_lookup, *given) if reads_any(*given) else None

    def settings_for(self, layer: Layer) -> dict[str, Any]:
        """What a wrapper may ask of a layer that has a function."""
        supplied = self._class_of(layer)
        return {"state_sizes": partial(supplied.state_sizes, layer, self._version)} if supplied else {}

    def _class_of(self, layer: Layer) -> SuppliedClass | None:
        found = self._functions.get(layer.kind.rpartition(">")[2])
        return found if isinstance(found, SuppliedClass) and is_opaque(layer) else None

    def source_function(self, name: str) -> Callable[..., Any] | None:
        found = self._functions.get(function_key(name.rpartition(">")[2]))
        return found and partial(found, self._version)

    def activation(self, saved: Any) -> Activation | None:
        """The user's function of that name, or else Keras's."""
        built_in = find_activation(saved, self._version)
        name = str(saved.get("config") if isinstance(saved, dict) else saved)
        for key in (name, name.rpartition(">")[2]):
            if key in (self._activations if built_in else self._functions):
                return partial(_activate, self._functions[key], key)
        # Keras 2 saved the user's function as its bare name, which may be that of one of its own.
        is_keras_own = built_in and self._version.saves_keras_ops
        return built_in if is_keras_own else self.source_function(name) or built_in

    def setting_function(self, key: str, saved: Any) -> Callable[..., Any] | None:
        """By the name under which it was saved, or else by the setting's."""
        name = function_name(saved)
        names = [name, name.rpartition(">")[2], key] if name else [key]
        given = next((self._functions[each] for each in names if each in self._functions), None)
        return given or self.source_function(name)


def function_name(saved: Any) -> str:
    """Empty for a lambda or an object."""
    match saved:
        case {"class_name": "function", "config": str(name)} | str(name) if name != "<lambda>":
            return name
    return ""


def _activate(function: Callable[..., Any], name: str, x: Tensor) -> Tensor:
    return call_custom(function, [x], CustomLayer(name, {}), floatx())[0]


def check_masks_are_known(outputs: Sequence[Tensor]) -> None:
    for node in ancestors(x.node for x in outputs):
        if isinstance(node.op, _UnknownMask):
            raise UnsupportedError(
                f"the result depends on the mask that layer {node.op.layer!r} gives, which only its code "
                "shows. Have your function say it: `return layer.with_mask(y, layer.masks[0])` if the layer "
                "passes its mask on (supports_masking), with another mask if it computes one, or with None "
                "if it drops it."
            )


@dataclass(frozen=True, eq=False)
class _UnknownMask(Input):
    """Stands for a mask that a function has not declared. That matters only if the outputs depend on it."""

    layer: str


def _call(
    function: Callable[..., Any], layer: Layer, version: KerasVersion, /, *arguments: Any, **keywords: Any
) -> list[Tensor]:
    mask = keywords.pop("mask", None)
    if not arguments:  # its tensors were passed by name
        arguments = tuple(keywords.pop(key) for key in list(keywords) if isinstance(keywords[key], Tensor))
    inputs = [asarray(item) if isinstance(item, np.ndarray) else item for item in flatten(arguments)]
    if layer.kind == "Lambda":
        keywords = (layer.settings.get("arguments") or {}) | keywords
    masks = given_masks(mask, inputs)
    config = {"name": layer.name, **layer.settings}
    described = CustomLayer(
        layer.name, config, _weights(layer), masks, keywords, is_training(), add_loss, any_key
    )
    if (
        is_training()
        and layer.kind != "Lambda"
        and may_differ_in_training(layer)
        and not wants_layer(function)
    ):
        raise UnsupportedError(
            f"{layer.kind} computes something else in training. Give your function a keyword-only `layer`, "
            "and have it heed `layer.training`."
        )
    results = call_custom(function, inputs, described, floatx())
    arrived = next((m for m in (*masks, *map(mask_of, flatten(keywords))) if m is not None), None)
    return [
        y if isinstance(y, Masked) else with_mask(y, _undeclared_mask(layer, version, inputs, y, arrived))
        for y in results
    ]


def may_differ_in_training(layer: Layer) -> bool:
    definition = find_definition(layer.kind)
    uses_training = definition.uses_training if definition else re.search(TRAINING_NAMES, layer.kind)
    return bool(uses_training or layer.settings.get("dropout") or layer.settings.get("recurrent_dropout"))


def _undeclared_mask(
    layer: Layer, version: KerasVersion, inputs: list[Any], result: Tensor, arrived: Tensor | None
) -> Tensor | None:
    if is_operation(layer.kind) or (layer.kind == "Lambda" and layer.settings.get("mask") is None):
        return None
    if not layer.is_custom and traits_of(layer.kind).passes_mask(version):
        return arrived
    if arrived is not None and result.shape[: arrived.ndim] == arrived.shape:
        shape = arrived.shape
    elif result.ndim > 2 and (arrived is not None or _may_start_mask(layer, inputs, result)):
        shape = result.shape[:-1]
    else:  # there is no mask, or no step is left to mask
        return None
    return Tensor(_UnknownMask(shape, BOOL, layer.name)())


def _may_start_mask(layer: Layer, inputs: list[Any], result: Tensor) -> bool:
    """By its settings, or as an embedding, whose class often masks id 0 with no sign of that in the file."""
    marks = ("mask", "mask_value")
    if any(inner.settings.get("mask_zero") or inner.settings.keys() & marks for inner in layer.walk()):
        return True
    has_table = any(array.shape[1:] == result.shape[-1:] for array in layer.weights.values())
    takes_ids = any(isinstance(x, Tensor) and x.shape == result.shape[:-1] for x in inputs)
    return is_opaque(layer) and "mask_zero" not in layer.settings and has_table and takes_ids


def _weights(layer: Layer) -> LayerWeights:
    """With those of the layers inside a wrapper or a model, under their names."""
    tensors: dict[str, Tensor] = {}
    unordered: set[str] = set()

    def gather(inner: Layer, prefix: str) -> None:
        names = list(inner.weights) if is_opaque(inner) else weight_names(inner)
        for name in names:
            weight = inner.weight(name)
            tensors[prefix + name] = as_floatx(weight) if weight.dtype.kind == "f" else weight
        if not inner.weights_in_order:
            scopes = {name[: end + 1] for name in names for end, mark in enumerate(name) if mark == "/"}
            unordered.update(prefix + scope for scope in ("", *scopes) if not _are_numbered(names, scope))
        if not _has_one_order(inner):
            unordered.add(prefix)
        for name, child in [*inner.wrapped.items(), *((member.name, member) for member in inner.members)]:
            gather(child, f"{prefix}{name}/")

    gather(layer, "")
    return LayerWeights(tensors, unordered)


def _are_numbered(names: Sequence[str], scope: str) -> bool:
    """As one layer's own weights are in a .keras file."""
    return all(name.removeprefix(scope).isdecimal() for name in names if name.startswith(scope))


def _has_one_order(layer: Layer) -> bool:
    """Across layers, the versions of Keras put the weights that are not trained in different places."""
    holders = [inner for inner in layer.walk() if inner.weights]
    if len(holders) < 2:
        return all(inner.weights_in_order for inner in holders if inner is not layer)
    is_plain = (
        not is_opaque(inner) and inner.weights.keys().isdisjoint(traits_of(inner.kind).non_trainable)
        for inner in holders
    )
    return all(is_plain) and len({inner.trainable for inner in holders}) == 1
