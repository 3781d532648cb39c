"""TF.js's model.json with its shards: a graph model, or a Keras model, which TF.js calls a layers model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from kernlet.formats.files import File
from kernlet.formats.keras.files.loading import build_described, with_loss
from kernlet.formats.keras.weights.by_attribute import WeightsByAttribute
from kernlet.formats.keras.weights.by_name import WeightsByName
from kernlet.formats.network import Network
from kernlet.formats.options import Options
from kernlet.formats.tfjs.weights import read_weights
from kernlet.support.errors import InputError


def read(document: dict[str, Any], file: File, options: Options) -> Network:
    read_shard = _shard_reader(document, file, options.weights)
    if "node" in document["modelTopology"]:
        from kernlet.formats.tfjs import graph_model  # with all the graph ops, which Keras models do without

        return graph_model.read({"weightsManifest": []} | document, read_shard, options)
    arrays = read_weights(document["weightsManifest"], read_shard)
    # Converted from a .keras file, the weights keep their paths in that file.
    is_filed = all(name.rpartition("/")[0].endswith("vars") for name in arrays)
    weights = WeightsByAttribute(arrays) if is_filed else WeightsByName(arrays)
    network = build_described(document["modelTopology"], weights, "for TF.js", options)
    return with_loss(network, document.get("trainingConfig"))


def _shard_reader(document: dict[str, Any], file: File, given: Path | bytes | None) -> Callable[[str], bytes]:
    if given is None:
        return lambda name: file.sibling(name).read()
    names = [name for group in document.get("weightsManifest", ()) for name in group["paths"]]
    if len(names) != 1:
        raise InputError(
            f"weights= names one file, but {file.label} has {len(names)} shards. Put them beside it instead."
        )
    return lambda _: File(given).read()
