"""Which of Keras's classes Kernlet knows, and which weights they have."""

from functools import cache
from importlib import import_module

from kernlet.formats.keras.registry import LAYERS, Definition
from kernlet.formats.keras.structure import Layer

# Weights that exist unless a setting turns them off.
SWITCHES = {"bias": "use_bias", "gamma": "scale", "beta": "center"}
# Why Keras's remaining built-in layers are refused.
REASONS = {
    kind: reason
    for reason, kinds in {
        "holds Python code, and Kernlet never runs code from a model file": ["Lambda"],
        "wraps a model of another framework": ["FlaxLayer", "JaxLayer", "TFSMLayer", "TorchModuleWrapper"],
        "works on text or hashes it": ["HashedCrossing", "Hashing", "StringLookup", "TextVectorization"],
        "reads TensorFlow's feature columns": ["DenseFeatures"],
        "is a base class, which computes nothing": ["AbstractRNNCell", "Layer", "Wrapper"],
    }.items()
    for kind in kinds
}


def is_operation(kind: str) -> bool:
    """A function of keras.ops or TensorFlow that was saved as a layer."""
    return kind.startswith(("ops.", "tf."))


def find_definition(kind: str) -> Definition | None:
    """Operations are imported only for a model that has one, as they bring all the graph ops with them."""
    family = "ops" if is_operation(kind) or kind == "TensorFlowOpLayer" else "layers"
    _register(family)
    return LAYERS.get(kind)


@cache
def _register(family: str) -> None:
    import_module(f"kernlet.formats.keras.{family}")


def all_definitions() -> dict[str, Definition]:
    for family in ("layers", "ops"):
        _register(family)
    return LAYERS


def is_opaque(layer: Layer) -> bool:
    """Whether only the layer's code knows which weights it has."""
    if layer.is_custom:
        return True
    return not find_definition(layer.kind) and layer.kind != "InputLayer" and not layer.wiring


def weight_names(layer: Layer) -> list[str]:
    """The layer's own weights, without those of layers inside it. An opaque layer's have no names."""
    if layer.is_custom or not (definition := find_definition(layer.kind)):
        return []
    names = definition.weights(layer.settings) if callable(definition.weights) else definition.weights
    return [name for name in names if layer.settings.get(SWITCHES.get(name.rpartition("/")[2], ""), True)]
