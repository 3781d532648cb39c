"""Translates Keras 1's classes and settings into Keras 2's. Keras 2 still wrote a few of them."""

from typing import Any

from kernlet.formats.keras.structure import Layer, flatten
from kernlet.formats.keras.versions import KerasVersion
from kernlet.support.errors import UnsupportedError

RENAMED_CLASSES = {
    "Convolution1D": "Conv1D",
    "Convolution2D": "Conv2D",
    "Convolution3D": "Conv3D",
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
# In a later file, a class of such a name is the user's own, unless it has the setting that marks Keras's.
DISCONTINUED = ("Merge", "Highway", "MaxoutDense", "SReLU", "ParametricSoftplus", "Deconvolution2D")
KEPT_IN_KERAS_2 = {"Merge": "mode_type", "Highway": "init", "MaxoutDense": "init"}
WITH_DATA_FORMAT = [
    f"{family}{rank}D" for family in ("ZeroPadding", "Cropping", "UpSampling") for rank in (2, 3)
]
# Any other class in a Keras 1 file is the user's own, even if a later Keras has one of that name.
CLASSES = {
    *RENAMED_CLASSES,
    *DISCONTINUED,
    *WITH_DATA_FORMAT,
    *(f"{kind}Pooling{rank}D" for kind in ("Max", "Average", "GlobalMax", "GlobalAverage") for rank in "123"),
    *("Sequential", "Model", "InputLayer", "Lambda", "TimeDistributed", "Bidirectional", "Masking"),
    *("Dense", "Embedding", "Activation", "BatchNormalization", "ActivityRegularization"),
    *("Flatten", "Reshape", "Permute", "RepeatVector", "ZeroPadding1D", "Cropping1D", "UpSampling1D"),
    *("LocallyConnected1D", "LocallyConnected2D"),
    *("SimpleRNN", "GRU", "LSTM", "ConvLSTM2D"),
    *("LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "GaussianNoise"),
    *("Dropout", "GaussianDropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
}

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
}
# Settings that Keras 2 gathers into one list, with an item for each axis.
GATHERED = {
    "kernel_size": ("filter_length", "nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3"),
    "strides": ("subsample_length", "stride"),
    "pool_size": ("pool_length",),
}
FOR_TRAINING = ("init", "dropout", "dropout_W", "dropout_U", "transform_bias", "input_length")
DATA_FORMATS = {"th": "channels_first", "tf": "channels_last"}
IMPLEMENTATIONS = {"cpu": 0, "mem": 1, "gpu": 2}
MERGES = {
    "sum": "Add",
    "mul": "Multiply",
    "ave": "Average",
    "max": "Maximum",
    "concat": "Concatenate",
    "dot": "Dot",
}


def translate(layer: Layer, version: KerasVersion) -> None:
    if not _is_from_keras_1(layer, version):
        layer.is_custom = version.saves_keras_1_config or layer.kind in DISCONTINUED
    elif layer.kind == "Merge":
        _translate_merge(layer)
    elif layer.kind != "Lambda":
        layer.kind = RENAMED_CLASSES.get(layer.kind, layer.kind)
        layer.settings = _renamed(layer.kind, layer.settings)
        _complete(layer)


def _is_from_keras_1(layer: Layer, version: KerasVersion) -> bool:
    if version.saves_keras_1_config:
        return layer.kind in CLASSES
    return version.is_multi_backend and KEPT_IN_KERAS_2.get(layer.kind) in layer.settings


def settle_data_format(model: Layer) -> None:
    """Some layers did not save their `dim_ordering`, so they get that of the others."""
    layers = [layer for layer in model.walk() if not layer.is_custom]
    found = next((layer.settings["data_format"] for layer in layers if "data_format" in layer.settings), None)
    for layer in layers:
        if layer.kind in WITH_DATA_FORMAT and not layer.settings.setdefault("data_format", found):
            raise UnsupportedError(
                f"Keras 1 did not save whether {layer.name!r} has its channels first or last, and no "
                'other layer shows it. Add "dim_ordering": "th" or "tf" to its config in the architecture.'
            )


def _renamed(kind: str, old: dict[str, Any]) -> dict[str, Any]:
    settings = {
        RENAMED_SETTINGS.get(key, key): value
        for key, value in old.items()
        if key not in FOR_TRAINING and not key.endswith("_init")
    }
    for key, parts in GATHERED.items():
        if values := [settings.pop(part) for part in parts if part in settings]:
            settings[key] = values
    if kind != "Embedding":
        settings.pop("input_dim", None)
        if "output_dim" in settings:
            settings["units"] = settings.pop("output_dim")
    if "dim_ordering" in settings:
        settings["data_format"] = DATA_FORMATS[settings.pop("dim_ordering")]
    if "consume_less" in settings:
        settings["implementation"] = IMPLEMENTATIONS[settings.pop("consume_less")]
    return settings


def _complete(layer: Layer) -> None:
    """Fills in what Keras 1 left out or wrote in a shorter form."""
    kind, settings = layer.kind, layer.settings
    if "kernel_size" in settings:
        ones = [1] * len(settings["kernel_size"])
        settings.setdefault("strides", ones)
        if kind.startswith("Conv"):
            settings["dilation_rate"] = flatten(settings.get("dilation_rate", ones))
    elif "pool_size" in settings and None in flatten(settings.get("strides")):
        settings["strides"] = settings["pool_size"]
    elif kind.startswith("ZeroPadding"):
        settings["padding"] = _padding(settings["padding"], rank=int(kind[-2]))
    elif kind == "BatchNormalization":
        if settings.get("mode", 0) == 0:
            settings.pop("mode", None)
        else:
            layer.kind = "keras1.BatchNormalization"


def _padding(padding: Any, rank: int) -> list[Any]:
    if isinstance(padding, dict):
        sides = ("top_pad", "bottom_pad", "left_pad", "right_pad")[-2 * rank :]
        padding = [padding.get(side, 0) for side in sides]
    amounts = flatten(padding)
    if len(amounts) == rank:
        amounts = [amount for amount in amounts for _ in range(2)]
    pairs = [amounts[start : start + 2] for start in range(0, len(amounts), 2)]
    return amounts if rank == 1 else pairs


def _translate_merge(layer: Layer) -> None:
    settings = layer.settings
    mode = settings["mode"]
    if settings.get("mode_type", "raw") != "raw":
        layer.kind = "Lambda"
        return
    axes = flatten(settings.get("dot_axes", -1))
    axes = axes * 2 if len(axes) == 1 else axes
    layer.kind = MERGES.get(mode, "Merge")
    needed = {"concat": {"axis": settings.get("concat_axis", -1)}, "dot": {"axes": axes}}
    layer.settings = needed.get(mode, {}) if mode in MERGES else {"mode": mode, "axes": axes}
