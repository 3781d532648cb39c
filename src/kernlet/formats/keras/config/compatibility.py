"""Where one version's JSON differs from another's, apart from Keras 1's."""

import re

from kernlet.formats.keras.catalogue import find_definition
from kernlet.formats.keras.registry import PROVIDED
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion

RENAMED_CLASSES = {
    "GroupQueryAttention": "GroupedQueryAttention",  # until Keras 3.15
    "Custom>CustomScaleLayer": "CustomScaleLayer",  # as Keras 2 registers it
    # In TensorFlow 1.13 and the previews of 2.0.
    "BatchNormalizationV1": "BatchNormalization",
    "UnifiedLSTM": "LSTM",
    "UnifiedGRU": "GRU",
}
# Classes that people wrote for themselves before Keras had them, with the first version that did.
INTRODUCED = {
    **dict.fromkeys(("Attention", "AdditiveAttention", "LayerNormalization"), (2, 2)),
    **dict.fromkeys(("Normalization", "Rescaling", "Resizing", "CenterCrop"), (2, 2)),
    "MultiHeadAttention": (2, 4),
    "UnitNormalization": (2, 9),
    "GroupNormalization": (2, 11),
    "SpectralNormalization": (2, 13),
    **dict.fromkeys(("RMSNormalization", "GroupedQueryAttention"), (3, 0)),
}
# A setting that Keras's class always saves, and that someone's class of the same name is unlikely to.
MARKS = {
    **dict.fromkeys(("Attention", "AdditiveAttention"), "use_scale"),
    **dict.fromkeys(("LayerNormalization", "Normalization", "UnitNormalization", "Softmax"), "axis"),
    "MultiHeadAttention": "attention_axes",
    "GroupNormalization": "gamma_initializer",
    "SpectralNormalization": "power_iterations",
    "RMSNormalization": "epsilon",
    "ReLU": "max_value",
    "Masking": "mask_value",
}
DROPOUT_SETTINGS = {"rate", "noise_shape", "seed", "trainable", "dtype", "batch_input_shape"}
# The classes of keras.applications, with their settings. People write others of the same names.
APPLICATIONS = {
    "LayerScale": {"init_values", "projection_dim"},
    "StochasticDepth": {"drop_path_rate"},
    "CustomScaleLayer": {"scale"},
}
RNN_SETTINGS = (
    *("cell", "return_sequences", "return_state", "go_backwards", "stateful", "unroll"),
    *("trainable", "dtype", "batch_input_shape"),
)


def translate(layer: Layer, version: KerasVersion, is_supplied: bool, is_built_in: bool) -> None:
    """`is_supplied` if the user has a function for it, and `is_built_in` if the file gives Keras's module."""
    layer.kind = RENAMED_CLASSES.get(layer.kind, layer.kind)
    if layer.kind == "InputLayer" or find_definition(layer.kind):
        layer.settings = {_snake_case(key): value for key, value in layer.settings.items()}
    if layer.kind in ("TFOpLambda", "SlicingOpLambda"):
        layer.kind = f"tf.{layer.settings.pop('function')}"
    elif layer.kind in APPLICATIONS:
        is_other = layer.settings.keys() - {"trainable", "dtype"} != APPLICATIONS[layer.kind]
        layer.is_custom = is_other or is_supplied
    elif not is_built_in:
        layer.is_custom = _is_namesake(layer, version) or (is_supplied and layer.kind in INTRODUCED)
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


def _is_namesake(layer: Layer, version: KerasVersion) -> bool:
    """Whether it is someone's own class under the name of one of Keras's."""
    if layer.kind in INTRODUCED and not version.has_classes_of(INTRODUCED[layer.kind]):
        return True
    if layer.kind in MARKS and version.backend != "tfjs":
        return MARKS[layer.kind] not in layer.settings
    definition = find_definition(layer.kind)
    settings = definition.settings.items() if definition else ()
    required = {key for key, setting in settings if setting.default is setting.empty} - set(PROVIDED)
    return bool(required) and (required | {"layer"}).isdisjoint(layer.settings)


def _snake_case(key: str) -> str:
    """TF.js takes `batchInputShape` too, and people repair its files that way."""
    return re.sub(r"(?<=[a-z])[A-Z]", lambda match: f"_{match[0].lower()}", key)


def _translate_tfjs(layer: Layer) -> None:
    """TF.js writes null for a default, and repeats a cell's settings in its RNN."""
    layer.settings = {
        key: value
        for key, value in layer.settings.items()
        if (value is not None or key == "merge_mode") and (layer.kind != "RNN" or key in RNN_SETTINGS)
    }
    if layer.kind == "SeparableConv2D":
        layer.settings.setdefault("depth_multiplier", 1)
