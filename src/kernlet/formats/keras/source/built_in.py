"""Keras's own layers, made by their constructors inside the user's.

constructors.json has the parameters of each, as `tests.keras.record_signatures` found them.
"""

import copy
import inspect
import json
import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from kernlet.engine.tensor import Tensor, known
from kernlet.engine.trees import map_leaves
from kernlet.formats.keras import structure
from kernlet.formats.keras.config.parsing import parse_layer
from kernlet.formats.keras.custom_objects import CustomObjects, SuppliedClass
from kernlet.formats.keras.interpreter import Interpreter
from kernlet.formats.keras.namespace.operations import signature_of
from kernlet.formats.keras.precision import floatx
from kernlet.formats.keras.registry import Weights, traits_of
from kernlet.formats.keras.source.derived import Derived
from kernlet.formats.keras.source.layers import LABELS, Layer, layers_in
from kernlet.formats.keras.source.legacy import modernised
from kernlet.formats.keras.source.runs import RUN, SKETCH
from kernlet.formats.keras.source.spelling import saved_penalty
from kernlet.formats.keras.source.tensors import call_in_run, for_user, from_user
from kernlet.formats.keras.structure import flatten
from kernlet.formats.keras.support import HARMLESS_ENDINGS, layer_problems
from kernlet.formats.keras.training import is_training, rehearsing
from kernlet.formats.keras.versions import KERAS_2, MULTI_BACKEND, NEWEST, KerasVersion
from kernlet.formats.keras.weights.names import weight_names
from kernlet.formats.masked import as_mask, mask_of, with_mask
from kernlet.ops.creation import zeros
from kernlet.support.errors import UnsupportedError

TABLE = Path(__file__).with_name("constructors.json")
PER_AXIS = ("kernel_size", "strides", "dilation_rate", "pool_size", "output_padding")
UNUSED = ("input_shape", "batch_input_shape", "batch_size", "name", "weights", "flash_attention")
INPUT_EXTENTS = ("input_dim", "input_length")  # which any layer takes, in place of input_shape
# How many each cell has.
STATES = {"SimpleRNNCell": 1, "GRUCell": 1, "LSTMCell": 2}
CHANGED_DEFAULTS = {"recurrent_activation", "reset_after"}  # in TensorFlow 2


@cache
def constructors() -> dict[str, Any]:
    """By a class's public name: its own name, and its parameters in Keras 2 and in Keras 3."""
    return {name: row[1:] for row in json.loads(TABLE.read_bytes()) for name in row[0]}


@cache
def built_in_class(name: str) -> type:
    return type(constructors()[name][0], (BuiltIn,), {"public_name": name})


