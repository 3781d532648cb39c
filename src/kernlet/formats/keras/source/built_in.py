"""Keras's own layers, made by their constructors inside the user's.

constructors.json has the parameters of each, as `tests.keras.record_signatures` found them.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from kernlet.engine.tensor import Tensor
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras import structure
from kernlet.formats.keras.config.parsing import parse_layer
from kernlet.formats.keras.custom_objects import CustomObjects
from kernlet.formats.keras.interpreter import Interpreter
from kernlet.formats.keras.namespace.operations import signature_of
from kernlet.formats.keras.precision import floatx
from kernlet.formats.keras.registry import Weights, traits_of
from kernlet.formats.keras.source.layers import Layer
from kernlet.formats.keras.source.tensors import for_user, from_user
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.support import HARMLESS_ENDINGS, layer_problems
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import weight_names
from kernlet.formats.masked import as_mask, mask_of, with_mask
from kernlet.ops.creation import zeros
from kernlet.support.errors import UnsupportedError

TABLE = Path(__file__).with_name("constructors.json")
PER_AXIS = ("kernel_size", "strides", "dilation_rate", "pool_size", "output_padding")
UNUSED = ("input_shape", "batch_input_shape", "batch_size", "name", "weights", "flash_attention")
CHANGED_DEFAULTS = ("recurrent_activation", "reset_after")  # in TensorFlow 2


@cache
def constructors() -> dict[str, Any]:
    """By a class's public name: its own name, and its parameters in Keras 2 and in Keras 3."""
    return {name: row[1:] for row in json.loads(TABLE.read_bytes()) for name in row[0]}


@cache
def built_in_class(name: str) -> type:
    return type(constructors()[name][0], (BuiltIn,), {"public_name": name})


class BuiltIn(Layer):
    public_name: str

    def __init__(
        self, *arguments: Any, name: str | None = None, trainable: bool = True, **keywords: Any
    ) -> None:
        super().__init__(name=name, trainable=trainable)
        if run := self._kernlet.run:
            vars(self)["_settings"] = _settings(self.public_name, arguments, keywords, run.version)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_settings", ()):
            return self._settings[name]
        raise AttributeError(f"the attribute {name!r} of {self.public_name} is not implemented")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("name", "_name", "trainable"):
            raise UnsupportedError(
                f"setting the attribute {name!r} of {self.public_name} is not implemented."
            )
        super().__setattr__(name, value)

    @property
    def supports_masking(self) -> bool:  # type: ignore[override]
        raise UnsupportedError(f"the attribute 'supports_masking' of {self.public_name} is not implemented.")

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **self._settings}

    def build(self, input_shape: Any = None) -> None:
        """Its first call shows its weights."""

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        return BuiltIn.__call__(self, *arguments, **keywords)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        given = iter(flatten(from_user(mask)))
        masked = map_leaves(lambda x: with_mask(x, as_mask(next(given, None))), from_user(inputs))
        masks = [mask_of(y) for y in flatten(self(masked))]
        if masks[0] is None and (arrived := mask_of(flatten(masked)[0])) is not None:
            # Some releases do not put on a sequence the mask that its layer computes.
            if any(x.settings.get("return_sequences") for x in self.described.walk()):
                masks[0] = arrived
            elif self.described.wrapped and not any(
                traits_of(x.kind).recurrent for x in self.described.walk()
            ):
                raise UnsupportedError(f"the compute_mask of {self.public_name} is not implemented.")
        return for_user(masks[0] if len(masks) == 1 else masks)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if type(self).__mro__[1] is not BuiltIn:
            raise UnsupportedError(f"a subclass of {self.public_name} is not implemented.")
        functions: dict[str, Any] = {}
        run = self._kernlet.checked_run()
        layer = parse_layer(self._entry(functions), run.version)
        custom_objects = CustomObjects(functions, layer, run.version)
        call = structure.Call(layer, (layer.name, 0), *from_user([list(arguments), keywords]))
        if keywords.get("training") or any(x.settings.get("stateful") for x in layer.walk()):
            raise UnsupportedError(f"{layer.kind} with training=True or a state is not implemented here.")
        if problem := next(layer_problems(call, run.version, custom_objects), None):
            raise UnsupportedError(f"{layer.kind} {problem}.")
        vars(self).update(described=layer, built=True)
        given = None if run.weights is None else run.weights.get(self._kernlet.number, {})
        places = {inner: place for place, inner in enumerate(layer.walk())}
        for inner, place in places.items() if given else ():
            for name in weight_names(inner):
                inner.weights[name], inner.variables[name] = (given or {})[f"{place} {name}"]
        interpreter = Interpreter(run.version, custom_objects, _Blank if given is None else Weights)
        return for_user(interpreter.call(call))

    def _entry(self, functions: dict[str, Any]) -> dict[str, Any]:
        """As Keras would save it. Its activations go into `functions`, under names of their own."""

        def saved(value: Any) -> Any:
            if isinstance(value, BuiltIn):
                return value._entry(functions)
            if callable(value) and not isinstance(value, Layer):
                functions[name := f"given {len(functions)}"] = lambda x: from_user(value(for_user(x)))
                return name
            if isinstance(value, Layer):
                raise UnsupportedError(f"{self.public_name} around a custom layer is not implemented here.")
            return list(map(saved, value)) if isinstance(value, list | tuple) else value

        config = {key: saved(value) for key, value in self._settings.items()}
        return {"class_name": type(self).__name__, "config": {"name": self.name, "trainable": True, **config}}


