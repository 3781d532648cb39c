"""Evens out how Keras 2, Keras 3 and TF.js write a layer, and tells Keras's classes from people's own."""

import re

from kernlet.formats.keras.registry import PROVIDED, Definition, find_definition, resolve_alias, traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion

DROPOUT_SETTINGS = {"rate", "noise_shape", "seed", "trainable", "dtype", "batch_input_shape"}


def translate(layer: Layer, version: KerasVersion, is_supplied: bool, is_built_in: bool) -> None:
    """`is_supplied` if the user has a function for it, and `is_built_in` if the file gives Keras's module."""
    layer.kind = resolve_alias(layer.kind)
    definition = find_definition(layer.kind)
    if definition or layer.kind == "InputLayer":
        layer.settings = {_snake_case(key): value for key, value in layer.settings.items()}
    if layer.kind in ("TFOpLambda", "SlicingOpLambda"):
        layer.kind = f"tf.{layer.settings.pop('function')}"
    elif layer.kind == "Lambda" and layer.settings.get("mask") is not None:
        layer.settings["mask_function"] = layer.settings["mask"]  # apart from the `mask` of its calls
    elif definition and definition.from_applications:
        declared = {*definition.settings, *definition.ignores} - set(PROVIDED)
        layer.is_custom = is_supplied or layer.settings.keys() - {"trainable", "dtype"} != declared
    elif definition and not is_built_in:
        layer.is_custom = _is_namesake(layer, definition, version) or (is_supplied and bool(definition.since))
    if version.backend == "tfjs":
        _translate_tfjs(layer)


def is_fixed_dropout(layer: Layer) -> bool:
    """The efficientnet package's subclass of Dropout, which differs only in the shape of its noise."""
    is_named = layer.kind.rpartition(">")[2] == "FixedDropout"
    return is_named and {"rate", "noise_shape"} <= layer.settings.keys() <= DROPOUT_SETTINGS


def name_efficientnet_swish(model: Layer) -> None:
    """That package brought its own, before Keras had one."""
    for layer in model.walk():
        if not layer.is_custom and layer.settings.get("activation") in ("swish", "swish_f32"):
            layer.settings["activation"] = "efficientnet.swish"


def _is_namesake(layer: Layer, definition: Definition, version: KerasVersion) -> bool:
    """Whether it is someone's own class under the name of one of Keras's."""
    if definition.since and not version.has_classes_of(definition.since):
        return True
    if definition.always_saves and version.backend != "tfjs":
        return definition.always_saves not in layer.settings
    settings = definition.settings.items()
    required = {key for key, setting in settings if setting.default is setting.empty} - set(PROVIDED)
    return bool(required) and (required | {"layer"}).isdisjoint(layer.settings)


def _snake_case(key: str) -> str:
    """TF.js takes `batchInputShape` too, and people repair its files that way."""
    return re.sub(r"(?<=[a-z])[A-Z]", lambda match: f"_{match[0].lower()}", key)


def _translate_tfjs(layer: Layer) -> None:
    """TF.js writes null for a default."""
    given = {key: value for key, value in layer.settings.items() if value is not None or key == "merge_mode"}
    from_tfjs_config = traits_of(layer.kind).from_tfjs_config
    layer.settings = from_tfjs_config(given) if from_tfjs_config else given
