"""Parses the JSON in which Keras describes a model."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernlet.formats.damage import damaged
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.config import compatibility, feature_space, keras1, wiring
from kernlet.formats.keras.custom_objects import SuppliedClass
from kernlet.formats.keras.registry import BoundLayer, Definition, find_definition
from kernlet.formats.keras.structure import DTYPES, Layer, Reference
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.limits import DEEPEST_LAYERS, LAYERS, past_limit

CHAINS = ("Sequential", "Pipeline")
MODELS = (*CHAINS, "Functional", "Model")
WRAPPED_ATTRIBUTES = ("layer", "cell", "activation", "recurrent_activation")


def parse_model(entry: Any, version: KerasVersion, supplied: Mapping[str, Any] = {}) -> Layer:
    """`supplied` names the layers and classes for which the user has functions."""
    LAYERS.check(_count_listed(entry), "the model has")
    parser = _Parser(version, supplied)
    model = parser.parse(entry, depth=0)
    if parser.is_from_efficientnet and "swish" not in supplied:
        compatibility.name_efficientnet_swish(model)
    if model.wiring is None:
        model.is_custom = True  # a subclass of Model, whose layers are connected only by its code
    if version.saves_keras_1_config:
        keras1.settle_data_format(model)
    LAYERS.check(_count_calls(model), "the model runs")
    return model


def parse_layer(entry: Any, version: KerasVersion) -> Layer:
    """One that is known to be Keras's own."""
    return _Parser(version, {}).parse(entry | {"module": "keras.layers"}, depth=0)


class _Parser:
    def __init__(self, version: KerasVersion, supplied: Mapping[str, Any]) -> None:
        self._version = version
        self._supplied = supplied
        self._count = 0
        self.is_from_efficientnet = False

    def parse(self, entry: dict[str, Any], depth: int) -> Layer:
        self._count += 1
        LAYERS.check(self._count, "the model has")
        if depth > DEEPEST_LAYERS:
            raise past_limit("the model nests", DEEPEST_LAYERS, "levels of layers")

        layer = _bare_layer(entry)
        if "module" not in entry and layer.kind not in MODELS:  # as in Keras, the user's class comes first
            layer.is_custom = layer.is_custom or isinstance(self._supplied.get(layer.kind), SuppliedClass)
        if compatibility.is_fixed_dropout(layer) and not self._is_supplied(layer):
            layer.kind, layer.is_custom = "Dropout", False
            self.is_from_efficientnet = True
        elif layer.is_custom:
            layer.settings = _decoded(layer.settings)
        elif layer.kind in MODELS and "layers" in layer.settings:
            self._parse_members(layer, entry, depth + 1)
        elif layer.kind == "FeatureSpace" and depth == 0:
            for cross in layer.settings["crosses"] or ():
                cross["config"] = _decoded(cross["config"])
            feature_space.connect(layer, lambda member: self.parse(member, depth + 1))
        else:
            self._parse_settings(layer, entry, depth + 1)
        return layer

    def _is_supplied(self, layer: Layer) -> bool:
        return any(name in self._supplied for name in (layer.name, layer.kind, layer.kind.rpartition(">")[2]))

    def _parse_members(self, model: Layer, entry: dict[str, Any], depth: int) -> None:
        entries = model.settings.pop("layers")
        model.settings = _decoded(model.settings)
        model.members = [self.parse(member, depth) for member in entries]
        if model.kind not in CHAINS:
            nodes = [_decoded(member["inbound_nodes"]) for member in entries]
            names = [member.get("name") for member in entries]
            model.wiring = wiring.connect(model, names, nodes, self._version)
        elif entries and entries[0]["class_name"] == "Merge" and "layers" in entries[0]["config"]:
            branches = [self.parse(branch, depth) for branch in entries[0]["config"]["layers"]]
            for branch in branches:
                branch.is_branch = True
            model.members[:0] = branches
            model.wiring = wiring.merge_branches(model)
        else:
            built_for = _decoded(entry.get("build_config") or {}).get("input_shape")
            model.settings.setdefault("build_input_shape", built_for)
            model.wiring = wiring.chain(model)

    def _parse_settings(self, layer: Layer, entry: dict[str, Any], depth: int) -> None:
        layer.settings = _decoded(layer.settings, for_code=layer.kind == "Lambda")
        if self._version.saves_keras_ops and _is_operation(entry):
            layer.kind = f"ops.{layer.kind}"
            return
        keras1.translate(layer, self._version)
        if not layer.is_custom:
            compatibility.translate(layer, self._version, self._is_supplied(layer), "module" in entry)
        # An unknown class keeps its settings whole, and with them all the weights inside it.
        if not layer.is_custom and (definition := find_definition(layer.kind)):
            sublayers = _take_sublayers(layer.settings, definition)
            layer.wrapped = {slot: self.parse(inner, depth) for slot, inner in sublayers.items()}


