"""Finds everything in a model that Kernlet would not compute as Keras does."""

import reprlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

from kernlet.formats.damage import damaged
from kernlet.formats.keras.activations import Activation
from kernlet.formats.keras.custom_objects import CustomObjects, function_name, may_differ_in_training
from kernlet.formats.keras.registry import PROVIDED, REFUSED, Definition, find_definition, is_operation
from kernlet.formats.keras.structure import DTYPES, Call, Layer, Wiring, flatten
from kernlet.formats.keras.subgraph import select
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.options import Options
from kernlet.support.errors import UnsupportedError
from kernlet.support.text import printable

# Settings of any layer that matter only while it is built or trained.
HARMLESS = ("trainable", "batch_input_shape", "input_shape", "seed", "rng_type", "autocast")
HARMLESS_ENDINGS = ("_initializer", "_regularizer", "_constraint")
# Mixed and half precision stand for the float32 computation.
POLICIES = (None, "float32", "float16", "float64", "mixed_float16", "mixed_bfloat16")

Problems = Iterator[tuple[Layer, str]]


def find_refusal(model: Layer, version: KerasVersion, options: Options) -> UnsupportedError | None:
    """One error that lists all problems. Layers with the same problem share a line."""
    if model.wiring is None:
        return UnsupportedError(
            f"the model is of the custom class {model.kind!r}, whose layers are connected only by code that "
            "is not in the file. Supply its source: load(..., custom='model.py')."
        )
    checker = _Checker(version, CustomObjects(options.custom, model, version))
    found: dict[str, dict[str, None]] = {}
    for layer, problem in checker.model(select(model.wiring, options).wiring):
        found.setdefault(printable(f"{layer.kind} {problem}"), {})[layer.name] = None
    if not found:
        return None
    lines = (
        f"\n  {problem}: {'layers' if len(names) > 1 else 'layer'} {', '.join(map(repr, names))}"
        for problem, names in found.items()
    )
    example = next(name for names in found.values() for name in names)
    return UnsupportedError(
        f"the model uses what Kernlet does not run (docs/layers.md lists what it does):{''.join(lines)}\n"
        "Supply your source with custom='layers.py', or a function for each layer, class or activation: "
        f"load(..., custom={{{example!r}: function}})."
    )


def layer_problems(call: Call, version: KerasVersion, custom_objects: CustomObjects) -> Iterator[str]:
    return (problem for _, problem in _Checker(version, custom_objects).model(Wiring({}, [call], {}, {})))


def normalize_call(call: Call) -> Call:
    """Without the arguments that change nothing, such as `mask=[None, None]`, and with the input first."""
    if is_operation(call.layer.kind):
        return call
    keywords = {
        name: value
        for name, value in call.keywords.items()
        if name != "training" and any(item is not None for item in flatten(value))
    }
    first = (
        [] if call.arguments else [keywords.pop(name) for name in ("inputs", "sequences") if name in keywords]
    )
    return replace(call, arguments=[*first, *call.arguments], keywords=keywords)


class _Checker:
    def __init__(self, version: KerasVersion, custom_objects: CustomObjects) -> None:
        self._version, self._custom_objects = version, custom_objects

    def model(self, wiring: Wiring) -> Problems:
        for name, settings in wiring.declared.items():
            yield from ((Layer(name, "InputLayer", settings), item) for item in _input_problems(settings))
        for call in wiring.calls:
            yield from self._layer(call.layer)
            if not self._custom_objects.function_for(call.layer):
                yield from ((call.layer, problem) for problem in self._call(call))

    def _layer(self, layer: Layer) -> Problems:
        if self._custom_objects.function_for(layer):
            return
        if layer.is_custom:
            yield layer, "is a custom class, whose code is not in the file"
        elif layer.wiring:
            yield from self.model(layer.wiring)
        elif not (definition := find_definition(layer.kind)):
            yield layer, REFUSED.get(layer.kind, "is not implemented")
        else:
            yield from ((layer, problem) for problem in self._settings(layer, definition))
            for inner in layer.wrapped.values():
                yield from self._layer(inner)

    def _settings(self, layer: Layer, definition: Definition) -> Iterator[str]:
        for key, value in layer.settings.items():
            if key in definition.functions:
                if value not in definition.functions[key] and not self._custom_objects.setting_function(
                    key, value
                ):
                    name = function_name(value) or key
                    yield f"with a custom {key} function, which custom={{{name!r}: function}} must supply"
            elif not self._is_understood(key, value, definition):
                yield _setting(key, _name_of(value))
        slots = {slot.partition("/")[0] for slot in layer.wrapped}
        yield from (f"with a layer as its {slot}" for slot in sorted(slots - definition.settings.keys()))

        given = {*PROVIDED, *layer.settings, *slots}
        for key, parameter in definition.settings.items():
            if parameter.default is parameter.empty and key not in given:
                raise damaged(f"layer {layer.name!r} lacks its setting {key!r}")
        if definition.problems:
            yield from definition.problems(layer.settings)
        if definition.code_problems:
            yield from definition.code_problems(layer.settings, self._version)

    def _is_understood(self, key: str, value: Any, definition: Definition) -> bool:
        if key in definition.only:
            return bool(value == definition.only[key])
        if key in definition.settings and key not in PROVIDED:
            annotation = definition.settings[key].annotation
            if annotation is Activation:
                return self._custom_objects.activation(value) is not None
            return get_origin(annotation) is not Literal or value in get_args(annotation)
        if key in HARMLESS or key in definition.ignores or key.endswith(HARMLESS_ENDINGS):
            return True
        if key == "dtype":
            # Keras 2 noted the dtype of a layer's integer input here, and most layers did not cast to it.
            casts = self._version.casts_to_layer_dtype or definition.casts_integers
            return _name_of(value) in POLICIES or (not casts and value in ("int32", "int64", "uint8"))
        return key == "quantization_config" and value is None

    def _call(self, call: Call) -> Iterator[str]:
        layer = call.layer
        if layer.wiring:
            known, count = ["mask"], 1
        elif not layer.is_custom and (definition := find_definition(layer.kind)):
            known = [*definition.arguments, *definition.call_keywords]
            known += ["mask"] if definition.mask_is_for_training else []
            count = len(call.arguments if definition.variadic else definition.arguments)
        else:
            return
        yield from (
            f"called with the argument {name!r}"
            for name in normalize_call(call).keywords
            if name not in known
        )
        if len(call.arguments) > count:
            yield f"called with {len(call.arguments)} positional arguments"
        in_training = call.keywords.get("training") and not self._version.predict_overrides_training
        if in_training and any(has_training_mode(inner) for inner in layer.walk()):
            yield "called with training=True, which makes its result random or dependent on the batch"


def _input_problems(settings: dict[str, Any]) -> Iterator[str]:
    yield from (_setting(key, True) for key in ("sparse", "ragged") if settings.get(key))
    if str(dtype := settings.get("dtype") or "float32") not in (*DTYPES, "string"):
        yield _setting("dtype", dtype)


def has_training_mode(layer: Layer) -> bool:
    return layer.is_custom or may_differ_in_training(layer)


def _name_of(value: Any) -> Any:
    """A saved function, dtype policy or other object is best known by its name."""
    match value:
        case {"class_name": "function", "config": str(name)}:
            return f"custom function {name}"
        case {"config": {"mode": str(name)}} | {"config": {"name": str(name)}}:
            return name
        case {"class_name": str(name)}:
            return name
    return value


def _setting(key: str, value: Any) -> str:
    return f"with {key}={reprlib.repr(value)}"