class _Blank(Weights):
    """Zeros, of whichever shapes the layer asks for."""

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in weight_names(self._layer)

    def __call__(self, name: str, *shape: int) -> Tensor:
        return zeros(shape, floatx())

    def array(self, name: str) -> Any:
        raise UnsupportedError(f"{self._layer.kind} inside a custom layer is not implemented.")


def _settings(name: str, arguments: Any, keywords: dict[str, Any], version: KerasVersion) -> dict[str, Any]:
    kind, *signatures = constructors()[name]
    if (listed := signatures[version.saves_keras_ops]) is None:
        raise UnsupportedError(f"Keras {version.release} has no {name}.")
    signature = signature_of(listed)
    known = {key: keywords.pop(key) for key in list(keywords) if key in signature.parameters}
    bound = signature.bind(*arguments, **known)
    if (
        version.may_be_tensorflow_1
        and set(CHANGED_DEFAULTS) & signature.parameters.keys() - bound.arguments.keys()
    ):
        raise UnsupportedError(f"the defaults of {name} changed around Keras {version.release}. Give them.")
    bound.apply_defaults()
    settings = {
        key: value
        for key, value in (bound.arguments | keywords).items()
        if key not in UNUSED and not key.endswith(HARMLESS_ENDINGS)
    }
    if "alpha" in settings and "negative_slope" in settings:  # which Keras 3 still takes
        settings["negative_slope"] = settings.pop("alpha")
    if rank := re.search(r"([123])D", kind):
        settings |= _per_axis(kind, settings, int(rank[1]))
    if settings.get("data_format", "") is None:
        settings["data_format"] = "channels_last"
    return {key: value for key, value in settings.items() if not (key == "dtype" and value is None)}


def _per_axis(kind: str, settings: dict[str, Any], rank: int) -> dict[str, Any]:
    """A number stands for one for each axis."""

    def repeated(value: Any, count: int) -> Any:
        return [value] * count if isinstance(value, int) else value

    if "pool_size" in settings and settings["strides"] is None:
        settings["strides"] = settings["pool_size"]
    keys = (*PER_AXIS, "size") if rank > 1 else PER_AXIS
    found = {key: repeated(settings[key], rank) for key in keys if key in settings}
    if key := {"ZeroP": "padding", "Cropp": "cropping"}.get(kind[:5]):
        ends = settings[key]
        found[key] = [repeated(x, 2) for x in repeated(ends, rank)] if rank > 1 else repeated(ends, 2)
    elif isinstance(settings.get("padding"), str):
        found["padding"] = settings["padding"].lower()
    return found
