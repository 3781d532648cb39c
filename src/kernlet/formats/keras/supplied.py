"""Matches the functions in `custom=` with the layers and activations that they stand for."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from kernlet.formats.custom import CustomLayer, call_custom
from kernlet.formats.keras.activations import Activation, find_activation
from kernlet.formats.keras.catalogue import find_definition, is_operation
from kernlet.formats.keras.masks import given_masks
from kernlet.formats.keras.structure import Layer, Writer, flatten
from kernlet.tensor.core import Tensor, asarray


class Supplied:
    def __init__(self, functions: Mapping[str, Callable[..., Any]], model: Layer, writer: Writer) -> None:
        self._functions, self._writer = functions, writer
        # A function for a layer named "relu" is not one for the activation.
        self._activations = functions.keys() - {layer.name for layer in model.walk()}

    def function_for(self, layer: Layer) -> Callable[..., list[Tensor]] | None:
        """By the layer's name, or else by its class, which Keras may have saved as "Package>Class"."""
        names = [layer.name, layer.kind, layer.kind.rpartition(">")[2]]
        if is_operation(layer.kind) and not find_definition(layer.kind):
            names.append(layer.kind.partition(".")[2])
        function = next((self._functions[name] for name in names if name in self._functions), None)
        return None if function is None else partial(_call, function, layer)

    def activation(self, saved: Any) -> Activation | None:
        """The user's function of that name, or else Keras's."""
        built_in = find_activation(saved, self._writer)
        name = str(saved.get("config") if isinstance(saved, dict) else saved)
        for key in (name, name.rpartition(">")[2]):
            if key in (self._activations if built_in else self._functions):
                return partial(_activate, self._functions[key], key)
        return built_in


def _activate(function: Callable[..., Any], name: str, x: Tensor) -> Tensor:
    return call_custom(function, [x], CustomLayer(name, {}))[0]


def _call(function: Callable[..., Any], layer: Layer, /, *arguments: Any, **keywords: Any) -> list[Tensor]:
    mask = keywords.pop("mask", None)
    if not arguments:  # its tensors were passed by name
        arguments = tuple(keywords.pop(key) for key in list(keywords) if isinstance(keywords[key], Tensor))
    inputs = [asarray(item) if isinstance(item, np.ndarray) else item for item in flatten(arguments)]
    if layer.kind == "Lambda":
        keywords = (layer.settings.get("arguments") or {}) | keywords
    weights = [asarray(array) for inner in layer.walk() for array in inner.weights.values()]
    config = {"name": layer.name, **layer.settings}
    return call_custom(
        function, inputs, CustomLayer(layer.name, config, weights, given_masks(mask, inputs), keywords)
    )