def _bare_layer(entry: dict[str, Any]) -> Layer:
    kind, config = entry["class_name"], entry["config"]
    # Before Keras 2.2.3 a Sequential's config was its list of layers.
    settings = {"layers": config} if isinstance(config, list) else dict(config)
    name = settings.pop("name", None) or entry.get("name") or kind.lower()
    if not isinstance(name, str) or not isinstance(kind, str):
        raise damaged("a layer's name or class is not text")
    return Layer(name, kind, settings, bool(settings.get("trainable", True)), _is_custom(entry))


def _decoded(item: Any, for_code: bool = False) -> Any:
    """With the values that JSON has no notation for. To code, tuples and arrays are not the same as lists."""
    if isinstance(item, list):
        return [_decoded(value, for_code) for value in item]
    if not isinstance(item, dict):
        return item
    item = {key: _decoded(value, for_code) for key, value in item.items()}
    match item:
        case {"class_name": "__keras_tensor__", "config": {"keras_history": [layer, call, output]}}:
            return Reference(layer, call, output)
        case {"class_name": "__tensor__" | "__numpy__", "config": {"value": value, "dtype": dtype}}:
            return _array(value, dtype) if dtype in DTYPES else item
        case {"class_name": "__tuple__", "config": items} | {"class_name": "__tuple__", "items": items}:
            return tuple(items) if for_code and isinstance(items, list) else items
        case {"type": "ndarray", "value": items} if for_code:
            return np.array(items)
        case {"class_name": "TensorShape", "items": items} | {"type": "ndarray", "value": items}:
            return items
        case {"class_name": "__slice__", "config": {"start": start, "stop": stop, "step": step}}:
            return slice(start, stop, step)
        case {"class_name": "__ellipsis__"}:
            return ...
    return item


def _array(value: Any, dtype: str) -> Any:
    with np.errstate(all="ignore"):
        return np.array(value, DTYPES[dtype])


def _count_listed(entry: Any) -> int:
    """The layers of a model and of those in it. Parsing would take seconds to reach the limit."""
    entries = [entry]
    for item in entries:
        match item:
            case {"class_name": kind, "config": {"layers": list(members)} | list(members)} if kind in MODELS:
                entries += members
    return len(entries)


def _count_calls(layer: Layer) -> int:
    """Sharing nested models doubles the work with each level, however small the file."""
    counts = {child: _count_calls(child) for child in layer.children}
    called = [call.layer for call in layer.wiring.calls] if layer.wiring else layer.children
    return 1 + sum(counts[child] for child in called)


def _is_custom(entry: dict[str, Any]) -> bool:
    """A user's class may share a built-in's name. Only its module, where recorded, tells them apart."""
    package, _, module = str(entry.get("module", "keras")).partition(".")
    renamed = entry.get("registered_name") not in (None, entry["class_name"]) and "applications" not in module
    return renamed or package not in ("keras", "tf_keras")


def _is_operation(entry: dict[str, Any]) -> bool:
    """`keras.ops.add` and the Add layer are both saved as "Add"."""
    if "module" in entry:
        return ".ops." in entry["module"]
    kind = entry["class_name"]
    if kind == "InputLayer" or "trainable" in entry["config"]:
        return False
    return bool(find_definition(f"ops.{kind}")) or not find_definition(kind)


def _take_sublayers(settings: dict[str, Any], definition: Definition) -> dict[str, dict[str, Any]]:
    """Removes the settings that are themselves layers, and returns them."""
    if definition.take_sublayers:
        return definition.take_sublayers(settings)
    declared = (
        key for key, item in definition.settings.items() if item.annotation in (BoundLayer, Activation)
    )
    slots = [
        slot for slot in dict.fromkeys([*WRAPPED_ATTRIBUTES, *declared]) if _is_layer(settings.get(slot))
    ]
    return {slot: settings.pop(slot) for slot in slots}


def _is_layer(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("config"), dict | list) and "class_name" in value
