"""Translates Keras 1's classes and settings into Keras 2's. Keras 2 still wrote a few of them."""

from collections.abc import Collection
from typing import Any

from kernlet.formats.keras.registry import find_definition
from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import UnsupportedError

RENAMED_SETTINGS = {
    "nb_filter": "filters",
    "border_mode": "padding",
    "subsample": "strides",
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "p": "rate",
    "sigma": "stddev",
    "length": "size",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
}
# Settings that Keras 2 gathers into one list, with an item for each axis.
GATHERED = {
    "kernel_size": ("filter_length", "nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3"),
    "strides": ("subsample_length", "stride"),
    "pool_size": ("pool_length",),
}
FOR_TRAINING = ("init", "transform_bias", "input_length")
DATA_FORMATS = {"th": "channels_first", "tf": "channels_last"}
IMPLEMENTATIONS = {"cpu": 0, "mem": 1, "gpu": 2}


def translate(layer: Layer, version: KerasVersion) -> None:
    if not (kind := version.successor_of_keras_1_class(layer.kind, layer.settings)):
        layer.is_custom = version.lacks_class(layer.kind)
    elif kind != "Lambda":
        definition = find_definition(kind)
        understood = definition.settings.keys() if definition else ()
        layer.kind, layer.settings = kind, _renamed(layer.settings, understood)
        _complete(layer.settings, understood)
        if definition and definition.from_keras1_config:
            definition.from_keras1_config(layer)
    elif "input_dtype" in layer.settings:
        layer.settings["dtype"] = layer.settings.pop("input_dtype")


def settle_data_format(model: Layer) -> None:
    """Layers that did not save their `dim_ordering` have None for it by now. They get that of the others."""
    layers = [layer for layer in model.walk() if not layer.is_custom and "data_format" in layer.settings]
    found = next(filter(None, (layer.settings["data_format"] for layer in layers)), None)
    for layer in layers:
        if not found:
            raise UnsupportedError(
                f"Keras 1 did not save whether {layer.name!r} has its channels first or last, and no "
                'other layer shows it. Add "dim_ordering": "th" or "tf" to its config in the architecture.'
            )
        layer.settings["data_format"] = layer.settings["data_format"] or found


def _renamed(old: dict[str, Any], understood: Collection[str]) -> dict[str, Any]:
    settings = {
        RENAMED_SETTINGS.get(key, key): value
        for key, value in old.items()
        if key not in FOR_TRAINING and not key.endswith("_init")
    }
    for key, parts in GATHERED.items():
        if values := [settings.pop(part) for part in parts if part in settings]:
            settings[key] = values
    if "output_dim" not in understood:
        settings.pop("input_dim", None)
        if "output_dim" in settings:
            settings["units"] = settings.pop("output_dim")
    if "dim_ordering" in settings:
        settings["data_format"] = DATA_FORMATS[settings.pop("dim_ordering")]
    if "consume_less" in settings:
        settings["implementation"] = IMPLEMENTATIONS[settings.pop("consume_less")]
    return settings


def _complete(settings: dict[str, Any], understood: Collection[str]) -> None:
    """Fills in what Keras 1 left out or wrote in a shorter form."""
    if "kernel_size" in settings:
        ones = [1] * len(settings["kernel_size"])
        settings.setdefault("strides", ones)
        if "dilation_rate" in understood:
            settings["dilation_rate"] = flatten(settings.get("dilation_rate", ones))
    elif "pool_size" in settings and None in flatten(settings.get("strides")):
        settings["strides"] = settings["pool_size"]
