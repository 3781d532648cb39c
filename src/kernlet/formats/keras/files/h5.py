"""Keras's HDF5 files: whole models, and weights alone."""

from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

from kernlet.formats.containers.hdf5 import Hdf5, open_hdf5
from kernlet.formats.damage import blame_file, damaged
from kernlet.formats.files import File
from kernlet.formats.keras.files.loading import build, with_loss
from kernlet.formats.keras.versions import UNRECORDED_IN_HDF5
from kernlet.formats.keras.weights.by_attribute import WeightsByAttribute, is_weight
from kernlet.formats.keras.weights.by_order import Groups, WeightsByOrder
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import SAVE_WHOLE
from kernlet.graph.core import Array
from kernlet.support.errors import KernletError, ModelFormatError


def is_whole(file: File) -> bool:
    with file.open() as stream, open_hdf5(stream) as content:
        return content.attribute("/", "model_config") is not None


def read(file: File, options: Options) -> Network | None:
    """None if it holds only weights."""
    with file.open() as stream, open_hdf5(stream) as content:
        if (config := content.attribute("/", "model_config")) is None:
            if _is_by_order(content) or any(path.endswith("/vars") for path in content.paths):
                return None
            raise ModelFormatError(f"{file.label} is HDF5, but holds no Keras model. {SAVE_WHOLE}")
        entry = parse_json(_text(config), "its architecture")
        weights = replace(_by_order(content), is_whole=True)
        training = None
        with suppress(KernletError):  # nothing that is computed depends on it
            training = parse_json(_text(content.attribute("/", "training_config")), "its training settings")
    return with_loss(build(entry, weights, "HDF5", options, release=weights.release), training)


def read_weights(file: File) -> WeightsByOrder | WeightsByAttribute:
    """Of a whole model too."""
    with blame_file(f"cannot read {file.label}"), file.open() as stream, open_hdf5(stream) as content:
        if _is_by_order(content):
            return _by_order(content)
        has_names = "vars" in content.paths and content.attribute("vars", "name") is not None
        release = content.attribute("vars", "keras_version") if "vars" in content.paths else None  # Kernlet's
        return WeightsByAttribute(_by_attribute(content), _text(release or ""), names_layers=has_names)


def read_by_attribute(file: File) -> dict[str, Array]:
    with file.open() as stream, open_hdf5(stream) as content:
        return _by_attribute(content)


def _by_attribute(content: Hdf5) -> dict[str, Array]:
    return {path: content.array(path) for path in content.paths if is_weight(path)}


def _is_by_order(content: Hdf5) -> bool:
    attributes = ("layer_names", "layer_names0", "nb_layers")
    return "model_weights" in content.paths or any(
        content.attribute("/", name) is not None for name in attributes
    )


def _by_order(content: Hdf5) -> WeightsByOrder:
    root = "model_weights/" if "model_weights" in content.paths else "/"
    release, backend = (
        _text(content.attribute("/", name) or content.attribute(root, name) or "")
        for name in ("keras_version", "backend")
    )
    groups: Groups = {}
    for layer, names in _weight_names(content, root).items():
        groups[layer] = [(name, content.array(f"{root}{layer}/{name}")) for name in names]
    group = f"{root}top_level_model_weights"
    names = _names(content, group, "weight_names") if group.lstrip("/") in content.paths else []
    own = [(name, content.array(f"{group}/{name}")) for name in names]
    return WeightsByOrder(groups, release=release or UNRECORDED_IN_HDF5, backend=backend, own=own)


def _weight_names(content: Hdf5, root: str) -> dict[str, list[str]]:
    if (layer_count := content.attribute(root, "nb_layers")) is None:
        layers = _names(content, root, "layer_names")
        return {layer: _names(content, root + layer, "weight_names") for layer in layers}
    # Before Keras 1, layers and weights were only numbered.
    names = {}
    for layer in (f"layer_{index}" for index in range(layer_count)):
        if (weight_count := content.attribute(root + layer, "nb_params")) > len(content.paths):
            raise damaged(f"{layer} declares {weight_count} weights")
        names[layer] = [f"param_{index}" for index in range(weight_count)]
    return names


def _names(content: Hdf5, group: str, attribute: str) -> list[str]:
    """A list too long for one attribute is split over numbered ones."""
    if (whole := content.attribute(group, attribute)) is not None:
        return [_text(name) for name in whole]
    parts = (content.attribute(group, f"{attribute}{index}") for index in count())
    return [_text(name) for part in takewhile(lambda part: part is not None, parts) for name in part]


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
