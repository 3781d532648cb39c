"""Brings the weights of Keras 1 into the layout of Keras 2."""

import numpy as np

from kernlet.formats.keras.catalogue import is_opaque, weight_names
from kernlet.formats.keras.structure import Layer
from kernlet.formats.keras.versions import KerasVersion
from kernlet.formats.keras.weights.theano import FLIPPED
from kernlet.graph.core import Array

# Keras 1 kept three arrays for each gate: the gates in its order, and in that of Keras 2.
GATES = {"LSTM": ("icfo", "ifco"), "ConvLSTM2D": ("icfo", "ifco"), "GRU": ("zrh", "zrh")}
PER_ELEMENT = ("PReLU", "SReLU", "ParametricSoftplus")


def weight_names_by_gate(layer: Layer, version: KerasVersion) -> list[str]:
    """A gate's arrays are named as the joined ones are, with the gate's letter after a colon."""
    names = weight_names(layer)
    is_joined = version.saves_keras_1_config and layer.settings.get("implementation") == 2
    if layer.kind not in GATES or is_joined:
        return names
    return [f"{name}:{gate}" for gate in GATES[layer.kind][0] for name in names]


def upgrade(layer: Layer, version: KerasVersion) -> None:
    """For weights that Keras 1 saved."""
    if is_opaque(layer):
        return
    weights = {name: _upgraded_kernel(layer, array) for name, array in layer.weights.items()}
    if layer.kind in GATES and any(":" in name for name in weights):
        weights = {
            name: np.concatenate([weights[f"{name}:{gate}"] for gate in GATES[layer.kind][1]], -1)
            for name in weight_names(layer)
        }
    elif layer.kind == "Highway" and weights["gate_kernel"].ndim == 1:  # the order until Keras 1.2
        weights["gate_kernel"], weights["bias"] = weights["bias"], weights["gate_kernel"]
    elif layer.kind in PER_ELEMENT and version.saves_keras_1_config:  # which did not save `shared_axes`
        shape = next(iter(weights.values())).shape
        layer.settings["shared_axes"] = [axis for axis, extent in enumerate(shape, start=1) if extent == 1]
    elif layer.kind == "BatchNormalization" and version.saves_standard_deviation:
        epsilon = layer.settings["epsilon"]
        with np.errstate(all="ignore"):
            weights["moving_variance"] = (weights["moving_variance"] + epsilon) ** 2 - epsilon
    layer.weights = weights


def _upgraded_kernel(layer: Layer, kernel: Array) -> Array:
    if kernel.ndim < 4 or layer.kind not in (*FLIPPED, "SeparableConv2D"):
        return kernel
    filters_first = layer.settings.get("data_format") == "channels_first"
    if layer.kind == "Conv1D":  # stored as an image of one column, with its filters first until Keras 1.1
        size, filters = layer.settings["kernel_size"][0], layer.settings["filters"]
        filters_first = (kernel.shape[:2], kernel.shape[3]) != ((size, 1), filters)
    if filters_first:
        kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    if layer.kind == "Conv1D":
        kernel = kernel.squeeze(1)
    elif layer.kind in ("Deconvolution2D", "Conv2DTranspose"):
        kernel = kernel.swapaxes(-1, -2)
    return np.ascontiguousarray(kernel)
