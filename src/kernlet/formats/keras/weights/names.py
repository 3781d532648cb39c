"""Which weights a layer has."""

from kernlet.formats.keras.registry import find_definition, traits_of
from kernlet.formats.keras.structure import Layer

# Weights that exist unless a setting turns them off.
SWITCHES = {"bias": "use_bias", "gamma": "scale", "beta": "center"}


def is_opaque(layer: Layer) -> bool:
    """Whether only the layer's code knows which weights it has."""
    if layer.is_custom:
        return True
    return not find_definition(layer.kind) and layer.kind != "InputLayer" and not layer.wiring


def weight_names(layer: Layer) -> list[str]:
    """The layer's own weights, without those of layers inside it. An opaque layer's have no names."""
    declared = () if layer.is_custom else traits_of(layer.kind).weights
    names = declared(layer.settings) if callable(declared) else declared
    return [name for name in names if layer.settings.get(SWITCHES.get(name.rpartition("/")[2], ""), True)]
