"""Brings the weights of Keras 1 and of Theano into the layout of later ones."""

import numpy as np

from kernlet.formats.keras.registry import traits_of
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.names import is_opaque, weight_names


def weight_names_by_gate(layer: Layer, version: KerasVersion) -> list[str]:
    """A gate's arrays are named as the joined ones are, with the gate's letter after a colon."""
    names, gates = weight_names(layer), traits_of(layer.kind).keras1_gates
    is_joined = version.saves_keras_1_config and layer.settings.get("implementation") == 2
    return [f"{name}:{gate}" for gate in gates[0] for name in names] if gates and not is_joined else names


def upgrade(layer: Layer, version: KerasVersion) -> None:
    """For weights that Keras 1 saved."""
    if is_opaque(layer):
        return
    traits = traits_of(layer.kind)
    if traits.from_keras1_weights:
        traits.from_keras1_weights(layer, version)
    if traits.keras1_gates and any(":" in name for name in layer.weights):
        layer.weights = {
            name: np.concatenate([layer.weights[f"{name}:{gate}"] for gate in traits.keras1_gates[1]], -1)
            for name in weight_names(layer)
        }


def flip_theano_kernels(layer: Layer) -> None:
    if traits_of(layer.kind).theano_flips_kernels and not is_opaque(layer):
        layer.weights = {
            name: np.ascontiguousarray(np.flip(array, tuple(range(array.ndim - 2))))
            for name, array in layer.weights.items()
        }
