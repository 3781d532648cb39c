"""Keras's HDF5 files: whole models, and weights alone."""

from contextlib import suppress
from dataclasses import replace
from itertools import count, takewhile
from typing import Any

from kernlet.formats.containers.hdf5 import Hdf5, open_hdf5
from kernlet.formats.damage import blame_file, damaged
from kernlet.formats.files import File
from kernlet.formats.keras.files.building import build, with_loss
from kernlet.formats.keras.weights.filed import FiledWeights, is_weight
from kernlet.formats.keras.weights.listed import Groups, ListedWeights
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.signatures import SAVE_WHOLE
from kernlet.graph.core import Array
from kernlet.support.errors import KernletError, ModelFormatError

UNRECORDED_VERSION = "1"  # Keras 1 noted its version only in whole models, and not at first


def is_whole(file: File) -> bool:
    with file.open() as stream, open_hdf5(stream) as content:
        return content.attribute("/", "model_config") is not None


def read(file: File, options: Options) -> Network | None:
    """None if it holds only weights."""
    with file.open() as stream, open_hdf5(stream) as content:
        if (config := content.attribute("/", "model_config")) is None:
            if _is_listed(content) or any(path.endswith("/vars") for path in content.paths):
                return None
            raise ModelFormatError(f"{file.label} is HDF5, but holds no Keras model. {SAVE_WHOLE}")
        entry = parse_json(_text(config), "its architecture")
        weights = replace(_listed(content), is_whole=True)
        training = None
        with suppress(KernletError):  # nothing that is computed depends on it
            training = parse_json(_text(content.attribute("/", "training_config")), "its training settings")
    return with_loss(build(entry, weights, "HDF5", options, version=weights.version), training)


def read_weights(file: File) -> ListedWeights | FiledWeights:
    """Of a whole model too."""
    with blame_file(f"cannot read {file.label}"), file.open() as stream, open_hdf5(stream) as content:
        return _listed(content) if _is_listed(content) else FiledWeights(_filed(content))


def read_filed(file: File) -> dict[str, Array]:
    with file.open() as stream, open_hdf5(stream) as content:
        return _filed(content)


def _filed(content: Hdf5) -> dict[str, Array]:
    return {path: content.array(path) for path in content.paths if is_weight(path)}


def _is_listed(content: Hdf5) -> bool:
    attributes = ("layer_names", "layer_names0", "nb_layers")
    return "model_weights" in content.paths or any(
        content.attribute("/", name) is not None for name in attributes
    )


def _listed(content: Hdf5) -> ListedWeights:
    root = "model_weights/" if "model_weights" in content.paths else "/"
    version, backend = (
        _text(content.attribute("/", name) or content.attribute(root, name) or "")
        for name in ("keras_version", "backend")
    )
    groups: Groups = {}
    for layer, names in _weight_names(content, root).items():
        groups[layer] = [(name, content.array(f"{root}{layer}/{name}")) for name in names]
    return ListedWeights(groups, version=version or UNRECORDED_VERSION, backend=backend)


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