class BuiltIn(Layer):
    public_name: str

    def __init_subclass__(cls) -> None:
        """A user's class gets another base, as nothing here could follow what it overrides."""
        if BuiltIn not in cls.__bases__:
            cls.parent = parent = next(x for x in cls.__bases__ if issubclass(x, BuiltIn))  # type: ignore[attr-defined]
            cls.__bases__ = tuple(Derived if x is parent else x for x in cls.__bases__)
            cls._follow_build()

    def __init__(
        self, *arguments: Any, name: str | None = None, trainable: bool = True, **keywords: Any
    ) -> None:
        super().__init__(name=name, trainable=trainable)
        vars(self)["_given"] = map_leaves(lambda x: x, (arguments, keywords))

    @cached_property
    def _version(self) -> KerasVersion:
        """A script may be written for either Keras."""
        if (run := self._kernlet.run) is not SKETCH:
            return run.version
        if self.public_name.startswith("Convolution"):  # Keras 1's name, so probably its arguments too
            return KerasVersion.parse(MULTI_BACKEND[0])
        _, old, new = constructors()[self.public_name]
        keywords = self._given[1].keys()
        is_old = not new or (
            old and keywords & signature_of(old).parameters.keys() - signature_of(new).parameters.keys()
        )
        return KERAS_2 if is_old else NEWEST

    @cached_property
    def _settings(self) -> dict[str, Any]:
        settings = _settings(self.public_name, self._version, *self._given)
        return {key: x for key, x in settings.items() if not key.endswith(HARMLESS_ENDINGS)}

    def _inner_layers(self) -> Iterable[Any]:
        return layers_in(self._given)

    def __getattr__(self, name: str) -> Any:
        if name in ("reset_state", "reset_states") and _is_recurrent(type(self).__name__):
            return self._reset_state
        if name == "state_size" and (count := STATES.get(type(self).__name__)):
            return [self.units] * count if count > 1 else self.units
        if not name.startswith("_") and name in self._settings:
            return self._settings[name]
        raise AttributeError(f"the attribute {name!r} of {self.public_name} is not implemented")

    def _reset_state(self) -> None:
        for reset in self._kernlet.resets.values():
            reset()

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in LABELS:
            raise UnsupportedError(
                f"setting the attribute {name!r} of {self.public_name} is not implemented."
            )
        super().__setattr__(name, value)

    @property
    def supports_masking(self) -> bool:  # type: ignore[override]
        raise UnsupportedError(f"the attribute 'supports_masking' of {self.public_name} is not implemented.")

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **self._settings}

    def build(self, *shapes: Any, **named: Any) -> None:
        """Its first call shows its weights."""

    def call(self, *arguments: Any, **keywords: Any) -> Any:
        return BuiltIn._apply(self, *arguments, **keywords)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        given = iter(flatten(from_user(mask)))
        masked = map_leaves(lambda x: with_mask(x, as_mask(next(given, None))), from_user(inputs))
        with rehearsing():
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

    def _apply(self, /, *arguments: Any, **keywords: Any) -> Any:
        run, version = self._kernlet.checked_run(), self._version
        functions: dict[str, Any] = {}
        layer = parse_layer(self.entry(version, functions, partial(_live_entry, functions)), version)
        custom_objects = CustomObjects(functions, layer, version)
        keywords = {key: x for key, x in keywords.items() if key != "training" or not is_training()}
        call = structure.Call(layer, (layer.name, 0), *from_user([list(arguments), keywords]))
        is_stateful = any(x.settings.get("stateful") for x in layer.walk())
        is_deep = any(x.is_custom for inner in layer.children for x in inner.children)
        if run is not SKETCH and (keywords.get("training") or is_stateful):
            raise UnsupportedError(f"{layer.kind} with training=True or a state is not implemented here.")
        if run is not SKETCH and (is_deep or (self.wrapped_layers and len(layer.children) > 1)):
            raise UnsupportedError(f"{layer.kind} around a custom layer is not implemented here.")
        if problem := next(layer_problems(call, version, custom_objects), None):
            raise UnsupportedError(f"{layer.kind} {problem}.")
        vars(self).update(described=layer, built=True)
        given = None if run.weights is None else run.weights.get(self._kernlet.number, {})
        places = {inner: place for place, inner in enumerate(layer.walk())}
        for inner, place in places.items() if given else ():
            for name in weight_names(inner):
                inner.weights[name], inner.variables[name] = (given or {})[f"{place} {name}"]
        interpreter = Interpreter(version, custom_objects, _Blank if given is None else Weights)
        results = for_user(interpreter.call(call))
        return (results[0], results[1:]) if layer.kind in STATES else results

    @property
    def wrapped_layers(self) -> dict[str, Layer]:
        """Those that are not Keras's own, by attribute."""
        return {key: x for key, x in self._settings.items() if isinstance(x, Layer) and not is_built_in(x)}

    def entry(
        self, version: KerasVersion, functions: dict[str, Any], entry_of: Callable[[Layer], Any]
    ) -> dict[str, Any]:
        """As Keras would save it. Its activations go into `functions`, under names of their own."""

        def saved(value: Any) -> Any:
            if isinstance(value, Layer):
                return value.entry(version, functions, entry_of) if is_built_in(value) else entry_of(value)
            if callable(value):
                functions[name := f"given {len(functions)}"] = partial(call_in_run, version, value)
                return name
            if isinstance(value, dict):
                return {key: saved(item) for key, item in value.items()}
            return list(map(saved, value)) if isinstance(value, list | tuple) else value

        if type(self).__name__ == "Bidirectional" and self.wrapped_layers:  # which it would copy and reverse
            raise UnsupportedError("Bidirectional around a custom layer is not implemented here.")
        settings = _settings(self.public_name, version, *self._given)
        config: dict[str, Any] = {"name": self.name, "trainable": True}
        for key, value in settings.items():
            if not key.endswith(HARMLESS_ENDINGS):
                config[key] = saved(value)
            elif not key.endswith("_initializer"):
                config[key] = saved_penalty(value, version)
            elif RUN.get() is SKETCH:  # whose description gives the first weights
                config[key] = value
        return {"class_name": type(self).__name__, "config": config}


