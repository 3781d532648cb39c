"""Calls a model's layers on Tensors."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.formats.damage import damaged, inside
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.autocast import call_with_autocast
from kernlet.formats.keras.custom_objects import CustomObjects
from kernlet.formats.keras.input_specs import declared_dtype, declared_shape
from kernlet.formats.keras.masks import call_with_masks, given_masks
from kernlet.formats.keras.registry import BoundLayer, LayerState, Weights, find_definition
from kernlet.formats.keras.structure import (
    Call,
    Layer,
    Reference,
    Wiring,
    flatten,
    map_references,
)
from kernlet.formats.keras.subgraph import Path, Tap, tap_of
from kernlet.formats.keras.support import has_training_mode, normalize_call
from kernlet.formats.keras.training import IN_TRAINING, calling, is_training, note_activity, outside_training
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.masked import with_mask
from kernlet.graph.core import STRING
from kernlet.ops.math import astype
from kernlet.ops.shapes import expand_dims, squeeze
from kernlet.support.errors import UnsupportedError


class Interpreter:
    """Makes one trace of a model."""

    def __init__(
        self, version: KerasVersion, custom_objects: CustomObjects, weights: type[Weights] = Weights
    ) -> None:
        self._version, self._custom_objects, self._weights = version, custom_objects, weights
        self.given: dict[Tap, Tensor] = {}  # in place of layers' outputs
        self._results: dict[Path, list[Tensor]] = {}
        self.layer_states: defaultdict[Layer, LayerState] = defaultdict(LayerState)

    def model(self, wiring: Wiring, path: Path, inputs: Any, mask: Any = None) -> list[Tensor]:
        inputs = flatten(inputs)
        if len(inputs) != len(wiring.inputs):
            raise UnsupportedError(
                f"a model that declares {len(wiring.inputs)} inputs is given {len(inputs)}."
            )
        masks = given_masks(mask, inputs)
        for source, x, its_mask in zip(wiring.inputs.values(), inputs, masks, strict=True):
            if x is not None:  # or else a cut has left it unread
                x = with_mask(conformed(x, wiring.declared.get(source.layer)), its_mask)
                self._results[(*path, source.key)] = [x]

        look_up = partial(self._look_up, path)
        for call in wiring.calls:
            here = (*path, call.key)
            given = call if self._custom_objects.function_for(call.layer) else normalize_call(call)
            predicts = call.keywords.get("training") is False and not self._version.predict_overrides_training
            with (
                inside(call.layer.name, f"layer {call.layer.name!r}", "settings"),
                outside_training(predicts),
                calling(call.layer),
            ):
                arguments, keywords = map_references(look_up, [given.arguments, given.keywords])
                self._results[here] = flatten(self._bind(call.layer, here)(*arguments, **keywords))
                note_activity(call.layer, self._results[here])
        return [look_up(reference) for reference in wiring.outputs.values()]

    def call(self, call: Call) -> Any:
        """Of one layer, on tensors."""
        call = normalize_call(call)
        results = self._bind(call.layer, (call.key,))(*call.arguments, **call.keywords)
        note_activity(call.layer, flatten(results))
        return results

    def tapped(self, tap: Tap) -> Tensor:
        if tap in self.given:
            return self.given[tap]
        name = tap.path[-1][0]
        if (outputs := self._results.get(tap.path)) is None:
            raise UnsupportedError(f"layer {name!r} is inside a model that your function replaces.")
        if tap.output >= len(outputs):
            raise UnsupportedError(f"layer {name!r} has {len(outputs)} outputs, which count from 0.")
        return outputs[tap.output]

    def _look_up(self, path: Path, reference: Reference) -> Tensor:
        if self.given and (tap := tap_of(path, reference)) in self.given:
            return self.given[tap]
        outputs = self._results[(*path, reference.key)]
        if reference.output is None and len(outputs) > 1:
            raise UnsupportedError(
                f"layer {reference.layer!r} has several outputs inside a Sequential. Use a functional model."
            )
        if reference.output not in (None, *range(len(outputs))):
            raise damaged(f"layer {reference.layer!r} has no output {reference.output}")
        return outputs[reference.output or 0]

    def _bind(self, layer: Layer, path: Path) -> BoundLayer:
        if function := self._custom_objects.function_for(layer):
            call = partial(call_with_autocast, layer, self._version, function)
            return BoundLayer(layer, call, self._custom_objects.settings_for(layer))
        if layer.wiring:
            return BoundLayer(layer, partial(self.model, layer.wiring, path))
        definition = find_definition(layer.kind)
        assert definition, "a model with an unknown class is refused before it runs"
        available = {**layer.settings, "weights": self._weights(layer), "version": self._version}
        settings = {key: available[key] for key in definition.settings if key in available}
        for key in settings:
            if definition.settings[key].annotation is Activation:
                settings[key] = self._custom_objects.activation(settings[key])
            elif key in definition.functions and settings[key] not in definition.functions[key]:
                settings[key] = self._custom_objects.setting_function(key, settings[key])
        if "layer_state" in definition.settings:
            settings["layer_state"] = self.layer_states[layer]
        for slot, inner in layer.wrapped.items():
            bound = self._bind(inner, (*path, (slot, 0)))
            attribute, is_listed, _ = slot.partition("/")
            settings[attribute] = [*settings.get(attribute, ()), bound] if is_listed else bound
        function = partial(definition.function, **settings)
        if is_training() and has_training_mode(layer):
            function = partial(_in_training(layer), layer, function)
        masked = partial(call_with_masks, definition, self._version, function)
        return BoundLayer(layer, partial(call_with_autocast, layer, self._version, masked), settings)


def _in_training(layer: Layer) -> Callable[..., Any]:
    if layer.kind not in IN_TRAINING:
        raise UnsupportedError(f"what {layer.kind} does in training is not implemented.")
    return IN_TRAINING[layer.kind]


def conformed(x: Tensor, declared: dict[str, Any] | None) -> Tensor:
    """Keras casts what enters a nested model, and adds or drops a last axis of 1 to match its rank."""
    if not declared:
        return x
    shape = declared_shape(declared) or x.shape
    if x.ndim == len(shape) + 1 and x.shape[-1] == 1:
        x = squeeze(x, -1)
    elif x.ndim == len(shape) - 1 and shape[-1] == 1:
        x = expand_dims(x, -1)
    return x if x.dtype == STRING else astype(x, declared_dtype(declared))
