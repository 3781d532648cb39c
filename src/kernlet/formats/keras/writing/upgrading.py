"""A layer's class, settings and weights in Keras 3's terms. It may no longer compute the same."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kernlet.formats.keras.activations import ACTIVATIONS, Activation, find_activation, keras_2_hard_sigmoid
from kernlet.formats.keras.registry import find_definition, traits_of
from kernlet.formats.keras.source.built_in import constructors
from kernlet.formats.keras.structure import Layer, dtype_name, flatten
from kernlet.formats.keras.versions import NEWEST, KerasVersion
from kernlet.formats.keras.weights.names import weight_names
from kernlet.formats.keras.writing.draft import InexpressibleError
from kernlet.formats.keras.writing.lowering import operation
from kernlet.formats.keras.writing.modules import APPLICATIONS
from kernlet.formats.keras.writing.objects import role_of, upgraded_object
from kernlet.formats.keras.writing.vocabularies import with_adapted_settings
from kernlet.graph.core import Array

RENAMED_CLASSES = {
    "SyncBatchNormalization": "BatchNormalization",
    "Deconvolution2D": "Conv2DTranspose",
    "TFDConcat": "Concatenate",
    "TFDIdentity": "Identity",
}
LOST_INTERPOLATIONS = ("gaussian", "mitchellcubic")
KERAS_1_STEMS = {"W": "kernel", "U": "recurrent", "b": "bias"}
# Its hard sigmoid has a slope of 1/6 where that of Keras 2 had 1/5, so it needs a larger input.
HARD_SIGMOID_GAIN = 1.2
# Of a recurrent layer's blocks of columns, which go into `recurrent_activation`.
GATES = {"LSTM": (True, True, False, True), "GRU": (True, True, False)}
AFFINE = ("Dense", "EinsumDense", "SimpleRNN", "Conv1D", "Conv2D", "Conv3D", "DepthwiseConv")

Warn = Callable[[str], None]


def current_weights(layer: Layer) -> dict[str, Array]:
    return {name: layer.array(name) for name in layer.weights}


def rearranged(layer: Layer) -> Layer:
    """One that computes the same in its own Keras, but has its weights as Keras 3 lays them out."""
    if not layer.is_custom and layer.kind in ("CuDNNLSTM", "CuDNNGRU"):
        return _without_cudnn(layer)
    if not layer.is_custom and layer.kind == "LayerNormalization":
        axes = flatten(layer.settings["axis"])
        if min(axes) >= 0 and axes != sorted(axes):  # Keras 2 reshaped them, and did not transpose
            weights = current_weights(layer).items()
            arrays = {name: x.reshape(np.take(x.shape, np.argsort(axes))) for name, x in weights}
            return replace(
                layer, settings=layer.settings | {"axis": sorted(axes)}, weights=arrays, variables={}
            )
    wrapped = {slot: rearranged(inner) for slot, inner in layer.wrapped.items()}
    return layer if wrapped == layer.wrapped else replace(layer, wrapped=wrapped)


def _without_cudnn(layer: Layer) -> Layer:
    """cuDNN reads the values of each gate's block as a matrix of (outputs, inputs)."""
    kind, old = layer.kind.removeprefix("CuDNN"), current_weights(layer)
    weights = {
        f"cell/{name}": np.hstack(
            [x.reshape(x.shape[::-1]).T for x in np.hsplit(old[name], len(GATES[kind]))]
        )
        for name in ("kernel", "recurrent_kernel")
    }
    biases = old["bias"].reshape(2, -1)
    weights["cell/bias"] = biases if kind == "GRU" else biases[0] + biases[1]
    settings = layer.settings | {"activation": "tanh", "recurrent_activation": "sigmoid"}
    settings |= {"reset_after": True} if kind == "GRU" else {}
    return replace(layer, kind=kind, settings=settings, weights=weights, variables={})