def is_built_in(layer: Any) -> TypeGuard[BuiltIn]:
    return isinstance(layer, BuiltIn)


def _is_recurrent(kind: str) -> bool:
    return kind == "Bidirectional" or traits_of(kind).recurrent


def custom_entry(kind: str, name: str, **settings: Any) -> dict[str, Any]:
    return {"class_name": kind, "module": "script", "config": {"name": name, **settings}}


def _live_entry(functions: dict[str, Any], layer: Layer) -> dict[str, Any]:
    functions[kind := type(layer).__name__] = _Live()
    return custom_entry(kind, layer.name, layer=layer)


class _Live(SuppliedClass):
    """For a custom layer of the run that is under way, inside one of Keras's."""

    def __call__(
        self, saved: structure.Layer, version: KerasVersion, /, *arguments: Any, **keywords: Any
    ) -> Any:
        return flatten(from_user(saved.settings["layer"](*for_user(arguments), **for_user(keywords))))

    def state_sizes(self, saved: structure.Layer, version: KerasVersion) -> list[Any]:
        return state_sizes_of(saved.settings["layer"])


def state_sizes_of(cell: Any) -> list[Any]:
    if hasattr(cell, "get_initial_state"):
        return [x.shape[1:] for x in _initial_states(cell)]
    return list(cell.state_size) if type(cell.state_size) in (list, tuple) else [cell.state_size]


def _initial_states(cell: Any) -> list[Tensor]:
    """Only zeros are implemented. The cell's weights are hidden from it, as blank ones are zeros too."""
    problem = "a cell whose get_initial_state gives anything but zeros is not implemented."
    bare = copy.copy(cell)
    for name, value in vars(cell).items():
        if any(isinstance(x, Tensor | Layer) for x in flatten(value)):
            del vars(bare)[name]
    wanted = inspect.signature(bare.get_initial_state).parameters
    given = {"inputs": None, "batch_size": 1, "dtype": "float32"}
    try:
        states = flatten(bare.get_initial_state(**{key: x for key, x in given.items() if key in wanted}))
    except AttributeError as cause:
        raise UnsupportedError(problem) from cause
    if any(x.dtype != floatx() or known(x).any() for x in states):
        raise UnsupportedError(problem)
    return states


class _Blank(Weights):
    """Zeros, of whichever shapes the layer asks for."""

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in weight_names(self._layer)

    def __call__(self, name: str, *shape: int) -> Tensor:
        self._layer.weights[self._prefix + name] = np.broadcast_to(np.float32(0), shape)  # for a subclass
        return zeros(shape, floatx())

    def array(self, name: str) -> Any:
        raise UnsupportedError(f"{self._layer.kind} is implemented here only with its bin_boundaries.")


def _settings(name: str, version: KerasVersion, arguments: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    kind, *signatures = constructors()[name]
    if (listed := signatures[version.saves_keras_ops]) is None:
        raise UnsupportedError(f"Keras {version.release} has no {name}.")
    arguments, keywords = modernised(kind, arguments, keywords, version.is_multi_backend)
    signature = signature_of(listed)
    named = {key: value for key, value in keywords.items() if key in signature.parameters}
    keywords = {key: value for key, value in keywords.items() if key not in (*named, *INPUT_EXTENTS)}
    bound = signature.bind(*arguments, **named)
    if version.may_be_tensorflow_1:
        defaults = version.recurrent_defaults
        for key in CHANGED_DEFAULTS & signature.parameters.keys() - bound.arguments.keys():
            if key not in defaults:
                raise UnsupportedError(f"the default {key} of {name} changed in TensorFlow 2. Give it.")
            bound.arguments[key] = defaults[key]
    bound.apply_defaults()
    settings = {key: value for key, value in (bound.arguments | keywords).items() if key not in UNUSED}
    if isinstance(settings.get("cell"), list | tuple):
        settings["cell"] = {"class_name": "StackedRNNCells", "config": {"cells": settings["cell"]}}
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
