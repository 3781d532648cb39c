"""keras-js's formats: one protobuf message, or the older buffer of weights with its metadata."""

import math
from typing import Any

import numpy as np

from kernlet.formats.containers.protobuf import message_classes
from kernlet.formats.damage import damaged
from kernlet.formats.files import File
from kernlet.formats.keras.files.loading import build
from kernlet.formats.keras.weights.by_order import Groups, WeightsByOrder
from kernlet.formats.limits import parse_json
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.graph.core import Array, DType
from kernlet.support.errors import UnsupportedError

BUFFER_ENDING, METADATA_ENDING = "_weights.buf", "_metadata.json"
STORED: dict[str, DType] = {"float32": np.dtype("<f4"), "uint8": np.dtype("u1")}

SCHEMA = {
    "Weights": {
        1: "string layer_name",
        2: "string weight_name",
        3: "repeated uint32 shape",
        4: "string type",
        5: "bytes data",
        6: "float quantize_min",
        7: "float quantize_max",
    },
    "Model": {
        3: "string keras_version",
        4: "string backend",
        5: "string model_config",
        6: "repeated Weights model_weights",
    },
}


def read(file: File, options: Options) -> Network:
    model = message_classes(SCHEMA).Model.FromString(file.read())
    groups: Groups = {}
    for entry in model.model_weights:
        groups.setdefault(entry.layer_name, []).append((entry.weight_name, _decode(entry)))
    entry = parse_json(model.model_config, "its architecture")
    weights = WeightsByOrder(groups, release=model.keras_version, backend=model.backend, is_whole=True)
    return build(entry, weights, "for keras-js", options, release=model.keras_version)


def read_buffer(metadata: list[dict[str, Any]], buffer: File) -> WeightsByOrder:
    """Offsets are in bytes, and lengths in elements."""
    content = buffer.read()
    groups: Groups = {}
    used = 0
    for entry in sorted(metadata, key=lambda entry: entry["offset"]):
        name, shape = entry["weight_name"], entry["shape"]
        if entry["type"] != "float32":
            raise UnsupportedError(f"weight {name!r} is stored as {entry['type']!r}, which is unknown.")
        if entry["offset"] != used or entry["length"] != math.prod(shape) or min(shape, default=0) < 0:
            raise damaged(f"its metadata gives weight {name!r} an impossible offset, length or shape")
        used += entry["length"] * STORED["float32"].itemsize
        if used > len(content):
            raise damaged(f"{buffer.label} is shorter than its metadata says")
        values = np.frombuffer(content, STORED["float32"], entry["length"], entry["offset"])
        groups.setdefault(entry["layer_name"], []).append((name, values.reshape(shape)))
    if used != len(content):
        raise damaged(f"{buffer.label} is longer than its metadata says")
    return WeightsByOrder(groups)


def _decode(entry: Any) -> Array:
    if entry.type not in STORED:
        raise UnsupportedError(f"weight {entry.weight_name!r} is stored as {entry.type!r}, which is unknown.")
    if len(entry.data) != math.prod(entry.shape) * STORED[entry.type].itemsize:
        raise damaged(f"weight {entry.weight_name!r} does not fill its shape {list(entry.shape)}")
    values: Array = np.frombuffer(entry.data, STORED[entry.type]).reshape(tuple(entry.shape))
    if entry.type == "uint8":
        with np.errstate(all="ignore"):
            step = (entry.quantize_max - entry.quantize_min) / 255
            return np.asarray(values * step + entry.quantize_min, np.float32)  # or its layer would be float64
    return values