def upgraded(layer: Layer, version: KerasVersion, warn: Warn) -> Layer:
    """A copy, whose activations still go by their old names."""
    kind = RENAMED_CLASSES.get(layer.kind, layer.kind)
    if kind.startswith("ops."):
        return replace(layer)
    if kind == "tf.stop_gradient":  # of which a trace shows nothing
        return operation("StopGradient", layer.name)
    if layer.is_custom:
        raise InexpressibleError(f"{kind} is a custom class")
    if kind in ("Resizing", "UpSampling2D") and layer.settings.get("interpolation") in LOST_INTERPOLATIONS:
        raise InexpressibleError(f"Keras 3 has no {layer.settings['interpolation']} interpolation")
    if kind in APPLICATIONS:
        known = {*layer.settings}
    elif (parameters := constructors().get(kind, [None])[-1]) is None:
        raise InexpressibleError(f"Keras 3 has no {kind}")
    else:
        known = {x if isinstance(x, str) else x[0] for x in parameters} | {"activity_regularizer"}
        known |= {"zero_output_for_mask"} if traits_of(kind).recurrent else set()
    layer = with_adapted_settings(layer)
    settings = dict(layer.settings) if version.saves_keras_3_config else _from_keras_2(layer, kind, known)
    if kind == "Discretization" and "float" not in dtype_name(settings.get("dtype")):
        settings["dtype"] = "float32"  # it was that of its result, but Keras 3 casts its input to it
    for key, value in list(settings.items()):
        if role := role_of(key):
            settings[key] = value and upgraded_object(role, value)
            if not settings[key]:
                del settings[key]
                if value and role != "initializer":
                    warn(f"the {key} of layer {layer.name!r} is not one of Keras's, and is left out.")
    wrapped = {slot: upgraded(inner, version, warn) for slot, inner in layer.wrapped.items()}
    return replace(layer, kind=kind, settings=settings, wrapped=wrapped)


def _from_keras_2(layer: Layer, kind: str, known: set[str]) -> dict[str, Any]:
    old = {_renamed(key, kind): value for key, value in layer.settings.items()}
    if old.get("time_major"):
        raise InexpressibleError("Keras 3 has no time_major")
    if kind == "BatchNormalization":
        axis, *others = flatten(old["axis"])
        if others:
            raise InexpressibleError("Keras 3 normalises a batch along one axis only")
        old |= {"axis": axis, "renorm": False}
        old |= {"synchronized": True} if kind != layer.kind else {}
    elif kind == "GRU" or kind == "GRUCell":
        old.setdefault("reset_after", False)
    elif kind == "TextVectorization":
        old.setdefault("ngrams", None)
    elif kind == "UpSampling1D":
        old["size"] = flatten(old["size"])[0]
    settings = {key: value for key, value in old.items() if key in known and key != "dtype"}
    if "data_format" in known:  # or else the reader's keras.json would decide
        settings["data_format"] = settings.get("data_format") or "channels_last"
    # Keras 2 noted the type of a layer's input here, and few layers cast to it.
    dtype, definition = dtype_name(old.get("dtype")), find_definition(kind)
    if "float" in dtype or (dtype and definition and "dtype" in definition.settings and dtype != "string"):
        settings["dtype"] = dtype
    elif any(array.dtype == np.float64 for array in layer.weights.values()):  # from the saver's keras.json
        settings["dtype"] = "float64"
    return settings


def _renamed(key: str, kind: str) -> str:
    if (kind, key) == ("LeakyReLU", "alpha"):
        return "negative_slope"
    stem, _, role = key.partition("_")
    if stem in KERAS_1_STEMS and role_of(key):
        return f"{'embeddings' if kind == 'Embedding' else KERAS_1_STEMS[stem]}_{role}"
    return key


def activation_name(saved: Any, function: Activation | None) -> str | None:
    """Keras 3's, if it has that function."""
    names = [name for functions in ACTIVATIONS.values() for name in functions if not name.endswith("_v2")]
    names.sort(key=lambda name: name != saved)
    return next((name for name in names if find_activation(name, NEWEST) is function), None)


def with_new_activations(layer: Layer, meaning: Callable[[Any], Activation | None]) -> Layer:
    """A copy with the weights as they are now. `meaning` gives the function that an old name stood for."""
    settings, weights = dict(layer.settings), current_weights(layer)
    gates = next((blocks for stem, blocks in GATES.items() if stem in layer.kind), None)
    for key in settings.keys() & {"activation", "recurrent_activation"}:
        function = meaning(settings[key])
        blocks = (
            gates if key == "recurrent_activation" else (True,) if layer.kind.startswith(AFFINE) else None
        )
        if name := activation_name(settings[key], function):
            settings[key] = name
        elif function is keras_2_hard_sigmoid and blocks:
            settings[key] = "hard_sigmoid"
            weights = {name: _amplified(array, blocks) for name, array in weights.items()}
        else:
            raise InexpressibleError(f"Keras 3 lacks what its {key} {settings[key]!r:.60} computes")
    wrapped = {slot: with_new_activations(inner, meaning) for slot, inner in layer.wrapped.items()}
    weights = {name: weights[name] for name in weight_names(layer)}
    return replace(layer, settings=settings, weights=weights, variables={}, wrapped=wrapped)


def _amplified(array: Array, blocks: tuple[bool, ...]) -> Array:
    gains = np.repeat(np.where(blocks, HARD_SIGMOID_GAIN, 1.0), array.shape[-1] // len(blocks))
    return np.asarray(array * gains, array.dtype)
